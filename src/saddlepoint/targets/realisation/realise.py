"""Turns a mixture of policies into one policy with the same values."""

import numpy as np

from saddlepoint.planning.evaluation import earnings, totals
from saddlepoint.planning.loops import LoopResponse
from saddlepoint.planning.planner import Planner
from saddlepoint.planning.submodel import Reached
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.play import Outcome
from saddlepoint.targets.realisation.purification import purify


def realise(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> tuple[Strategy, Floats]:
    """One strategy for the outcome's mixture, and its totals from a fresh evaluation."""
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
    pure = _purified(planner, goal, mixed, promised, tol / 4)
    earned = totals(model, pure)
    if pure is not mixed and goal.loss(earned, promised) > 0.6 * tol:
        # A vertex may cut a loop off from the start, and the flow in it is then out of reach.
        return mixed, totals(model, mixed)
    return pure, earned


def _purified(
    planner: Planner, goal: LinearGoal, mixed: Strategy, promised: Floats, leeway: float
) -> Strategy:
    """A policy often keeps to a small part of a large model, and then the work is done there."""
    if mixed.deterministic or (part := Reached.under(planner.model, mixed)) is None:
        return purify(planner, goal, mixed, promised, leeway)
    smaller = type(planner)(part.model, planner.budget, planner.residual)
    if not len(smaller.choice):
        smaller.resume(smaller.greedy(part.strategy.probability))
    pure = purify(smaller, goal, part.strategy, promised, leeway)
    return mixed if pure is part.strategy else part.widened(pure)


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
    share = min(0.5, leeway / max(goal.loss(shifted, promised), 1e-300))
    return np.append(pair, way_in), np.append(np.where(looping, flow, (1 - share) * flow), share * way_flow)
