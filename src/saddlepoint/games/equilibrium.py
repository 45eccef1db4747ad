"""One equilibrium of a game, checked against best responses."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from saddlepoint.checks.exploitability import matrix_gains
from saddlepoint.games.matrix.lemke_howson import lemke_howson
from saddlepoint.games.matrix.linear_program import by_highs
from saddlepoint.games.matrix.simplex import PIVOTS_PER_ACTION, advance, solve_zero_sum
from saddlepoint.games.matrix.tableau import extremes, workspace
from saddlepoint.games.penalised_matrix import continued_in_matrix, without_penalties
from saddlepoint.games.penalties import MARGIN, Penalties, may_have_penalties
from saddlepoint.games.shortfall import not_found
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, SolverError, finite_number, number_between
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report

# In a game this small, an error above rounding is mended exactly, whatever `tol` allows.
_ALWAYS_EXACT = 400  # outcomes
_ROUNDING = 1e-13
_HIDDEN = 1e-12  # a gain that is no more, as a share of its own terms, is put down to rounding
_LAST_RESORT_EXACT = 10_000  # outcomes

_FIRST_ROUND = 2_000_000_000  # tableau entries, or about a second; each further round doubles it
_ROUNDS = 6
_PATH_ENDED = 1e-9  # a regret
_WORK_PER_CALL = 500_000_000  # tableau entries, of the simplex method

ProfileByMethod = tuple[str, tuple[Floats, Floats] | None]


def equilibrium(
    game: MatrixGame | MarkovGame,
    tol: float = 1e-7,
    *,
    time_limit: float | None = None,
    leader: int | None = None,
    correlated: bool = False,
) -> Equilibrium:
    """A Nash equilibrium, stationary in a Markov game.

    No player gains more than `tol` times the size of their own payoff by deviating: its value, or a
    thousandth of its absolute total if that is more. If no method reaches that, or none has after
    `time_limit` seconds, a `SolverError` says how near the best came.

    In a matrix game, the player `leader` (0 or 1) commits first, to the mix that pays them most. With
    `correlated`, a mediator draws both actions, so that the sum of the payoffs is largest.
    """
    if not 0 < (tol := finite_number(tol, "tol")) < 1:
        raise InputError(f"tol is a share of a player's payoff, so it must be between 0 and 1, not {tol}.")
    if time_limit is not None:
        time_limit = number_between(time_limit, "time_limit", 0, math.inf)
    if leader is not None or correlated:
        from saddlepoint.games.matrix import coordination

        if not isinstance(game, MatrixGame) or (leader is not None and correlated):
            raise InputError("leader and correlated are for a MatrixGame, and only one of them at a time.")
        if leader is None:
            return coordination.correlated(game, tol, time_limit)
        if isinstance(leader, bool) or not isinstance(leader, int | np.integer) or leader not in (0, 1):
            raise InputError(f"leader must be 0 for the player of rows or 1 for the other, not {leader!r}.")
        return coordination.commitment(game, int(leader), tol, time_limit)
    if isinstance(game, MarkovGame):
        from saddlepoint.games.markov.solving import markov_equilibrium

        game.require_payoffs("equilibrium")
        if game.criterion.kind != "discounted":
            from saddlepoint.games.markov.episodic import episodic_equilibrium

            return episodic_equilibrium(game, tol, time_limit)
        return markov_equilibrium(game, tol, time_limit)
    if not isinstance(game, MatrixGame):
        raise InputError(
            f"equilibrium takes a MatrixGame or a MarkovGame, not a {type(game).__name__}. "
            "Wrap payoffs in MatrixGame(A, B)."
        )
    return _matrix_equilibrium(game, tol, Budget(time_limit), time_limit)


def _matrix_equilibrium(game: MatrixGame, tol: float, budget: Budget, seconds: float | None) -> Equilibrium:
    nearest, (A, B) = math.inf, game.shifted
    penalised = may_have_penalties(A, B)
    for method, strategies in (
        _penalised_candidates(game, tol, budget) if penalised else _candidates(game, budget)
    ):
        if strategies is not None:
            gain, one, other, share = matrix_gains(A, B, *strategies, tol if tol < _HIDDEN else _HIDDEN)
            if share <= tol:
                return Equilibrium(
                    strategies=strategies,
                    values=(one + game.offsets[0], other + game.offsets[1]),
                    exploitability=gain,
                    actions=game.actions,
                    players=game.players,
                    method=method,
                )
            nearest = min(nearest, share)
        if not budget.remains():
            break
    raise not_found(tol, nearest, None if budget.remains() else seconds)


def _penalised_candidates(game: MatrixGame, tol: float, budget: Budget) -> Iterator[ProfileByMethod]:
    penalties = Penalties(np.reshape(game.shifted, (2, -1)))
    if (spared := without_penalties(game, penalties)) is not None:
        with suppress(SolverError):
            found = _matrix_equilibrium(spared[0], tol, budget, None)
            x, y = map(np.zeros, game.shape)
            x[spared[1][0]], y[spared[1][1]] = found.strategies
            yield found.method, (x, y)
    if game.A.size <= _ALWAYS_EXACT:
        yield _exactly(game)
    plain = _candidates(game, budget)
    yield next(plain)
    for mild in penalties.milder(horizon=1):
        milder = MatrixGame(*mild.reshape(2, *game.shape)[: 2 - game.zero_sum])
        method, strategies = next(_candidates(milder, budget))
        if strategies is not None:
            yield method, strategies
            yield method, continued_in_matrix(mild, penalties.rewards, *strategies, budget)
    yield from plain


def _candidates(game: MatrixGame, budget: Budget) -> Iterator[ProfileByMethod]:
    """Strategies by one method after another, the likely fastest first."""
    A, (m, n), zero_sum = game.shifted[0], game.shape, _opposed(game)
    highs_first = zero_sum and min(m, n) >= 500 and (min(m, n) > 2_000 or np.count_nonzero(A) < 0.02 * A.size)
    if highs_first:
        yield "HiGHS", by_highs(A, budget)

    method = "simplex" if zero_sum else "Lemke-Howson"
    if zero_sum and m * n * min(m, n) > _WORK_PER_CALL:
        x, y = _simplex_in_parts(A, budget)
        yield method, (x, y)
    else:
        x, y = np.empty(m), np.empty(n)
        # Paths are followed in rounds, so that Ctrl-C and the time limit work.
        for done in range(_ROUNDS):
            error = _simplex(A, x, y) if zero_sum else _follow_paths(A, game.shifted[1], x, y, done)
            if error > _ROUNDING and A.size <= _ALWAYS_EXACT:
                yield _exactly(game)
            yield method, (x, y)
            if zero_sum or error <= _PATH_ENDED:
                break
            report("Following Lemke-Howson paths", done + 1, _ROUNDS)

    if zero_sum and not highs_first:
        yield "HiGHS", by_highs(A, budget)
    payoffs = np.reshape(game.shifted, (2, -1))
    yield method, continued_in_matrix(payoffs, payoffs, x, y, budget)
    if A.size <= _LAST_RESORT_EXACT:
        yield _exactly(game)
        raised: Any = np.frompyfunc(Fraction, 1, 1)(payoffs + MARGIN * np.abs(payoffs))
        yield _exactly(MatrixGame(*raised.reshape(2, m, n)))


@kernel
def _simplex(A: Floats, x: Floats, y: Floats) -> float:
    """Put the strategies in x and y, and return their gap as a share of the range of payoffs."""
    (m, n), payoffs = A.shape, A.flatten()
    cold: Any = np.bool_(False)  # A literal would compile the simplex method once more.
    gap = solve_zero_sum(payoffs, m, n, x, y, cold, workspace(m, n))[1]
    low, high = extremes(payoffs, m * n)
    return gap / (high - low) if gap else 0.0


def _simplex_in_parts(A: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """A few pivots at a time, so that Ctrl-C and the time limit work."""
    (m, n), payoffs, pivots = A.shape, A.flatten(), max(1, _WORK_PER_CALL // A.size)
    x, y, work = np.empty(m), np.empty(n), workspace(m, n)
    for done in range(0, PIVOTS_PER_ACTION * (m + n), pivots):
        if advance(payoffs, x, y, done == 0, pivots, work) or not budget.remains():
            break
        report("Simplex pivots", done + pivots)
    return x, y


@kernel
def _follow_paths(A: Floats, B: Floats, x: Floats, y: Floats, done: int) -> float:
    """Lemke-Howson paths from new labels, after `done` rounds. Returns the regret, as a share of a range."""
    m, n = A.shape
    pivots = min(_FIRST_ROUND // (m * n), 100 * (m + n))
    label = done * (m + n) // _ROUNDS
    return lemke_howson(A.flatten(), B.flatten(), m, n, x, y, label, pivots << done, workspace(m, n))


def _opposed(game: MatrixGame) -> bool:
    """Whether it is zero-sum or, if large enough to matter, a zero-sum game in other units."""
    A, B = game.shifted
    if game.given[1] is None:
        return True
    if A.size <= _ALWAYS_EXACT or A.item(B.argmax()) != A.min():
        return False
    return bool(np.ptp(A * np.ptp(B) + B * np.ptp(A)) < 1e-12 * np.ptp(A) * np.ptp(B))


def _exactly(game: MatrixGame) -> ProfileByMethod:
    from saddlepoint.games.matrix.exact_path import by_exact_path

    return "exact Lemke-Howson", by_exact_path(game, pivots=20_000_000 // (game.A.size + 100))
