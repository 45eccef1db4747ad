"""The condensed tableau on which every matrix-game kernel pivots.

Row i says: basic variable i + sum over j of tableau[i, j] * nonbasic variable j = right-hand side.
It lies row by row in a flat array, `stride` apart, so that a row is a whole number of vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, inner_kernel, kernel

LANES = 4


@inner_kernel
def padded(columns: int) -> int:
    """The stride of a tableau with this many columns."""
    return (columns + LANES - 1) & -LANES


def _lanes_in_llvm(typing: Any, array: Any, target: Any, keep: Any, source: Any, add: Any) -> Any:
    """array[target:][:LANES] = keep * itself + add * array[source:][:LANES], as one vector operation.

    LLVM vectorises only loops that are longer than the rows of most games.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        data = context.make_array(array)(context, builder, arguments[0]).data
        places, terms = [], []
        for offset, factor in (arguments[1:3], arguments[3:5]):
            factors = vector(ir.Undefined)
            for lane in range(LANES):
                factors = builder.insert_element(factors, factor, ir.IntType(32)(lane))
            places.append(builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()))
            terms.append(builder.fmul(builder.load(places[-1], align=8), factors, flags=["contract"]))
        builder.store(builder.fadd(*terms, flags=["contract"]), places[0], align=8)

    return types.void(array, types.intp, types.float64, types.intp, types.float64), generate


_combine_lanes: Any = intrinsic(_lanes_in_llvm)


@inner_kernel
def pivot(tableau: Floats, rows: int, stride: int, row: int, column: int) -> None:
    """Exchange the basic variable of `row` with the nonbasic one of `column`."""
    source = row * stride
    inverse = 1.0 / tableau[at(source + column)]
    for other in range(rows - 1):
        target = (other + (other >= row)) * stride  # A branch around the pivot row would be mispredicted.
        factor = -tableau[at(target + column)] * inverse
        j = 0
        while j < stride:
            _combine_lanes(tableau, target + j, 1.0, source + j, factor)
            j += LANES
        tableau[at(target + column)] = factor
    for j in range(0, stride, LANES):
        _combine_lanes(tableau, source + j, 0.0, source + j, inverse)
    tableau[at(source + column)] = inverse


@inner_kernel
def extremes(payoffs: Floats, count: int) -> tuple[float, float]:
    """The least and the largest of the first `count` payoffs."""
    low = high = payoffs[0]
    for k in range(count):
        low, high = min(low, payoffs[at(k)]), max(high, payoffs[at(k)])
    return low, high


@inner_kernel
def normalise(weights: Floats, count: int) -> None:
    """Scale the first `count` weights to probabilities; equal ones, if a failed method left no weight."""
    total = 0.0
    for k in range(count):
        total += weights[at(k)]
    usable = 0.0 < total < np.inf
    for k in range(count):
        weights[at(k)] = weights[at(k)] / total if usable else 1.0 / count


@inner_kernel
def jitter(k: int) -> float:
    """A fixed number from 1 to 2 that bears no simple relation to those of other `k`."""
    mixed = at(k + 1) * at(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> at(31))) * at(0xBF58476D1CE4E5B9)
    return 1.0 + float(mixed >> at(12)) / 2.0**52


@kernel
def workspace(rows: int, columns: int) -> tuple[Floats, np.ndarray]:
    """Scratch arrays for `solve_zero_sum` and `lemke_howson`, on games up to this size. One per thread."""
    size = (rows + 2) * padded(columns + 2) + (columns + 2) * padded(rows + 2)
    return np.zeros(size), np.zeros(2 * (rows + columns), dtype=np.int64)
