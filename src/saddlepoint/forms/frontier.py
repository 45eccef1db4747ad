"""The frontier of the deterministic policies, with the points that lie inside the hull of all policies."""

from dataclasses import replace

import numpy as np

from saddlepoint.forms.appraisal import Appraiser
from saddlepoint.forms.known import FormedModel
from saddlepoint.forms.paths import best_paths
from saddlepoint.planning.evaluation import policy_of
from saddlepoint.policies.policy import Policy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.progress import listening, report
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.known.unreached_loops import AT_THE_LIMIT
from saddlepoint.targets.certify import certify
from saddlepoint.targets.frontiers.certify import certify_frontier

_TOL = 1e-8
_SPACINGS = (0.3, 0.1, 0.03, 0.01, 1e-3)  # as shares of each objective's span, on the way to the finest
_MOST_LABELS = 300_000
_EFFORT, _APPRAISALS_A_ZONE = 3e7, 300  # as an `Appraiser` counts work, where no `tol` or time is given


def deterministic_frontier(model: MDP, request: Request) -> Frontier:
    """The outer bound and the ranges are those of all policies."""
    model.require_steps("A frontier of deterministic policies")
    source = KnownModel.for_frontier(model, request)
    whole = certify_frontier(replace(request, tol=max(request.tol or 0, 1e-4)), source)
    if len(whole.rays):
        raise InputError(
            "At discount 1 a loop extends this frontier without end, so it gives no bounds on deterministic "
            "policies. Limit the loop with a target, or use a discount below 1 or a horizon."
        )
    if not len(whole.points):
        return replace(whole, deterministic=True)
    if at_limit := whole.reason == AT_THE_LIMIT:
        source = KnownModel.for_frontier(whole.found.model, request)
    search = _Zones(source, request, whole)
    gap = 0.0 if search.by_paths() else search.run()
    order = sorted(range(len(search.points)), key=lambda at: (whole.signs * search.points[at]).tolist())
    status, reason = Status.MET, None
    if at_limit:
        status, reason = whole.status, whole.reason
    elif not order and gap is not None:
        status, reason = Status.INFEASIBLE, "Infeasible: no deterministic policy meets the targets."
    elif not order:
        status, reason = (
            Status.UNDECIDED,
            "Undecided: no deterministic policy was found that meets the targets.",
        )
    elif not request.budget.remains() and (gap is None or gap > (request.tol or 1e-6)):
        status, reason = Status.UNDECIDED, "The time limit ran out. Allow more time, or a larger tol."
    elif request.tol is not None and (gap is None or gap > request.tol):
        status, reason = Status.UNDECIDED, "Branch and bound could not close the gap. Ask for a larger tol."
    return replace(
        whole,
        status=status,
        reason=reason,
        points=(whole.signs * search.points)[order] + 0.0,
        policies=tuple(search.policies[at] for at in order),
        gap=gap,
        found=None,
        deterministic=True,
        convex=False,
    )


