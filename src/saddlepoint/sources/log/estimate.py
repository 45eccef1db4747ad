"""The model that a tally suggests. It chooses policies and gives point values; no bound rests on it."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy, state_totals
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.log.summary import ENDED, UNRECORDED, Sample, Tally

# An estimated model may have loops that the real one leaves, so at discount 1 it leaks a little.
_NEARLY_ONE = 1 - 1e-7


@dataclass(frozen=True, eq=False)
class Choices:
    """A policy in a log's own numbers: entries in order of state. A state may have none."""

    state: np.ndarray
    action: np.ndarray
    probability: Floats

    @classmethod
    def logged(cls, tally: Tally) -> "Choices":
        """Each action as often as the log took it."""
        count = np.bincount(tally.pair, tally.count)
        heads, count = tally.heads[count > 0], count[count > 0]
        state = tally.state[heads]
        return cls(state, tally.action[heads], count / np.bincount(state, count)[state])

    def where(self, kept: Mask) -> "Choices":
        return Choices(self.state[kept], self.action[kept], self.probability[kept])

    def otherwise(self, other: "Choices") -> "Choices":
        """With the entries of `other` in the states that have none here."""
        other = other.where(~np.isin(other.state, self.state))
        columns = [np.append(*both) for both in zip(vars(self).values(), vars(other).values(), strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Choices(*(column[order] for column in columns))


def tally_of(sample: Sample, like: Tally) -> Tally:
    """The sums over a sample's rows."""
    outcome, size = sample.outcome.astype(np.intp), len(like.count)
    sums = np.array([np.bincount(outcome, rewards, size) for rewards in sample.rewards.T], float)
    squares = np.array([np.bincount(outcome, rewards**2, size) for rewards in sample.rewards.T], float)
    return replace(like, count=np.bincount(outcome, minlength=size).astype(float), sums=sums, squares=squares)


class Estimate:
    """An `MDP` over the log's states and one more, the end.

    The actions of a `pooled` state become one, which acts as the log did. A state without rows, and a pair of
    `also` without rows, pay the log's mean reward and end as often as the log's rows do.
    """

    def __init__(
        self,
        tally: Tally,
        discount: float,
        start: Floats,
        *,
        pooled: Mask | None = None,
        also: Choices | None = None,
    ) -> None:
        end, weight = len(start), _weights(tally)
        seen = np.flatnonzero(weight > 0)
        state, action, successor = tally.state[seen], tally.action[seen], tally.successor[seen]
        if pooled is not None:
            action = np.where(pooled[state], 0, action)
        mean = tally.sums[:, seen] / tally.count[seen]
        variance = np.maximum(tally.squares[:, seen] / tally.count[seen] - mean**2, 0)
        new_state, new_action = _without_rows(state, action, end, also)
        ending = np.clip(weight[tally.successor == ENDED].sum() / weight.sum(), 1e-12, 1 - 1e-12)
        usual = np.repeat(np.average(mean, axis=1, weights=weight[seen])[:, None], 2 * len(new_state), axis=1)

        successor = np.select([successor == ENDED, successor == UNRECORDED], [end, state], successor)
        if discount == 1:
            # A state that a few rows never leave is not taken for a trap, whose total would be endless.
            leaving, rows = (np.bincount(state, each)[state] for each in (successor != state, weight[seen]))
            successor[(leaving == 0) & (rows < 10)] = end
        self._successor = np.concatenate([successor, new_state, np.full(len(new_state), end)])
        state, action = np.append(state, np.tile(new_state, 2)), np.append(action, np.tile(new_action, 2))
        self._mean, self._variance = np.hstack([mean, usual]), np.hstack([variance, 0 * usual])
        weight = np.append(weight[seen], np.repeat([1 - ending, ending], len(new_state)))
        self._pair = np.unique(pair_keys(state, action), return_inverse=True)[1]
        self._probability = weight / np.bincount(self._pair, weight)[self._pair]
        self.model = MDP.from_outcomes(
            state,
            action,
            self._successor,
            self._probability,
            {str(column): rewards for column, rewards in enumerate(self._mean)},
            discount=min(discount, _NEARLY_ONE),
            start=np.append(start, 0),
            terminal=[end],
            state_names=Labels(range(end + 1), "state"),
        )
        self.pairs = self.model.pairs
        self.count: np.ndarray = np.bincount(
            self._pair[: len(seen)], weight[: len(seen)], len(self.pairs.action)
        )

    def strategy(self, choices: Choices) -> Strategy:
        """`choices` on the model's pairs. Where they are silent, a state's first pair is taken."""
        pair = self.pairs.find(choices.state, choices.action)
        return Strategy.from_flows(choices.state, pair, choices.probability, self.pairs.first_pair[:-1])

    def logged(self) -> Strategy:
        pairs = self.pairs
        return Strategy.from_flows(pairs.state, np.arange(len(self.count)), self.count, pairs.first_pair[:-1])

    def visits(self, strategy: Strategy, discount: float) -> Floats:
        """(L,) the occupancy at another discount."""
        return np.maximum(
            occupancy(self.model.changed(criterion=Criterion(min(discount, _NEARLY_ONE))), strategy), 0
        )

    def values(self, strategy: Strategy, row: Floats) -> Floats:
        """(S + 1,) the value of `row @ rewards` from every state."""
        return state_totals(self.model, strategy, self.pairs.weighted(row))

    def backups(self, row: Floats, values: Floats) -> tuple[np.ndarray, np.ndarray]:
        """(L,) the mean and the variance of `row @ rewards` plus the discounted value of the next state."""
        backup = row @ self._mean + self.model.discount * values[self._successor]
        mean = np.bincount(self._pair, self._probability * backup, len(self.count))
        spread = (backup - mean[self._pair]) ** 2 + row**2 @ self._variance
        return mean, np.bincount(self._pair, self._probability * spread, len(self.count))

    def longest_stay(self, strategy: Strategy) -> float:
        """The expected number of steps to the end, from the worst of the states that are reached."""
        steps = state_totals(self.model, strategy, np.where(self.pairs.terminal[self.pairs.state], 0.0, 1.0))
        return float(steps[self.pairs.state[self.visits(strategy, 1) > 1e-9]].max())


def _weights(tally: Tally) -> Floats:
    """The counts, with those of unrecorded successors shared among the pair's other rows that went on.

    Dropping them would make episodes seem to end more often than they do.
    """
    going, blank = (
        np.bincount(tally.pair, tally.count * kind)[tally.pair]
        for kind in (tally.successor >= 0, tally.successor == UNRECORDED)
    )
    scale = np.where(tally.successor >= 0, 1 + blank / np.where(going > 0, going, 1), going == 0)
    return tally.count * np.where(tally.successor == ENDED, 1, scale)


def pair_keys(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    return state.astype(np.int64) << 32 | action


def _without_rows(
    state: Indices, action: Indices, n_states: int, also: Choices | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that must be added for every state to have one, and for `also` to be possible."""
    added = np.zeros(0, np.int64)
    if also is not None:
        added = np.setdiff1d(pair_keys(also.state, also.action), pair_keys(state, action))
    bare = np.flatnonzero(np.bincount(np.append(state, added >> 32), minlength=n_states) == 0)
    return np.divmod(np.append(added, bare << 32), 1 << 32)


def first_entries(choices: Choices, n_states: int) -> Indices:
    return offsets(np.bincount(choices.state, minlength=n_states))
