"""What a simulator has shown so far, summed up so that it grows with the transitions seen, not the steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels

START = -1  # as a pair: the reset that begins an episode
ENDED = -1  # as a successor


@dataclass(frozen=True, eq=False)
class Counts:
    """N transitions, with how often each was seen and what it paid."""

    pair: Indices  # (N,)
    successor: Indices  # (N,)
    count: Floats  # (N,)
    sums: Floats  # (J, N)
    squares: Floats  # (J, N)

    @classmethod
    def empty(cls, objectives: int) -> "Counts":
        nothing, rewards = np.empty(0, dtype=np.int32), np.empty((objectives, 0))
        return cls(nothing, nothing, np.empty(0), rewards, rewards)

    @classmethod
    def merged(cls, parts: Sequence["Counts"]) -> "Counts":
        """Each transition once, in order of pair and successor."""
        pair, successor, count, sums, squares = (
            np.hstack(each) for each in zip(*(vars(part).values() for part in parts), strict=True)
        )
        if not len(pair):
            return parts[0]
        keys = (pair.astype(np.int64) << 32) + successor + 1
        order = np.argsort(keys, kind="stable")
        begins = np.flatnonzero(np.diff(keys[order], prepend=keys[order[0]] - 1))
        summed = (
            np.add.reduceat(each.take(order, axis=-1), begins, axis=-1) for each in (count, sums, squares)
        )
        return cls(pair[order[begins]], successor[order[begins]], *summed)


@dataclass(frozen=True, eq=False)
class Experience:
    """The states met, the actions that each offers as pairs, and the counts. It holds no goal or discount."""

    states: Labels
    actions: Labels
    objectives: tuple[str, ...]
    first_pair: Indices  # (S + 1,)
    action: Indices  # (L,)
    counts: Counts
    extremes: Floats  # (2, J) the least and the most that a step has paid, and 0
    steps: int = 0
    checks: int = 0  # policies checked so far, each of which has used up a part of the risk

    def __post_init__(self) -> None:
        counts, size, width = self.counts, len(self.states), len(self.objectives)
        shapes = [self.first_pair.shape, self.extremes.shape, counts.sums.shape, counts.squares.shape]
        sound = (
            shapes == [(size + 1,), (2, width), *[(width, counts.pair.size)] * 2]
            and counts.pair.shape == counts.successor.shape == counts.count.shape == (counts.pair.size,)
            and (self.first_pair[0], self.first_pair[-1:].tolist()) == (0, list(self.action.shape))
            and np.all(np.diff(self.first_pair) > 0)
            and np.all((self.action >= 0) & (self.action < len(self.actions)))
            and np.all((counts.pair >= START) & (counts.pair < len(self.action)) & (counts.count >= 1))
            and np.all(
                (counts.successor >= ENDED)
                & (counts.successor < size)
                & (np.diff(counts.pair, prepend=START) >= 0)
            )
            and min(self.steps, self.checks) >= 0
        )
        if not sound:
            raise InputError("The experience is damaged: its arrays do not fit each other.")

    def __repr__(self) -> str:
        return f"Experience({self.steps:,} steps, {len(self.counts.pair):,} transitions)"
