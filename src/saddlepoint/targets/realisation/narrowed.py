"""Realises a mixture within the part of a model that the members use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from saddlepoint.planning.factored import ByParts
from saddlepoint.planning.planner import Planner
from saddlepoint.planning.submodel import submodel, visited, widened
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
    if not any(each.ray for _, each in members):
        part = Narrowed.of(model, [each.policy for _, each in members], model.needed_start)
        nodes, plain = part.nodes(len(model.states)), planner.on(part.model)
        restated = _restated(plain, outcome, [part.own(each.policy[nodes]) for _, each in members])
        found, earned = attain(plain, goal, restated, tol)
        if isinstance(found, Strategy) and goal.loss(earned, outcome.mixture.totals) <= 0.6 * tol:
            return planner.strategy(nodes[found.node], part.pairs[found.pair], found.probability), earned
    planner.listed.resume(planner.choice)
    return attain(planner.listed, goal, outcome, tol)


def to_visited(
    planner: Planner, outcome: Outcome[Indices]
) -> tuple[Planner, Outcome[Indices], Callable[[Strategy], Strategy]]:
    """A planner on the pairs that the members come to, the outcome there, and the way back for a strategy."""
    model, choices = planner.model, [each.policy for _, each in outcome.members]
    visits = [visited(model, choice) for choice in choices]
    states = np.flatnonzero(np.any(visits, axis=0))
    choices, visits = [each.take(states) for each in choices], [each.take(states) for each in visits]
    # Where a member never comes, it does as the first that does. So it still ends, if they all do.
    shared = np.select(visits, choices)
    choices = [np.where(comes, choice, shared) for comes, choice in zip(visits, choices, strict=True)]
    taken = np.zeros(len(model.pairs.action), dtype=np.bool_)
    taken[np.ravel(choices)] = True
    own, number = np.flatnonzero(taken).astype(np.int32), np.empty(len(taken), np.int32)
    number[own] = np.arange(len(own))
    smaller = type(planner)(submodel(model, states, own, model.start), planner.budget, planner.residual)
    restated = _restated(smaller, outcome, [number.take(choice) for choice in choices])
    return smaller, restated, lambda strategy: widened(strategy, states, own, planner.choice)


def _restated(planner: Planner, outcome: Outcome[Indices], choices: list[Indices]) -> Outcome[Indices]:
    """With only its members, as these `choices` of `planner`."""
    shares, members = zip(*outcome.members, strict=True)
    responses = [replace(each, policy=own) for each, own in zip(members, choices, strict=True)]
    planner.resume(choices[0])
    mixture = replace(outcome.mixture, shares=np.array(shares))
    return replace(outcome, responses=responses, mixture=mixture, proof=None)
