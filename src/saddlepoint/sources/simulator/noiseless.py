"""The frontier of a simulator that is said to be noiseless, whose map is then its model."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy, totals
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.simulator.estimate import SimulatorModel, in_own_order
from saddlepoint.sources.simulator.exhaustive import ExhaustiveExploration
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.frontiers.certify import certify_frontier

# One try shows all that an action does. More, as far as half of the steps go, may show that it does not.
_MOST_TRIES = 30


def noiseless_frontier(sampler: Sampler, request: Request) -> Frontier | None:
    """None as soon as the simulator shows noise. What was seen until then is in the sampler's memory."""
    assert not isinstance(sampler.source, MDP)
    walk = ExhaustiveExploration(sampler.source, int(sampler.rng.integers(2**31)), sampler.length)
    walk.explore(sampler.left, 1, request.budget)
    walk.explore(sampler.left // 2, _MOST_TRIES, request.budget)
    sampler.note(walk.rollout())
    sampler.used += walk.steps
    if not walk.deterministic:
        return None
    rules, whole = sampler.rules, walk.tries > 0
    lifetime, (front, lengths) = rules.lifetime, _mapped(sampler, request, whole)
    if sampler.discount == 1 and lengths:
        # Only an episode can show that the environment cuts it off, and the longest comes first to that.
        seen = sampler.follow(front.policies[np.argmax(lengths)], round(max(lengths)))
        if not SimulatorModel(sampler).noiseless or not rules.lifetime[1]:
            return None
        front = front if rules.lifetime == lifetime else _mapped(sampler, request, whole)[0]
        if not seen:
            front = _undecided(
                front, "No steps were left to see the longest episode through. Allow more steps."
            )
        elif rules.overran:
            front = _undecided(front, rules.overrun())
    return replace(front, steps=sampler.used, criterion=sampler.criterion, assumed=sampler.assumed)


def _exact(model: MDP, request: Request) -> Frontier:
    return certify_frontier(request, KnownModel.for_frontier(model, request))


def _mapped(sampler: Sampler, request: Request, whole: bool) -> tuple[Frontier, list[float]]:
    """With the length of each policy's episode. The map is `whole` if all actions within reach were tried."""
    estimate, rules = SimulatorModel(sampler), sampler.rules
    # Under a limit, a whole map ends in states that only the last step reaches.
    bounded = (
        whole and rules.limit is not None and not (rules.limit_is_ours and rules.lifetime[0] == rules.limit)
    )
    pairs, known = estimate.pairs, estimate.tries > 0 if bounded else _known(estimate)
    alive = np.bincount(pairs.state, known) > 0
    if not sampler.memory.steps or not alive[estimate.start.argmax()]:
        raise InputError(
            f"In {sampler.used:,} steps no episode ended or came back to a state. Allow more steps or time."
        )
    if not request.budget.remains():  # What was mapped is still worth its extremes.
        request = replace(request, tol=0.5, budget=Budget())
    model = estimate.named(rules.own, known | ~alive[pairs.state])
    # The map is solved in totals, since a rate per step depends on the limit as stated.
    unit, asked = (
        sampler.criterion.unit(request.goal.per_step),
        request.in_totals(sampler.criterion, sampler.objectives),
    )
    front, model = _within_limit(model, asked, rules.lifetime[0], bounded)
    lengths = [occupancy(model, each)[:-1].sum() for each in front.policies] if sampler.discount == 1 else []

    def table(policy: Policy) -> TablePolicy:
        assert isinstance(policy, TablePolicy)
        return in_own_order(estimate.table(policy.first_entry, policy.action, policy.probability), sampler)

    front = replace(
        front.scaled(unit),
        goal=request.goal,
        policies=tuple(map(table, front.policies)),
        assumptions=("one try of an action shows all that it does.",),
        warnings=(),
        found=None,
    )
    if not bounded and (untried := int(np.count_nonzero(estimate.tries[:-1] == 0))):
        reason = f"{untried:,} of the actions on offer were never tried, and may do better. Allow more steps."
        front = _undecided(front, reason)
    return front, lengths


def _undecided(front: Frontier, reason: str) -> Frontier:
    return replace(
        front,
        status=Status.UNDECIDED,
        reason=reason,
        gap=None,
        weights=front.weights[:0],
        limits=front.limits[:0],
    )


def _known(estimate: SimulatorModel) -> Mask:
    """(L + 1,) the pairs that were tried, and after which tried ones can be taken to the end or for ever."""
    pairs, known = estimate.pairs, np.append(estimate.tries[:-1] > 0, True)
    while (lost := known[:-1] & (np.bincount(pairs.state, known) == 0)[pairs.successor]).any():
        known[:-1] &= ~lost
    return known


def _within_limit(model: MDP, request: Request, limit: int | None, real: bool) -> tuple[Frontier, MDP]:
    """Policies depend on the time only where that matters. Unless the limit is `real`, they must end."""
    if limit is None:
        return _exact(model, request), model
    timed, plain = model.changed(criterion=model.criterion.until(limit)), None
    with suppress(InputError):  # Episodes need not end, or a loop pays.
        plain = _exact(model, request)
    if plain is not None and (len(plain.rays) or not _end_within(model, plain, limit)):
        plain = None
    if plain is not None and not real and model.discount == 1:
        return plain, model
    front = _exact(timed, request)
    same = (
        plain
        and plain.points.shape == front.points.shape
        and np.allclose(plain.points, front.points, 1e-9, 0)
    )
    return (replace(front, policies=plain.policies), model) if plain and same else (front, timed)


def _end_within(model: MDP, front: Frontier, limit: int) -> bool:
    timed = model.changed(criterion=model.criterion.until(limit))
    return all(np.allclose(totals(model, each), totals(timed, each), 1e-9, 0) for each in front.policies)
