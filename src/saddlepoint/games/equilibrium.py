"""One equilibrium of a game, checked against best responses."""

import math
from collections.abc import Iterator

import numpy as np

from saddlepoint.checks.exploitability import matrix_gains
from saddlepoint.games.lemke_howson import lemke_howson
from saddlepoint.games.linear_program import by_highs
from saddlepoint.games.simplex import solve_zero_sum
from saddlepoint.games.tableau import workspace
from saddlepoint.models.arrays import Floats
from saddlepoint.models.equilibrium import Equilibrium
from saddlepoint.models.errors import InputError, SolverError, finite_number, number_between
from saddlepoint.models.markov_game import MarkovGame
from saddlepoint.models.matrix_game import MatrixGame
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report

# In a game this small, an error above rounding is mended exactly, whatever `tol` allows: beside one huge
# penalty, the payoffs that decide the game are a tiny share of the range.
_ALWAYS_EXACT = 400  # outcomes
_ROUNDING = 1e-13
_LAST_RESORT_EXACT = 10_000  # outcomes

_FIRST_ROUND = 2_000_000_000  # tableau entries, or about a second; each further round doubles it
_ROUNDS = 6

Candidate = tuple[str, tuple[Floats, Floats] | None]


def equilibrium(
    game: MatrixGame | MarkovGame, tol: float = 1e-7, *, time_limit: float | None = None
) -> Equilibrium:
    """A Nash equilibrium, stationary in a Markov game.

    No player gains more than `tol` times the range of payoffs by deviating. If no method reaches that, or
    none has after `time_limit` seconds, a `SolverError` says how near the best came.
    """
    if not 0 < (tol := finite_number(tol, "tol")) < 1:
        raise InputError(f"tol is a share of the range of payoffs, so it must be between 0 and 1, not {tol}.")
    if time_limit is not None:
        time_limit = number_between(time_limit, "time_limit", 0, math.inf)
    if isinstance(game, MarkovGame):
        from saddlepoint.games.markov.solving import markov_equilibrium

        return markov_equilibrium(game, tol, time_limit)
    if not isinstance(game, MatrixGame):
        raise InputError(
            f"equilibrium takes a MatrixGame or a MarkovGame, not a {type(game).__name__}. "
            "Wrap payoffs in MatrixGame(A, B)."
        )
    nearest, budget = math.inf, Budget(time_limit)
    for method, strategies in _candidates(game, tol, budget):
        if strategies is not None:
            gain, one, other, spread = matrix_gains(game.A, game.B, *strategies)
            if gain <= tol * spread:
                return Equilibrium(
                    strategies=strategies,
                    values=(one, other),
                    exploitability=gain,
                    actions=game.actions,
                    players=game.players,
                    method=method,
                )
            nearest = min(nearest, gain / spread)
            if not budget.remains():
                break
    raise SolverError(
        f"No equilibrium was found to tol={tol:g}. The best strategies can be exploited by {nearest:.2g} "
        "of the range of payoffs: a tol above that accepts them."
    )


def _candidates(game: MatrixGame, tol: float, budget: Budget) -> Iterator[Candidate]:
    """Strategies by one method after another, the likely fastest first."""
    A, (m, n), zero_sum = game.A, game.shape, _opposed(game)
    highs_first = zero_sum and min(m, n) >= 500 and (min(m, n) > 2_000 or np.count_nonzero(A) < 0.02 * A.size)
    if highs_first:
        yield "HiGHS", by_highs(A)

    x, y = np.empty(m), np.empty(n)
    if zero_sum:
        gap = solve_zero_sum(A.flatten(), m, n, x, y, False, workspace(m, n))[1]
        error = gap and gap / (A.item(A.argmax()) - A.item(A.argmin()))
    else:
        error = _follow_paths(game, x, y, tol, budget)
    if error > _ROUNDING and A.size <= _ALWAYS_EXACT:
        yield _exactly(game)
    yield "simplex" if zero_sum else "Lemke-Howson", (x, y)

    if zero_sum and not highs_first:
        yield "HiGHS", by_highs(A)
    if A.size <= _LAST_RESORT_EXACT:
        yield _exactly(game)


def _follow_paths(game: MatrixGame, x: Floats, y: Floats, tol: float, budget: Budget) -> float:
    """Lemke-Howson paths from ever new labels, in rounds, so that Ctrl-C and the time limit work."""
    (m, n), A, B = game.shape, game.A.flatten(), game.B.flatten()
    pivots = min(_FIRST_ROUND // (m * n), 100 * (m + n))
    for done in range(_ROUNDS):
        regret = lemke_howson(A, B, m, n, x, y, done * (m + n) // _ROUNDS, pivots << done, workspace(m, n))
        if regret <= max(tol, 1e-9) or not budget.remains():
            break
        report("Following Lemke-Howson paths", done + 1, _ROUNDS)
    return regret


def _opposed(game: MatrixGame) -> bool:
    """Whether it is zero-sum or, if large enough to matter, a zero-sum game in other units."""
    A, B = game.A, game.B
    if game.given[1] is None:
        return True
    if A.size <= _ALWAYS_EXACT or A.item(B.argmax()) != A.min():
        return False
    return bool(np.ptp(A * np.ptp(B) + B * np.ptp(A)) < 1e-12 * np.ptp(A) * np.ptp(B))


def _exactly(game: MatrixGame) -> Candidate:
    from saddlepoint.games.exact_path import by_exact_path

    return "exact Lemke-Howson", by_exact_path(game, pivots=20_000_000 // (game.A.size + 100))
