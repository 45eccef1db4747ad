"""A leader's best commitment, and the correlated equilibrium that pays both players most in all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from saddlepoint.checks.recommendations import recommended_gains
from saddlepoint.games.matrix.exact_coordination import ExactPrograms
from saddlepoint.games.shortfall import not_found
from saddlepoint.problems.arrays import Floats, owners
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.results.equilibrium import Equilibrium
from saddlepoint.runtime.budget import Budget

_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_MOST_ENTRIES = 20_000_000  # of the linear program for a correlated equilibrium
# Outcomes, up to which whole numbers take over where floats prove nothing.
_EXACT_COMMITMENT, _EXACT_CORRELATED = 2_500, 100
_ROUNDING, _TIE = 2e-15, 1e-9  # shares of a sum's terms
_WIDEST = 1e8  # HiGHS sees no entry that is more times a small one


def _small(numbers: Floats) -> float:
    """A low magnitude among them, which penalties do not set even where most entries are penalties."""
    sizes = np.abs(numbers[numbers != 0])
    return float(np.quantile(sizes, 0.05, method="lower")) if len(sizes) else 1.0


@dataclass
class _Program:
    """The distribution x with the most of `payoffs`, among those with `losses @ x <= 0`.

    HiGHS only proposes. `best` and `limit` are checked on the true numbers, with their rounding against them.
    """

    payoffs: Floats
    losses: Any  # CSR
    tol: float
    budget: Budget
    best: Floats | None = None
    value: float = -np.inf
    limit: float = np.inf  # on every such x; minus infinity if there is none

    def settled(self, rival: "_Program") -> bool:
        """Whether no x here pays more than `tol` above the best of `rival`."""
        if rival.best is None:
            return self.limit == -np.inf
        collected = max(float(np.abs(rival.payoffs) @ rival.best), _small(rival.payoffs))
        return self.limit <= rival.value + self.tol * max(abs(rival.value), SMALLEST_SIZE * collected)

    def solve(self) -> "_Program":
        losses, payoffs, terms = self.losses, self.payoffs, abs(self.losses)
        small = _small(losses.data)
        for rows, scales, scale in self._scaled(small):
            costs = (-payoffs / scale).clip(-_WIDEST, _WIDEST)
            if (found := self._highs(costs, rows)).success:
                x = np.maximum(found.x, 0) / np.maximum(found.x, 0).sum()
                held = losses @ x + _ROUNDING * (own := terms @ x) <= _TIE * np.minimum(own, small)
                if held.all() and payoffs @ x > self.value:
                    self.best, self.value = x, float(payoffs @ x)
                self.limit = min(self.limit, self._bound(payoffs, scale * _prices(found) / scales))
            else:  # The prices on the least loss may prove that some loss is left by every x.
                widened = sparse.hstack([rows, -np.ones((rows.shape[0], 1))])
                found = self._highs(np.append(0 * costs, 1), widened, slack=True)
                if found.success and self._bound(0 * payoffs, _prices(found) / scales) < 0:
                    self.limit = -np.inf
            if self.settled(self) or not self.budget.remains():
                break
        return self

    def _bound(self, payoffs: Floats, prices: Floats) -> float:
        rounding = _ROUNDING * (np.abs(payoffs) + prices @ abs(self.losses))
        return float((payoffs - prices @ self.losses + rounding).max())

    def _scaled(self, small: float) -> Iterator[tuple[Any, Floats, float]]:
        """The losses in several ways, with their scales and one for the payoffs. Last, with room to spare."""
        rows, row = self.losses.copy(), owners(self.losses.indptr)
        sizes = np.append(np.abs(rows.data)[np.lexsort((np.abs(rows.data), row))], 0)
        middle, largest = sizes[(rows.indptr[:-1] + rows.indptr[1:] - 1) // 2], sizes[rows.indptr[1:] - 1]
        least, median = _small(self.payoffs), float(np.median(np.abs(self.payoffs))) or 1.0
        ways = [
            (np.maximum(small, largest / _WIDEST), least),
            (np.where(middle > 0, np.maximum(middle, largest / _WIDEST), 1), median),
            (np.full(len(largest), small), least),
        ]
        for room in (0, 100 * _TIE):
            for scales, scale in ways:
                data = self.losses.data / scales[row]
                rows.data = (data + room * np.abs(data)).clip(-_WIDEST, _WIDEST)
                yield rows, scales, scale

    def _highs(self, costs: Floats, rows: Any, slack: bool = False) -> Any:
        sums = np.append(np.ones(len(self.payoffs)), [0] * slack)[None]
        options = _OPTIONS | {"time_limit": max(self.budget.left, 0)}
        return linprog(costs, rows, np.zeros(rows.shape[0]), sums, [1.0], options=options)


def _prices(found: Any) -> Floats:
    return np.maximum(-found.ineqlin.marginals, 0)


def commitment(game: MatrixGame, leader: int, tol: float, seconds: float | None) -> Equilibrium:
    """Strong Stackelberg: for each reply, the best mix that makes it a best reply. Ties favour the leader."""
    own, other = game.shifted if leader == 0 else (game.shifted[1].T, game.shifted[0].T)
    budget, programs, value = Budget(seconds), {}, -np.inf
    for reply in np.argsort(-own.max(axis=0)).tolist():
        if own[:, reply].max() <= value:
            break
        if not budget.remains():
            raise not_found(tol, np.inf, seconds)
        losses = sparse.csr_array(other.T - other[:, reply])
        programs[reply] = _Program(own[:, reply], losses, tol, budget).solve()
        value, programs[reply].losses = max(value, programs[reply].value), None
    reply, lead = max(programs.items(), key=lambda each: each[1].value)
    if lead.best is not None and all(each.settled(lead) for each in programs.values()):
        joint = np.outer(lead.best, np.arange(own.shape[1]) == reply)
        return _checked(game, joint.T if leader else joint, leader, tol)
    joint = _exact(game, _EXACT_COMMITMENT, tol, budget, seconds).commitment(leader)
    return _checked(game, joint, leader, tol, "exact simplex")


def correlated(game: MatrixGame, tol: float, seconds: float | None) -> Equilibrium:
    (A, B), (m, n), budget = game.shifted, game.shape, Budget(seconds)
    if (entries := m * n * (m + n)) > _MOST_ENTRIES:
        raise InputError(
            f"A correlated equilibrium of this game takes {entries:,} numbers, past the limit of "
            f"{_MOST_ENTRIES:,}."
        )
    by_row, by_column = (sparse.block_diag([own - told for told in own], "csc") for own in (A, B.T))
    losses = sparse.vstack([by_row, by_column[:, np.arange(m * n).reshape(n, m).T.ravel()]])
    program = _Program((A + B).ravel(), sparse.csr_array(losses), tol, budget).solve()
    if program.best is not None and program.settled(program):
        return _checked(game, program.best.reshape(m, n), None, tol)
    joint = _exact(game, _EXACT_CORRELATED, tol, budget, seconds).correlated()
    return _checked(game, joint, None, tol, "exact simplex")


def _exact(game: MatrixGame, most: int, tol: float, budget: Budget, seconds: float | None) -> ExactPrograms:
    if not budget.remains():
        raise not_found(tol, np.inf, seconds)
    if game.A.size > most * (10 if budget.limited else 1):
        raise SolverError(
            f"Floats prove no answer to tol={tol:g} for payoffs so far apart, and whole numbers take "
            "over only "
            f"up to {most:,} outcomes, or {10 * most:,} with a time_limit. Make the largest payoffs milder."
        )
    return ExactPrograms(game, tol, budget, seconds)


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
