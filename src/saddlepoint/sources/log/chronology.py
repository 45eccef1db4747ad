"""Finds the order of time in a log whose logging rule changed, and so may have learned from outcomes.

Shuffling guards against a file that was sorted. But a rule that learns takes more of what was lucky, and
then only the order of time leaves each outcome a fair draw given those before it.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.sources.counts import Counts
from saddlepoint.sources.log.contradictions import ALARM
from saddlepoint.sources.log.features import Features
from saddlepoint.sources.log.summary import Sample

_PERIODS, _LEAST_EPISODES, _MOST_ROWS = 6, 30, 100_000


def order_of_time(counts: Counts, sample: Sample, features: Features | None) -> np.ndarray | None:
    """The shuffled sample's rows, episode after episode. None if the rule was steady, or time is unknown.

    `features` are those of each row, where states are not listed.
    """
    some = sample.last(_MOST_ROWS)
    if np.count_nonzero(some.first) < _LEAST_EPISODES or not _rule_changed(counts, some):
        return None
    begins = np.flatnonzero(sample.first)
    clock, stated = _clock(sample, begins)
    turn = np.argsort(clock, kind="stable")
    if not stated and _sorted_otherwise(counts, sample, features, begins[turn]):
        return None
    # A sample of a larger log may open with the end of an episode.
    return np.append(np.arange(begins[0]), spans(begins[turn], np.append(begins[1:], len(sample))[turn]))


def _clock(sample: Sample, begins: np.ndarray) -> tuple[np.ndarray, bool]:
    """When each episode began, and whether a column of times says so, and not just the file's order."""
    if sample.time is not None and np.ptp(sample.time[begins]) > 0:
        return sample.time[begins], True
    return sample.position[begins], False


def _rule_changed(counts: Counts, sample: Sample) -> bool:
    """Whether a state's actions, or their propensities, differ between early and late episodes."""
    begins = np.flatnonzero(sample.first)
    clock, sample = _clock(sample, begins)[0], sample.rows(slice(begins[0], None))
    edges = np.quantile(clock, np.arange(1, _PERIODS) / _PERIODS)
    period = np.searchsorted(edges, clock).repeat(np.diff(begins, append=begins[0] + len(sample)))
    pair, state = counts.pair.take(sample.outcome), counts.state[counts.heads]
    if sample.propensity is not None:
        # The propensities show a rule that learns even where each action stays as frequent.
        logs = np.log(sample.propensity.clip(1e-9))[begins - begins[0]]
        if _differs(period[begins - begins[0]], _centred(pair[begins - begins[0]], logs)):
            return True
    # All states together show a small change that they share, and each alone shows one of its own.
    action = counts.action.take(sample.outcome)
    return _dependent(pair, state, period) or _dependent(action, np.zeros(action.max() + 1, int), period)


def _dependent(kind: np.ndarray, owner: np.ndarray, period: np.ndarray) -> bool:
    """Pearson's test of kind against period, within each `owner` of kinds, where cells have a few rows."""
    rows = np.bincount(kind, minlength=len(owner))
    owners, owner = np.unique(owner, return_inverse=True)
    whole = sums_by(owner, 1.0 * rows)
    spells = np.bincount(owner[kind] * _PERIODS + period, minlength=len(owners) * _PERIODS).reshape(
        -1, _PERIODS
    )
    kept = np.flatnonzero((rows >= _PERIODS) & (rows < whole[owner]))
    seen = np.bincount(kind * _PERIODS + period, minlength=len(owner) * _PERIODS).reshape(-1, _PERIODS)[kept]
    share, size = (rows[kept] / whole[owner[kept]])[:, None], whole[owner[kept], None]
    spell = spells[owner[kept]]
    variance = spell * share * (1 - share) * (size - spell) / (size - 1)
    squares = (seen - spell * share)[variance > 0.5] ** 2 / variance[variance > 0.5]
    # A state's periods sum to its whole, and two actions are one comparison twice over.
    free = (1 - 1 / _PERIODS) / 2
    return _too_large(free * squares.sum(), free * len(squares))


def _too_large(squares: float, freedom: float) -> bool:
    """For a chi-square, by Wilson and Hilferty's cube root."""
    if freedom <= 0:
        return False
    spread = 2 / (9 * freedom)
    return bool(np.cbrt(squares / freedom) > 1 - spread + ALARM * np.sqrt(spread))


def _centred(group: np.ndarray, values: Floats) -> Floats:
    """Less their group's mean, and 0 where the difference is rounding."""
    rest = values - (sums_by(group, values) / np.bincount(group).clip(1))[group]
    return np.where(np.abs(rest) > 1e-9 * np.abs(values), rest, 0)


def _differs(period: np.ndarray, centred: Floats) -> bool:
    sums, rows = sums_by(period, centred), np.bincount(period).clip(1)
    variance = np.maximum(rows * np.mean(centred**2), sums_by(period, centred**2))
    return _too_large(np.sum(sums**2 / variance.clip(1e-300)), _PERIODS - 1)


def _above_zero(terms: Floats) -> bool:
    return bool(terms.sum() > ALARM * np.sqrt(np.sum(terms**2)))


def _neighbours_agree(centred: Floats) -> bool:
    return _above_zero(centred[1:] * centred[:-1])


def _sorted_otherwise(counts: Counts, sample: Sample, features: Features | None, begins: np.ndarray) -> bool:
    """Whether episodes in this order stand by their states, actions or outcomes, unlike those in time."""
    outcome, same = sample.outcome[begins], np.zeros(len(begins), np.intp)
    action, period = counts.action[outcome], np.arange(len(begins)) * _PERIODS // len(begins)
    for trait in _traits(counts.state[outcome], features, begins):
        if _differs(period, centred := _centred(same, trait)) or _neighbours_agree(centred):
            return True
    for rewards in sample.rewards[begins].T:
        if _neighbours_agree(_centred(counts.pair[outcome], rewards / (np.abs(rewards).max() or 1))):
            return True
    repeated = action[1:] == action[:-1]
    if sample.propensity is None:
        return bool(np.count_nonzero(~repeated) < 2 * len(np.unique(action)))
    # Whatever came before, one over the propensity has a mean of at most 1 for each action.
    weights = 1 / sample.propensity[begins].clip(1e-3)
    excess = weights / (counts.action.max() + 1) - 1
    return _above_zero(repeated * weights[1:] - 1) or any(
        _above_zero(excess[period == each]) for each in range(_PERIODS)
    )


def _traits(state: np.ndarray, features: Features | None, begins: np.ndarray) -> Iterator[Floats]:
    """Numbers that describe each episode's first state, and stay bounded."""
    columns = [pl.Series(state)] if features is None else (each.gather(begins) for each in features.frame)
    for column in columns:
        rank = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        yield 1.0 * rank
        yield np.random.default_rng(0).random(rank.max() + 1)[rank]
