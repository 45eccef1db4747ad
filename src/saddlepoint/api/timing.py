"""`solve` and `frontier` on a model with durations: the plain model's answers, in the user's terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.equal_steps import EqualSteps
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result
from saddlepoint.results.timing import redrawing, timed_policy, timed_result
from saddlepoint.sources.known.blending import Blender
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.targets.frontiers.certify import certify_frontier


def _besides_time(model: MDP) -> list[str]:
    return [name for name in model.objectives if name != model.duration] or list(model.objectives)


def solve_in_time(model: MDP, goal: Goal, solving: Callable[[MDP, Goal], Result]) -> Result:
    goal = goal.complete(_besides_time(model))
    steps = EqualSteps.of(model.including(goal.names), goal.per_step)
    return timed_result(steps, solving(steps.plain, goal))


@dataclass(frozen=True, eq=False)
class _TimedBlender(Blender):
    steps: EqualSteps

    def blend(self, shares: Floats) -> Policy:
        return timed_policy(self.steps, super().blend(shares))


def frontier_in_time(model: MDP, request: Request) -> Frontier:
    steps = EqualSteps.of(model.including(request.names), request.goal.per_step)
    if request.objectives is None and len(_besides_time(model)) > 1:
        # The time is an axis only if it is named as one.
        names, lowered = request.axes(steps.plain.objectives)[0], request.lowered(steps.plain.objectives)
        axes = tuple(name for name in names if name != model.duration or name in lowered)
        request = replace(request, objectives=axes if len(axes) > 1 else tuple(_besides_time(model)))
    found = certify_frontier(request, KnownModel.for_frontier(steps.plain, request))
    policies = tuple(timed_policy(steps, each) for each in found.policies)
    return replace(
        found,
        policies=policies,
        criterion=steps.criterion,
        warnings=found.warnings + tuple(line for each in policies for line in redrawing(steps, each))[:1],
        found=found.found and _TimedBlender(**vars(found.found), steps=steps),
    )
