"""Linear algebra for matrices too small to be worth a call to LAPACK."""

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, lean_kernel


@lean_kernel
def invert(matrix: Floats, n: int, swaps: Indices) -> float:
    """Invert `matrix` (n * n,) in place by Gauss-Jordan steps. Returns its determinant's sign, or 0."""
    sign = 1.0
    for k in range(n):
        row = k
        for i in range(k + 1, n):
            if abs(matrix[at(i * n + k)]) > abs(matrix[at(row * n + k)]):
                row = i
        pivot, swaps[k] = matrix[at(row * n + k)], row
        if not abs(pivot) > 1e-200:
            return 0.0
        sign = sign if (pivot > 0) == (row == k) else -sign
        matrix[at(row * n + k)], scale = 1.0, 1 / pivot
        for j in range(n):
            entry = matrix[at(row * n + j)] * scale
            matrix[at(row * n + j)] = matrix[at(k * n + j)]
            matrix[at(k * n + j)] = entry
        for i in range(n):
            factor = matrix[at(i * n + k)]
            if i != k and factor != 0:
                matrix[at(i * n + k)] = 0.0
                for j in range(n):
                    matrix[at(i * n + j)] -= factor * matrix[at(k * n + j)]
    for k in range(n - 1, -1, -1):
        for i in range(n):
            here, there = at(i * n + k), at(i * n + swaps[k])
            matrix[here], matrix[there] = matrix[there], matrix[here]
    return sign
