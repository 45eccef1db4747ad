"""The frontier of a known model, with chances and CVaRs among its axes or targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR
from saddlepoint.problems.risks import risks_in
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.known.unreached_loops import confined
from saddlepoint.sources.risk.grid_walk import FINEST, GridWalk
from saddlepoint.sources.risk.measuring import EFFORT
from saddlepoint.sources.risk.product import Product
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.tallies import FAIR, TallyGrid
from saddlepoint.targets.frontiers.certify import certify_frontier

# Points that may be this share of the spans from the best are undecided, whatever was asked.
_NO_FRONTIER = 0.5
_BETWEEN = (
    "A mixture of two points has a worse CVaR than the line between them, so the lines are bounds. "
    "For what lies between the points, sweep a target on the CVaR."
)


@dataclass(frozen=True)
class _Blends:
    blend: Callable[[Floats], Policy]


def risk_frontier(model: MDP, request: Request) -> Frontier:
    model = model.including(request.names)
    risks = risks_in(
        [*(request.objectives or ()), *request.minimize, *request.goal.quantities], model.objectives
    )
    names, axes = request.axes((*model.objectives, *risks))
    question = RiskQuestion(model, request.goal, zip(names, (axes.sum(axis=1) > 0).tolist(), strict=True))
    means_of_tails = [name for name, risk in question.risks.items() if isinstance(risk, CVaR)]
    if means_of_tails and request.goal.targets:
        raise InputError(
            f"A frontier with {quoted(means_of_tails[0])} takes no targets, since its policies cannot "
            "be mixed. "
            "Sweep a target on it, beside the others."
        )
    for each in question.watched:
        if each.sought:
            raise InputError(
                f"A frontier can guard against the tail of {quoted(each.name)}, but not seek it. Put a high "
                "CVaR in `minimize` and leave a low one out of it, or sweep a target on it."
            )
    request = replace(request, objectives=names, goal=question.goal)
    found = _Frontiers(question, request).answer()
    warnings = (*found.warnings, *[_BETWEEN] * bool(means_of_tails))
    goal = replace(found.goal, per_step=question.per_step)
    return replace(found, goal=goal, criterion=model.criterion, warnings=warnings)


def _traced(product: Product, request: Request, beyond: bool) -> Frontier:
    """With or without the options that stand for thresholds past those listed."""
    model = product.only(np.flatnonzero(~product.beyond | beyond))
    if product.base.criterion.kind == "total" and product.memory.sure_endings(product.rows, request.goal):
        model = confined(model, product.memory.sure_endings(product.rows, request.goal).values())
    with product.in_own_names():
        found = certify_frontier(request, KnownModel.for_frontier(model, request))
    found = replace(found, warnings=product.own_warnings(found.warnings))
    blends = found.found and _Blends(lambda shares: product.policy(found.found.blend(shares)))
    # Of thresholds that are listed or followed only so far, the worst says nothing about any policy.
    ranges = dict(found.ranges)
    for tally in product.memory.tallies:
        if len(tally.origins) > 1 and tally.name in ranges:
            low, high = ranges[tally.name]
            ranges[tally.name] = (low, math.inf) if tally.name in found.minimize else (-math.inf, high)
    return replace(found, policies=tuple(map(product.policy, found.policies)), found=blends, ranges=ranges)


class _Frontiers(GridWalk[Frontier]):
    def __init__(self, question: RiskQuestion, request: Request) -> None:
        super().__init__(question, request.budget)
        self._request, self._within = request, replace(request, tol=request.tol or 1e-3)

    def exact(self, grid: TallyGrid) -> tuple[Frontier, bool]:
        product, request = self.question.listed(*self.question.exact(grid)), self._request
        found = _traced(product, request, False)
        if not product.beyond.any():
            return found, False
        found = _bounded(found, _traced(product, request, True), request)
        return found, found.status != Status.MET

    def capped(self, grid: TallyGrid) -> Frontier | None:
        safe, bold = (self.question.listed(*self.question.exact(grid, side)) for side in (True, False))
        found = _bounded(
            _traced(safe, self._request, False), _traced(bold, self._request, True), self._within
        )
        return None if found.status == Status.UNDECIDED else found

    def doubt(self, answer: Frontier) -> float:
        if answer.status == Status.INFEASIBLE:
            return 0.0
        return answer.gap if len(answer.points) and answer.gap is not None else math.inf

    def fair(self, answer: Frontier) -> bool:
        return self.doubt(answer) <= (self._request.tol or FAIR)

    def rounded(self, grid: TallyGrid, alone: bool) -> Frontier:
        question, tol = self.question, self._request.tol
        loose = replace(self._request, tol=(tol or 1e-3) / 4)
        while True:
            safe, bold = (question.listed(question.rounded(grid, side)) for side in (True, False))
            found = _bounded(_traced(safe, loose, False), _traced(bold, loose, True), self._within)
            spent = len(safe.model.pairs.successor) > EFFORT / (1 if tol else 8) or (grid.cells or 0) > FINEST
            if found.status != Status.UNDECIDED or spent or not self.budget.remains():
                break
            grid = self.finer(grid, bool(bold.beyond.any()))
        if tol is None and len(found.points) and self.doubt(found) < _NO_FRONTIER:
            found = replace(found, status=Status.MET, reason=None)
        rounded = "Totals were rounded to a grid, so each policy's chances and CVaRs are as stated or better."
        return replace(found, warnings=(*found.warnings, rounded))


def _bounded(inner: Frontier, outer: Frontier, request: Request) -> Frontier:
    """The points of `inner` within the bounds of `outer`."""
    if not len(outer.points):
        return outer
    if not len(inner.points):
        return replace(
            inner, status=Status.UNDECIDED, reason="The targets hold only within the rounding of totals."
        )
    gap = max(map(inner.shortfall, outer.points)) + (outer.gap or 0) * float(
        (outer.sizes / inner.sizes).max()
    )
    wide = gap > (request.tol or 1e-6)
    return replace(
        inner,
        weights=outer.weights,
        limits=outer.limits,
        gap=gap,
        status=Status.UNDECIDED if wide else Status.MET,
        reason="No finer grid for the totals was within reach. Ask for a larger tol." if wide else None,
    )
