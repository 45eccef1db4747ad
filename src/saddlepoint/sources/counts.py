"""Observed transitions, summed up so that they grow with the distinct outcomes and not with the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, pair_keys, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.state_action_index import StateActionIndex

# Successors that are not states.
ENDED = -1
UNRECORDED = -2  # The episode went on, but a log was cut off before it says where to.


@dataclass(frozen=True, eq=False)
class Counts:
    """N outcomes, with how often each was seen and what it paid. In a game, actions are joint."""

    state: Indices  # (N,)
    action: Indices  # (N,)
    successor: Indices  # (N,)
    count: Floats  # (N,)
    means: Floats  # (J, N) of the rewards; one that never varies stays exact
    scatter: Floats  # (J, N) the sums of squared distances from those means

    @classmethod
    def of_steps(
        cls, state: np.ndarray, action: np.ndarray, successor: np.ndarray, paid: Floats, times: Floats | None
    ) -> "Counts":
        """From steps in any order, each seen once or so many `times`. Merge them before use."""
        state, action, successor = (np.asarray(each, np.int32) for each in (state, action, successor))
        count = np.ones(len(state)) if times is None else times
        return cls(state, action, successor, count, paid, np.zeros(paid.shape))

    @classmethod
    def empty(cls, objectives: int) -> "Counts":
        nothing = np.empty(0)
        return cls.of_steps(nothing, nothing, nothing, np.empty((objectives, 0)), None)

    @classmethod
    def merged(cls, parts: Sequence["Counts"]) -> "Counts":
        """Each outcome that was seen, once, in order of state, action and successor."""
        whole = cls(*(np.hstack(each) for each in zip(*(part._columns for part in parts), strict=True)))
        whole = whole if whole.count.all() else whole.where(whole.count > 0)
        if not len(whole.count):
            return whole
        parts_of_key = whole.state, whole.action, whole.successor - UNRECORDED
        sizes = [int(each.max()) + 1 for each in parts_of_key]
        if sizes[0] * sizes[1] * sizes[2] >= 2**63:
            pair = np.unique(pair_keys(whole.state, whole.action), return_inverse=True)[1]
            keys = pair_keys(pair, parts_of_key[2])
        else:
            keys = np.ravel_multi_index(parts_of_key, sizes)
        order = np.argsort(keys, kind="stable")
        begins = np.flatnonzero(np.diff(keys[order], prepend=-1))
        heads, count = order[begins], whole.count[order]
        total, base = np.add.reduceat(count, begins), whole.means.take(heads, axis=1)
        offset = whole.means.take(order, axis=1) - base.repeat(np.diff(begins, append=len(order)), axis=1)
        shift = np.add.reduceat(count * offset, begins, axis=1) / total
        scatter = np.add.reduceat(whole.scatter.take(order, axis=1) + count * offset**2, begins, axis=1)
        where = whole.state[heads], whole.action[heads], whole.successor[heads]
        return cls(*where, total, base + shift, (scatter - total * shift**2).clip(0))

    @property
    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)]

    def where(self, kept: Mask) -> "Counts":
        return Counts(*(column[..., kept] for column in self._columns))

    def with_sums(self, count: Floats, sums: Floats, squares: Floats) -> "Counts":
        """The same outcomes with other counts, and sums (J, N) of rewards and of their squares."""
        means = sums / np.where(count > 0, count, np.inf)
        return Counts(self.state, self.action, self.successor, count, means, (squares - sums * means).clip(0))

    def plus(self, other: "Counts", weight: float | Floats) -> "Counts":
        """With `weight` times the steps of other counts of the same outcomes."""
        return self.with_sums(
            self.count + weight * other.count,
            self.sums + weight * other.sums,
            self.squares + weight * other.squares,
        )

    @property
    def sums(self) -> Floats:
        return self.count * self.means

    @property
    def squares(self) -> Floats:
        return self.scatter + self.count * self.means**2

    @cached_property
    def pair(self) -> np.ndarray:
        """(N,) the number of each outcome's state-action pair among those that are listed."""
        return np.cumsum(np.diff(pair_keys(self.state, self.action), prepend=-1) != 0) - 1

    @cached_property
    def heads(self) -> np.ndarray:
        """(pairs,) the first outcome of each pair."""
        return np.flatnonzero(np.diff(self.pair, prepend=-1))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Observations:
    """What a simulator has shown: the actions that its states offer, and counts in order of pair."""

    index: StateActionIndex
    counts: Counts
    starts: Floats  # (S + 1,) how many episodes began in each state, and last, had ended at once

    def __post_init__(self) -> None:
        # Kernels trust observations, which may come from a file.
        counts, size = self.counts, len(self.index.states)
        shape = (counts.state.size,)
        if not (
            counts.state.shape == counts.action.shape == counts.successor.shape == counts.count.shape == shape
            and counts.means.shape == counts.scatter.shape == (*counts.means.shape[:1], *shape)
            and self.starts.shape == (size + 1,)
            and np.all((counts.successor >= ENDED) & (counts.successor < size) & (counts.count >= 0))
            and np.all(np.diff(self.pair, prepend=0) >= 0)
            and np.all(self.starts >= 0)
        ):
            raise InputError("The experience is damaged: its arrays do not fit each other.")

    @cached_property
    def pair(self) -> np.ndarray:
        """(N,) each outcome's pair in the index."""
        return self.index.find(self.counts.state, self.counts.action)

    @property
    def tries(self) -> Floats:
        """(L,) how often each pair was taken."""
        return sums_by(self.pair, self.counts.count, self.index.n_pairs)
