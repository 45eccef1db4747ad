"""A leader's best commitment, and the correlated equilibrium that pays both players most in all."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from saddlepoint.checks.recommendations import commitment_limit, recommended_gains
from saddlepoint.games.matrix.exact_coordination import ExactPrograms
from saddlepoint.games.penalties import may_have_penalties
from saddlepoint.games.shortfall import not_found
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget

_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_MOST_ENTRIES = 20_000_000  # of the linear program for a correlated equilibrium
# Outcomes, up to which whole numbers take over where floats fail.
_EXACT_COMMITMENT, _EXACT_CORRELATED = 2_500, 100
_EXACT_FIRST = 400  # With penalties, floats may rule out a reply that a commitment does draw.


def _scaled(rows: Floats) -> tuple[Floats, Floats]:
    """Each row over its typical magnitude, so that one huge penalty does not drown the rest."""
    magnitudes = np.ma.masked_equal(np.abs(rows), 0)
    scales = np.ma.maximum(np.ma.median(magnitudes, axis=-1), magnitudes.max(axis=-1) / 1e9).filled(1.0)
    return rows / scales[..., None], scales


def _best(payoffs: Floats, losses: Any, seconds: float | None) -> Any:
    """The distribution with the most of `payoffs`, among those with `losses @ x <= 0`."""
    limits, options = (
        np.zeros(losses.shape[0]),
        _OPTIONS | ({} if seconds is None else {"time_limit": seconds}),
    )
    return linprog(-payoffs, losses, limits, np.ones((1, len(payoffs))), [1.0], options=options)


def commitment(game: MatrixGame, leader: int, tol: float, seconds: float | None) -> Equilibrium:
    """Strong Stackelberg: for each reply, the best mix that makes it a best reply. Ties favour the leader."""
    budget = Budget(seconds)
    if game.A.size > _EXACT_FIRST or not may_have_penalties(*game.shifted):
        try:
            return _checked(game, _committed(game, leader, tol, budget, seconds), leader, tol)
        except SolverError:
            if game.A.size > _EXACT_COMMITMENT:
                raise
    joint = ExactPrograms(game, tol, budget, seconds).commitment(leader)
    return _checked(game, joint, leader, tol, "exact simplex")


def _committed(game: MatrixGame, leader: int, tol: float, budget: Budget, seconds: float | None) -> Floats:
    own, other = game.shifted if leader == 0 else (game.shifted[1].T, game.shifted[0].T)
    best, value, limit = None, -np.inf, -np.inf
    for reply in np.argsort(-own.max(axis=0)).tolist():
        if own[:, reply].max() <= value:
            break
        if not budget.remains():
            raise not_found(tol, np.inf, seconds)
        losses, scales = _scaled(other.T - other[:, reply])
        (paid,), (scale,) = _scaled(own[None, :, reply] - np.median(own[:, reply]))
        if (found := _best(paid, losses, seconds)).status == 2:  # No commitment draws this reply.
            continue
        if not found.success:
            raise not_found(tol, np.inf, None if budget.remains() else seconds)
        limit = max(limit, commitment_limit(own, other, reply, -found.ineqlin.marginals * scale / scales))
        mix = np.maximum(found.x, 0) / np.maximum(found.x, 0).sum()
        if mix @ own[:, reply] > value:
            best, value = np.outer(mix, np.arange(own.shape[1]) == reply), float(mix @ own[:, reply])
    size = 0.0 if best is None else max(abs(value), SMALLEST_SIZE * float(np.median(np.abs(own))))
    if best is None or limit - value > tol * size + 1e-14 * np.abs(own).max():
        raise not_found(tol, (limit - value) / (size or 1), None)
    return best.T if leader else best


def correlated(game: MatrixGame, tol: float, seconds: float | None) -> Equilibrium:
    budget = Budget(seconds)
    try:
        return _checked(game, _mediated(game, tol, seconds), None, tol)
    except SolverError:
        if game.A.size > _EXACT_CORRELATED:
            raise
    return _checked(game, ExactPrograms(game, tol, budget, seconds).correlated(), None, tol, "exact simplex")


def _mediated(game: MatrixGame, tol: float, seconds: float | None) -> Floats:
    (A, B), (m, n) = game.shifted, game.shape
    if (entries := m * n * (m + n)) > _MOST_ENTRIES:
        raise InputError(
            f"A correlated equilibrium of this game takes {entries:,} numbers, past the limit of "
            f"{_MOST_ENTRIES:,}."
        )
    by_row, by_column = (
        sparse.block_diag([_scaled(own - told)[0] for told in own], "csc") for own in (A, B.T)
    )
    losses = sparse.vstack([by_row, by_column[:, np.arange(m * n).reshape(n, m).T.ravel()]])
    welfare = (A + B).ravel()
    (paid,), (scale,) = _scaled(welfare[None] - np.median(welfare))
    if not (found := _best(paid, losses, seconds)).success:
        raise not_found(tol, np.inf, seconds if found.status == 1 else None)
    joint = np.where(found.x > 1e-15, found.x, 0).reshape(m, n)
    joint /= joint.sum()
    # Any prices on the losses bound the sum of payoffs, in every correlated equilibrium.
    prices = np.maximum(-found.ineqlin.marginals, 0)
    rounding = 1e-13 * (abs(losses).T @ prices + np.abs(paid))
    gap = scale * float((paid - losses.T @ prices - rounding).max() - paid @ joint.ravel())
    size = max(
        float(np.abs(welfare) @ joint.ravel()), SMALLEST_SIZE * float(np.median(np.abs(A) + np.abs(B)))
    )
    if gap > tol * (size := size or scale):
        raise not_found(tol, gap / size, None)
    return joint


def _checked(
    game: MatrixGame, joint: Floats, leader: int | None, tol: float, method: str = "HiGHS"
) -> Equilibrium:
    gain, share = recommended_gains(game, joint, leader)
    if not share <= tol:
        raise not_found(tol, share, None)
    one, other = (
        float((joint * own).sum()) + offset for own, offset in zip(game.shifted, game.offsets, strict=True)
    )
    return Equilibrium(
        strategies=(joint.sum(axis=1), joint.sum(axis=0)),
        values=(one, other),
        exploitability=gain,
        actions=game.actions,
        players=game.players,
        method=method,
        leader=leader,
        joint=joint if leader is None else None,
    )
