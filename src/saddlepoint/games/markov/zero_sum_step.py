"""Solves the matrix game of every state of a zero-sum game, in one compiled call."""

import numpy as np

from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel


@kernel
def stage_equilibria(
    payoffs: Floats, first_own: Indices, first_other: Indices, rows: int, columns: int
) -> tuple[Floats, Floats]:
    """Both players' strategies in each state's matrix game, of at most `rows` by `columns`."""
    own, other, work, begin = np.zeros(first_own[-1]), np.zeros(first_other[-1]), workspace(rows, columns), 0
    for state in range(len(first_own) - 1):
        x, y = (
            own[first_own[state] : first_own[state + 1]],
            other[first_other[state] : first_other[state + 1]],
        )
        solve_zero_sum(payoffs[begin : begin + len(x) * len(y)], len(x), len(y), x, y, begin < 0, work)
        begin += len(x) * len(y)
    return own, other
