"""Refuses propensities that the logged frequencies contradict."""

import math

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.log.rounding import rounding_errors
from saddlepoint.sources.log.summary import LogSummary

_RISK = 1e-6  # that a sound log is refused by one of the tests
_LEEWAY = 1.02
_MOST_ROWS = 500_000
_SUMS = 6  # columns of `_tallied`
_MEANING = "It must hold the chance that the row's own action had, when that was chosen."


def check_frequencies(log: LogSummary, place: str) -> None:
    sample = log.sample.last(_MOST_ROWS)
    assert sample.propensity is not None
    counts, chance = log.counts, sample.propensity
    pair = counts.pair.astype(np.int32).take(sample.outcome)
    state, action = counts.state[counts.heads], counts.action[counts.heads]
    errors = rounding_errors(chance, action.take(pair), len(log.actions))
    opening = f"{place}: the logged frequencies contradict the column {quoted(log.propensity_column)}."
    by_pair = _tallied(pair, frozen(chance), errors, len(state))
    by_action = np.zeros((len(log.actions), by_pair.shape[1]))
    np.add.at(by_action[:, :_SUMS], action, by_pair[:, :_SUMS])
    np.maximum.at(by_action[:, _SUMS:], action, by_pair[:, _SUMS:])
    actions = np.arange(len(by_action))
    groups = [(0 * actions, actions, by_action, False), (state, action, by_pair, True)]
    for group, taken, tallies, by_state in groups[: 1 + (len(log.states) > 1)]:
        seen = tallies[:, 0] > 0
        group, taken, tallies = group[seen], taken[seen], tallies[seen]
        if (at := _contradicted(group, tallies, by_state)) is not None:
            (count, total), among = tallies[at, :2], tallies[group == group[at], 0].sum()
            where = f" in state {quoted(log.states[group[at]])}" * by_state
            raise InputError(
                f"{opening} Action {quoted(log.actions[taken[at]])} is taken in {count:,.0f} of {among:,.0f} "
                f"rows{where}, with a mean propensity of {total / count:.3g}. {_MEANING}"
            )
    left, squares = by_action[:, _SUMS - 2 : _SUMS].sum(axis=0)
    if lower_bound(np.array(len(chance)), left, squares, math.log(_RISK)) > _LEEWAY:
        raise InputError(
            f"{opening} Too few rows have a propensity below 0.5 for so many above it. {_MEANING}"
        )


@kernel
def _tallied(pair: Indices, chance: Floats, errors: Floats, size: int) -> Floats:
    """(pairs, 10) sums over each one's rows, and then the largest of some more numbers."""
    tallies = np.zeros((size, _SUMS + 4))
    for row in range(len(pair)):
        own, p, error = pair[row], chance[row], errors[row]
        inverse = 1 / max(p + error, 1e-100)
        # What a favourite leaves over must go to actions that had less than half a chance.
        left = max(inverse - 1, 0.0) * (p > 0.5 * _LEEWAY) + (p >= 0.5)
        for column, term in enumerate((1.0, p, inverse, inverse**2, left, left**2)):
            tallies[own, column] += term
        uneven = abs(p - 1 / max(np.rint(inverse), 1.0)) > (_LEEWAY - 1) * p + 2 * error
        for column, term in enumerate((p, 1 - p, error, 1.0 * uneven)):
            tallies[own, _SUMS + column] = max(tallies[own, _SUMS + column], term)
    return tallies


def _contradicted(group: np.ndarray, tallies: Floats, by_state: bool) -> int | None:
    """An action that is taken more often in its group, or less, than its propensities allow."""
    count, _, inverses, squares, _, _, most, below_one, error, uneven = tallies.T
    among, log_risk = np.bincount(group, count)[group], math.log(_RISK / len(count))
    # Over all rows, 1 / propensity in an action's own has a mean of 1, or less if it is not always possible.
    wrong = lower_bound(among, inverses, squares, log_risk) > _LEEWAY
    # Where each action has one propensity they must add up, unless an even choice is among varying actions.
    varies, uneven = (
        np.bincount(group, marked)[group] > 0
        for marked in (most + below_one > 1 + 1e-9, below_one if by_state else uneven)
    )
    spare = among - count
    rare = 1 - lower_bound(among, spare, spare, log_risk) < (most - error) / _LEEWAY
    wrong |= rare & ~varies & uneven & (most < 1)
    return int(wrong.argmax()) if wrong.any() else None
