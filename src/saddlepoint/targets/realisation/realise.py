"""Turns a mixture of policies into one policy with the same values."""

from typing import TYPE_CHECKING, cast

import numpy as np

from saddlepoint.planning.evaluation import earnings, totals
from saddlepoint.planning.loops import LoopResponse
from saddlepoint.planning.planner import Planner
from saddlepoint.planning.submodel import may_narrow
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.play import Outcome
from saddlepoint.targets.realisation.narrowed import to_visited
from saddlepoint.targets.realisation.purification import purify

if TYPE_CHECKING:
    from saddlepoint.planning.total import TotalPlanner


def realise(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> tuple[Strategy, Floats]:
    """One strategy for the outcome's mixture, and its totals from a fresh evaluation.

    Policies often keep to a small part of a large model, and then the work is done there.
    """
    if may_narrow(planner.model) and not any(member.ray for _, member in outcome.members):
        smaller, restated, widened = to_visited(planner, outcome)
        if not planner.model.average or 2 * len(smaller.choice) < len(planner.choice):
            planner.rest()
            strategy, earned = _realised(smaller, goal, _closer(smaller, goal, restated, tol / 8), tol)
            # Classes may be joined by pairs that no member takes.
            if not planner.model.average or goal.loss(earned, outcome.mixture.totals) <= 0.6 * tol:
                return widened(strategy), earned
    return _realised(planner, goal, outcome, tol)


def _closer(planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], leeway: float) -> Outcome[Indices]:
    if planner.model.average or len(outcome.members) != 2:
        return outcome
    from saddlepoint.targets.realisation.bisection import neighbouring

    return neighbouring(cast("TotalPlanner", planner), goal, outcome, leeway)


def _realised(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> tuple[Strategy, Floats]:
    model, promised = planner.model, outcome.mixture.totals
    if model.average:
        from saddlepoint.targets.realisation.multichain import stationary

        mixed, earned = stationary(planner, goal, outcome, tol)
        if goal.loss(earned, promised) > tol / 2:
            return mixed, earned
    elif any(member.ray for _, member in outcome.members):
        pair, flow = entering_loops(planner, goal, outcome, tol / 4)
        mixed = planner.strategy(planner.pairs.state[pair], pair, flow)
    else:
        mixed = planner.mixed(outcome.members)
    planner.rest()
    pure = purify(planner, goal, mixed, promised, tol / 4)
    earned = totals(model, pure)
    if pure is not mixed and goal.loss(earned, promised) > 0.6 * tol:
        # A vertex may cut a loop off from the start, and the flow in it is then out of reach.
        return mixed, totals(model, mixed)
    return pure, earned


def entering_loops(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], leeway: float
) -> tuple[np.ndarray, Floats]:
    """The mixture's pairs and flows, with as much of a way into each unvisited loop as the goal affords."""
    from saddlepoint.planning.total import TotalPlanner

    assert isinstance(planner, TotalPlanner)
    _, pair, flow = planner.flows(outcome.members)
    visited = planner.flows([(share, member) for share, member in outcome.members if not member.ray])[0]
    loops = [member.loop for _, member in outcome.members if isinstance(member, LoopResponse)]
    apart = [loop for loop in loops if not np.isin(planner.pairs.state[loop.pairs], visited).any()]
    if not apart:
        return pair, flow
    detours = [planner.detour(loop) for loop in apart]
    way_in = np.concatenate([pairs for pairs, _ in detours])
    way_flow = np.concatenate([flows for _, flows in detours]) / len(detours)
    # The loops keep their flow, so only the policies' part of the mixture gives way.
    looping = np.arange(len(pair)) >= len(visited)
    promised = outcome.mixture.totals
    shifted = earnings(planner.pairs, way_in, way_flow) + earnings(
        planner.pairs, pair[looping], flow[looping]
    )
    # Judged half way, since the way in alone may divide a ratio by 0.
    share = 0.5 * min(1.0, leeway / max(goal.loss((shifted + promised) / 2, promised), 1e-300))
    return np.append(pair, way_in), np.append(np.where(looping, flow, (1 - share) * flow), share * way_flow)
