"""Guesses the chances of the actions that were not taken, from the propensities of those that were.

The scores pay for any error in the guess, so it only has to be close for the bounds to be narrow.
"""

from itertools import combinations_with_replacement, islice
from math import comb

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.log.features import Features
from saddlepoint.sources.weighted.segmenting import grow_segments, segment_of

_MOST_ROWS, _MOST_TERMS, _MOST_CELLS = 20_000, 120, 40_000_000
_BLOCK = 2048  # rows whose terms stay in the cache


def by_cell(
    cell: np.ndarray, action: np.ndarray, chance: Floats, shape: tuple[int, int], blur: float
) -> Floats:
    """(C, A) the usual propensities. What those seen leave over goes to the other actions.

    They add up to more than 1 only as far as rounding each by `blur` explains.
    """
    pair = cell.astype(np.intp) * shape[1] + action
    tries, sums = (np.bincount(pair, each, shape[0] * shape[1]).reshape(shape) for each in (None, chance))
    seen, overall = sums / tries.clip(1), sums.sum(axis=0) / tries.sum(axis=0).clip(1)
    others = (tries == 0) * np.where(overall > 0, overall, chance.min())
    left = (1 - seen.sum(axis=1, keepdims=True)).clip(0)
    whole = seen + left * others / others.sum(axis=1, keepdims=True).clip(1e-300)
    total = whole.sum(axis=1, keepdims=True)
    return whole / np.where(total > 1 + shape[1] * blur, total, 1)


def closest(
    plain: tuple[Floats, np.ndarray],
    features: Features,
    state: np.ndarray,
    action: np.ndarray,
    chance: Floats,
    blur: float,
) -> tuple[Floats, np.ndarray]:
    """A table (K, A), and which line of it each `state` has: `plain`, or a guess that does better.

    Only the first rows' `action` and `chance` are given. A tree suits rules, and a polynomial scores.
    """
    size, action, chance = plain[0].shape[1], action[:_MOST_ROWS], chance[:_MOST_ROWS]
    known, fitted = state[: len(action)], int(0.8 * len(action))

    def error(guess: tuple[Floats, np.ndarray]) -> float:
        guessed = guess[0][guess[1][fitted : len(action)], action[fitted:]]
        return float(np.mean((1 - guessed / chance[fitted:]).clip(0)))

    if size == 2 or not features.names or fitted < 20 * size or error(plain) < 1e-4:
        return plain
    past = known[:fitted], action[:fitted], np.log(chance[:fitted])
    segments = grow_segments(features, *past[:2], past[2][:, None], least_rows=2)
    cell = segment_of(segments, features)[state]
    guesses = [plain, (by_cell(cell[:fitted], past[1], chance[:fitted], (len(segments), size), blur), cell)]
    if error(guesses[1]) >= 1e-4 and len(features.frame) * size <= _MOST_CELLS:
        guesses.append((_by_polynomial(features, *past, size), state))
    return min(guesses, key=error)


def _by_polynomial(
    features: Features, state: np.ndarray, action: np.ndarray, logs: Floats, size: int
) -> Floats:
    """(N, A) from least squares on the logs of the propensities, of as high a degree as the rows allow."""
    columns = [np.ones(len(features.frame), np.float32)]
    for at in range(len(features.names)):
        if features.is_text(at):
            text = features.frame.to_series(at)
            common = text.gather(state).alias("text").value_counts().sort("count", "text", descending=True)
            columns += [(text == name).to_numpy() for name in common["text"][1:9]]
        else:
            numbers = np.nan_to_num(features.numbers(at), posinf=0, neginf=0)
            columns.append(
                ((numbers - numbers[state].mean()) / (numbers[state].std() or 1)).astype(np.float32)
            )
    most = min(_MOST_TERMS, len(state) // (2 * size))
    degree = max(each for each in (1, 2, 3, 4) if each == 1 or comb(len(columns) + each - 1, each) <= most)
    products = np.array(list(islice(combinations_with_replacement(range(len(columns)), degree), _MOST_TERMS)))

    def terms(rows: np.ndarray | slice) -> Floats:
        values = np.array([column[rows] for column in columns], np.float64).clip(-6, 6)
        return _products(values, products)

    seen, weights = terms(state), np.zeros((len(products), size))
    for own in np.unique(action):
        inputs = seen[:, action == own]
        gram = np.einsum("in,jn->ij", inputs, inputs) + 1e-6 * np.eye(len(products))
        weights[:, own] = np.linalg.solve(gram, inputs @ logs[action == own])
    table, tried = np.empty((len(columns[0]), size)), np.isin(range(size), action)[:, None]
    for begin in range(0, len(table), _BLOCK):
        chances = np.exp((weights.T @ terms(slice(begin, begin + _BLOCK))).clip(-50, 0)) * tried
        table[begin : begin + _BLOCK] = (chances / chances.sum(axis=0)).T
    return table


@kernel
def _products(values: Floats, products: np.ndarray) -> Floats:
    """(T, n) from `values` (F, n), and the factors (T, degree) of each product."""
    terms = np.ones((len(products), values.shape[1]))
    for term in range(len(products)):
        for factor in products[term]:
            for row in range(values.shape[1] * (factor > 0)):  # The first is all ones.
                terms[term, row] *= values[factor, row]
    return terms
