"""A walk over the bases of {z >= 0: matrix z <= 1} in floats, taking only the decisions that it can prove.

Rounding errors do not compound along a path of pivots. If they sum to `drift`, then entry (i, j) of the last
tableau is off by about drift * (1 + |row i|) * (1 + |column j|) at most, in 1-norms. A sign is proven when a
number is further from 0 than that. A zero is proven when the matrix is whole numbers over `span`: then every
entry, and every 2 by 2 minor that is tested, is a whole number over determinant * span ** (support + 1), and
so is either 0 or not small.

A last row holds the objective sum(z). Every vertex is reached from 0 along edges on which it rises, so the
others are passed over. `names` holds the label of each row's basic variable, then of each nonbasic one.
"""

import numpy as np

from saddlepoint.games.matrix.label_sets import copy_set, flip, holds, remember
from saddlepoint.games.matrix.tableau import padded, pivot
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, inner_kernel, kernel

_ROUNDING = 4 * 2.0**-52  # of one pivot, as a share of the tableau's largest entry
_LARGEST_ERROR = 0.01  # beyond it, the terms of higher order in the bound would count
_DOUBT = -2

VertexTable = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # the arguments of `remember`


@kernel
def search_vertices(
    origin: Floats,
    first_names: np.ndarray,
    rows: int,
    span: float,
    table: VertexTable,
    zeros: np.ndarray,
    steps: int,
    sieve: bool,
) -> int:
    """Visit up to `steps` stacked bases: note their variables that are 0, and stack their new neighbours.

    Returns the basis at which floats left a doubt, or 0. `origin` is the tableau at z = 0.
    To `sieve` is to do nothing but set the first word of `zeros` at bases that are proven infeasible.
    """
    bases, _, stack, counts = table
    tableau, names, inverses = origin.copy(), first_names.copy(), np.empty(rows)
    columns = len(names) - rows
    stride = padded(columns + 1)
    drift, determinant, support = 2 * _ROUNDING, 1.0, 0
    for _ in range(steps):
        if not counts[1]:
            break
        counts[1] -= 1
        basis = stack[counts[1]]
        # First from wherever the tableau stands. In doubt, by the shortest path and with tighter norms.
        for afresh in range(2):
            if afresh:
                for k in range(len(origin)):
                    tableau[at(k)] = origin[at(k)]
                for k in range(len(names)):
                    names[at(k)] = first_names[at(k)]
                drift, determinant, support = 2 * _ROUNDING, 1.0, 0
            widest, tallest = 2.0 * (columns + 1), 2.0 * (rows + 1)
            for column in range(columns):
                entering = names[at(rows + column)]
                if not holds(bases, basis, entering):
                    row = _largest_pivot(tableau, names, rows, stride, column, bases, basis)
                    determinant *= abs(tableau[at(row * stride + column)])
                    pivot(tableau, rows + 1, stride, row, column)
                    support += int(first_names[0] <= names[at(row)] <= first_names[rows - 1])
                    support -= int(first_names[0] <= entering <= first_names[rows - 1])
                    names[at(rows + column)], names[at(row)] = names[at(row)], entering
                    largest, widest, tallest = _norms(tableau, rows + 1, stride, afresh > 0)
                    drift += _ROUNDING * largest
            error = 2 * drift * (1 + widest) * (1 + tallest)
            grain = 1 / (determinant * span ** (support + 1))
            if error < _LARGEST_ERROR:
                if sieve:
                    for i in range(rows):
                        zeros[basis, 0] |= at(tableau[at(i * stride + columns)] < -error)
                    break
                if _visit(tableau, names, first_names, inverses, error, grain, table, zeros, basis):
                    break
            if afresh and not sieve:
                return basis
    return 0


@kernel(_nrt=False, fastmath={"reassoc"}, no_cpython_wrapper=True)
def _norms(tableau: Floats, rows: int, stride: int, tight: bool) -> tuple[float, float, float]:
    """Bounds on the largest entry, and on the largest 1-norm of a row and of a column."""
    squares = 0.0
    for k in range(len(tableau)):
        squares += tableau[at(k)] * tableau[at(k)]
    if not (tight and squares < np.inf):
        return np.sqrt(squares), np.sqrt(stride * squares), np.sqrt(rows * squares)
    largest = widest = tallest = 0.0
    for i in range(rows):
        total = 0.0
        for j in range(stride):
            total += abs(tableau[at(i * stride + j)])
        widest = max(widest, total)
    for j in range(stride):
        total = 0.0
        for i in range(rows):
            size = abs(tableau[at(i * stride + j)])
            total, largest = total + size, max(largest, size)
        tallest = max(tallest, total)
    return largest, widest, tallest


