"""The master's linear program in many digits, for policies whose values lie many powers of ten apart."""

import decimal
from itertools import count
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import SolverError
from saddlepoint.runtime.budget import Budget

_CONTEXT = decimal.Context(prec=160)
# A difference below this share of its terms is what rounding left of 0.
_CANCELLED: Any = decimal.Decimal("1e-90")
# A loop, or a policy whose terms are this many times the optimum, must lose by more than their rounding.
_FAR, _CLEARLY = 1e3, 1e-9
_precise: Any = np.frompyfunc(decimal.Decimal, 1, 1)


def solve_precisely(
    slacks: Floats, is_policy: Mask, gains: Floats | None, cap: float, budget: Budget
) -> tuple[Floats, Floats] | None:
    """Shares (n,) and multipliers (m,), or None if there is no optimum. The policies' shares sum to 1.

    Maximises the least of `shares @ slacks` up to `cap`, and then with `gains`, `shares @ gains`.
    """
    (n, m), free = slacks.shape, cap == np.inf
    table = np.zeros((m + 2, n + m + 2))  # columns: shares, surpluses, the shortfall from the cap, constants
    table[0, :n], table[0, -1] = is_policy, 1
    table[1:-1] = np.column_stack([-slacks.T, np.eye(m), -np.ones(m), np.full(m, 0.0 if free else -cap)])
    with decimal.localcontext(_CONTEXT):
        tableau, costs = _Tableau(_precise(table), n - 1 + np.arange(m + 1), free, budget), 0 * table[0]
        tableau.pivot(0, int(np.where(is_policy, slacks.min(axis=1, initial=np.inf), -np.inf).argmax()))
        if m and (tableau.table[(worst := 1 + int(tableau.table[1:-1, -1].argmin())), -1] < 0 or free):
            tableau.pivot(worst, n + m)
        costs[-2] = -1
        if not tableau.maximise(costs):
            return None
        if gains is not None:
            tableau.fix_shortfall(n)
            costs[-2], costs[:n] = 0, gains
            if not tableau.maximise(costs):
                return None
        point, multipliers = tableau.point(), tableau.prices()[n:-2]
        size = max(1, abs(point[-1])) if gains is None else abs(point[:n] @ gains)
        with np.errstate(over="ignore"):
            terms = np.abs(costs[:n]) + np.abs(slacks) @ multipliers
        terms *= np.where(is_policy, terms > _FAR * size, 1e-3)
        if terms.any() and np.isfinite(terms).all():
            affordable = 10 * size + 1e-300
            costs[:n] += _CLEARLY * terms * (affordable / max(affordable, point[:n] @ terms))
            multipliers = tableau.prices()[n:-2] if tableau.maximise(costs) else multipliers
        return point[:n], multipliers


def _less(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    difference = one - other
    difference[abs(difference) <= _CANCELLED * abs(other)] = decimal.Decimal(0)
    return difference


class _Tableau:
    """The last row holds the reduced costs. If `free`, the shortfall may be negative."""

    def __init__(self, table: np.ndarray, basis: np.ndarray, free: bool, budget: Budget) -> None:
        self.table, self._basis, self._free, self._budget = table, basis, free, budget
        self._shortfall = table.shape[1] - 2

    def pivot(self, row: int, column: int) -> None:
        table = self.table
        own, factors = table[row] / table[row, column], table[:, column].copy()
        table[:] = _less(table, np.outer(factors, own))
        table[row], self._basis[row] = own, column

    def maximise(self, costs: Floats) -> bool:
        """Whether the optimum is finite. Bland's rule takes over where the steepest column may cycle."""
        table, basis = self.table, self._basis
        table[-1] = _precise(costs)
        for row, column in enumerate(basis):
            if costs[column]:
                table[-1] = _less(table[-1], table[-1, column] * table[row])
        for step in count():
            if not len(gaining := np.flatnonzero(table[-1, :-1] > 0)):
                break
            if step > 500 * len(basis) or (step * table.size > 1e5 and not self._budget.remains()):
                raise SolverError("The linear program over policies was not solved in time.")
            column = gaining[table[-1, gaining].argmax() if step < 20 * len(basis) else 0]
            rows = np.flatnonzero((table[:-1, column] > 0) & ~(self._free & (basis == self._shortfall)))
            if not len(rows):
                return False
            self.pivot(
                min(rows.tolist(), key=lambda row: (table[row, -1] / table[row, column], basis[row])), column
            )
        return True

    def fix_shortfall(self, first_surplus: int) -> None:
        """Give up what could not be had, which is no more than rounding."""
        for row in np.flatnonzero(self._basis == self._shortfall).tolist():
            self.table[row, -1] = decimal.Decimal(0)
            self.pivot(row, first_surplus + int(abs(self.table[row, first_surplus:-2]).argmax()))
        self.table[:, self._shortfall] = decimal.Decimal(0)

    def point(self) -> Floats:
        point = np.zeros(self._shortfall + 1)
        point[self._basis] = self.table[:-1, -1]
        return point

    def prices(self) -> Floats:
        return 0.0 - self.table[-1].astype(np.float64)
