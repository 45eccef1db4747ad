"""Kernels that choose among the equilibria of one state's bimatrix game, A and B (m * n,) row by row."""

import numpy as np

from saddlepoint.games.markov.small_systems import invert
from saddlepoint.games.matrix.lemke_howson import lemke_howson
from saddlepoint.games.matrix.tableau import jitter
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, lean_kernel

_TIE = 1e-14
_PIVOTS = 500  # for each action


@lean_kernel
def earned(payoffs: Floats, x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        for j in range(len(y)):
            total += x[i] * y[j] * payoffs[at(i * len(y) + j)]
    return total


@lean_kernel
def least_paying(
    A: Floats,
    B: Floats,
    x: Floats,
    y: Floats,
    tries: int,
    noise: float,
    draw: int,
    trial: Floats,
    work: tuple[Floats, np.ndarray],
) -> None:
    """Of the equilibria on `tries` Lemke-Howson paths, the one whose payoffs are nearest 0, up to `noise`."""
    m, n, least = len(x), len(y), np.inf
    rows, columns = trial[:m], trial[m : m + n]
    for label in range(draw, draw + tries):
        lemke_howson(A, B, m, n, rows, columns, label % (m + n), _PIVOTS * (m + n), work)
        distance = np.hypot(earned(A, rows, columns), earned(B, rows, columns)) + noise * jitter(label)
        if distance < least:
            least = distance
            for i in range(m):
                x[i] = rows[i]
            for j in range(n):
                y[j] = columns[j]


@lean_kernel
def best_pure(A: Floats, B: Floats, x: Floats, y: Floats) -> tuple[int, bool]:
    """The pure equilibrium that pays most in sum, or -1, and whether it pays both players their most."""
    m, n = len(x), len(y)
    chosen, most, top_a, top_b = -1, -np.inf, -np.inf, -np.inf
    for i in range(m):
        reply = -np.inf
        for j in range(n):
            top_a, reply = max(top_a, A[at(i * n + j)]), max(reply, B[at(i * n + j)])
        top_b = max(top_b, reply)
        for j in range(n):
            # Among equals, the one that is being played stays.
            total = A[at(i * n + j)] + B[at(i * n + j)] + _TIE * x[i] * y[j]
            stable = total > most and B[at(i * n + j)] >= reply - _TIE
            for other in range(m if stable else 0):
                stable &= A[at(other * n + j)] <= A[at(i * n + j)] + _TIE
            if stable:
                chosen, most = i * n + j, total
    return chosen, most >= top_a + top_b - _TIE


@lean_kernel
def on_same_supports(A: Floats, B: Floats, x: Floats, y: Floats, matrix: Floats, numbers: Indices) -> bool:
    """Put in x and y the equilibrium that plays the same actions, if there is one."""
    rows, columns, swaps = numbers[0], numbers[1], numbers[2]
    k, one = _support(x, rows), min(1, len(x))  # A literal 1 would compile `_indifferent` twice.
    return (
        k == _support(y, columns) > 0
        and _indifferent(A, len(x), len(y), one, rows, columns, k, y, matrix, swaps)
        and _indifferent(B, len(y), one, len(y), columns, rows, k, x, matrix, swaps)
    )


@lean_kernel
def _support(strategy: Floats, played: Indices) -> int:
    count = 0
    for action in range(len(strategy)):
        if strategy[action] > 0:
            played[count] = action
            count += 1
    return count


@lean_kernel
def _indifferent(
    payoffs: Floats,
    actions: int,
    own_step: int,
    other_step: int,
    own: Indices,
    other: Indices,
    k: int,
    strategy: Floats,
    matrix: Floats,
    swaps: Indices,
) -> bool:
    """Set `strategy`, on the k actions `other`, so that a player's k actions `own` are all best replies."""
    for i in range(k + 1):
        for j in range(k):
            matrix[i * (k + 1) + j] = payoffs[own[i] * own_step + other[j] * other_step] if i < k else 1.0
        matrix[i * (k + 1) + k] = -1.0 if i < k else 0.0
    if invert(matrix, k + 1, swaps) == 0:
        return False
    total = 0.0
    for j in range(k):
        strategy[other[j]] = matrix[j * (k + 1) + k]
        total += strategy[other[j]]
        if not strategy[other[j]] > 0:
            return False
    for action in range(actions):
        paid = 0.0
        for j in range(k):
            paid += payoffs[action * own_step + other[j] * other_step] * strategy[other[j]]
        if not paid <= matrix[k * (k + 1) + k] + _TIE:
            return False
    return abs(total - 1) <= _TIE