@inner_kernel
def _largest_pivot(
    tableau: Floats, names: np.ndarray, rows: int, stride: int, column: int, bases: np.ndarray, basis: int
) -> int:
    """Among the rows whose variable is nonbasic in `basis`."""
    row, largest = -1, 0.0
    for i in range(rows):
        if holds(bases, basis, names[at(i)]) and (row < 0 or abs(tableau[at(i * stride + column)]) > largest):
            row, largest = i, abs(tableau[at(i * stride + column)])
    return row


@inner_kernel
def _visit(
    tableau: Floats,
    names: np.ndarray,
    first_names: np.ndarray,
    inverses: Floats,
    error: float,
    grain: float,
    table: VertexTable,
    zeros: np.ndarray,
    basis: int,
) -> bool:
    bases, slots, stack, counts = table
    rows = len(inverses)
    columns = len(names) - rows
    stride, least = padded(columns + 1), np.inf
    copy_set(bases, basis, zeros, basis)
    for i in range(rows):
        level = tableau[at(i * stride + columns)]
        sign = _sign(level, error, grain)
        if sign < 0:
            return False
        if sign == 0:
            flip(zeros, basis, names[at(i)])
        inverses[at(i)], least = 1 / level, min(least, level)
    for column in range(columns):
        if tableau[at(rows * stride + column)] > error:
            continue
        row = _clear_winner(tableau, stride, column, inverses, 2 * error / least) if least > 4 * error else -1
        if row < 0:
            row = _lexicographic_winner(tableau, names, first_names, rows, column, error, grain)
        if row < 0:
            return False
        copy_set(bases, basis, bases, 0)
        flip(bases, 0, names[at(row)])
        flip(bases, 0, names[at(rows + column)])
        remember(bases, slots, stack, counts)
    return True


@inner_kernel
def _sign(value: float, error: float, grain: float) -> int:
    """Of a multiple of `grain` that is within `error` of `value`."""
    if abs(value) > error:
        return 1 if value > 0 else -1
    return 0 if 4 * error < grain else _DOUBT


@inner_kernel
def _clear_winner(tableau: Floats, stride: int, column: int, inverses: Floats, error: float) -> int:
    """The ratio test without branches, where no row comes near the winner; else -1."""
    row, first, second = -1, 0.0, 0.0
    for i in range(len(inverses)):
        rate = tableau[at(i * stride + column)] * inverses[at(i)]
        row = i if rate > first else row
        first, second = max(first, rate), max(second, min(first, rate))
    return row if first - second > 2 * error * (1 + first) else -1


@inner_kernel
def _lexicographic_winner(
    tableau: Floats,
    names: np.ndarray,
    first_names: np.ndarray,
    rows: int,
    column: int,
    error: float,
    grain: float,
) -> int:
    """The ratio test, with ties broken as in `IntegerTableau.leaving_row`; or -1 in doubt."""
    columns = len(names) - rows
    stride, row = padded(columns + 1), -1
    for i in range(rows):
        sign = _sign(tableau[at(i * stride + column)], error, grain)
        if sign > 0 and row >= 0:
            sign, slack = _minor(tableau, row * stride, i * stride, columns, column, error, grain), 0
            while sign == 0:
                place = 0
                while names[at(place)] != first_names[at(slack)]:
                    place += 1
                if place >= rows:
                    sign = _minor(tableau, row * stride, i * stride, place - rows, column, error, grain)
                else:
                    sign = int(place == row) - int(place == i)
                slack += 1
        if sign == _DOUBT:
            return -1
        if sign > 0:
            row = i
    return row


@inner_kernel
def _minor(tableau: Floats, one: int, other: int, above: int, below: int, error: float, grain: float) -> int:
    """The sign of a / b - c / d, for columns `above` and `below` of the rows at `one` and `other`."""
    a, b = tableau[at(one + above)], tableau[at(one + below)]
    c, d = tableau[at(other + above)], tableau[at(other + below)]
    return _sign(a * d - b * c, 2 * error * (abs(a) + abs(b) + abs(c) + abs(d) + error), grain)
