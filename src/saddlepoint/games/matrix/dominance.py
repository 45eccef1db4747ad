"""Iterated removal of strictly dominated actions, which changes no equilibrium."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.runtime.compiling import kernel

_MOST_COMPARISONS = 300_000_000  # stopping early only leaves more actions in


def undominated(A: Floats, B: Floats) -> tuple[list[int], list[int]]:
    """The rows and the columns that are left."""
    rows, columns = np.arange(A.shape[0]), np.arange(A.shape[1])
    transposed, spent, before = B.T.copy(), 0, 0
    while len(rows) + len(columns) != before and spent < _MOST_COMPARISONS:
        before = len(rows) + len(columns)
        kept, comparisons = _unbeaten(A.take(rows, 0).take(columns, 1))
        rows = rows[kept]
        kept, more = _unbeaten(transposed.take(columns, 0).take(rows, 1))
        columns, spent = columns[kept], spent + comparisons + more
    return rows.tolist(), columns.tolist()


@kernel
def _unbeaten(payoffs: Floats) -> tuple[Mask, int]:
    """The rows that no other row beats in every column, and the number of comparisons made."""
    m, n = payoffs.shape
    kept, comparisons = np.empty(m, dtype=np.bool_), m * n
    for row in range(m):
        kept[row] = True
        for rival in range(m):
            j = 0
            while j < n and payoffs[rival, j] > payoffs[row, j]:
                j += 1
            comparisons += j + 1
            if j == n:
                kept[row] = False
                break
    return kept, comparisons
