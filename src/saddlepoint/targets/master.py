"""The small linear program over the policies found so far."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic

import highspy
import numpy as np

from saddlepoint.planning.oracle import P, Response
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import LinearGoal

_Status = highspy.HighsModelStatus
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "simplex_strategy": 4,  # primal: a new column leaves the basis feasible
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
    "large_matrix_value": 1e30,
    "simplex_iteration_limit": 100_000,
}


@dataclass(frozen=True, eq=False)
class Mixture:
    """The best that the policies so far can do, and the opponent's answer to it."""

    shares: Floats  # (n,) those of policies sum to 1; those of loops count steps
    totals: Floats  # (J,)
    value: float  # the smallest margin, or once the targets are held, the objective
    multipliers: Floats  # (m,) the weight of each of the goal's rows
    held: bool = False  # the targets are held, and `value` is the objective


class Master(Generic[P]):
    """Maximises the smallest margin t of a mixture, or after `hold`, the objective with t fixed.

    Column 0 is t and the others are shares. Row 0 makes the shares sum to 1; row i says slack i >= t.
    """

    def __init__(self, goal: LinearGoal, known: Iterable[Response[P]] = ()) -> None:
        self.goal = goal
        self.responses: list[Response[P]] = []
        self.floor: float | None = None
        self._values = np.empty((0, len(goal.direction)))
        self._is_policy, self._steps = np.empty(0, dtype=np.bool_), np.empty(0)
        self._reference = np.zeros(len(goal.direction))
        self._rows = np.arange(len(goal.levels) + 1, dtype=np.int32)
        self._program = highspy.Highs()
        for option, value in _OPTIONS.items():
            self._program.setOptionValue(option, value)
        self._program.changeObjectiveSense(highspy.ObjSense.kMaximize)
        for row in self._rows:
            self._program.addRow(0 if row else 1, np.inf if row else 1, 0, self._rows[:0], np.empty(0))
        self._program.addCol(1, -np.inf, np.inf, len(goal.levels), self._rows[1:], -np.ones(len(goal.levels)))
        self.add(*known)

    @property
    def has_policy(self) -> bool:
        return bool(self._is_policy.any())

    def add(self, *responses: Response[P]) -> None:
        goal, count, height = self.goal, len(responses), len(self._rows)
        values = np.reshape([each.values for each in responses], (count, len(goal.direction)))
        is_policy = np.array([not each.ray for each in responses], dtype=np.bool_)
        slacks = (values @ goal.rows.T - np.outer(is_policy, goal.levels)) / goal.sizes
        # One step of a loop may be next to nothing beside a target, so a loop's column stands for many.
        reach = (np.abs(values) @ np.abs(goal.rows.T) / goal.sizes).max(axis=1, initial=0.0)
        steps = 1 / np.where(is_policy | (reach == 0), 1, np.minimum(reach, 1))
        columns, values = np.column_stack([is_policy, slacks * steps[:, None]]), values * steps[:, None]
        begins, zeros = np.arange(0, columns.size, height, dtype=np.int32), np.zeros(count)
        entries = (columns.size, begins, np.tile(self._rows, count), columns.ravel())
        self._program.addCols(count, zeros, zeros, zeros + np.inf, *entries)
        # Only a proof needs its value function, and those take memory.
        self.responses += [
            each if each.potential is None else replace(each, potential=None) for each in responses
        ]
        self._values = np.vstack([self._values, values])
        self._is_policy, self._steps = np.append(self._is_policy, is_policy), np.append(self._steps, steps)

    def cap(self, margin: float) -> None:
        """Ask for no more than this margin."""
        self._program.changeColBounds(0, -np.inf, margin)

    def hold(self, floor: float, totals: Floats) -> None:
        """From now on maximise the objective with every slack at least `floor`, as it is at `totals`."""
        self.floor, self._reference = floor, totals
        self._program.changeColBounds(0, floor, floor)

    def solve(self) -> Mixture | None:
        """The best mixture, or None if loops make it unbounded."""
        goal, scale = self.goal, 1.0
        if self.floor is not None:
            # Measured from the last optimum, so that the LP's tolerance is relative to the objective.
            scale = goal.objective_size(self._reference)
            costs = (self._values - np.outer(self._is_policy, self._reference)) @ goal.direction / scale
            self._program.changeColsCost(
                len(costs) + 1, np.arange(len(costs) + 1, dtype=np.int32), np.append(0, costs)
            )
        if not self._run():
            return None
        solution = self._program.getSolution()
        shares = np.maximum(solution.col_value[1:], 0)
        shares /= shares[self._is_policy].sum()
        self._reference = totals = shares @ self._values
        multipliers = np.maximum(-np.array(solution.row_dual[1:]), 0) * scale / goal.sizes
        value = goal.margin(totals) if self.floor is None else float(goal.direction @ totals)
        return Mixture(shares * self._steps, totals, value, multipliers, self.floor is not None)

    def _run(self) -> bool:
        """Whether the optimum is finite. Nearly equal columns can defeat one simplex method of the two."""
        for attempt in range(8):
            self._program.run()
            status = self._program.getModelStatus()
            if status == _Status.kOptimal:
                return True
            if status in (_Status.kUnbounded, _Status.kUnboundedOrInfeasible) and not self._is_policy.all():
                return False
            self._program.clearSolver()
            self._program.setOptionValue("simplex_strategy", 4 if attempt % 2 else 1)
            if attempt % 2:
                if self.floor is not None:  # At the very best margin, rounding may leave no mixture at all.
                    self._program.changeColBounds(0, self.floor - 10.0 ** (attempt // 2 - 10), self.floor)
                for kind in ("primal", "dual"):
                    self._program.setOptionValue(f"{kind}_feasibility_tolerance", 10.0 ** (attempt // 2 - 9))
        raise SolverError(
            f"The linear program over policies failed: {self._program.modelStatusToString(status)}."
        )
