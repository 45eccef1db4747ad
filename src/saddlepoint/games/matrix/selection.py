"""Picks the equilibrium of a stage game under which Nash-Q converges, if the game has one.

That is a global optimum, where both players get their largest payoff, or a saddle, where neither loses when
the other deviates (Hu and Wellman, 2003). Failing both, it is the one that Lemke-Howson finds.
"""

from typing import Any, NamedTuple

import numpy as np

from saddlepoint.games.matrix.lemke_howson import lemke_howson
from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.tableau import extremes, workspace
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import inner_kernel, lean_kernel

KINDS = ("global optimum", "saddle", "both", "neither")
_OPTIMUM, _SADDLE, _BOTH, _NEITHER = range(4)

_TOLERANCE = 1e-9  # as a share of a player's range of payoffs
_PIVOTS = 100_000


class Scratch(NamedTuple):
    stacked: Floats
    unused: Floats
    work: tuple[Floats, np.ndarray]

    @classmethod
    def sized(cls, m: int, n: int) -> "Scratch":
        """For games of up to m by n."""
        return cls(np.zeros(4 * m * n), np.zeros(2 * max(m, n)), workspace(2 * m, 2 * n))


@lean_kernel
def select_equilibrium(A: Floats, B: Floats, x: Floats, y: Floats, scratch: Scratch) -> int:
    """Put an equilibrium of `A` and `B`, (m * n,) row by row, in x and y. Returns its place in `KINDS`."""
    m, n = len(x), len(y)
    top_a, top_b = extremes(A, m * n)[1], extremes(B, m * n)[1]
    for entry in range(m * n):
        if A[entry] == top_a and B[entry] == top_b:
            for i in range(m):
                x[i] = i == entry // n
            for j in range(n):
                y[j] = j == entry % n
            secure = _has_line_of(A, top_a, m, n, n, 1) and _has_line_of(B, top_b, n, m, 1, n)
            return _BOTH if secure else _OPTIMUM
    if _saddle(A, B, x, y, scratch):
        return _SADDLE
    lemke_howson(A, B, m, n, x, y, np.int64(0), np.int64(_PIVOTS), scratch.work)  # type: ignore[arg-type]
    return _NEITHER


@inner_kernel
def _has_line_of(payoffs: Floats, top: float, lines: int, length: int, line_step: int, step: int) -> bool:
    """Whether one of a player's actions pays `top` whatever the other does."""
    for line in range(lines):
        count = 0
        for place in range(length):
            count += payoffs[line * line_step + place * step] == top
        if count == length:
            return True
    return False


@inner_kernel
def _saddle(A: Floats, B: Floats, x: Floats, y: Floats, scratch: Scratch) -> bool:
    """Find x and y that solve both zero-sum games, A and -B, if there are any: they are the saddles.

    Shifted to a value of 0 and put side by side, the two games have the value 0 exactly if one x solves
    both. One above the other, they have it exactly if one y does.
    """
    m, n = len(x), len(y)
    cold: Any = np.bool_(False)  # A literal would compile the simplex method once more.
    tall, wide = scratch.stacked, scratch.stacked[2 * m * n :]
    for player, payoffs in enumerate((A, B)):
        low, high = extremes(payoffs, m * n)
        part, scale = tall[player * m * n :], (1 - 2 * player) / max(high - low, 1e-300)
        for entry in range(m * n):
            part[entry] = (payoffs[entry] - low) * scale
        value = solve_zero_sum(part, m, n, x, y, cold, scratch.work)[0]
        for entry in range(m * n):
            part[entry] -= value
            wide[(entry // n * 2 + player) * n + entry % n] = part[entry]
    return (
        solve_zero_sum(wide, m, 2 * n, x, scratch.unused, cold, scratch.work)[0] >= -_TOLERANCE
        and solve_zero_sum(tall, 2 * m, n, scratch.unused, y, cold, scratch.work)[0] <= _TOLERANCE
    )
