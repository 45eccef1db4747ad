"""Gaussian elimination for models such as queues, whose states line up so that all moves are short."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from saddlepoint.linalg.gauss_seidel import Matrix
from saddlepoint.linalg.graph import fans_out, neighbours
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel, lean_kernel

# Past this, a general sparse factorisation is faster and smaller.
_WIDEST = 64
# A band that costs less is cheaper to use than a narrower one is to find.
_CHEAP = 1e5


@dataclass(frozen=True, eq=False)
class Band:
    """A place for each state, such that no pair leads more than `width` places away."""

    place: Indices
    width: int

    @property
    def cost(self) -> float:
        """About how many entries a sweep could visit in the time of one elimination."""
        return len(self.place) * (30 + self.width * (4 + self.width / 2))


# What has been found out about each model; None where it has no narrow band.
BANDS: WeakKeyDictionary[Pairs, Band | None] = WeakKeyDictionary()


def band_of(pairs: Pairs) -> Band | None:
    """Tries the states' own order, and then reverse Cuthill-McKee."""
    if pairs not in BANDS:
        edges = pairs.first_outcome[pairs.first_pair]
        place = np.arange(pairs.n_states, dtype=np.int32)
        width = _width(edges, pairs.successor, place)
        dear = width > _WIDEST or (width > 4 and Band(place, width).cost > _CHEAP)
        if dear and not fans_out(pairs, 16 * _WIDEST):
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            other = np.argsort(reverse_cuthill_mckee(neighbours(pairs), symmetric_mode=True)).astype(np.int32)
            width, place = min(
                (width, place), (_width(edges, pairs.successor, other), other), key=lambda each: each[0]
            )
        BANDS[pairs] = Band(place, width) if width <= _WIDEST else None
    return BANDS[pairs]


class BandFactors:
    """LU factors of I - C, with the interface of SuperLU's. `exits` (S,) is what each row of C lacks of 1."""

    def __init__(self, band: Band, matrix: Matrix, exits: Floats) -> None:
        self._place, self._table = band.place, np.zeros((len(band.place), 2 * band.width + 1))
        _eliminate(matrix, exits, band.place, self._table)

    def solve(self, b: Floats, trans: str) -> Floats:
        x = np.empty(len(b))
        x[self._place] = b
        _substitute(self._table, trans == "T", x)
        return x[self._place]


@lean_kernel
def _width(edges: Indices, successor: Indices, place: Indices) -> int:
    width = 1
    for state in range(len(place)):
        for outcome in range(edges[state], edges[state + 1]):
            width = max(width, abs(place[successor[outcome]] - place[state]))
    return width


@kernel
def _eliminate(matrix: Matrix, exits: Floats, place: Indices, table: Floats) -> None:
    """Row i of `table` holds columns i - w to i + w: the negated L, the inverse pivot, the negated U.

    A pivot is the sum of all that leaves its state, so nothing is subtracted (Grassmann, Taksar and Heyman).
    """
    begins, ends, columns, entries = matrix
    n, w = len(ends), table.shape[1] // 2
    lost = np.empty(n)
    for state in range(n):
        lost[place[state]] = exits[state]
        for entry in range(begins[state], ends[state]):
            table[place[state], w + place[columns[entry]] - place[state]] += entries[entry]
    for k in range(n):
        pivot, reach = lost[k], min(w, n - 1 - k)
        for right in range(1, reach + 1):
            pivot += table[k, w + right]
        table[k, w] = inverse = 1 / pivot
        for below in range(1, reach + 1):
            table[k + below, w - below] = factor = table[k + below, w - below] * inverse
            if factor > 1e-200:
                lost[k + below] += factor * lost[k]
                for right in range(1, reach + 1):
                    table[np.uintp(k + below), np.uintp(w - below + right)] += (
                        factor * table[np.uintp(k), np.uintp(w + right)]
                    )


@kernel
def _substitute(table: Floats, transposed: bool, x: Floats) -> None:
    n, w = len(x), table.shape[1] // 2
    for k in range(n):
        if abs(x[k]) < 1e-200:
            x[k] = 0.0
        if transposed:
            x[k] *= table[k, w]
        for step in range(1, min(w, n - 1 - k) + 1):
            x[k + step] += x[k] * (table[k, w + step] if transposed else table[k + step, w - step])
    for k in range(n - 1, -1, -1):
        total = x[k]
        for step in range(1, min(w, n - 1 - k) + 1):
            total += x[k + step] * (table[k + step, w - step] if transposed else table[k, w + step])
        x[k] = 0.0 if abs(total) < 1e-200 else total if transposed else total * table[k, w]
