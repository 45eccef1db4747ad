"""The twin of `certify` for frontiers: trace, check the vertices, and bound all policies."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.progress import report
from saddlepoint.targets.certify import certify
from saddlepoint.targets.frontiers.sampled import Checked, sampled_frontier, spread_weights
from saddlepoint.targets.play import Proof
from saddlepoint.targets.source import FrontierSource
from saddlepoint.targets.verdict import values_of

P = TypeVar("P")

_FOR_POINTS = 0.8  # of the risk; the rest is for the verdict on the targets, should no point meet them


def certify_frontier(request: Request, source: FrontierSource[P]) -> Frontier:
    goal, (names, axes) = request.goal, request.axes(source.objectives)
    targets, traced = source.linear(goal), source.trace(request)
    if traced is not None and source.tol is not None:
        return traced
    if traced is None:
        return empty_frontier(certify(goal, source), names, request.lowered(source.objectives))
    risk = source.risk.draw(_FOR_POINTS if goal.targets else 1.0)
    policies, checked = source.vertices(request, traced, risk), []
    for evaluation in source.evaluate_all(policies, targets, risk / max(1, len(policies))):
        checked.append(source.unless_over_zero(goal, targets, evaluation))
        report("checking each point", len(checked), len(policies))
        if not request.budget.remains() and any(each.holds(targets) for each in checked):
            break
    objection = source.objection(np.vstack([axes, targets.rows]))
    points = [each for each in checked if each.holds(targets) and not objection]
    if not points and checked and (objection := objection or checked[-1].objection):
        # Nothing is shown of these, but their estimates are the best that there is to go by.
        points = [each for each in checked if targets.margin(each.totals) >= 0]
    if not points:
        return empty_frontier(certify(goal, source), names, request.lowered(source.objectives))
    unit = source.criterion.unit(goal.per_step)
    weights, limits, assumptions = _outer_bound(source, axes, traced, unit, wanted=not objection)
    vertices = [
        Checked(each.policy, values_of(source, each, goal.per_step).including(names)) for each in points
    ]
    found = sampled_frontier(vertices, traced, weights, limits, request)
    return replace(
        found,
        status=Status.UNDECIDED if objection else found.status,
        reason=objection or found.reason,
        assumed=source.assumed,
        steps=source.steps,
        criterion=source.criterion,
        assumptions=found.assumptions + assumptions,
    )


def _outer_bound(
    source: FrontierSource[P], axes: Floats, traced: Frontier, unit: float, wanted: bool
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Weights on values and their limits, which hold for all policies, and what that assumes."""
    goal = LinearGoal(0 * axes[0], axes, np.zeros(len(axes)), np.ones(len(axes)), 1.0)
    asked = (Proof(np.inf, weights * traced.signs, None) for weights in spread_weights(traced) if wanted)
    found = (source.upper_bound(goal, each, source.risk.for_upper_bounds) for each in asked)
    proofs = [each for each in found if each is not None and np.isfinite(each.limit)]
    weights = np.reshape([each.multipliers for each in proofs], (-1, len(axes))) * traced.signs
    return weights, unit * np.array([each.limit for each in proofs]), proofs[0].assumptions if proofs else ()


def empty_frontier(held: Result, names: tuple[str, ...], lowered: list[str]) -> Frontier:
    """The frontier when no point is known to meet the targets. `held` is the verdict on those alone."""
    nothing, reason = np.empty((0, len(names))), held.summary()
    if held.status == Status.MET:
        reason = "Undecided. The targets can be met, but more samples are needed to show it for a frontier."
    return Frontier(
        status=Status.INFEASIBLE if held.status == Status.INFEASIBLE else Status.UNDECIDED,
        reason=reason,
        objectives=names,
        minimize=tuple(name for name in names if name in lowered),
        points=nothing,
        policies=(),
        rays=nothing,
        gap=None,
        sizes=np.ones(len(names)),
        ranges={},
        weights=nothing,
        limits=np.empty(0),
        goal=held.goal,
        steps=held.steps,
        assumed=held.assumed,
        assumptions=held.assumptions,
        warnings=held.warnings,
        criterion=held.criterion,
        confidence=held.confidence,
    )
