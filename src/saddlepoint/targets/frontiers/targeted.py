"""An oracle over only the policies that meet some targets: each answer is a whole target game."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import SMALLEST_SIZE, LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.master import Master
from saddlepoint.targets.play import play

Members = list[tuple[float, Response]]

# How many of the latest policies each game starts from. Older ones are for weights far away.
_REMEMBERED = 40


def members_of(response: Response) -> Members:
    """The planner's own policies that make up a response, each after its share."""
    return response.policy if isinstance(response.policy, list) else [(1.0, response)]


class TargetedOracle:
    """Its policies are `Members`. Some mixture of `feasible` must meet the targets to within `tol`."""

    def __init__(
        self,
        oracle: Oracle,
        targets: LinearGoal,
        largest_rewards: Floats,
        feasible: list[Response],
        tol: float,
        budget: Budget,
    ) -> None:
        self._oracle, self._targets, self._tol, self._budget = oracle, targets, tol, budget
        self._largest_rewards, self._feasible = largest_rewards, feasible
        self._totals = next(each.values for each in feasible if not each.ray)
        self._latest: list[Response] = []

    def best_response(self, weights: Floats, accuracy: float) -> Response:
        least_size = SMALLEST_SIZE * float(np.abs(weights) @ self._largest_rewards) or 1.0
        goal = replace(self._targets, direction=weights, least_size=least_size)
        gap = max(1e-11, accuracy / max(least_size, float(np.abs(weights) @ np.abs(self._totals))))
        outcome = play(goal, self._oracle, self._tol, self._budget, self._feasible + self._latest, gap=gap)
        found = outcome.responses[len(self._feasible) :]
        self._latest = (found + [member for _, member in outcome.members])[-_REMEMBERED:]
        if outcome.unbounded:
            return _endless(goal, [each for each in outcome.responses if each.ray])
        self._totals = outcome.mixture.totals
        proved = outcome.optimised and outcome.proof is not None
        return Response(outcome.members, self._totals, outcome.proof.limit if proved else None)  # type: ignore[union-attr]


def _endless(goal: LinearGoal, loops: list[Response]) -> Response:
    """The mixture of loops that gains most without using up any target."""
    master = Master(replace(goal, levels=0 * goal.levels), [replace(loop, ray=False) for loop in loops])
    master.hold(0.0, 0 * goal.direction)
    mixture = master.solve()
    assert mixture is not None
    members = [(float(share), loop) for share, loop in zip(mixture.shares, loops, strict=True) if share > 0]
    return Response(members, mixture.totals, ray=True)