class _Zones:
    """Whatever no point dominates lies above one of some corners. Each is searched by branch and bound.

    Points and corners are in the user's units, negated where less is better.
    """

    def __init__(self, source: KnownModel, request: Request, whole: Frontier) -> None:
        self._model, self._request, self._whole = source.model, request, whole
        self._axes = request.axes(source.objectives)[1]
        goal = source.linear(replace(request.goal, objective=whole.objectives[0]))
        self._appraiser = Appraiser(source.model, goal, _TOL, 0 * goal.levels, 0 * goal.direction)
        self.points, self.policies = np.empty((0, len(whole.objectives))), list[Policy]()
        self._searched: list[tuple[Floats, float]] = []  # floors on the others, and a limit on the first

    def _add(self, point: Floats, policy: Policy) -> bool:
        leeway = 1e-9 * self._whole.sizes
        if (self.points >= point - leeway).all(axis=1).any():
            return False
        kept = np.flatnonzero((self.points > point + leeway).any(axis=1))
        self.points, self.policies = (
            np.vstack([self.points[kept], point]),
            [*(self.policies[at] for at in kept), policy],
        )
        return True

    def by_paths(self) -> bool:
        model, goal = self._model, self._appraiser.goal
        assert goal.yardstick is not None
        rows = np.vstack([self._axes, goal.rows, goal.yardstick.denominators])
        if (choices := best_paths(model, rows, self._request.budget, _MOST_LABELS)) is None:
            return False
        unit = model.criterion.unit(self._request.goal.per_step)
        for found in filter(None, map(self._appraiser.appraise, choices)):
            if found.holds:
                self._add(unit * self._axes @ found.totals, policy_of(model, Strategy.always(found.choice)))
        return True

    def run(self) -> float | None:
        """From coarse to fine. Returns the least gap that was proved."""
        request, gap = self._request, None
        finest = (request.tol or 1e-6) / 2
        patient = request.tol is not None or request.budget.limited
        left = np.inf if patient else max(30, _EFFORT / _APPRAISALS_A_ZONE / self._appraiser.work)
        for spacing in [*(each for each in _SPACINGS if each > finest), finest]:
            corners, proved = self._corners(), spacing
            while corners:
                corner = corners.pop()
                if (limit := self._known_limit(corner, spacing)) is None:
                    if (left := left - 1) < 0 or (len(self.points) and not request.budget.remains()):
                        return gap
                    limit, gained = self._search(corner, spacing)
                    if gained:
                        corners, proved = self._corners(), spacing
                        continue
                proved = max(proved, 0.0 if limit == -np.inf else (limit - corner[0]) / self._whole.sizes[0])
            gap = min(gap or np.inf, proved) if np.isfinite(proved) else gap
        return gap

    def _corners(self) -> list[Floats]:
        corners = np.full((1, len(self._whole.objectives)), -np.inf)
        for point in self.points:
            below, each = (corners < point).all(axis=1), np.eye(len(point), dtype=np.bool_)
            raised = np.where(each, point, corners[below, None]).reshape(-1, len(point))
            corners = np.unique(np.vstack([corners[~below], raised]), axis=0)
            corners = corners[(corners[:, None] >= corners).all(axis=2).sum(axis=1) == 1]
        return list(corners)

    def _floors(self, corner: Floats, spacing: float) -> Floats:
        least = 10 * _TOL * np.abs(np.nan_to_num(corner, neginf=0))
        return (corner + np.maximum(spacing * self._whole.sizes, least))[1:]

    def _known_limit(self, corner: Floats, spacing: float) -> float | None:
        """A limit on the first objective above this corner, if another search could add nothing to it."""
        floors, enough = self._floors(corner, spacing), corner[0] + spacing * self._whole.sizes[0]
        limits = (
            limit
            for own, limit in self._searched
            if np.all(own <= floors) and (limit <= enough or np.array_equal(own, floors))
        )
        return min(limits, default=None)

    def _search(self, corner: Floats, spacing: float) -> tuple[float, bool]:
        """A limit on the first objective above the corner, and whether a new point was found there."""
        whole, floors = self._whole, self._floors(corner, spacing)
        report(f"{len(self.points):,} deterministic points")
        with listening(None):
            result = self._solve(floors)
        limit, gained = -np.inf if result.status == Status.INFEASIBLE else np.inf, False
        if result.status == Status.MET:
            point = whole.signs * [result.values[name] for name in whole.objectives]
            gained = self._add(point, result.closest)
        if result.form is not None and result.form.limit is not None:
            limit = whole.signs[0] * result.form.limit
        elif result.status == Status.MET and result.form is None:
            limit = point[0] + _TOL * abs(point[0])
        self._searched.append((floors, limit))
        return limit, gained

    def _solve(self, floors: Floats) -> Result:
        whole, asked, budget = self._whole, self._request.goal, self._request.budget.shared()
        targets = {each.key: each for each in asked.targets}
        for name, sign, floor in zip(whole.objectives[1:], whole.signs[1:], floors.tolist(), strict=True):
            new = Target(name, "at_least" if sign > 0 else "at_most", float(sign * floor))
            if floor > (sign * targets[new.key].number if new.key in targets else -np.inf):
                targets[new.key] = new
        goal = Goal(whole.objectives[0], bool(whole.signs[0] > 0), tuple(targets.values()), asked.per_step)
        source = KnownModel(self._model, goal, _TOL, budget)
        if not targets:
            return certify(goal, source)
        return certify(goal, FormedModel(source, goal, "deterministic", budget, 0.2))
