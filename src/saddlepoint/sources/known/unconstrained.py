"""One objective and no targets: the Bellman equation, in every state."""

from functools import cached_property

import numpy as np

from saddlepoint.planning.evaluation import runaway
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats, Mask, frozen
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.compiling import kernel
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof


@kernel
def _sizes(values: Floats, start: Floats, terminal: Mask, has_gaps: bool) -> tuple[float, float]:
    mean, most, least = 0.0, 0.0, np.inf
    for state, value in enumerate(values):
        if value == value:
            most, least = max(most, abs(value)), least if terminal[state] else min(least, abs(value))
            mean += start[state] * value if len(start) and start[state] else 0.0
        elif not has_gaps:
            return np.nan, np.nan
    return mean if len(start) else most, min(least, most)


class Unconstrained(Chooser[AnyStrategy]):
    """The best policy, to the share `gap` of the value from the start, or without one, of each state's."""

    def __init__(self, planner: Planner, goal: LinearGoal, tol: float, gap: float) -> None:
        self._planner, self._goal, self._tol, self._gap = planner, goal, tol, gap
        self._start = frozen(np.empty(0)) if planner.model.start is None else planner.model.start
        self._has_gaps = planner.model.criterion.kind == "total"  # States that cannot end have no value.
        self.error = np.inf  # how far its objective may be from the best
        self.totals = np.zeros(len(goal.direction))  # of the policy, once it is chosen
        self.runaway = np.zeros(len(goal.direction))  # what its run without end adds to those
        self.values: Floats | None = None  # the policy's own by node, where the plan gives them

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[AnyStrategy]:
        return self._best

    def _sizes(self, values: Floats) -> tuple[float, float]:
        """The value from the start, or without one the largest magnitude, and the smallest of any state."""
        model = self._planner.model
        values = frozen(np.ascontiguousarray(values))
        return _sizes(values, self._start, model.terminal, self._has_gaps)

    def _accuracy(self, values: Floats) -> float:
        """With a start, small values elsewhere are worth one more digit: that spares another evaluation."""
        value, size = self._sizes(values)
        if len(self._start):
            size = min(abs(value), max(size, abs(value) / 10))
        return 0.9 * self._gap * size

    @cached_property
    def _best(self) -> Candidate[AnyStrategy]:
        model, goal = self._planner.model, self._goal
        plan = self._planner.plan(goal.direction, self._accuracy)
        strategy, (value, least) = Strategy.always(plan.choice), self._sizes(plan.values)
        self.error = error = plan.above + plan.below
        if error <= self._tol * least:
            self.values = plan.potential.ravel() if model.criterion.stages else plan.values
        self.runaway = runaway(model, strategy)
        # The plan's bounds hold for its own policy too, so one finite total needs no second solve.
        finite = np.count_nonzero(self.runaway == 0)
        alone = model.start is None or (error <= self._tol * abs(value) and finite == 1)
        self.totals = earned = goal.direction * value if alone else self._planner.exact_totals(plan.choice)
        objective = goal.direction[None] @ earned
        proof = Proof(float(objective[0] + error), np.zeros(0), plan.potential)
        return Candidate(Status.MET, earned, objective, lambda: strategy, proof, optimised=True)
