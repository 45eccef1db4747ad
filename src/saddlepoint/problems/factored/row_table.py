"""Rows of numbers, stored once however often they are added."""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.runtime.compiling import at, kernel

_PROBES = 4
_MOST_SLOTS = 1 << 23


def grown(array: np.ndarray, size: int, used: int) -> np.ndarray:
    """`array`, or if it has fewer than `size` entries, a longer one that begins with the first `used`."""
    if size <= len(array):
        return array
    longer = np.empty(2 * size, array.dtype)
    longer[:used] = array[:used]
    return longer


class RowTable:
    """Row i is `entries[first[i]:first[i + 1]]`, and row 0 is empty.

    Repeats are found by a hash and confirmed entry by entry. One that the index misses is only stored again.
    """

    def __init__(self, dtype: Any) -> None:
        self._entries, self._first, self.count = np.empty(0, dtype), np.zeros(2, np.int64), 1
        self._slots = np.zeros(64, np.uint64)

    @property
    def first(self) -> np.ndarray:
        return frozen(self._first[: self.count + 1])

    @property
    def entries(self) -> np.ndarray:
        return frozen(self._entries[: self._first[self.count]])

    def __getitem__(self, row: int) -> np.ndarray:
        return self._entries[self._first[row] : self._first[row + 1]]

    def add(self, block: np.ndarray, wanted: np.ndarray) -> Indices:
        """The row of each pair that is `wanted` (n, A), from a `block` (n or 1, A or 1, W)."""
        states, actions, width = block.shape
        bounds = width * np.arange(states * actions + 1)
        return self._added(block, bounds, actions * (states > 1), int(actions > 1), wanted)

    def add_each(self, entries: np.ndarray, bounds: np.ndarray) -> Indices:
        """The rows of `entries`, cut at `bounds`."""
        return self._added(entries, bounds.astype(np.int64), 1, 0, np.ones((len(bounds) - 1, 1), np.bool_))

    def _added(
        self, given: np.ndarray, bounds: np.ndarray, by_state: int, by_action: int, wanted: np.ndarray
    ) -> Indices:
        given, used = np.ascontiguousarray(given, self._entries.dtype).ravel(), int(self._first[self.count])
        self._entries = grown(self._entries, used + len(given), used)
        self._first = grown(self._first, self.count + len(bounds), self.count + 1)
        if len(self._slots) < (room := min(2 * (self.count + len(bounds)), _MOST_SLOTS)):
            self._rehash(min(2 << room.bit_length(), _MOST_SLOTS))
        bits = f"u{given.itemsize}"  # NaN equals itself as bits.
        rows: tuple = (frozen(given.view(bits)), bounds, int(np.diff(bounds).max()), by_state, by_action)
        table: tuple = (frozen(wanted), self._entries.view(bits), self._first, self.count, self._slots)
        numbers, self.count = _intern(*rows, *table)
        return numbers

    def _rehash(self, size: int) -> None:
        waiting, self._slots = self._slots[self._slots > 0], np.zeros(size, np.uint64)
        for probe in range(_PROBES):
            slot = ((waiting >> np.uint64(32)).astype(np.int64) + probe) % size
            free = self._slots[slot] == 0
            self._slots[slot[free]] = waiting[free]
            waiting = waiting[self._slots[slot] != waiting]

    def widen(self, width: int, value: int) -> None:
        """Put `value` behind every `width` entries. Rows from before are then stored again if they recur."""
        self._entries = np.pad(
            self.entries.reshape(-1, width), ((0, 0), (0, 1)), constant_values=value
        ).ravel()
        self._first = self.first // width * (width + 1)

    def close(self) -> None:
        """Give up the index, once nothing more will be added."""
        self._slots = np.zeros(1, np.uint64)


@kernel
def _intern(
    rows: np.ndarray,
    bounds: np.ndarray,
    widest: int,
    by_state: int,
    by_action: int,
    wanted: np.ndarray,
    entries: np.ndarray,
    first: np.ndarray,
    count: int,
    slots: np.ndarray,
) -> tuple[Indices, int]:
    """A slot holds a row's number in its low half, and in the high half the hash that placed it."""
    half, mask = np.uint64(32), np.uint64(len(slots) - 1)
    known, numbers, done = np.zeros(len(bounds), np.int32), np.empty(wanted.size, np.int32), 0
    factors = np.empty(widest, np.uint64)
    for column in range(widest):
        mixed = np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15)
        factors[column] = (mixed ^ mixed >> half) * np.uint64(0xD6E8FEB86659FD93) | np.uint64(1)
    for state in range(wanted.shape[0]):
        for action in range(wanted.shape[1]):
            if not wanted[state, action]:
                continue
            row = np.uintp(state * by_state + action * by_action)
            if known[row] == 0:
                source, width = at(bounds[row]), at(bounds[row + at(1)] - bounds[row])
                key = width
                for column in range(width):
                    bits = np.uint64(rows[source + column])
                    key += (bits ^ bits >> half) * factors[column]
                key = (key ^ key >> half) * np.uint64(0xD6E8FEB86659FD93)
                slot = key >> half & mask
                for probe in range(_PROBES):
                    slot = ((key >> half) + np.uint64(probe)) & mask
                    if slots[slot] == 0:
                        break
                    number = slots[slot] & np.uint64(0xFFFFFFFF)
                    if slots[slot] >> half != key >> half:
                        continue
                    begin = np.uintp(first[number])
                    if first[number + np.uint64(1)] - first[number] == np.int64(width):
                        differ = np.uint64(0)
                        for column in range(width):
                            differ |= np.uint64(entries[begin + column] ^ rows[source + column])
                        if differ == 0:
                            known[row] = number
                            break
                if known[row] == 0:
                    begin = np.uintp(first[count])
                    for column in range(width):
                        entries[begin + column] = rows[source + column]
                    first[count + 1] = first[count] + np.int64(width)
                    known[row], slots[slot] = count, key >> half << half | np.uint64(count)
                    count += 1
            numbers[done] = known[row]
            done += 1
    return numbers[:done], count
