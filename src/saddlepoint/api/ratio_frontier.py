"""A frontier with a ratio on an axis. It is not convex, so a target on one axis is swept along it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.api.solve import solve_goal
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.frontiers.certify import empty_frontier

_GAP, _FEWEST_POINTS, _MOST_POINTS, _WORK = 0.01, 12, 2_000, 400_000
_SAME = 1e-6  # the share of a value within which `solve` tells no two apart


def has_ratio_axis(model: MDP, request: Request) -> bool:
    known, names = model.including(request.names).objectives, request.objectives or request.minimize
    return len(names) == 2 and any(parts_of(name, known)[1] for name in names)


@dataclass
class _Solver:
    """Values are signed, so that more is better on both axes."""

    model: MDP
    request: Request
    names: tuple[str, ...]
    signs: Floats
    last: Result | None = None

    def best(self, axis: int, floor: float | None = None, sign: int = 1) -> Result:
        """Along `axis`, with the other at least at `floor`."""
        goal, other = self.request.goal, 1 - axis
        if floor is not None:
            side = self.signs[other]
            held = Target(self.names[other], "at_least" if side > 0 else "at_most", float(side * floor))
            goal = replace(goal, targets=(*(each for each in goal.targets if each.key != held.key), held))
        return self.solved(
            replace(goal, objective=self.names[axis], maximize=bool(sign * self.signs[axis] > 0))
        )

    def solved(self, goal: Goal) -> Result:
        with listening(None):
            self.last = solve_goal(self.model, goal, budget=self.request.budget, warm_start=self.last)
        return self.last

    def met(self, axis: int, floor: float | None = None, sign: int = 1) -> Result | None:
        """None where there is no best, as where a ratio comes to divide by 0."""
        with suppress(InputError):
            if (result := self.best(axis, floor, sign)).status == Status.MET:
                return result
        return None

    def point(self, result: Result) -> Floats:
        return self.signs * [result.values[name] for name in self.names]

    def range(self, axis: int) -> tuple[float, float]:
        """Over all policies, whatever the targets."""
        free = replace(self, request=replace(self.request, goal=replace(self.request.goal, targets=())))
        low, high = (
            sign * np.inf
            if (end := free.met(axis, sign=sign * int(self.signs[axis]))) is None
            else end.values[self.names[axis]]
            for sign in (-1, 1)
        )
        return low, high


def ratio_frontier(model: MDP, request: Request) -> Frontier:
    """Each point has the best ratio that its value on the other axis allows."""
    model, names = model.including(request.names), request.objectives or request.minimize
    parts, lowered = (
        [parts_of(name, model.objectives) for name in each] for each in (names, request.minimize)
    )
    if parts[0] == parts[1] or not set(lowered) <= set(parts):
        raise InputError("A frontier needs two different objectives, and `minimize` may name only those.")
    solver = _Solver(model, request, names, np.array([-1.0 if each in lowered else 1.0 for each in parts]))
    minimize = [name for name, sign in zip(names, solver.signs, strict=True) if sign < 0]
    ratio = int(parts[1][1] is not None)
    ends = []
    for axis in (ratio, 1 - ratio):
        ends.append(solver.best(axis))
        if ends[-1].status != Status.MET:
            return empty_frontier(ends[-1], names, minimize)
    highest = np.array([solver.point(ends[int(axis != ratio)])[axis] for axis in range(2)])
    results, sizes, gap = _swept(solver, ratio, ends[0], highest)
    points = np.array([solver.point(each) for each in results])
    order = sorted(_undominated(points), key=lambda each: (solver.signs * points[each]).tolist())
    reason = None
    if gap > (request.tol or _GAP) and (request.tol or not request.budget.remains()):
        cause = "No more points could be settled" if request.budget.remains() else "The time limit ran out"
        reason = f"{cause}. Ask for a larger tol, or sweep a target over the part that matters."
    return Frontier(
        status=Status.UNDECIDED if reason else Status.MET,
        reason=reason,
        objectives=names,
        minimize=tuple(minimize),
        points=solver.signs * points[order] + 0.0,
        policies=tuple(results[each].closest for each in order),
        convex=False,
        gap=gap,
        sizes=sizes,
        ranges={name: solver.range(axis) for axis, name in enumerate(names)},
        weights=np.diag(solver.signs),
        limits=highest + _SAME * np.abs(highest),
        rays=np.empty((0, 2)),
        goal=request.goal,
        warnings=tuple(dict.fromkeys(line for each in order for line in results[each].warnings)),
        criterion=ends[0].criterion,
        found=ends[0].found,
    )


def _swept(solver: _Solver, ratio: int, top: Result, highest: Floats) -> tuple[list[Result], Floats, float]:
    """Halve the widest step of the staircase. No policy between two points has more than the best of each."""
    request, other = solver.request, 1 - ratio
    top = solver.met(other, highest[ratio]) or top
    far = solver.met(ratio, highest[other])
    results, corners = [top, far] if far else [top], [solver.point(top), highest.copy()]
    # Where no policy attains the far end, only the distance to it bounds what is missed.
    corners[1][ratio] = solver.point(far)[ratio] if far else -np.inf
    spans = np.abs(corners[1] - corners[0])
    sizes = np.maximum(np.where(np.isfinite(spans), spans, np.abs(highest)), 1e3 * _SAME * np.abs(highest))
    sizes = np.where(sizes > 0, sizes, 1.0)
    # Without a tol, a large model gets fewer points, as other frontiers do.
    work = len(solver.model.pairs.action) * (solver.model.criterion.stages or 1)
    most = _MOST_POINTS if request.tol else max(_FEWEST_POINTS, _WORK // work)
    while True:
        steps = (np.abs(np.diff(corners, axis=0)) / sizes).min(axis=1)
        widest = int(steps.argmax())
        if steps[widest] <= (request.tol or _GAP) or not request.budget.remains():
            break
        if len(results) >= min(most, _MOST_POINTS):
            break
        report(f"{len(results)} points, gap {steps[widest]:.1g}")
        middle = (corners[widest] + corners[widest + 1]) / 2
        # A ratio costs one game as a target, and several as the objective.
        found = solver.met(other, middle[ratio]) if np.isfinite(middle[ratio]) else None
        if (found := found or solver.met(ratio, middle[other])) is None:
            break
        results.append(found)
        corners.insert(widest + 1, solver.point(found))
    return results, sizes, float(steps[widest])


def _undominated(points: Floats) -> list[int]:
    kept: list[int] = []
    for each in np.argsort(-points[:, 0]).tolist():
        if kept and points[each, 1] <= points[kept[-1], 1] + _SAME * abs(points[each, 1]):
            continue
        if kept and points[kept[-1], 0] <= points[each, 0] + _SAME * abs(points[each, 0]):
            kept.pop()
        kept.append(each)
    return kept
