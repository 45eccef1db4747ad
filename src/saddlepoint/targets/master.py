"""The small linear program over the policies found so far."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic

import highspy
import numpy as np

from saddlepoint.planning.oracle import P, Response
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.precise_simplex import solve_precisely

_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "simplex_strategy": 4,  # primal: a new column leaves the basis feasible
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
    "simplex_iteration_limit": 100_000,
}
# HiGHS sees no larger numbers. Its answer is checked against the true ones.
_WIDEST = 1e9
# A slack below this share of its terms is what rounding left of 0.
_ROUNDING = 4e-15
# With fewer entries, many digits cost next to nothing.
_SMALL = 400


def warm_program(rows: int) -> highspy.Highs:
    """A program to maximise as columns are added. Row 0 equals 1, and so many more `rows` are at least 0."""
    program = highspy.Highs()
    for option, value in _OPTIONS.items():
        program.setOptionValue(option, value)
    program.changeObjectiveSense(highspy.ObjSense.kMaximize)
    for row in range(rows + 1):
        program.addRow(0 if row else 1, np.inf if row else 1, 0, np.empty(0, np.int32), np.empty(0))
    return program


@dataclass(frozen=True, eq=False)
class Mixture:
    """The best that the policies so far can do, and the opponent's answer to it."""

    shares: Floats  # (n,) those of policies sum to 1; those of loops count steps
    totals: Floats  # (J,)
    value: float  # the smallest margin, or once the targets are held, the objective
    multipliers: Floats  # (m,) the weight of each of the goal's rows
    held: bool = False  # the targets are held, and `value` is the objective
    collected: Floats | None = None  # (J,) the totals of absolute rewards


