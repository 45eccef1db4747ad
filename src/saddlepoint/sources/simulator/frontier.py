"""The frontier of a simulator: mapped exactly while it is deterministic, and otherwise sampled."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.results.frontier import Frontier
from saddlepoint.sources.simulator.estimate import Estimate, in_own_order
from saddlepoint.sources.simulator.exhaustive import Chart
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.judge import CEILING_RISK, Judge, Trial
from saddlepoint.sources.simulator.learner import learn_model_based
from saddlepoint.sources.simulator.noiseless import charted_frontier
from saddlepoint.sources.simulator.sampler import Sampler, Terms, sampling
from saddlepoint.sources.simulator.upper_bound import Ceiling
from saddlepoint.targets.frontiers.request import Request
from saddlepoint.targets.frontiers.sampled import EFFORT, Measured, measured_frontier, spread_weights
from saddlepoint.targets.frontiers.solving import empty_frontier, model_frontier

# Unless steps are given, mapping stops here: by then an outcome of chance 1 % has shown 19 times in 20.
_ENOUGH_TRIES = 300
_FEWEST_EPISODES = 30
_PILOTS = 3
_REHEARSALS = 4


def simulator_frontier(simulator: Any, request: Request, terms: Terms) -> Frontier:
    names, axes = request.axes(simulator.objectives)
    with sampling(simulator, request.goal, terms) as sampler:
        judge = Judge(sampler, request.goal)
        chart = Chart(simulator, int(sampler.rng.integers(2**31)), sampler.length)
        chart.explore(sampler.left, np.inf if terms.get("steps") else _ENOUGH_TRIES, request.budget)
        sampler.memory.add(chart.summary())
        sampler.used += chart.steps
        if chart.deterministic:
            return charted_frontier(sampler, request, chart.tries)
        scaled = axes / np.where(sampler.ranges.largest > 0, sampler.ranges.largest, 1)
        share = sampler.left // 4
        for weights in (None, *scaled, scaled.mean(axis=0)):
            if request.budget.remains():
                explore(sampler, share if weights is None else share // (len(axes) + 1), weights)
        _rehearse(sampler, request)
        if (front := _sampled(sampler, judge, request)) is not None:
            return front
    if not request.goal.targets:
        raise InputError(
            f"An episode can take {sampler.length:,} steps: too few were left for one. Allow more steps."
        )
    # No point was shown to meet the targets. The rest of the steps go to the verdict on those alone.
    held = learn_model_based(
        simulator, request.goal, terms | {"steps": sampler.left}, sampler.memory.experience
    )
    steps = sampler.used + max(0, held.steps - 1)  # Both count the step that showed what is paid.
    return empty_frontier(replace(held, steps=steps), names, axes)


def _rehearse(sampler: Sampler, request: Request) -> None:
    """Runs the policies that look best on all that was tried, until the actions they take can be trusted.

    Exploration spreads its steps thinly, and one rarely tried action on the way would rule out a whole route.
    """
    for _ in range(_REHEARSALS):
        estimate = Estimate(sampler)
        tried = estimate.trusted | (estimate.tries > 0)
        if np.array_equal(tried, estimate.trusted) or not request.budget.remains():
            return
        if not (policies := _affordable(sampler, _traced(sampler, estimate, tried, request))):
            return
        sampler.explore([_table(estimate, each) for each in policies], sampler.left // 12, sampler.length)


def _sampled(sampler: Sampler, judge: Judge, request: Request) -> Frontier | None:
    """Traces the estimate, and keeps the vertices that fresh episodes show to meet the targets."""
    estimate = Estimate(sampler)
    estimated = chosen = _traced(sampler, estimate, estimate.trusted, request)
    if len(estimated.points) and request.goal.targets:
        chosen = _traced(
            sampler, estimate, estimate.trusted, request, _room(sampler, judge, estimate, estimated)
        )
    policies = _affordable(sampler, chosen)
    candidates, each = [], sampler.left // max(1, len(policies))
    for policy in policies:
        table = _table(estimate, policy)
        # These are the only checks that a claim rests on, so they share all of the risk for checks.
        trial = Trial(table, 2 * judge.risk(1) / len(policies), sampler.check(table, each))
        if judge.holds(trial):
            values = judge.values(trial)
            assert values.intervals is not None
            measures = (
                np.array([by[name] for name in chosen.objectives]) for by in (values, values.intervals)
            )
            candidates.append(Measured(in_own_order(table, sampler.source)[0], *measures))
        if candidates and not request.budget.remains():
            break
    if not candidates:
        return None
    ceiling, weights = Ceiling(sampler, CEILING_RISK * (1 - sampler.confidence)), spread_weights(estimated)
    picks = np.abs(request.axes(sampler.objectives)[1])
    limits = sampler.unit * np.array([ceiling.bound(row @ picks) for row in weights])
    return measured_frontier(
        candidates,
        estimated,
        weights[np.isfinite(limits)],
        limits[np.isfinite(limits)],
        request,
        steps=sampler.used,
        assumptions=(
            *values.assumptions,
            "the observation holds all that matters. Only the gap rests on this.",
        ),
        criterion=Criterion(sampler.discount),
        confidence=sampler.confidence,
    )


def _traced(
    sampler: Sampler, estimate: Estimate, usable: Mask, request: Request, room: Floats | float = 0.0
) -> Frontier:
    model = estimate.model(estimate.pairs.keep(usable), sampler.discount)
    if model.criterion.kind == "total":
        try:
            if not len((front := model_frontier(model, request, EFFORT, room)).rays):
                return front
        except InputError:  # Episodes need not end, or a loop pays.
            pass
        # Where the limit ends episodes, a stationary policy sees it as a discount with the same mean length.
        model = model.changed(criterion=Criterion(1 - 1 / sampler.length))
    return model_frontier(model, request, EFFORT, room)


def _table(estimate: Estimate, policy: Any) -> TablePolicy:
    return estimate.table(policy.first_entry, policy.action, policy.probability)


def _affordable(sampler: Sampler, front: Frontier, most: float = np.inf) -> list[Any]:
    """As many of the policies, evenly picked, as the steps that are left can measure."""
    episodes = sampler.left // (_FEWEST_EPISODES * sampler.typical)
    count = int(min(len(front.policies), most, max(len(front.objectives), episodes)))
    return [
        front.policies[each] for each in np.linspace(0, len(front.policies) - 1, count).round().astype(int)
    ]


def _room(sampler: Sampler, judge: Judge, estimate: Estimate, front: Frontier) -> Floats:
    """(m,) by how much the estimate must clear each target, judged by a short trial of a few points."""
    rows, steps, rooms = judge.linear().rows, sampler.left // 6, []
    count = len(_affordable(sampler, front))
    for policy in _affordable(sampler, front, _PILOTS):
        evidence = sampler.check(_table(estimate, policy), steps // _PILOTS)
        coming = evidence.over(5 * steps / count)
        lower = judge.lower(rows, coming, 2 * judge.risk(1) / count)
        rooms.append(
            rows @ totals(front.found.model, policy) - lower + 2 * coming.errors(rows) + evidence.errors(rows)
        )
    return np.nan_to_num(np.max(rooms, axis=0), posinf=0).clip(0)
