"""Numbers 128-bit keys by first use, across any number of batches."""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.runtime.compiling import at, lean_kernel


class KeyNumbers:
    """An open-addressed table that is at most a quarter full."""

    def __init__(self) -> None:
        self.size = self._rows = 0
        self._slots, self._known = np.zeros(0, np.int32), np.zeros((0, 2), np.uint64)
        self._first_use = np.zeros(0, np.int64)

    @property
    def keys(self) -> np.ndarray:
        return self._known[: self.size, 0]

    @property
    def first_use(self) -> np.ndarray:
        """The row, among all so far, in which each key first stood."""
        return self._first_use[: self.size]

    def number(self, key: np.ndarray, check: np.ndarray, numbers: Indices) -> None:
        """Fills in `numbers` for keys whose halves are `key` and `check`, each of 64 bits."""
        key, check = frozen(key.view(np.uint64)), frozen(check.view(np.uint64))
        while len(key):
            if self.size == len(self._known):
                self._grow()
            table = self._slots, self._known, self._first_use
            done, self.size = _number(key, check, numbers, table, self.size, self._rows)
            key, check, numbers, self._rows = key[done:], check[done:], numbers[done:], self._rows + done

    def _grow(self) -> None:
        (key, check), room = frozen(self._known.T.copy()), max(2 * self.size, 1024)
        # Each collision is a branch that the processor guesses wrong, so a small table is far emptier.
        self._slots = np.full(max(4 * room, 1 << 16), -1, np.int32)
        self._known = np.empty((room, 2), np.uint64)
        first_use = np.empty(room, np.int64)
        _number(key, check, np.empty(len(key), np.int32), (self._slots, self._known, first_use), 0, 0)
        first_use[: self.size], self._first_use = self._first_use, first_use


@lean_kernel
def _number(
    key: np.ndarray, check: np.ndarray, numbers: Indices, table: tuple[Any, Any, Any], size: int, before: int
) -> tuple[int, int]:
    """Goes on until the table is full. Returns how many rows that was, and the table's new size."""
    slots, known, first_use = table
    for row in range(len(key)):
        # Fibonacci hashing: the top bits of the key times 2**64 over the golden ratio.
        slot = ((key[row] * at(0x9E3779B97F4A7C15)) >> at(32)) * at(len(slots)) >> at(32)
        number = slots[slot]
        while number >= 0 and (known[at(number), 0] != key[row] or known[at(number), 1] != check[row]):
            slot = (slot + at(1)) & at(len(slots) - 1)
            number = slots[slot]
        if number < 0:
            if size == len(known):
                return row, size
            number = slots[slot] = size
            known[size, 0], known[size, 1], first_use[size] = key[row], check[row], before + row
            size += 1
        numbers[row] = number
    return len(key), size
