"""Policies in a log's own numbers."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets
from saddlepoint.sources.counts import Counts
from saddlepoint.sources.log.summary import LogSummary


@dataclass(frozen=True, eq=False)
class SupportedActions:
    """Entries in order of step and state. A state may have none."""

    state: np.ndarray
    action: np.ndarray
    probability: Floats
    step: np.ndarray  # all 0 if the policy is the same at every step
    stages: int = 1

    @classmethod
    def steady(
        cls, state: np.ndarray, action: np.ndarray, probability: Floats | None = None
    ) -> "SupportedActions":
        """The same at every step, and without `probability`, with one action a state."""
        shares = np.ones(len(state)) if probability is None else probability
        return cls(state, action, shares, np.zeros(len(state), np.int64))

    @classmethod
    def logged(cls, counts: Counts) -> "SupportedActions":
        """Each action as often as the log took it."""
        count = np.bincount(counts.pair, counts.count)
        heads, count = counts.heads[count > 0], count[count > 0]
        state = counts.state[heads]
        return cls.steady(state, counts.action[heads], count / np.bincount(state, count)[state])

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.state, self.action, self.probability, self.step

    def nodes(self, n_states: int) -> np.ndarray:
        return self.step * n_states + self.state

    def first_entries(self, n_states: int) -> Indices:
        return offsets(np.bincount(self.nodes(n_states), minlength=self.stages * n_states))

    def where(self, kept: Mask | np.ndarray) -> "SupportedActions":
        state, action, probability, step = (column[kept] for column in self._columns)
        return SupportedActions(state, action, probability, step, self.stages)

    def over(self, stages: int) -> "SupportedActions":
        """With entries of its own for each of so many steps."""
        if stages == self.stages:
            return self
        state, action, probability = (np.tile(column, stages) for column in self._columns[:3])
        return SupportedActions(state, action, probability, np.arange(stages).repeat(len(self.state)), stages)

    def otherwise(self, other: "SupportedActions") -> "SupportedActions":
        """With the entries of the steady `other` in the states that have none here."""
        other = other.where(~np.isin(other.state, self.state)).over(self.stages)
        state, action, probability, step = map(np.append, self._columns, other._columns)
        return SupportedActions(state, action, probability, step, self.stages).where(
            np.lexsort((state, step))
        )


def policy_for(log: LogSummary, choices: SupportedActions) -> TablePolicy:
    """In a state of which the log has no rows, it takes the commonest action that is available."""
    popularity = np.bincount(log.counts.action, log.counts.count, len(log.actions))
    usual, bare = int(popularity.argmax()), np.flatnonzero(log.visits == 0)
    offers = ((log.offered and log.offered[state]) or (usual,) for state in bare)
    action = np.fromiter((max(offer, key=popularity.__getitem__) for offer in offers), np.int32, len(bare))
    choices = choices.otherwise(SupportedActions.steady(bare, action))
    entries = choices.first_entries(len(log.states)), choices.action.astype(np.int32), choices.probability
    horizon = choices.stages if choices.stages > 1 else None
    return TablePolicy(log.states, log.actions, *entries, log.terminal, horizon, unseen_action=usual)
