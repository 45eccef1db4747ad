"""A dense simplex method for zero-sum matrix games, to be called from other kernels.

With the payoffs mapped onto [1, 2] as M, it maximises sum(y) subject to M y <= 1 and y >= 0. The solution
and its duals, each scaled to sum to 1, are optimal for the column and the row player. Variables 0 to n - 1
are y, and n to n + m - 1 the slacks. `names` holds the variable of each row, then of each column.

A large game with many ties can stall at one vertex for thousands of pivots. So it has two right-hand sides:
the climb follows one, which it perturbs if it stalls, and the answer is read from the true one.
"""

import numpy as np

from saddlepoint.games.matrix.tableau import extremes, jitter, normalise, padded, pivot
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel

_ROUNDING = 1e-14
_ACCEPTED_GAP = 1e-11  # as a share of the range of payoffs
_ATTEMPTS = 5
PIVOTS_PER_ACTION = 20  # more than this means a cycle
_LARGE = 128  # rows; below, choosing a better edge costs more than the pivots that it saves
_STALL, _PERTURBATION = 30, 1e-10  # pivots in a row that go nowhere, and what then parts the ties


@lean_kernel
def solve_zero_sum(
    payoffs: Floats, m: int, n: int, x: Floats, y: Floats, warm: bool, work: tuple[Floats, np.ndarray]
) -> tuple[float, float]:
    """The value of the game in `payoffs` (m * n,), row by row, to the maximising row player, and a gap.

    The strategies go to x[:m] and y[:n]. If `warm`, the search starts from the basis of the ones already
    there. The gap is max(A y) - min(x A), taken from the payoffs, so the value is within half of it.
    """
    tableau, names = work
    low, high, row, floor = np.inf, -np.inf, 0, -np.inf
    for i in range(m):
        least = np.inf
        for j in range(n):
            least, high = min(least, payoffs[at(i * n + j)]), max(high, payoffs[at(i * n + j)])
        low = min(low, least)
        if least > floor:
            row, floor = i, least
    column = _saddle_column(payoffs, m, n, row, floor)
    if column >= 0:
        for i in range(m):
            x[at(i)] = i == row
        for j in range(n):
            y[at(j)] = j == column
        return floor, 0.0

    stride, floor, ceiling, tolerance = padded(_answers(m, n) + 1), 0.0, 0.0, _ROUNDING
    for attempt in range(0 if warm else 1, _ATTEMPTS):
        _load(payoffs, m, n, low, high, tableau, stride, names)
        if attempt == 0 and not _restore(tableau, m, n, stride, names, x, y):
            continue
        if attempt > 1:
            # Tiny pivots or a cycle spoiled the last attempt: move the constraints apart and ignore more.
            tolerance *= 50.0
            _perturb(tableau, m, n, stride, tolerance, attempt)
        _climb(tableau, m, n, stride, names, tolerance, PIVOTS_PER_ACTION * (m + n))
        _read(tableau, m, n, stride, names, x, y)
        floor, ceiling = _guarantees(payoffs, m, n, low, x, y)
        if ceiling - floor <= max(_ACCEPTED_GAP, 10.0 * tolerance) * (high - low):
            break
    return low + 0.5 * (floor + ceiling), max(ceiling - floor, 0.0)


@lean_kernel
def advance(
    payoffs: Floats, x: Floats, y: Floats, fresh: bool, pivots: int, work: tuple[Floats, np.ndarray]
) -> bool:
    """Take up to `pivots` more on a game too large for one call, and say whether x and y are now optimal."""
    tableau, names = work
    m, n = len(x), len(y)
    stride = padded(_answers(m, n) + 1)
    if fresh:
        low, high = extremes(payoffs, m * n)
        _load(payoffs, m, n, low, high, tableau, stride, names)
    ended = _climb(tableau, m, n, stride, names, _ROUNDING, pivots)
    _read(tableau, m, n, stride, names, x, y)
    return ended


@inner_kernel
def _answers(m: int, n: int) -> int:
    """The column of the true right-hand side."""
    return n + (m >= _LARGE)


@inner_kernel
def _perturb(tableau: Floats, m: int, n: int, stride: int, size: float, seed: int) -> None:
    for i in range(m):
        tableau[at(i * stride + n)] += size * jitter(seed * m + i)


@inner_kernel
def _saddle_column(payoffs: Floats, m: int, n: int, row: int, floor: float) -> int:
    """A column that concedes no more than `floor`, which `row` guarantees; or -1."""
    for j in range(n):
        if payoffs[at(row * n + j)] == floor:
            most = floor
            for i in range(m):
                most = max(most, payoffs[at(i * n + j)])
            if most == floor:
                return j
    return -1


