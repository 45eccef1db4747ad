"""What differs between the pairs of a state, stored once for all states in which it is alike."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Indices, frozen, owners
from saddlepoint.runtime.compiling import at, kernel


@dataclass(frozen=True, eq=False)
class Menus:
    """The k-th pair of state s is item `first_item[s] + k`, of T items in all.

    Its row of moves and its shift are the state's base plus the item's, so that many states share a menu.
    """

    first_pair: Indices  # (S + 1,)
    first_item: Indices  # (S,)
    base_row: Indices  # (S,)
    base_shift: Indices  # (S,)
    row: Indices  # (T,)
    shift: Indices  # (T,)

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            object.__setattr__(self, name, frozen(np.ascontiguousarray(array, np.int32)))

    @property
    def arrays(self) -> tuple[Indices, Indices, Indices, Indices, Indices, Indices]:
        """For a kernel."""
        return self.first_pair, self.first_item, self.base_row, self.base_shift, self.row, self.shift

    def located(
        self, pairs: np.ndarray | None, state: np.ndarray | None = None
    ) -> tuple[np.ndarray, Indices]:
        """The state and the item of some pairs, or of all."""
        if pairs is None:
            state, pairs = owners(self.first_pair), np.arange(self.first_pair[-1], dtype=np.int32)
        elif state is None:
            state = self.first_pair[1:].searchsorted(pairs.astype(np.int32, copy=False), "right")
        item = (self.first_item - self.first_pair[:-1])[state]
        item += pairs
        return state, item

    def items(self, pairs: np.ndarray) -> Indices:
        return self.located(pairs)[1]

    def by_pair(self, by_item: np.ndarray) -> np.ndarray:
        """(..., L) from (..., T), with no index of that length."""
        out = np.empty((*by_item.shape[:-1], self.first_pair[-1]), by_item.dtype)
        for row in np.ndindex(out.shape[:-1]):
            _by_pair(self.first_pair, self.first_item, frozen(np.ascontiguousarray(by_item[row])), out[row])
        return out

    def placed(self, state: np.ndarray, item: Indices) -> tuple[Indices, Indices]:
        """The rows and shifts of pairs."""
        return frozen(self.base_row[state] + self.row[item]), frozen(
            self.base_shift[state] + self.shift[item]
        )

    def total(self, by_item: np.ndarray) -> int:
        """The sum over all pairs of a count."""
        running = np.append(0, by_item.cumsum(dtype=np.int64))
        return int((running[self.first_item + np.diff(self.first_pair)] - running[self.first_item]).sum())


@kernel
def _by_pair(first_pair: Indices, first_item: Indices, by_item: np.ndarray, out: np.ndarray) -> None:
    for state in range(len(first_item)):
        pair, item = at(first_pair[state]), at(first_item[state])
        for each in range(at(first_pair[state + 1] - first_pair[state])):
            out[pair + each] = by_item[item + each]
