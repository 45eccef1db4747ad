"""Refuses propensities that the logged frequencies contradict."""

import math

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.log.rounding import rounding_errors
from saddlepoint.sources.log.summary import LogSummary

_RISK = 1e-6  # that a sound log is refused by one of the tests
_LEEWAY = 1.02
_MOST_ROWS = 500_000
_MEANING = "It must hold the chance that the row's own action had, when that was chosen."


def check_frequencies(log: LogSummary, place: str) -> None:
    sample = log.sample.last(_MOST_ROWS)
    assert sample.propensity is not None
    outcome, counts, chance = sample.outcome.astype(np.intp), log.counts, sample.propensity
    state, action, pair = (
        each.astype(np.intp)[outcome] for each in (counts.state, counts.action, counts.pair)
    )
    errors = rounding_errors(chance, action, len(log.actions))
    groups = [(np.zeros_like(state), action, False), (state, pair, True)][: 1 + (len(log.states) > 1)]
    opening = f"{place}: the logged frequencies contradict the column {quoted(log.propensity_column)}."
    for group, pair, by_state in groups:
        if (row := _contradicted(group, pair, chance, errors, by_state)) is not None:
            own, among = pair == pair[row], np.count_nonzero(group == group[row])
            where = f" in state {quoted(log.states[state[row]])}" * by_state
            raise InputError(
                f"{opening} Action {quoted(log.actions[action[row]])} is taken in {own.sum():,} of {among:,} "
                f"rows{where}, with a mean propensity of {chance[own].mean():.3g}. {_MEANING}"
            )
    # What a favourite leaves over must go to actions that had less than half a chance.
    left = np.where(chance > 0.5 * _LEEWAY, (1 / (chance + errors) - 1).clip(0), 0) + (chance >= 0.5)
    if lower_bound(np.array(len(left)), left.sum(), left @ left, math.log(_RISK)) > _LEEWAY:
        raise InputError(
            f"{opening} Too few rows have a propensity below 0.5 for so many above it. {_MEANING}"
        )


def _contradicted(
    group: np.ndarray, pair: np.ndarray, chance: Floats, errors: Floats, by_state: bool
) -> int | None:
    """A row of an action that is taken more often in its group, or less, than its propensities allow."""
    count, rows = np.bincount(pair), np.zeros(pair.max() + 1, np.intp)
    rows[pair] = np.arange(len(pair))
    owner, log_risk, inverse = (
        group[rows],
        math.log(_RISK / len(count)),
        1 / np.maximum(chance + errors, 1e-100),
    )
    among = np.bincount(owner, count)[owner]

    def anywhere(marked: Mask) -> Mask:
        """For each pair, whether a row of its group is marked."""
        return np.bincount(group[marked], minlength=owner.max() + 1)[owner] > 0

    # Over all rows, 1 / propensity in an action's own has a mean of 1, or less if it is not always possible.
    wrong = lower_bound(among, np.bincount(pair, inverse), np.bincount(pair, inverse**2), log_risk) > _LEEWAY
    # Where each action has one propensity they must add up, unless an even choice is among varying actions.
    own = chance[rows] * (count > 0)
    varies = anywhere(np.abs(chance - own[pair]) > 1e-9)
    even = np.abs(chance - 1 / np.round(inverse).clip(1)) <= (_LEEWAY - 1) * chance + 2 * errors
    uneven = anywhere(chance < 1 if by_state else ~even)
    spare = among - count
    rare = 1 - lower_bound(among, spare, spare, log_risk) < (own - errors[rows]) / _LEEWAY
    wrong |= rare & ~varies & uneven & (own < 1)
    return int(rows[wrong.argmax()]) if wrong.any() else None
