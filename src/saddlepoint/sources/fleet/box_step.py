"""Finds the targets' prices by column generation with a mixture for each group, inside a moving box.

The box is Marsten's boxstep: the master may buy or sell slack at the prices on its faces.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import highspy
import numpy as np

from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.fleet.oracle import FleetOracle

# Targets that outweigh the objective by this much probably cannot be met.
RUNAWAY = 1e4
# Of very many kinds, about so many are solved first for their prices.
_SAMPLE = 2_000
_IDLE_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class PricedPolicy:
    """A policy and weights that should prove it best. Nothing is trusted until both are evaluated."""

    multipliers: Floats  # (m,)
    policy: Callable[[], FleetPolicy]
    margin: float  # the least that the policy has on the targets that were asked about


def new_program() -> highspy.Highs:
    program = highspy.Highs()
    program.setOptionValue("output_flag", False)
    program.setOptionValue("small_matrix_value", 1e-12)
    for side in ("primal", "dual"):
        program.setOptionValue(f"{side}_feasibility_tolerance", 1e-10)
    program.changeObjectiveSense(highspy.ObjSense.kMaximize)
    return program


class BoxSteps:
    """The most of the objective, whose `size` is roughly known, or without one of the margin."""

    def __init__(self, oracle: FleetOracle, goal: LinearGoal, size: float, gap: float, budget: Budget):
        self.search, self.gap, self.budget = _Search(oracle, goal, size, 1), gap, budget

    def proposals(self) -> Iterator[PricedPolicy]:
        search, goal = self.search, self.search.goal
        count = len(goal.levels)
        centre, radius = np.full(count, 0.0 if goal.has_objective else 1 / count), 0.5
        if (stride := len(search.oracle.fleet.units.counts) // _SAMPLE | 1) > 3:
            sample = _Search(search.oracle, goal, search.size, stride)
            if sample.run(centre, radius, 1e-5, self.budget):
                centre, radius = sample.centre, 0.01
        if search.run(centre, radius, self.gap, self.budget):
            yield search.proposal()

    def trials(self, kept: Mask, multipliers: Floats) -> Iterator[PricedPolicy]:
        """Whether the `kept` targets can hold, from the columns so far and a box around `multipliers`."""
        search, centre = self.search, kept * multipliers * self.search.goal.sizes
        search.keep(kept)
        if search.run(centre / centre.sum(), 0.5, self.gap, self.budget, verdict_only=True):
            yield search.proposal()


class _Search:
    """Rows: a slack for each target, then a sum of shares for each group.

    Columns: slack bought, slack sold, the margin, and then the groups' responses.
    """

    def __init__(self, oracle: FleetOracle, goal: LinearGoal, size: float, stride: int) -> None:
        self.oracle, self.goal, self.size, self.stride = oracle, goal, size, stride
        self.rows, self.levels = goal.rows / goal.sizes[:, None], goal.levels / goal.sizes
        count, groups = len(self.levels), oracle.groups
        self.program = program = new_program()
        program.setOptionValue("presolve", "off")
        program.setOptionValue("simplex_strategy", 4)
        sides, nothing = np.append(self.levels, np.ones(groups)), np.empty(0, np.int32)
        program.addRows(len(sides), sides, sides, 0, nothing, nothing, np.empty(0))
        self.faces, zeros = np.arange(2 * count, dtype=np.int32), np.zeros(2 * count)
        signs = np.repeat([1.0, -1.0], count)
        program.addCols(
            2 * count, zeros, zeros, zeros + np.inf, 2 * count, self.faces, self.faces % count, signs
        )
        free = 0.0 if goal.has_objective else np.inf
        program.addCol(1, -free, free, count, self.faces[:count], -np.ones(count))
        self.asked: list[Floats] = []
        self.columns = np.empty((0, 3), int)  # the group, the question, and when it was last in the basis
        self.totals = np.empty((0, len(goal.direction)))
        self.shares, self.kept = np.empty(0), np.ones(count, np.bool_)

    def keep(self, kept: Mask) -> None:
        """Ask nothing of the other targets."""
        for row in np.flatnonzero(kept != self.kept).tolist():
            self.program.changeRowBounds(row, *([self.levels[row]] * 2 if kept[row] else (-np.inf, np.inf)))
        self.kept = kept

    @property
    def margin(self) -> float:
        return float(self.goal.slacks(self.shares @ self.totals)[self.kept].min())

    def weights(self, point: Floats) -> Floats:
        return self.goal.direction + self.size * point @ self.rows

    def ask(self, point: Floats, floors: Floats | float) -> float:
        """The dual bound at `point`. Groups that earn more there than their `floors` join the master."""
        weights, count = self.weights(point), len(point)
        bound, totals, _ = self.oracle.by_group(weights, self.stride)
        groups = np.flatnonzero(totals @ weights / self.size > floors)
        entries = np.column_stack([totals[groups] @ self.rows.T, np.ones(len(groups))])
        rows = np.column_stack([np.tile(np.arange(count), (len(groups), 1)), count + groups]).astype(np.int32)
        begins, zeros = np.arange(0, entries.size, count + 1, dtype=np.int32), np.zeros(len(groups))
        gains = totals[groups] @ self.goal.direction / self.size
        self.program.addCols(
            len(groups), gains, zeros, zeros + np.inf, entries.size, begins, rows.ravel(), entries.ravel()
        )
        self.columns = np.vstack(
            [self.columns, np.column_stack([groups, *np.full((2, len(groups)), len(self.asked))])]
        )
        self.totals, self.shares = np.vstack([self.totals, totals[groups]]), np.append(self.shares, zeros)
        self.asked.append(weights)
        return float(bound / self.size - point @ self.levels)

    def run(
        self, centre: Floats, radius: float, gap: float, budget: Budget, verdict_only: bool = False
    ) -> bool:
        """Whether there is a mixture to propose."""
        program, count, goal = self.program, len(centre), self.goal
        self.centre, least = centre, self.ask(centre, -np.inf)
        for _ in range(300 + 30 * count):
            reach = radius * (self.centre + (self.centre.mean() or 1 / count))
            program.changeColsCost(
                2 * count, self.faces, np.append(-self.centre - reach, (self.centre - reach).clip(0))
            )
            if not self._solved():
                return False
            solution, model = program.getSolution(), program.getObjectiveValue()
            amounts, duals = np.array(solution.col_value), np.array(solution.row_dual)
            point, self.shares = (-duals[:count]).clip(0) * self.kept, amounts[2 * count + 1 :].clip(0)
            totals, margin = self.shares @ self.totals, self.margin
            value = float(goal.direction @ totals) / self.size if goal.has_objective else margin
            wanted = gap / 4 * (max(abs(value), 1e-3) if goal.has_objective else max(abs(value), 1))
            held = margin >= -min(gap / 10, 1e-9) or not goal.has_objective
            report(f"{len(self.asked)} passes over the units, gap {max(least - value, 0):.1g}")
            decided = verdict_only and (margin >= 0 or least < -1e-3)
            if decided or (held and least - value <= wanted) or not budget.remains():
                return True
            if (
                least - model <= wanted / 4
            ):  # The box holds nothing better, so it is what holds the mixture back.
                if (radius := 4 * radius) > RUNAWAY:
                    return False
                continue
            self._forget()
            known, bound = len(self.shares), self.ask(point, duals[count:] + 1e-13)
            kept = (least - bound) / (least - model)
            if kept <= 0 and len(self.shares) == known:  # Only the bounds' own doubt is left.
                return True
            if kept > 0:
                pressing = np.any(np.abs(point - self.centre) > 0.999 * reach)
                self.centre, least = point, bound
                radius = min(2 * radius, 4.0) if kept > 0.5 and pressing else radius
            elif kept < -0.5:
                radius *= 0.7
            if self.centre.sum() > RUNAWAY:
                return False
        return False

    def _solved(self) -> bool:
        for _ in range(2):
            self.program.run()
            if self.program.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                return True
            self.program.clearSolver()
        return False

    def _forget(self) -> None:
        """Columns that have long been idle only slow the master."""
        now = len(self.asked)
        self.columns[self.shares > 0, 2] = now
        idle = self.columns[:, 2] < now - _IDLE_ROUNDS - 4 * len(self.levels) // self.oracle.groups
        if 4 * idle.sum() > len(idle):
            self.program.deleteCols(idle.sum(), (len(self.faces) + 1 + np.flatnonzero(idle)).astype(np.int32))
            self.columns, self.totals, self.shares = (
                self.columns[~idle],
                self.totals[~idle],
                self.shares[~idle],
            )

    def proposal(self) -> PricedPolicy:
        members: list[list[tuple[float, Floats]]] = [[] for _ in range(self.oracle.groups)]
        for column in np.flatnonzero(self.shares > 1e-12):
            group, question, _ = self.columns[column]
            members[group].append((self.shares[column], self.asked[question]))
        multipliers, otherwise = self.size * self.centre / self.goal.sizes, self.weights(self.centre)
        return PricedPolicy(multipliers, lambda: self.oracle.mixed(members, otherwise), self.margin)
