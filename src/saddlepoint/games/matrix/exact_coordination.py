"""Commitments and correlated equilibria in whole numbers, for payoffs too far apart for floats."""

import numpy as np

from saddlepoint.games.matrix.integer_tableau import IntegerTableau
from saddlepoint.games.matrix.rationals import exact_payoffs
from saddlepoint.games.shortfall import not_found
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.runtime.budget import Budget


class ExactPrograms:
    """Both return the chance of each pair of actions."""

    def __init__(self, game: MatrixGame, tol: float, budget: Budget, seconds: float | None) -> None:
        self.payoffs, self.tol, self.budget, self.seconds = exact_payoffs(game), tol, budget, seconds
        self.A, self.B = (np.array(each.steps, object) for each in self.payoffs)

    def commitment(self, leader: int) -> Floats:
        own, other = (self.B.T, self.A.T) if leader else (self.A, self.B)
        joint, most, total = np.zeros(own.shape), -1, 1
        for reply in range(own.shape[1]):
            if own[:, reply].max() * total > most:
                weights = self._best(own[:, reply], other.T - other[:, reply])
                if weights.any() and weights @ own[:, reply] * total > most * weights.sum():
                    most, total = weights @ own[:, reply], weights.sum()
                    joint[:], joint[:, reply] = 0, weights / total
        return joint.T if leader else joint

    def correlated(self) -> Floats:
        (one, two), A, B = self.payoffs, self.A, self.B
        m, n = A.shape
        by_row, by_column = np.zeros((m, m, m, n), object), np.zeros((n, n, m, n), object)
        for told in range(m):
            by_row[told, :, told] = A - A[told]
        for told in range(n):
            by_column[told, :, :, told] = B.T - B[:, told]
        welfare = A * (one.unit * two.denominator) + B * (two.unit * one.denominator)
        losses = np.vstack([by_row.reshape(-1, m * n), by_column.reshape(-1, m * n)])
        weights = self._best(welfare.ravel(), losses)
        return (weights / weights.sum()).astype(float).reshape(m, n)

    def _best(self, payoffs: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """Weights x with `losses @ x <= 0` and the best mean of `payoffs` >= 0, or all 0 if there are none.

        The simplex method starts at 0. Every payoff is raised by 1, so it ends at a sum of 1 if it can.
        """
        size, limits = len(payoffs), [row for row in losses.tolist() if max(row) > 0]
        rows = [*limits, [1] * size, (-1 - payoffs).tolist()]
        tableau = IntegerTableau(rows, range(size), range(size, size + len(rows)))
        for row in tableau.rows[: len(limits)]:
            row[-1] = 0
        while (steepest := min(costs := tableau.rows[-1][:-1])) < 0:
            if not self.budget.remains():
                raise not_found(self.tol, np.inf, self.seconds)
            column = costs.index(steepest)
            tableau.pivot(tableau.leaving_row(column), column)
        solution = tableau.solution()
        return np.array([solution.get(each, 0) for each in range(size)], object)
