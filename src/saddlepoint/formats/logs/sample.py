"""Keeps a bounded sample of whole episodes, as a log streams by."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from saddlepoint.formats.logs.steps import Steps
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen
from saddlepoint.runtime.compiling import at, lean_kernel
from saddlepoint.sources.log.summary import Sample

# The sample has at most this many rows, or half where states are read for it, and this many cells.
SAMPLE_ROWS = 2_000_000
_SAMPLE_REWARDS = 32_000_000
# So many times the sample's size are enough to aim for, if it holds so many episodes.
_SPARE, _MANY_EPISODES = 1.15, 1000


class Reservoir:
    """Orders the episodes by a hash of their names, and keeps the last rows of that order.

    The order ignores what happened, so it undoes any sorting of the file.
    Where the number of `rows` is known, episodes that are all but sure to be dropped later are never copied.
    """

    def __init__(self, n_objectives: int, n_features: int = 0, rows: int = 0) -> None:
        self._rows = rows
        self._size = min(
            SAMPLE_ROWS // (1 + bool(n_features)), _SAMPLE_REWARDS // (n_objectives + n_features)
        )
        # By name, a table with a line for each row. "packed" has its position, outcome and `first` as one.
        self._tables: dict[str, np.ndarray] = {}
        self._held, self._least_rank = 0, np.uint64(0)
        self._ranks: list[np.ndarray] = []  # of each run of rows that belong together
        self._lengths: list[np.ndarray] = []

    def add(self, steps: Steps, outcome: Indices) -> None:
        begins, rank = steps.begins, _scrambled(steps.unit)
        length = np.diff(begins, append=len(outcome))
        if not self._ranks and self._rows > _SPARE * self._size >= _SPARE * _MANY_EPISODES * length.max():
            self._least_rank = np.uint64(2.0**64 * (1 - _SPARE * self._size / self._rows))
        if self._least_rank:
            kept = np.flatnonzero(rank >= self._least_rank)
            begins, rank, length = begins[kept], rank[kept], length[kept]
        optional = {"time": steps.time, "propensity": steps.propensity}
        numbers = {"rewards": steps.rewards} | {
            name: [column] for name, column in optional.items() if column is not None
        }
        rows = int(length.sum())
        if self._held + rows > 2 * self._size and self._held:
            self._thin()
        if not self._tables or self._held + rows > len(self._tables["packed"]):
            for name, width in (("packed", 1), *((name, len(each)) for name, each in numbers.items())):
                table = np.empty((self._held + rows + 2 * self._size, width), np.int64)
                table[: self._held] = self._tables.get(name, table)[: self._held]
                self._tables[name] = table
        packed = self._tables["packed"][self._held :].ravel()
        _pack_runs(frozen(steps.row), outcome, steps.first, begins, length, packed)
        for name, columns in numbers.items():
            cells = self._tables[name][self._held :].ravel()
            for place, column in enumerate(columns):
                _copy_runs(frozen(column.view(np.int64)), begins, length, cells[place:], len(columns))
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
        for table in self._tables.values():
            _gathered(table, begins, length, table)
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
        begins, rows, tables = ends - length, int(length.sum()), self._tables

        def numbers(name: str) -> Floats:
            target = np.empty((rows, tables[name].shape[1]), np.int64)
            return frozen(_gathered(tables[name], begins, length, target).view(np.float64))

        with ThreadPoolExecutor(1) as pool:
            rewards = pool.submit(numbers, "rewards")
            row, outcome, first = np.empty(rows, np.uint32), np.empty(rows, np.int32), np.empty(rows, bool)
            _unpack_runs(tables["packed"].ravel(), begins, length, renumbered, row, outcome, first)
            optional = {name: numbers(name)[:, 0] for name in tables.keys() - {"packed", "rewards"}}
        return Sample(frozen(outcome), rewards.result(), frozen(first), frozen(row), **optional)


def _gathered(table: np.ndarray, begins: np.ndarray, length: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`target`, with runs of the table's lines one after another."""
    width = table.shape[1]
    _copy_runs(frozen(table.ravel()), begins * width, length * width, target.ravel(), 1)
    return target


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
def _unpack_runs(
    packed: np.ndarray,
    begins: np.ndarray,
    length: np.ndarray,
    renumbered: Indices,
    position: np.ndarray,
    outcome: Indices,
    first: Mask,
) -> None:
    row = 0
    for run in range(len(begins)):
        for cell in packed[begins[run] : begins[run] + length[run]]:
            outcome[at(row)], first[at(row)] = renumbered[at(cell >> 33)], cell >> 32 & 1
            position[at(row)] = cell & 0xFFFFFFFF
            row += 1


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The SplitMix64 mixing function (Steele, Lea and Flood, 2014), which is one to one."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
