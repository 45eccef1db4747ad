import numpy as np
import pytest
from scipy.optimize import linprog

import saddlepoint as sd
from saddlepoint.games.matrix.selection import KINDS, Scratch, select_equilibrium


def select(A, B):
    A, B = np.array(A, float), np.array(B, float)
    x, y = np.zeros(len(A)), np.zeros(len(A[0]))
    return KINDS[select_equilibrium(A.ravel(), B.ravel(), x, y, Scratch.sized(*A.shape))], x, y


def has_saddle(A, B):
    """One LP: x and y hold each player to u and v from above, and guarantee them u and v from below."""
    (m, n), ones = A.shape, np.ones
    rows = np.block(
        [
            [-A.T, np.zeros((n, n)), ones((n, 1)), np.zeros((n, 1))],
            [np.zeros((m, m)), A, -ones((m, 1)), np.zeros((m, 1))],
            [B.T, np.zeros((n, n)), np.zeros((n, 1)), -ones((n, 1))],
            [np.zeros((m, m)), -B, np.zeros((m, 1)), ones((m, 1))],
        ]
    )
    sums = [[1] * m + [0] * (n + 2), [0] * m + [1] * n + [0, 0]]
    bounds = [(0, 1)] * (m + n) + [(None, None)] * 2
    return linprog(np.zeros(m + n + 2), rows, np.zeros(len(rows)), sums, [1, 1], bounds).success


@pytest.mark.parametrize(
    ("A", "B", "kind"),
    [
        ([[1, 1], [0, 2]], [[0, 3], [2, 4]], "global optimum"),
        ([[4, 1], [0, 3]], [[3, 1], [0, 4]], "neither"),
        ([[-1, -10], [0, -5]], [[-1, 0], [-10, -5]], "saddle"),
        ([[1, -1], [-1, 1]], [[0, 4e9], [4e9, 0]], "saddle"),
        ([[0, 0], [0, 0]], [[7, 7], [7, 7]], "both"),
    ],
)
def test_known_games_are_of_their_kind(A, B, kind):
    assert select(A, B)[0] == kind


def test_degenerate_games_get_an_equilibrium_of_the_kind_that_a_linear_program_finds():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(300):
        A, B = rng.integers(0, 4, (2, *rng.integers(1, 5, 2))).astype(float)
        kind, x, y = select(A, B)
        seen.add(kind)
        assert sd.exploitability(sd.MatrixGame(A, B), (x, y)) < 1e-8
        if np.any((A.max() == A) & (B.max() == B)):
            assert kind in ("global optimum", "both")
            assert (x @ A @ y, x @ B @ y) == (A.max(), B.max())
        else:
            assert kind == ("saddle" if has_saddle(A, B) else "neither")
        if kind in ("saddle", "both"):
            assert (x @ A).min() >= x @ A @ y - 1e-8
            assert (B @ y).min() >= x @ B @ y - 1e-8
    assert seen == set(KINDS)
