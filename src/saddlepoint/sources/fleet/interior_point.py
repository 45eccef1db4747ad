"""Mehrotra's interior-point method, for programs whose rows each meet only those shortly before them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, inner
from saddlepoint.runtime.compiling import at, kernel

_ITERATIONS = 120


class Iterate(NamedTuple):
    amounts: Floats  # x
    reduced: Floats  # z, the reduced costs
    duals: Floats  # y
    residual: float  # the most by which a row is missed


def envelope(matrix: sparse.csc_array) -> np.ndarray:
    """(rows,) the first row with which each shares a column. Cholesky's factor has nothing before that."""
    first = np.arange(matrix.shape[0], dtype=np.int32)
    tops = matrix.indices[matrix.indptr[:-1].clip(max=matrix.nnz - 1)].astype(np.int32)
    np.minimum.at(first, matrix.indices, np.repeat(tops, np.diff(matrix.indptr)))
    return first


@kernel(fastmath={"reassoc", "contract"})
def _factorise(
    columns: tuple[np.ndarray, np.ndarray, Floats],
    scales: Floats,
    first: np.ndarray,
    base: np.ndarray,
    factor: Floats,
) -> None:
    """L L' = A diag(scales) A'. L[i, j] is at base[i] + j, and the diagonal is inverted."""
    begins, rows, entries = columns
    factor[:] = 0
    for column in range(len(scales)):
        low, run = begins[column], begins[column + 1] - 1
        while run > low and rows[run - 1] + 1 == rows[run]:  # Dense transitions end in consecutive rows.
            run -= 1
        for one in range(low, begins[column + 1]):
            own, scaled = base[at(rows[one])], scales[column] * entries[one]
            for other in range(low, min(one + 1, run)):
                factor[at(own + rows[at(other)])] += scaled * entries[at(other)]
            into, of = at(own + rows[run]), at(run)
            for other in range(at(max(one + 1 - run, 0))):
                factor[into + other] += scaled * entries[of + other]
    for i in range(len(first)):
        for j in range(first[i], i + 1):
            begin, total = max(first[i], first[at(j)]), 0.0
            left, right, place = at(base[i] + begin), at(base[at(j)] + begin), at(base[i] + j)
            for k in range(at(j - begin)):
                total += factor[left + k] * factor[right + k]
            rest = factor[place] - total
            if j < i:
                factor[place] = rest * factor[at(base[at(j)] + j)]
            else:  # A row that has come to depend on the others is left out.
                factor[place] = 1 / np.sqrt(rest) if rest > 1e-15 * factor[place] else 0.0


@kernel(fastmath={"reassoc", "contract"})
def _substitute(first: np.ndarray, base: np.ndarray, factor: Floats, side: Floats) -> Floats:
    """Solves L L' y = side in place."""
    for i in range(len(first)):
        total, own, begin = 0.0, at(base[i] + first[i]), at(first[i])
        for k in range(at(i - first[i])):
            total += factor[own + k] * side[begin + k]
        side[i] = (side[i] - total) * factor[base[i] + i]
    for i in range(len(first) - 1, -1, -1):
        total, own, begin = side[i] * factor[base[i] + i], at(base[i] + first[i]), at(first[i])
        side[i] = total
        for k in range(at(i - first[i])):
            side[begin + k] -= total * factor[own + k]
    return side


def _reach(point: Floats, change: Floats) -> float:
    """How far along `change` a positive `point` stays so, up to a little past a whole step."""
    return 1 / max(-float((change / point).min()), 0.9)


def iterates(matrix: sparse.csc_array, sides: Floats, costs: Floats) -> Iterator[Iterate]:
    """Points that near the least `costs @ x` with `matrix @ x == sides` and x >= 0, if there is one."""
    first, turned = envelope(matrix), matrix.T
    ends = np.cumsum(np.arange(1, len(first) + 1) - first)
    base, factor = ends - np.arange(1, len(first) + 1), np.empty(ends[-1])
    columns = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data

    def solved(side: Floats) -> Floats:
        return _substitute(first, base, factor, side)

    def direction(wanted: Floats) -> tuple[Floats, Floats, Floats]:
        """Newton's, which would change x by `wanted` if z stayed."""
        dy = solved(missed + matrix @ (scales * unpaid - wanted))
        dz = unpaid - turned @ dy
        return wanted - scales * dz, dy, dz

    _factorise(columns, np.ones(len(costs)), first, base, factor)
    y = solved(matrix @ costs)
    x, z = turned @ solved(sides.copy()), costs - turned @ y
    x, z = x + max(-1.5 * x.min(), 1e-9), z + max(-1.5 * z.min(), 1e-9)
    x, z = x + inner(x, z) / z.sum() / 2, z + inner(x, z) / x.sum() / 2
    for _ in range(_ITERATIONS):
        missed, unpaid, scales, gap = sides - matrix @ x, costs - turned @ y - z, x / z, inner(x, z)
        if not 0 < gap < 1e30:
            return
        yield Iterate(x, z, y, float(np.abs(missed).max()))
        _factorise(columns, scales, first, base, factor)
        dx, dy, dz = direction(-x)
        ahead = inner(x + min(_reach(x, dx), 1) * dx, z + min(_reach(z, dz), 1) * dz)
        centring = np.divide(ahead, gap) ** 3  # A Python float would raise on overflow.
        dx, dy, dz = direction((centring * gap / len(x) - dx * dz) / z - x)
        if gap < 1e-4:  # Rounding in the factor begins to show in the rows.
            more = turned @ (mended := solved(missed - matrix @ dx))
            dx, dy, dz = dx + scales * more, dy + mended, dz - more
        primal, dual = min(0.995 * _reach(x, dx), 1), min(0.995 * _reach(z, dz), 1)
        x, y, z = x + primal * dx, y + dual * dy, z + dual * dz
