"""A fleet as a source, in expectation: its values are exact."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.policies.fleet import Choices, FleetPolicy
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.chooser import FleetChooser
from saddlepoint.sources.fleet.oracle import FleetOracle
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.play import Proof
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.source import Evaluation, Source, shortfall_text

if TYPE_CHECKING:
    from saddlepoint.sources.simulator.rollouts.workers import Workers

_OVER_ZERO = "The targets held only where a ratio divides by 0. Add a target above 0 on its divisor."


def for_each_unit(fleet: Fleet, policy: Policy) -> FleetPolicy:
    """From a policy of `fleet.summed()`."""
    mixture = MixturePolicy.of(policy)
    members = tuple(Choices.of(each) for each in mixture.members if isinstance(each, TablePolicy))
    return FleetPolicy(fleet.units, members, mixture.shares, fleet.horizon)


class ExpectedFleet(Source[FleetPolicy]):
    """Its objectives are the fleet's, and the steps of what the goal limits by step."""

    method = "exact"
    tol: float

    def __init__(
        self, fleet: Fleet, goal: Goal, tol: float, budget: Budget, workers: "Workers | None"
    ) -> None:
        self.fleet, self.criterion, self.tol, self.risk = fleet, fleet.criterion, tol, RiskAccount()
        unit, model = fleet.criterion.unit(goal.per_step), fleet.stacked
        self.columns = columns = StepColumns.of(goal.quantities, fleet.objectives, fleet.criterion, unit, 1)
        self.objectives = columns.names
        paid = [model.pairs.rewards] + ([] if model.final is None else [model.final])
        least = np.min([each.min(axis=1) for each in paid], axis=0)
        by_step = [(row @ model.pairs.rewards).min() for row in columns.rows]
        goal.check_ratios(self.objectives, np.append(least, np.repeat(by_step, columns.steps))[:, None])
        linear = goal.complete(fleet.objectives).exactly(self.objectives, unit)
        assert linear.yardstick is not None

        def never_gains(row: Floats) -> bool:
            return all(
                (own @ each).max() <= 0 for own in np.unique(columns.weights(row), axis=0) for each in paid
            )

        exact = [
            not level and never_gains(row) for row, level in zip(linear.rows, linear.levels, strict=True)
        ]
        self._goal = replace(
            linear, yardstick=replace(linear.yardstick, never_gains=np.array(exact, np.bool_))
        )
        self._at_most_zero = linear.has_objective and never_gains(linear.direction)
        if fleet.horizon:
            self._oracle = FleetOracle(fleet, columns, workers)
        else:
            from saddlepoint.sources.fleet.stationary import StationaryOracle

            named = goal.complete(fleet.objectives).quantities
            self._oracle = StationaryOracle(fleet, columns, workers, named, budget)
        self._chooser = FleetChooser(self._oracle, self._goal, tol, budget)

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._goal if near is None else self._goal.sized_for(near, np.abs(near))

    def oracle(self, goal: Goal) -> FleetChooser:
        return self._chooser

    def evaluate(self, policy: FleetPolicy, goal: LinearGoal, risk: float) -> Evaluation:
        (totals, collected), objection = self._oracle.earned(policy), None
        if goal.over_zero(totals).any() and goal.margin(totals) >= -self.tol:
            objection = _OVER_ZERO
        return Evaluation(
            policy=policy,
            totals=totals,
            collected=collected,
            intervals=np.array([totals, totals]),
            objection=objection,
            warnings=self._oracle.warnings,
            runaway=self._oracle.runaway(policy),
        )

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        """The oracle's proofs hold weights in place of values, which are worked out only now."""
        if weights.potential is None:
            return None
        if goal.has_objective and weights.limit > 0 and self._at_most_zero:
            shape = (2,) * self.fleet.average + self.fleet.mass.shape
            return Proof(0.0, np.zeros_like(weights.multipliers), np.zeros(shape), self._oracle.ranks)
        return replace(weights, potential=self._oracle.potential(weights.potential), ranks=self._oracle.ranks)

    def explain(
        self, goal: Goal, lead: Candidate[FleetPolicy], evaluation: Evaluation, gap: float | None
    ) -> str:
        margin = self.linear(goal, evaluation.totals).margin(evaluation.totals)
        shortfall = shortfall_text(margin, gap, self.tol)
        if not self._chooser.budget.remains():
            return f"The time limit ran out while {shortfall}. Allow more time."
        return f"Double precision ran out while {shortfall}. A larger tol would settle it."
