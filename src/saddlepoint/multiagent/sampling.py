"""Gathers counts from a `MarkovGame`, which as a simulator can be put in any state."""

from dataclasses import replace

import numpy as np

from saddlepoint.policies.drawing import draw
from saddlepoint.problems.arrays import Floats, Indices, owners
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report
from saddlepoint.sources.counts import Counts, Observations

_LARGEST_ROUND = 20_000_000


def nothing_seen(game: MarkovGame) -> Observations:
    """A place for each of the game's outcomes. One that is never drawn counts 0, and is not used."""
    pairs, pair = game.pairs, owners(game.pairs.first_outcome)
    paid = pairs.rewards[:, pair] if pairs.outcome_rewards is None else pairs.outcome_rewards
    counts = Counts.of_steps(
        pairs.state[pair], pairs.action[pair], pairs.successor, paid, np.zeros(len(pair))
    )
    return Observations(index=StateActionIndex.of(game), counts=counts, starts=np.zeros(len(game.states) + 1))


def sample(game: MarkovGame, observed: Observations, steps: int, rng: np.random.Generator) -> Observations:
    """`observed` after `steps` more draws, in rounds that favour the pairs whose outcomes have varied."""
    pairs, live = game.pairs, ~game.terminal[game.pairs.state]
    observed, done = replace(observed, counts=replace(observed.counts, count=observed.counts.count.copy())), 0
    while done < steps and live.any():
        report("Sampling the game", done, steps)
        size = min(
            steps - done, max(int(live.sum()), min(int(observed.counts.count.sum()) // 2, _LARGEST_ROUND))
        )
        _draw(
            pairs.first_outcome,
            pairs.probability,
            _shares(observed, live, size, rng),
            observed.counts.count,
            rng,
        )
        done += size
    return observed


def _shares(observed: Observations, live: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """(L,) whole numbers that sum to `size`. Pairs that were never tried come first.

    Neyman's allocation is in proportion to a standard deviation: here the root of the chance that two draws
    differ, plus 1 / tries for outcomes that have not shown yet.
    """
    tries = observed.tries
    weights: Floats = 1.0 * (live & (tries == 0))
    if not weights.any():
        tries = np.maximum(tries, 1)
        alike = np.bincount(observed.pair, (observed.counts.count / tries[observed.pair]) ** 2, len(tries))
        weights = live * np.sqrt(np.maximum(1 - alike, 0) + 1 / tries)
    edges = np.cumsum(weights)
    return np.diff(np.minimum((edges / edges[-1] * size + rng.random()).astype(np.int64), size), prepend=0)


@kernel
def _draw(
    first_outcome: Indices,
    probability: Floats,
    shares: np.ndarray,
    count: np.ndarray,
    rng: np.random.Generator,
) -> None:
    for pair in range(len(shares)):
        for _ in range(shares[pair]):
            count[draw(first_outcome, probability, pair, rng)] += 1
