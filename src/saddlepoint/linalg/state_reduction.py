"""Sparse LU factors of I - C in any order, without a subtraction (Grassmann, Taksar and Heyman)."""

from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Updates that one call of the kernel may make, so that Ctrl-C is noticed within a second.
_CHUNK = 300_000_000


class ReducedFactors:
    """I - C = (I - L) D (I - U), with the interface of SuperLU's factors. `place` orders the states."""

    def __init__(self, links: "csr_array", exits: Floats, place: Indices) -> None:
        size, self._place, self._order = len(place), place, np.argsort(place)
        links, exits = links[self._order], exits[self._order]
        rows = (links.indptr.astype(np.int64), place[links.indices], links.data, exits)
        edges, pivots, done = np.zeros(2 * size + 1, np.int64), np.empty(size), 0
        columns, entries = np.empty(0, np.int32), np.empty(0)
        while done < size:
            if edges[2 * done] + size > len(columns):
                room = 2 * len(columns) + links.nnz + size
                columns, entries = np.resize(columns, room), np.resize(entries, room)
            done = _eliminate(done, *rows, edges, columns, entries, pivots)
        self._factors = (edges, columns, entries, pivots)

    def solve(self, b: Floats, trans: str) -> Floats:
        x = b[self._order]
        _substitute(*self._factors, trans == "T", x)
        return x[self._place]


@kernel
def _eliminate(
    first: int,
    first_link: np.ndarray,
    leads_to: Indices,
    chances: Floats,
    exits: Floats,
    edges: np.ndarray,
    columns: Indices,
    entries: Floats,
    pivots: Floats,
) -> int:
    """Rows from `first`, while there is room. Returns the next row.

    Row i of L D is from `edges[2 i]`, and that of U from `edges[2 i + 1]`. A pivot is the sum of all that
    leaves its state for later ones or for good, so what returns to the state is never needed.
    """
    size, work = len(pivots), 0
    row_of, dense, later = np.full(size, -1), np.zeros(size), np.empty(size, np.int32)
    for row in range(first, size):
        filled, count, earlier = edges[2 * row], 0, [row]
        if filled + size > len(columns) or work > _CHUNK:
            return row
        row_of[row], weight = row, 1.0
        targets, amounts = leads_to[first_link[row] : first_link[row + 1]], chances[first_link[row] :]
        while True:
            work += len(targets)
            for index, column in enumerate(targets):
                if row_of[column] != row:
                    row_of[column], dense[column] = row, 0.0
                    if column < row:
                        heappush(earlier, column + 0)  # The sum has the width of `row`.
                    else:
                        later[count], count = column, count + 1
                dense[column] += weight * amounts[index]
            pivot = heappop(earlier)
            if pivot == row:
                break
            columns[filled], entries[filled], weight = pivot, dense[pivot], dense[pivot]
            filled += 1
            exits[row] += weight * exits[pivot]
            begin = edges[2 * pivot + 1]
            targets, amounts = columns[begin : edges[2 * pivot + 2]], entries[begin:]
        total = exits[row]
        for column in later[:count]:
            total += dense[column]
        for index in range(count):
            columns[filled + index], entries[filled + index] = later[index], dense[later[index]] / total
        edges[2 * row + 1], edges[2 * row + 2] = filled, filled + count
        pivots[row], exits[row] = total, exits[row] / total
    return size


@kernel
def _substitute(
    edges: np.ndarray, columns: Indices, entries: Floats, pivots: Floats, transposed: bool, x: Floats
) -> None:
    size = len(x)
    for step in range(2 * size):
        row = step if step < size else 2 * size - 1 - step
        upper = (step < size) == transposed
        span = range(edges[2 * row + upper], edges[2 * row + upper + 1])
        if not transposed:
            for entry in span:
                x[row] += entries[entry] * x[columns[entry]]
        if not upper:
            x[row] /= pivots[row]
        if transposed:
            for entry in span:
                x[columns[entry]] += entries[entry] * x[row]
