"""Rows of numbers, stored once however often they are added."""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.runtime.compiling import kernel

_PROBES = 4


def grown(array: np.ndarray, size: int, used: int) -> np.ndarray:
    """`array`, or if it has fewer than `size` entries, a longer one that begins with the first `used`."""
    if size <= len(array):
        return array
    longer = np.empty(2 * size, array.dtype)
    longer[:used] = array[:used]
    return longer


class RowTable:
    """Row i is `entries[first[i]:first[i + 1]]`, and row 0 is empty.

    Repeats are found by a hash and confirmed entry by entry. The index remembers about `remembered` rows,
    and one that it has forgotten is only stored again.
    """

    def __init__(self, dtype: Any, remembered: int) -> None:
        self._entries, self._first, self.count = np.empty(0, dtype), np.zeros(2, np.int64), 1
        self._slots = np.zeros(1 << int(2 * remembered).bit_length(), np.uint64)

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
        block = np.ascontiguousarray(block, self._entries.dtype)
        rows, used = block.reshape(-1, block.shape[2]), int(self._first[self.count])
        self._entries = grown(self._entries, used + rows.size, used)
        self._first = grown(self._first, self.count + 1 + len(rows), self.count + 1)
        bits = f"u{rows.itemsize}"  # NaN equals itself as bits.
        strides = (block.shape[1] * (block.shape[0] > 1), int(block.shape[1] > 1))
        table: tuple = (self._entries.view(bits), self._first, self.count, self._slots)
        numbers, self.count = _intern(frozen(rows.view(bits)), *strides, frozen(wanted), *table)
        return numbers

    def close(self) -> None:
        """Give up the index, once nothing more will be added."""
        self._slots = np.zeros(1, np.uint64)


@kernel
def _intern(
    rows: np.ndarray,
    by_state: int,
    by_action: int,
    wanted: np.ndarray,
    entries: np.ndarray,
    first: np.ndarray,
    count: int,
    slots: np.ndarray,
) -> tuple[Indices, int]:
    """A slot holds a row's number in its low half, and a part of its hash in the high half."""
    width, half, mask = rows.shape[1], np.uint64(32), np.uint64(len(slots) - 1)
    known, numbers, done = np.zeros(len(rows), np.int32), np.empty(wanted.size, np.int32), 0
    factors = np.empty(width, np.uint64)
    for column in range(width):
        mixed = np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15)
        factors[column] = (mixed ^ mixed >> half) * np.uint64(0xD6E8FEB86659FD93) | np.uint64(1)
    for state in range(wanted.shape[0]):
        for action in range(wanted.shape[1]):
            if not wanted[state, action]:
                continue
            row = np.uintp(state * by_state + action * by_action)
            if known[row] == 0:
                key = np.uint64(width)
                for column in range(width):
                    bits = np.uint64(rows[row, column])
                    key += (bits ^ bits >> half) * factors[column]
                key = (key ^ key >> half) * np.uint64(0xD6E8FEB86659FD93)
                key ^= key >> half
                slot = key & mask
                for probe in range(_PROBES):
                    slot = (key + np.uint64(probe)) & mask
                    if slots[slot] == 0:
                        break
                    number = slots[slot] & np.uint64(0xFFFFFFFF)
                    if slots[slot] >> half != key >> half:
                        continue
                    begin = np.uintp(first[number])
                    if first[number + np.uint64(1)] - first[number] == width:
                        differ = np.uint64(0)
                        for column in range(width):
                            differ |= np.uint64(entries[begin + np.uintp(column)] ^ rows[row, column])
                        if differ == 0:
                            known[row] = number
                            break
                if known[row] == 0:
                    begin = np.uintp(first[count])
                    for column in range(width):
                        entries[begin + np.uintp(column)] = rows[row, column]
                    first[count + 1] = first[count] + width
                    known[row], slots[slot] = count, key >> half << half | np.uint64(count)
                    count += 1
            numbers[done] = known[row]
            done += 1
    return numbers[:done], count
