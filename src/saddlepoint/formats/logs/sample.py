"""Keeps a bounded sample of whole episodes, as a log streams by."""

import numpy as np

from saddlepoint.formats.logs.steps import Steps
from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.log.summary import Sample

# The sample has at most this many rows, or half where states are read for it, and this many cells.
SAMPLE_ROWS = 2_000_000
_SAMPLE_REWARDS = 32_000_000


class Reservoir:
    """Orders the episodes by a hash of their names, and keeps the last rows of that order.

    The order ignores what happened, so it is as good as the order in which the episodes were played.
    """

    def __init__(self, n_objectives: int, n_features: int = 0) -> None:
        self._objectives = n_objectives
        self._size = min(
            SAMPLE_ROWS // (1 + bool(n_features)), _SAMPLE_REWARDS // (n_objectives + n_features)
        )
        self._columns: list[
            np.ndarray
        ] = []  # outcome, first, row, each reward, any time and propensity, with room to spare
        self._held, self._least_rank = 0, np.uint64(0)
        self._ranks: list[np.ndarray] = []  # of each run of rows that belong together
        self._lengths: list[np.ndarray] = []

    def add(self, steps: Steps, outcome: Indices) -> None:
        begins = np.flatnonzero(np.append(True, steps.unit[1:] != steps.unit[:-1]))
        rank, length = _scrambled(steps.unit[begins]), np.diff(begins, append=len(outcome))
        kept = np.flatnonzero(rank >= self._least_rank)
        self._optional = [name for name in ("time", "propensity") if getattr(steps, name) is not None]
        others = (getattr(steps, name) for name in self._optional)
        columns, rows = (outcome, steps.first, steps.row, *steps.rewards, *others), _rows(kept, length)
        if self._held + len(rows) > 2 * self._size and self._held:
            self._thin()
        end = self._held + len(rows)
        if not self._columns or end > len(self._columns[0]):
            before, self._columns = (
                self._columns,
                [np.empty(end + 2 * self._size, each.dtype) for each in columns],
            )
            for column, held in zip(before, self._columns, strict=False):
                held[: self._held] = column[: self._held]
        for column, held in zip(columns, self._columns, strict=True):
            column.take(rows, out=held[self._held : end], mode="clip")
        self._held = end
        self._ranks.append(rank[kept])
        self._lengths.append(length[kept])

    def _thin(self) -> None:
        """Drop the episodes that can no longer be among the last rows."""
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        kept = np.sort(self._last_runs(rank, length))
        rows = _rows(kept, length)
        for held in self._columns:
            held[: len(rows)] = held.take(rows)
        if len(rows) >= self._size:
            self._least_rank = rank[kept].min()
        self._ranks, self._lengths, self._held = [rank[kept]], [length[kept]], len(rows)

    def _last_runs(self, rank: np.ndarray, length: np.ndarray) -> np.ndarray:
        order = np.argsort(rank)  # Several times faster, and as good unless an episode comes in parts.
        if not np.diff(rank[order]).all():
            order = np.argsort(rank, kind="stable")
        return order[self._held - np.cumsum(length[order]) < self._size]

    def sample(self, renumbered: Indices) -> Sample:
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        rows = _rows(self._last_runs(rank, length), length)[-self._size :]
        outcome, first, row = (held.take(rows) for held in self._columns[:3])
        rewards = np.empty((len(rows), self._objectives))
        for column, held in enumerate(self._columns[3 : 3 + self._objectives]):
            rewards[:, column] = held.take(rows)
        others = (frozen(held.take(rows)) for held in self._columns[3 + self._objectives :])
        optional = dict(zip(self._optional, others, strict=True))
        return Sample(
            frozen(renumbered.take(outcome)), frozen(rewards), frozen(first), frozen(row), **optional
        )


def _rows(runs: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The rows of some `runs`, among consecutive runs of these lengths."""
    rows = np.empty(length[runs].sum(), np.int64)
    _fill(rows, (np.cumsum(length) - length)[runs], length[runs])
    return rows


@kernel
def _fill(rows: np.ndarray, begins: np.ndarray, length: np.ndarray) -> None:
    at = 0
    for run in range(len(begins)):
        for row in range(length[run]):
            rows[at + row] = begins[run] + row
        at += length[run]


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The SplitMix64 mixing function (Steele, Lea and Flood, 2014), which is one to one."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
