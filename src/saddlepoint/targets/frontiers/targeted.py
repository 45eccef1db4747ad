"""An oracle over only the policies that meet some targets: each answer is a whole target game."""

from dataclasses import replace
from typing import cast

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import NO_SIZE, LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.denominators import with_denominators
from saddlepoint.targets.master import Master
from saddlepoint.targets.sizing import play_sized

Members = list[tuple[float, Response[Indices]]]

# How many of the latest policies each game starts from. Older ones are for weights far away.
_REMEMBERED = 40
# Loops that gain less than this share of their terms tie, but for the rounding of the weights.
_TIE = 1e-11


def planned_members(response: Response[Members | Indices]) -> Members:
    """The planner's own policies that make up a response, each after its share."""
    if isinstance(response.policy, list):
        return response.policy
    return [(1.0, cast(Response[Indices], response))]


def earned_by(response: Response[Members | Indices]) -> Floats:
    """(J,) the totals of its members together."""
    return np.sum([share * each.values for share, each in planned_members(response)], axis=0)


class TargetedOracle(Oracle[Members]):
    """Its policies are `Members`. Some mixture of `feasible` must meet the targets to within `tol`.

    Where the best would divide a ratio by 0, the values are its own, and the members come very near them.
    """

    def __init__(
        self,
        oracle: Oracle[Indices],
        targets: LinearGoal,
        feasible: list[Response[Indices]],
        tol: float,
        budget: Budget,
    ) -> None:
        self._oracle, self._targets, self._tol, self._budget = oracle, targets, tol, budget
        self._feasible, self._totals = feasible, next(each.values for each in feasible if not each.ray)
        self._latest: list[Response[Indices]] = []

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Members]:
        found = self._respond(weights, accuracy)
        if found.ray and weights @ found.values < _TIE * (np.abs(weights) @ np.abs(found.values)):
            return self._respond(weights - 2 * _TIE * np.abs(weights) * np.sign(found.values), accuracy)
        return found

    def _respond(self, weights: Floats, accuracy: float) -> Response[Members]:
        goal = replace(self._targets, direction=weights, least_size=NO_SIZE if weights.any() else 1.0)
        known, gap = self._feasible + self._latest, np.inf
        # The gap is a share of the answer's size, which may turn out to be far larger than the last one's.
        while (needed := self._share(weights, accuracy)) < gap / 4:
            outcome = play_sized(goal, self._oracle, self._tol, self._budget, known, gap=(gap := needed))[1]
            known, self._totals = outcome.responses, outcome.mixture.totals
        found = outcome.responses[len(self._feasible) :]
        self._latest = (found + [member for _, member in outcome.members])[-_REMEMBERED:]
        if outcome.unbounded:
            return _endless(goal, [each for each in outcome.responses if each.ray])
        members = with_denominators(goal, outcome, self._oracle, self._tol, self._budget).members
        bound = outcome.proof.limit if outcome.optimised and outcome.proof else None
        return Response(members, self._totals, bound, collected=outcome.mixture.collected)

    def _share(self, weights: Floats, accuracy: float) -> float:
        share = -accuracy if accuracy < 0 else accuracy / (np.abs(weights) @ np.abs(self._totals) + NO_SIZE)
        return float(min(1e-4, max(1e-11, share)))


def _endless(goal: LinearGoal, loops: list[Response[Indices]]) -> Response[Members]:
    """The mixture of loops that gains most without using up any target."""
    master = Master(replace(goal, levels=0 * goal.levels), [replace(loop, ray=False) for loop in loops])
    master.hold(0.0, 0 * goal.direction)
    mixture = master.solve()
    assert mixture is not None
    members = [(float(share), loop) for share, loop in zip(mixture.shares, loops, strict=True) if share > 0]
    return Response(members, mixture.totals, ray=True)
