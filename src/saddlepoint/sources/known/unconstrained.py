"""One objective and no targets: the Bellman equation, in every state."""

from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import largest
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof


class Unconstrained(Chooser[AnyStrategy]):
    """The best policy, to the share `gap` of the value from the start, or without one, of each state's."""

    def __init__(self, planner: Planner, goal: LinearGoal, tol: float, gap: float) -> None:
        self._planner, self._goal, self._tol, self._gap = planner, goal, tol, gap
        self._going = ~ended if (ended := planner.model.terminal).any() and not ended.all() else slice(None)
        self.error = np.inf  # how far its objective may be from the best
        self.totals = np.zeros(len(goal.direction))  # of the policy, once it is chosen
        self.values: Floats | None = None  # the policy's own by node, where the plan gives them

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[AnyStrategy]:
        return self._best

    def _value(self, values: Floats) -> float:
        model = self._planner.model
        values = np.where(np.isnan(values), 0, values) if model.criterion.kind == "total" else values
        return largest(values) if model.start is None else self._planner.from_start(values)

    def _least(self, values: Floats) -> float:
        """The smallest magnitude of any state's value."""
        return float(np.fmin.reduce(np.abs(values[self._going])))

    def _accuracy(self, values: Floats) -> float:
        """With a start, small values elsewhere are worth one more digit: that spares another evaluation."""
        value, size = abs(self._value(values)), self._least(values)
        return (
            0.9
            * self._gap
            * (size if self._planner.model.start is None else min(value, max(size, value / 10)))
        )

    @cached_property
    def _best(self) -> Candidate[AnyStrategy]:
        model, goal = self._planner.model, self._goal
        plan = self._planner.plan(goal.direction, self._accuracy)
        strategy, value, error = (
            Strategy.always(plan.choice),
            self._value(plan.values),
            plan.above + plan.below,
        )
        self.error = error
        if error <= self._tol * self._least(plan.values):
            self.values = plan.potential.ravel() if model.criterion.stages else plan.values
        # The plan's bounds hold for its own policy too, so one objective needs no second solve.
        alone = model.start is None or (error <= self._tol * abs(value) and len(model.objectives) == 1)
        self.totals = earned = goal.direction * value if alone else self._planner.exact_totals(plan.choice)
        objective = goal.direction[None] @ earned
        proof = Proof(float(objective[0] + error), np.zeros(0), plan.potential)
        return Candidate(Status.MET, earned, objective, lambda: strategy, proof, optimised=True)