@inner_kernel
def _load(
    payoffs: Floats, m: int, n: int, low: float, high: float, tableau: Floats, stride: int, names: np.ndarray
) -> None:
    scale = 1.0 / max(high - low, 1e-300)
    for i in range(m):
        for j in range(n):
            tableau[at(i * stride + j)] = (payoffs[at(i * n + j)] - low) * scale + 1.0
        for j in range(n, stride):
            tableau[at(i * stride + j)] = 1.0
        names[at(i)] = n + i
    for j in range(stride):
        tableau[at(m * stride + j)] = -1.0
    for j in range(n):
        names[at(m + j)] = j


@inner_kernel
def _exchange(tableau: Floats, m: int, stride: int, names: np.ndarray, row: int, column: int) -> None:
    pivot(tableau, m + 1, stride, row, column)
    names[at(row)], names[at(m + column)] = names[at(m + column)], names[at(row)]


@inner_kernel
def _restore(tableau: Floats, m: int, n: int, stride: int, names: np.ndarray, x: Floats, y: Floats) -> bool:
    """Pivot the actions that `x` and `y` play into the basis, and say whether it is feasible."""
    for j in range(n):
        if y[at(j)] > 0.0:
            row, largest = -1, 1e-7
            for i in range(m):
                size = abs(tableau[at(i * stride + j)])
                if x[at(i)] > 0.0 and names[at(i)] >= n and size > largest:
                    row, largest = i, size
            if row >= 0:
                _exchange(tableau, m, stride, names, row, j)
    least = 0.0
    for i in range(m):
        least = min(least, tableau[at(i * stride + n)])
    return least >= -_ROUNDING


@inner_kernel
def _climb(
    tableau: Floats, m: int, n: int, stride: int, names: np.ndarray, tolerance: float, pivots: int
) -> bool:
    """Whether the climb ended within `pivots`."""
    stalled = 0
    for step in range(pivots):
        if stalled == _STALL and m >= _LARGE:
            _perturb(tableau, m, n, stride, _PERTURBATION, step)
        column = _entering(tableau, m, n, stride, tolerance)
        if column < 0:
            return True
        # Among rows that nearly tie in the ratio test, the tolerance favours the largest pivot.
        row, tightest = -1, 0.0
        for i in range(m):
            rate = tableau[at(i * stride + column)] / (max(tableau[at(i * stride + n)], 0.0) + tolerance)
            if rate > tightest:
                row, tightest = i, rate
        if row < 0:
            return True
        stalled = stalled + 1 if tableau[at(row * stride + n)] < _PERTURBATION / 100 else 0
        tableau[at(row * stride + n)] = max(tableau[at(row * stride + n)], 0.0)
        _exchange(tableau, m, stride, names, row, column)
    return False


@inner_kernel
def _entering(tableau: Floats, m: int, n: int, stride: int, tolerance: float) -> int:
    """The column along whose edge the objective rises fastest, or -1 at the optimum."""
    costs, column = m * stride, -1
    if m < _LARGE:
        best = -tolerance
        for j in range(n):
            if tableau[at(costs + j)] < best:
                column, best = j, tableau[at(costs + j)]
        return column
    lengths = tableau[costs + stride : costs + stride + n]
    for j in range(n):
        lengths[at(j)] = 1.0
    for i in range(m):
        for j in range(n):
            lengths[at(j)] += tableau[at(i * stride + j)] ** 2
    best = 0.0
    for j in range(n):
        cost = tableau[at(costs + j)]
        if cost < -tolerance and cost * cost > best * lengths[at(j)]:
            column, best = j, cost * cost / lengths[at(j)]
    return column


@inner_kernel
def _read(tableau: Floats, m: int, n: int, stride: int, names: np.ndarray, x: Floats, y: Floats) -> None:
    for i in range(m):
        x[at(i)] = 0.0
    for j in range(n):
        y[at(j)] = 0.0
        if names[at(m + j)] >= n and tableau[at(m * stride + j)] > _ROUNDING:
            x[at(names[at(m + j)] - n)] = tableau[at(m * stride + j)]
    for i in range(m):
        weight = tableau[at(i * stride + _answers(m, n))]
        if names[at(i)] < n and weight > _ROUNDING:
            y[at(names[at(i)])] = weight
    normalise(x, m)
    normalise(y, n)


@inner_kernel
def _guarantees(payoffs: Floats, m: int, n: int, low: float, x: Floats, y: Floats) -> tuple[float, float]:
    """min(x A) and max(A y), less `low`, so that an offset costs no digits."""
    floor, ceiling = np.inf, -np.inf
    for i in range(m):
        total = 0.0
        for j in range(n):
            total += (payoffs[at(i * n + j)] - low) * y[at(j)]
        ceiling = max(ceiling, total)
    for j in range(n):
        total = 0.0
        for i in range(m):
            total += (payoffs[at(i * n + j)] - low) * x[at(i)]
        floor = min(floor, total)
    return floor, ceiling
