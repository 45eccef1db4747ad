"""Looks for a stationary policy with the long-run averages of a mixture, which need not exist."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.evaluation import earnings, totals
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.planning.planner import Planner
from saddlepoint.planning.submodel import submodel
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, offsets
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.pairs import Pairs
from saddlepoint.targets.play import Outcome, play


def stationary(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], tol: float
) -> tuple[Strategy, Floats]:
    """The stationary strategy found that comes nearest to the mixture, and its fresh averages."""
    model, promised = planner.model, outcome.mixture.totals
    _, pair, flow = planner.flows(outcome.members)
    mixed = planner.strategy(planner.pairs.state[pair], pair, flow)
    candidates = [(mixed, totals(model, mixed))]

    def best() -> tuple[Strategy, Floats]:
        return min(candidates, key=lambda each: (goal.margin(each[1]) < -tol, goal.loss(each[1], promised)))

    if goal.loss(candidates[0][1], promised) > tol / 2:
        with suppress(SolverError):
            direct = _by_own_ways(planner, outcome, pair, flow)
            candidates.append((direct, totals(model, direct)))
    for linking in (0.0, 0.5, 0.05, 0.005):
        if goal.loss(best()[1], promised) <= tol / 2:
            break
        flows = _linked(planner, goal, outcome, linking, tol) if linking else (pair, flow)
        if flows is not None and (routed := _routed(planner, goal, *flows, tol)) is not None:
            candidates.append((routed, totals(model, routed)))
    return best()


def _by_own_ways(planner: Planner, outcome: Outcome[Indices], pair: np.ndarray, flow: Floats) -> Strategy:
    """Mixes the members' ways into these flows as well, which is right if none crosses another's classes."""
    pairs, ways, flows = planner.pairs, [pair], [flow]
    settled = np.bincount(pairs.state[pair], minlength=pairs.n_states) > 0
    for share, member in outcome.members:
        classes = RecurrentClasses(pairs, Strategy.always(member.policy))
        visits = classes.until_recurrent.visits(planner.model.needed_start)
        passed = np.flatnonzero((visits > 0) & ~settled)
        ways.append(member.policy[passed])
        flows.append(share * visits[passed])
    way = np.concatenate(ways)
    return planner.strategy(pairs.state[way], way, np.concatenate(flows))


def _routed(
    planner: Planner, goal: LinearGoal, pair: np.ndarray, flow: Floats, tol: float
) -> Strategy | None:
    """Keeps the recurrent classes of these flows, and plays the target game for how to arrive in each."""
    pairs, state = planner.pairs, planner.pairs.state
    inside = planner.strategy(state[pair], pair, flow)
    classes = RecurrentClasses(pairs, inside)
    settled = classes.recurrent & (np.isin(classes.label, classes.label[state[pair]]) | pairs.terminal)
    gains = np.array(
        [classes.class_gains(inside.expected(row[inside.pair]))[classes.label] for row in pairs.rewards]
    )
    # An episode ends in a settled state, which then pays its class's averages once.
    marked = ~settled.take(state)
    marked[pairs.first_pair[:-1]] = True
    kept, route = np.flatnonzero(marked), pairs.keep(marked)
    lengths = np.diff(route.first_outcome)
    going = np.repeat(~settled[route.state], lengths)
    ending = Pairs(
        route.first_pair,
        route.action,
        offsets(np.where(settled[route.state], 0, lengths)),
        route.successor[going],
        route.probability[going],
        np.where(settled, gains, 0).take(route.state, axis=1),
    )
    graph, origins = Graph(ending), np.flatnonzero(planner.model.needed_start)
    ranks, allowed = graph.endings()
    if ranks[origins].any():
        return None
    on_the_way = graph.reached(origins, allowed)
    states, own = np.flatnonzero(on_the_way), np.flatnonzero(allowed & on_the_way.take(ending.state))
    whole = planner.model.changed(pairs=ending, criterion=Criterion())
    router = oracle_for(submodel(whole, states, own.astype(np.int32), whole.start), planner.budget)
    way = router.strategy(*router.flows(play(goal, router, tol / 4, planner.budget).members))
    outside, within = ~settled[states[way.node]], settled[inside.node]
    return planner.strategy(
        np.append(states[way.node[outside]], inside.node[within]),
        np.append(kept[own[way.pair[outside]]], inside.pair[within]),
        np.append(way.probability[outside], inside.probability[within]),
    )


def _linked(
    planner: Planner, goal: LinearGoal, outcome: Outcome[Indices], share: float, tol: float
) -> tuple[np.ndarray, Floats] | None:
    """Flows in which a `share` takes every pair that costs nothing, which joins classes where ties allow."""
    if outcome.proof is None or outcome.proof.potential is None:
        return None
    pairs, state, (gain, bias) = planner.pairs, planner.pairs.state, outcome.proof.potential
    weights = goal.direction * outcome.optimised + outcome.proof.multipliers @ goal.rows
    regret = (gain + bias)[state] - pairs.weighted(weights) - pairs.transitions @ bias
    noise = tol * (np.abs(gain)[state] + pairs.magnitudes(weights))
    free = np.flatnonzero(
        (regret <= noise) & (pairs.transitions @ gain >= (gain - tol * np.abs(gain))[state])
    )
    wanderer = planner.strategy(state[free], free, np.ones(len(free)))
    wandering = wanderer.flows(RecurrentClasses(pairs, wanderer).visits(planner.model.needed_start))
    earned = earnings(pairs, wanderer.pair, wandering)
    floor = 0.0 if outcome.optimised else outcome.mixture.value
    levels = (goal.levels + floor * goal.sizes - share * goal.rows @ earned) / (1 - share)
    known: list[Response[Indices]] = outcome.responses
    _, pair, flow = planner.flows(
        play(replace(goal, levels=levels), planner, tol / 4, planner.budget, known).members
    )
    return np.append(pair, wanderer.pair[wandering > 0]), np.append(
        (1 - share) * flow, share * wandering[wandering > 0]
    )
