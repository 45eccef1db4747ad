"""One equilibrium of a bimatrix game by complementary pivoting, to be called from other kernels.

With the payoffs mapped onto [1, 2], the path runs through {x >= 0: x B <= 1} and {y >= 0: A y <= 1}.
A variable is named by its label: i for row i, and m + j for column j. Each tableau has two right-hand sides.
The path follows one that is slightly perturbed, so that no degenerate game has a tie, and the answer is read
from the true one.
"""

import numpy as np

from saddlepoint.games.matrix.tableau import extremes, jitter, normalise, padded, pivot
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel

_PERTURBATION = 1e-10
_SMALLEST_PIVOT = 1e-12
_ACCEPTED_REGRET = 1e-9


@lean_kernel
def lemke_howson(
    A: Floats,
    B: Floats,
    m: int,
    n: int,
    x: Floats,
    y: Floats,
    label: int,
    pivots: int,
    work: tuple[Floats, np.ndarray],
) -> float:
    """Put an equilibrium of `A` and `B`, (m * n,) row by row, in x[:m] and y[:n], and return its regret.

    The regret is the most that a player gains by deviating, as a share of their range of payoffs. Paths
    differ greatly in length, so one that is long or goes astray is left for the next, from `label` on,
    until `pivots` are spent. If no path ends, the regret shows it.
    """
    split = n * padded(m + 2)
    tableau_x, tableau_y = work[0][:split], work[0][split:]
    names_x, names_y = work[1][: m + n], work[1][m + n :]
    (low_a, high_a), (low_b, high_b) = extremes(A, m * n), extremes(B, m * n)
    scale_a, scale_b = 1.0 / max(high_a - low_a, 1e-300), 1.0 / max(high_b - low_b, 1e-300)
    attempt = 0
    while True:
        # 1, 2, 1, 4, 1, 2, 1, 8 and so on: short paths and long ones get equal shares of the pivots.
        patience = (10 + (m + n) // 8) * ((attempt + 1) & -(attempt + 1))
        _load(tableau_x, names_x, B, n, m, 1, n, low_b, scale_b, m, 0, attempt)
        _load(tableau_y, names_y, A, m, n, n, 1, low_a, scale_a, 0, m, attempt)
        entering = dropped = (label + attempt) % (m + n)
        in_x = dropped < m
        for _ in range(patience):
            if in_x:
                entering = _enter(tableau_x, names_x, n, m, entering)
            else:
                entering = _enter(tableau_y, names_y, m, n, entering)
            in_x = not in_x
            if entering == dropped or entering < 0:
                break
        pivots -= patience
        if entering == dropped or pivots <= 0:
            _read(tableau_x, names_x, n, m, 0, x)
            _read(tableau_y, names_y, m, n, m, y)
            regret = max(
                _regret(A, m, n, n, 1, low_a, x, y) * scale_a, _regret(B, n, m, 1, n, low_b, y, x) * scale_b
            )
            if regret <= _ACCEPTED_REGRET or pivots <= 0:
                return regret
        attempt += 1


@inner_kernel
def _load(
    tableau: Floats,
    names: np.ndarray,
    payoffs: Floats,
    rows: int,
    columns: int,
    row_step: int,
    column_step: int,
    low: float,
    scale: float,
    first_row_label: int,
    first_column_label: int,
    attempt: int,
) -> None:
    stride = padded(columns + 2)
    for i in range(rows):
        for j in range(columns):
            tableau[at(i * stride + j)] = (payoffs[at(i * row_step + j * column_step)] - low) * scale + 1.0
        for j in range(columns, stride):
            tableau[at(i * stride + j)] = 1.0
        tableau[at(i * stride + columns + 1)] += _PERTURBATION * jitter(attempt * rows + i)
        names[at(i)] = first_row_label + i
    for j in range(columns):
        names[at(rows + j)] = first_column_label + j


@inner_kernel
def _enter(tableau: Floats, names: np.ndarray, rows: int, columns: int, label: int) -> int:
    """Bring `label` into the basis, and return the label that leaves; or -1, if rounding hid it."""
    stride, column = padded(columns + 2), 0
    for j in range(columns):
        if names[at(rows + j)] == label:
            column = j
    row, least = -1, np.inf
    for i in range(rows):
        entry = tableau[at(i * stride + column)]
        ratio = tableau[at(i * stride + columns + 1)] / entry if entry > _SMALLEST_PIVOT else np.inf
        if ratio < least:
            row, least = i, ratio
    if row < 0:
        return -1
    pivot(tableau, rows, stride, row, column)
    names[at(rows + column)], names[at(row)] = names[at(row)], label
    return names[at(rows + column)]


@inner_kernel
def _read(tableau: Floats, names: np.ndarray, rows: int, columns: int, first: int, strategy: Floats) -> None:
    for j in range(columns):
        strategy[at(j)] = 0.0
    for i in range(rows):
        weight = tableau[at(i * padded(columns + 2) + columns)]
        if first <= names[at(i)] < first + columns and weight > 1e-14:
            strategy[at(names[at(i)] - first)] = weight
    normalise(strategy, columns)


@inner_kernel
def _regret(
    payoffs: Floats,
    rows: int,
    columns: int,
    row_step: int,
    column_step: int,
    low: float,
    own: Floats,
    other: Floats,
) -> float:
    best = earned = 0.0
    for i in range(rows):
        total = 0.0
        for j in range(columns):
            total += (payoffs[at(i * row_step + j * column_step)] - low) * other[at(j)]
        best, earned = max(best, total), earned + own[at(i)] * total
    return max(best - earned, 0.0)
