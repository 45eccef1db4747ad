"""The frontier of a simulator that has only ever been deterministic, whose map is then its model."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy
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

# Unless steps are given, mapping stops here: by then an outcome of chance 1 % has shown 19 times in 20.
_ENOUGH_TRIES = 300


def noiseless_frontier(sampler: Sampler, request: Request, all_steps: bool) -> Frontier | None:
    """None as soon as the simulator shows noise. What was seen until then is in the sampler's memory."""
    assert not isinstance(sampler.source, MDP)
    walk = ExhaustiveExploration(sampler.source, int(sampler.rng.integers(2**31)), sampler.length)
    walk.explore(sampler.left, np.inf if all_steps else _ENOUGH_TRIES, request.budget)
    sampler.memory.add(walk.rollout())
    sampler.used += walk.steps
    return _mapped(sampler, request, walk.tries) if walk.deterministic else None


def _exact(model: MDP, request: Request) -> Frontier:
    return certify_frontier(request, KnownModel.for_frontier(model, request))


def _mapped(sampler: Sampler, request: Request, tries: int) -> Frontier:
    """`tries` is how often every action within reach was tried."""
    estimate = SimulatorModel(sampler)
    pairs, known = estimate.pairs, _known(estimate)
    alive = np.bincount(pairs.state, known) > 0
    if not sampler.memory.steps or not alive[estimate.start.argmax()]:
        raise InputError(
            f"In {sampler.used:,} steps no episode ended or came back to a state. Allow more steps or time."
        )
    if not request.budget.remains():  # What was mapped is still worth its extremes.
        request = replace(request, tol=0.5, budget=Budget())
    model = estimate.named(sampler.criterion, known | ~alive[pairs.state])
    front = (
        _within_limit(model, request, sampler.length)
        if model.criterion.kind == "total"
        else _exact(model, request)
    )

    def table(policy: Policy) -> TablePolicy:
        assert isinstance(policy, TablePolicy)
        return in_own_order(estimate.table(policy.first_entry, policy.action, policy.probability), sampler)

    seen = f"Every action was tried at least {tries:,} times, and none" if tries > 1 else "No action"
    front = replace(
        front,
        policies=tuple(map(table, front.policies)),
        steps=sampler.used,
        assumptions=(f"the simulator is deterministic. {seen} ever had two outcomes.",),
        warnings=(),
        found=None,
    )
    if not (untried := int(np.count_nonzero(estimate.tries[:-1] == 0))):
        once = "Some actions were tried only once, so their outcomes may be random. Allow more steps."
        return (
            front
            if tries > 1
            else replace(front, status=Status.UNDECIDED, reason=f"{front.reason or ''} {once}".strip())
        )
    return replace(
        front,
        status=Status.UNDECIDED,
        reason=f"{untried:,} of the actions on offer were never tried, and may do better. Allow more steps.",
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


def _within_limit(model: MDP, request: Request, limit: int) -> Frontier:
    """At discount 1, totals run to `limit` steps. Policies depend on the time only where that matters."""
    try:
        front = _exact(model, request)
        if not len(front.rays) and all(occupancy(model, each).sum() <= limit + 1 for each in front.policies):
            return front
    except InputError:  # Episodes need not end, or a loop pays.
        pass
    return _exact(model.changed(criterion=model.criterion.until(limit)), request)
