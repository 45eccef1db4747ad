"""Realises a mixture on a factored model within the part of it that the members use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from saddlepoint.planning.factored import ByParts
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.narrowing import Narrowed
from saddlepoint.targets.play import Outcome

Attain = Callable[[Planner, LinearGoal, Outcome[Indices], float], tuple[AnyStrategy, Floats]]


def attain_narrowed(
    planner: ByParts, goal: LinearGoal, outcome: Outcome[Indices], tol: float, attain: Attain
) -> tuple[AnyStrategy, Floats]:
    """What `attain` finds there if that is one table with the mixture's values, else on the whole model."""
    model, members = planner.model, outcome.members
    planner.rest()
    part = Narrowed.of(model, [each.policy for _, each in members], model.needed_start)
    nodes, plain = part.nodes(len(model.states)), planner.on(part.model)
    responses = [replace(each, policy=part.own(each.policy[nodes]), potential=None) for _, each in members]
    mixture = replace(outcome.mixture, shares=np.array([share for share, _ in members]))
    plain.resume(responses[0].policy)
    found, earned = attain(
        plain, goal, replace(outcome, responses=responses, mixture=mixture, proof=None), tol
    )
    if isinstance(found, Strategy) and goal.loss(earned, mixture.totals) <= 0.6 * tol:
        return planner.strategy(nodes[found.node], part.pairs[found.pair], found.probability), earned
    planner.listed.resume(planner.choice)
    return attain(planner.listed, goal, outcome, tol)