class Master(Generic[P]):
    """Maximises the smallest margin t of a mixture, or after `hold`, the objective with t fixed.

    Column 0 is t and the others are shares. Row 0 makes the shares sum to 1; row i says slack i >= t.
    HiGHS answers first. Where its tolerances show in the answer, the program is solved in many digits.
    """

    def __init__(
        self, goal: LinearGoal, known: Iterable[Response[P]] = (), budget: Budget | None = None
    ) -> None:
        self.goal, self._budget = goal, budget or Budget()
        self.responses: list[Response[P]] = []
        self._floors: Floats | None = None
        self._values = self._collected = np.empty((0, len(goal.direction)))
        self._slacks = np.empty((0, len(goal.levels)))
        self._is_policy, self._steps = np.empty(0, dtype=np.bool_), np.empty(0)
        self._reference, self._cap, self._exact = np.zeros(len(goal.direction)), np.inf, goal.exact
        self._rows = np.arange(len(goal.levels) + 1, dtype=np.int32)
        self._program = warm_program(len(goal.levels))
        self._program.addCol(1, -np.inf, np.inf, len(goal.levels), self._rows[1:], -np.ones(len(goal.levels)))
        self.add(*known)

    @property
    def has_policy(self) -> bool:
        return bool(self._is_policy.any())

    def add(self, *responses: Response[P]) -> None:
        goal, count, height = self.goal, len(responses), len(self._rows)
        values = np.array([each.values for each in responses]).reshape(count, len(goal.direction))
        collected = np.array([each.absolute for each in responses]).reshape(values.shape)
        is_policy = np.array([not each.ray for each in responses], dtype=np.bool_)
        slacks = (values @ goal.rows.T - is_policy[:, None] * goal.levels) / goal.sizes
        reach = np.abs(values) @ np.abs(goal.rows.T) / goal.sizes
        slacks[np.abs(slacks) < _ROUNDING * reach] = 0
        # One step of a loop may be next to nothing beside a target, so a loop's column stands for many.
        reach = reach.max(axis=1, initial=0.0)
        steps = 1 / np.where(is_policy | (reach == 0), 1, np.minimum(reach, 1))[:, None]
        columns = np.column_stack([is_policy, (slacks * steps).clip(-_WIDEST, _WIDEST)])
        begins, zeros = np.arange(0, columns.size, height, dtype=np.int32), np.zeros(count)
        entries = (columns.size, begins, np.tile(self._rows, count), columns.ravel())
        self._program.addCols(count, zeros, zeros, zeros + np.inf, *entries)
        # Only a proof needs its value function, and those take memory.
        self.responses += [
            each if each.potential is None else replace(each, potential=None) for each in responses
        ]
        self._values = np.concatenate([self._values, values * steps])
        self._collected = np.concatenate([self._collected, collected * steps])
        self._slacks = np.concatenate([self._slacks, slacks * steps])
        self._is_policy, self._steps = np.append(self._is_policy, is_policy), np.append(self._steps, steps)

    def cap(self, margin: float) -> None:
        """Ask for no more than this margin."""
        self._cap = margin
        self._program.changeColBounds(0, -np.inf, margin)

    def hold(self, floor: float, totals: Floats) -> None:
        """From now on maximise the objective, with no target missed by more than at `totals`, or `floor`."""
        self._floors, self._reference = self.goal.slacks(totals).clip(floor, 0), totals
        self.cap(0.0)
        self._program.changeColBounds(0, 0, 0)
        for row in np.flatnonzero(self._floors).tolist():
            self._program.changeRowBounds(row + 1, self._floors[row], np.inf)

    def solve(self) -> Mixture | None:
        """The best mixture, or None if loops make it unbounded."""
        goal, slacks, gains = self.goal, self._slacks, None
        usable = np.ones(len(slacks), dtype=np.bool_)
        if self._floors is not None:
            gains = self._values @ goal.direction
            if self._floors.any():
                slacks = slacks - self._is_policy[:, None] * self._floors
                slacks[np.abs(slacks) < _ROUNDING * self._is_policy[:, None] * (self._floors < 0)] = 0
            if self._exact.any():  # No share of a policy that misses such a target is small enough.
                usable[:], slacks = (slacks[:, self._exact] >= 0).all(axis=1), slacks * ~self._exact
        if (found := self._by_highs(slacks, gains, usable)) is None:
            own = None if gains is None else gains[usable]
            found = solve_precisely(slacks[usable], self._is_policy[usable], own, self._cap, self._budget)
            if found is None:
                return None
        shares, weights = np.zeros(len(slacks)), found[1]
        shares[usable] = found[0]
        self._reference = totals = shares @ self._values
        value = goal.margin(totals) if gains is None else float(goal.direction @ totals)
        if gains is not None and not usable.all():
            lead = gains - self._is_policy * value + slacks @ weights
            self._deter(lead + 1e-9 * (np.abs(gains) + np.abs(slacks) @ weights), ~usable, weights)
        multipliers, held = weights / goal.sizes, gains is not None
        return Mixture(shares * self._steps, totals, value, multipliers, held, shares @ self._collected)

    def _deter(self, lead: Floats, barred: Mask, weights: Floats) -> None:
        """Weigh the exact targets so that no `barred` column keeps its `lead`.

        Policies may miss them by ever less, so the weights are overdone once very many have been tried.
        """
        missed = -self._slacks[barred] * self._exact
        overdone = 4.0 ** np.clip(len(missed) - 12, 0, 10)
        np.maximum.at(weights, missed.argmax(axis=1), overdone * lead[barred] / missed.max(axis=1))

    def _by_highs(self, slacks: Floats, gains: Floats | None, usable: Mask) -> tuple[Floats, Floats] | None:
        """The usable shares and the weights, if they pass. Nearly equal columns can defeat one method."""
        program, columns = self._program, np.arange(len(slacks) + 1, dtype=np.int32)
        for column in np.flatnonzero(~usable).tolist():
            program.changeColBounds(column + 1, 0, 0)
        for attempt in range(2 if slacks.size < _SMALL else 4):
            scale = 1.0
            if gains is not None:
                # Measured from the last optimum, so that the LP's tolerance is relative to the objective.
                scale = self.goal.objective_size(self._reference)
                costs = (gains - self._is_policy * (self.goal.direction @ self._reference)) / scale
                program.changeColsCost(len(columns), columns, np.append(0, costs.clip(-_WIDEST, _WIDEST)))
            if attempt:
                program.clearSolver()
                program.setOptionValue("simplex_strategy", 1 if attempt % 2 else 4)
            program.run()
            if program.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                solution = program.getSolution()
                shares = np.maximum(solution.col_value[1:], 0) * usable
                if total := shares @ self._is_policy:
                    shares /= total
                    weights = np.maximum(-np.array(solution.row_dual[1:]), 0) * scale
                    self._reference = shares @ self._values
                    if self._optimal(shares, weights, slacks, gains, usable):
                        return shares[usable], weights
        return None

    def _optimal(
        self, shares: Floats, weights: Floats, slacks: Floats, gains: Floats | None, usable: Mask
    ) -> bool:
        """Whether the shares hold, and the weights show that no column improves them, beyond all rounding."""
        reached, leeway = shares @ slacks, 1e-9 * max(1, len(weights) / 4)
        lead, terms = slacks @ weights, np.abs(slacks) @ weights
        if gains is None:
            value = reached.min(initial=self._cap)
            if value >= self._cap:
                return True
            size = max(1, abs(value))
            if abs(weights.sum() - 1) > leeway or (value > -leeway and (reached[self._exact] < 0).any()):
                return False
        else:
            value, lead, terms = shares @ gains, lead + gains, terms + np.abs(gains)
            size = self.goal.objective_size(self._reference, shares @ self._collected)
            if reached.min(initial=0) < -leeway or weights @ np.abs(reached) > leeway * size:
                return False
        lead += 1e-13 * terms - self._is_policy * value
        # A loop that rounding lets gain would be the oracle's answer for ever. A large program risks that.
        allowed = np.where(self._is_policy, leeway * size, 2e-13 * terms * (slacks.size >= _SMALL))
        return bool((lead <= allowed)[usable].all())
