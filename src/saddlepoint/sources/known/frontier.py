"""The frontier of a known model."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.factored import ByParts
from saddlepoint.planning.loops import name_loop
from saddlepoint.planning.oracle import Oracle
from saddlepoint.planning.oracles import oracle_by_parts
from saddlepoint.planning.planner import Planner
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request, minimised
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.question import Question
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status
from saddlepoint.sources.known.blending import Blender
from saddlepoint.sources.known.ruled_out import beyond_frontier
from saddlepoint.sources.known.unreached_loops import AT_THE_LIMIT, Solver, can_enter, confined, states_of
from saddlepoint.targets.denominators import with_denominators
from saddlepoint.targets.frontiers.acyclic import AcyclicOracle
from saddlepoint.targets.frontiers.targeted import Members, TargetedOracle, earned_by, planned_members
from saddlepoint.targets.frontiers.tracing import EndlessGain, Trace, Tracer
from saddlepoint.targets.sizing import play_sized

_TARGET_TOL = 1e-6
_EXACT = 1e-9


def model_frontier(
    model: MDP,
    request: Request,
    effort: int | None = None,
    room: Floats | float = 0.0,
    solver: Solver | None = None,
) -> Frontier | None:
    """None if the targets do not hold.

    `effort` is how many calls of the oracle to spend on each objective, if no `tol` was asked for.
    `room` (m,) is how far beyond each target the totals must be.
    `solver` finds out whether the targets keep every policy out of a loop that pays.
    """
    model = model.including(request.names)
    names, axes = request.axes(model.objectives)
    question = Question.pose(model, replace(request.goal, objective=names[0]))
    goal, budget = request.goal, request.budget
    model.require_start("A frontier")
    # With two objectives there are as many corners as points, too few to be worth compiling a kernel for.
    acyclic = AcyclicOracle.of(model) if len(names) > 2 else None
    planner = acyclic or oracle_by_parts(model, budget)
    oracle: Oracle[Members | Indices] = planner
    warnings = planner.warnings if isinstance(planner, Planner) else ()
    if goal.targets:
        targets = question.linear().without_objective()
        targets = replace(targets, levels=targets.levels + room)
        targets, held = play_sized(targets, planner, _TARGET_TOL, budget, verdict_only=True)
        if held.status != Status.MET:
            return None
        held = with_denominators(targets, held, planner, _TARGET_TOL, budget)
        if targets.over_zero(held.mixture.totals).any():
            return None
        feasible = [member for _, member in held.members]
        oracle = TargetedOracle(planner, targets, feasible, _TARGET_TOL, budget)
    elif isinstance(planner, ByParts):  # The gap is a share of the spans, however near 0 an optimum is.
        planner.rounding_suffices = True
    tol, calls = _ambition(model, request, len(names), effort)

    def without_unreached(loops: list[Indices]) -> MDP | None:
        """The model without the first of these loops that the targets keep every policy out of."""
        for inside in {(each := states_of(model, loop)).tobytes(): each for loop in loops}.values():
            if solver and not can_enter(model, inside, goal, solver):
                outside = confined(model, (), inside)
                if len(outside.pairs.action) < len(model.pairs.action):
                    return outside
        return None

    def at_the_limit(outside: MDP) -> Frontier | None:
        rest = model_frontier(outside, request, effort, room, solver)
        return None if rest is None else replace(rest, status=Status.UNDECIDED, reason=AT_THE_LIMIT)

    try:
        tracer = Tracer(oracle, axes)
        if isinstance(oracle, Planner) and tol > _EXACT:
            oracle.residual = min(1e-8, 1e-4 * tol * (tracer.sizes / tracer.magnitudes).min())
        traced = tracer.run(tol, budget, calls, None if goal.targets else acyclic)
    except EndlessGain as found:
        loop = planned_members(found.loop)[0][1].policy
        if outside := without_unreached([each.policy for _, each in planned_members(found.loop)]):
            return at_the_limit(outside)
        raise InputError(
            f"At discount 1 there is no frontier: {name_loop(model, loop)}, alone or with other "
            "loops, improves any policy "
            "without end. Limit it with a target, add the objective that it costs, or use a discount "
            "below 1, a horizon or averages."
        ) from None
    used = (each for part in traced.points + traced.rays for _, each in planned_members(part))
    if outside := without_unreached([each.policy for each in used if each.ray]):
        return at_the_limit(outside)
    if isinstance(planner, Planner) and not goal.targets:
        warnings = beyond_frontier(planner, traced.weights @ axes, traced.limits, _TARGET_TOL) + warnings
    return _answer(question, request, traced, axes, warnings)


def _ambition(model: MDP, request: Request, width: int, effort: int | None) -> tuple[float, float]:
    """The gap to aim for, and how many calls of the oracle to spend on it."""
    if request.tol is not None:
        return request.tol, np.inf
    work = model.pairs.n_outcomes * (model.criterion.stages or 1)
    calls = max(100 * width, 2e7 / (work + 4_000) / (5 if request.goal.targets else 1))
    return _EXACT if work < 20_000 else 1e-6, effort * width if effort else calls


def _answer(
    question: Question, request: Request, traced: Trace, axes: Floats, warnings: tuple[str, ...]
) -> Frontier:
    model, unit, picks, signs = question.model, question.unit, np.abs(axes), axes.sum(axis=1)
    names = tuple(model.objectives[column] for column in picks.argmax(axis=1))
    points = sorted(traced.points, key=lambda each: (picks @ each.values).tolist())
    parts = points + traced.rays
    earned = np.array([picks @ earned_by(each) for each in parts])
    short = np.abs(earned - [picks @ each.values for each in parts])[: len(points)] / traced.sizes
    values, traced = unit * earned + 0.0, replace(traced, gap=traced.gap + float(short.max(initial=0)))
    responses = list({id(each.policy): each for part in parts for _, each in planned_members(part)}.values())
    choices = [each for each in responses if not each.ray]
    linear = question.linear()
    below = linear.yardstick.denominators if linear.yardstick else axes[:0]
    rows = np.vstack([axes, linear.rows, below[below.any(axis=1)]])  # A ratio over 0 is not met.
    found = Blender(model, responses, choices[:: len(choices) // 8 + 1], parts, rows)
    ranges = np.sort(unit * signs[:, None] * traced.ranges + 0.0)
    reason, policies = _shortfall(request, traced), found.policies(len(points))
    kept = [at for at, policy in enumerate(policies) if policy is not None]
    if not (whole := len(kept) == len(points)):
        reason = f"Some points are left out, since {found.obstacle}"
        found = replace(found, parts=[points[at] for at in kept] + traced.rays)
    return Frontier(
        status=Status.UNDECIDED if reason else Status.MET,
        reason=reason,
        objectives=names,
        minimize=minimised(names, axes),
        points=values[kept],
        policies=tuple(policy for policy in policies if policy is not None),
        rays=values[len(points) :],
        gap=traced.gap if whole else None,
        sizes=unit * traced.sizes,
        ranges=dict(zip(names, map(tuple, ranges.tolist()), strict=True)),
        weights=traced.weights * signs / unit + 0.0,
        limits=traced.limits,
        goal=request.goal,
        warnings=warnings,
        criterion=model.criterion,
        found=found,
    )


def _shortfall(request: Request, traced: Trace) -> str | None:
    """Why the gap is wider than was asked, if it is."""
    if traced.gap <= (request.tol or 1e-6):
        return None
    if not request.budget.remains():
        return "The time limit ran out. Allow more time, or a larger tol."
    if request.tol is None and np.isfinite(traced.gap):
        return None
    if traced.crowded:
        return "It has too many facets to go on. Ask for a larger tol, or put targets on some objectives."
    return "Double precision ran out. A larger tol, or a discount further from 1, would settle it."
