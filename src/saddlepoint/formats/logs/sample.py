"""Keeps a bounded sample of whole episodes, as a log streams by."""

import numpy as np

from saddlepoint.formats.logs.steps import Steps
from saddlepoint.problems.arrays import Indices, Mask, frozen
from saddlepoint.runtime.compiling import at, lean_kernel
from saddlepoint.sources.log.summary import Sample

# The sample has at most this many rows, or half where states are read for it, and this many cells.
SAMPLE_ROWS = 2_000_000
_SAMPLE_REWARDS = 32_000_000
# So many times the sample's size are enough to aim for, if it holds so many episodes.
_SPARE, _MANY_EPISODES = 1.15, 1000


class Reservoir:
    """Orders the episodes by a hash of their names, and keeps the last rows of that order.

    The order ignores what happened, so it is as good as the order in which the episodes were played.
    Where the number of `rows` is known, episodes that are all but sure to be dropped later are never copied.
    """

    def __init__(self, n_objectives: int, n_features: int = 0, rows: int = 0) -> None:
        self._objectives, self._rows = n_objectives, rows
        self._size = min(
            SAMPLE_ROWS // (1 + bool(n_features)), _SAMPLE_REWARDS // (n_objectives + n_features)
        )
        # Eight bytes a cell: the row, outcome and `first` as one, each reward, any time and propensity.
        self._cells = np.zeros((0, 0), np.int64)
        self._held, self._least_rank = 0, np.uint64(0)
        self._ranks: list[np.ndarray] = []  # of each run of rows that belong together
        self._lengths: list[np.ndarray] = []

    def add(self, steps: Steps, outcome: Indices) -> None:
        begins = np.append(0, np.flatnonzero(steps.unit[1:] != steps.unit[:-1]) + 1)
        rank, length = _scrambled(steps.unit[begins]), np.diff(begins, append=len(outcome))
        if not self._ranks and self._rows > _SPARE * self._size >= _SPARE * _MANY_EPISODES * length.max():
            self._least_rank = np.uint64(2.0**64 * (1 - _SPARE * self._size / self._rows))
        if self._least_rank:
            kept = np.flatnonzero(rank >= self._least_rank)
            begins, rank, length = begins[kept], rank[kept], length[kept]
        self._optional = [name for name in ("time", "propensity") if getattr(steps, name) is not None]
        columns, rows = (
            [*steps.rewards, *(getattr(steps, name) for name in self._optional)],
            int(length.sum()),
        )
        if self._held + rows > 2 * self._size and self._held:
            self._thin()
        if self._held + rows > self._cells.shape[1]:
            before = self._cells[:, : self._held]
            self._cells = np.empty((1 + len(columns), self._held + rows + 2 * self._size), np.int64)
            self._cells[: len(before), : self._held] = before
        packed, *numbers = self._cells[:, self._held :]
        _pack_runs(frozen(steps.row), outcome, steps.first, begins, length, packed)
        for column, held in zip(columns, numbers, strict=True):
            _copy_runs(frozen(column.view(np.int64)), begins, length, held, 1)
        self._held += rows
        self._ranks.append(rank)
        self._lengths.append(length)

    @property
    def too_choosy(self) -> bool:
        """Whether it has passed over episodes that belong in the sample, so that it must begin again."""
        return bool(self._least_rank) and self._held < self._size

    def _thin(self) -> None:
        """Drop the episodes that can no longer be among the last rows."""
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        kept = np.sort(self._last_runs(rank, length))
        begins, rank, length = (np.cumsum(length) - length)[kept], rank[kept], length[kept]
        for held in self._cells:
            _copy_runs(frozen(held), begins, length, held, 1)
        self._ranks, self._lengths, self._held = [rank], [length], int(length.sum())
        if self._held >= self._size:
            self._least_rank = rank.min()

    def _last_runs(self, rank: np.ndarray, length: np.ndarray) -> np.ndarray:
        order = np.argsort(rank)  # Several times faster, and as good unless an episode comes in parts.
        if not np.diff(rank[order]).all():
            order = np.argsort(rank, kind="stable")
        return order[self._held - np.cumsum(length[order]) < self._size]

    def sample(self, renumbered: Indices) -> Sample:
        rank, length = np.concatenate(self._ranks), np.concatenate(self._lengths)
        runs = self._last_runs(rank, length)
        ends, length = np.cumsum(length)[runs], length[runs]
        length[0] -= max(0, length.sum() - self._size)
        begins, rows, width = ends - length, int(length.sum()), self._objectives
        rewards = np.empty(rows * width, np.int64)
        packed, *others = np.empty((len(self._cells) - width, rows), np.int64)
        for column, held in enumerate(self._cells[1 : 1 + width]):
            _copy_runs(frozen(held), begins, length, rewards[column:], width)
        for held, own in zip((self._cells[0], *self._cells[1 + width :]), (packed, *others), strict=True):
            _copy_runs(frozen(held), begins, length, own, 1)
        outcome, first, row = np.empty(rows, np.int32), np.empty(rows, np.bool_), np.empty(rows, np.uint32)
        _unpack(packed, renumbered, row, outcome, first)
        optional = {
            name: frozen(each.view(np.float64)) for name, each in zip(self._optional, others, strict=True)
        }
        paid = rewards.view(np.float64).reshape(rows, width)
        return Sample(frozen(outcome), frozen(paid), frozen(first), frozen(row), **optional)


@lean_kernel
def _copy_runs(
    source: np.ndarray, begins: np.ndarray, length: np.ndarray, target: np.ndarray, stride: int
) -> None:
    """Copies runs of `source` one after another, to every `stride`th cell of `target`."""
    place = 0
    for run in range(len(begins)):
        for row in range(begins[run], begins[run] + length[run]):
            target[at(place)] = source[at(row)]
            place += stride


@lean_kernel
def _pack_runs(
    position: np.ndarray,
    outcome: Indices,
    first: Mask,
    begins: np.ndarray,
    length: np.ndarray,
    packed: np.ndarray,
) -> None:
    place = 0
    for run in range(len(begins)):
        for row in range(at(begins[run]), at(begins[run] + length[run])):
            packed[at(place)] = np.int64(outcome[row]) << 33 | np.int64(first[row]) << 32 | position[row]
            place += 1


@lean_kernel
def _unpack(
    packed: np.ndarray, renumbered: Indices, position: np.ndarray, outcome: Indices, first: Mask
) -> None:
    for row, cell in enumerate(packed):
        outcome[row], first[row], position[row] = (
            renumbered[at(cell >> 33)],
            cell >> 32 & 1,
            cell & 0xFFFFFFFF,
        )


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The SplitMix64 mixing function (Steele, Lea and Flood, 2014), which is one to one."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
