"""Makes a frontier of policies whose values were sampled, and bounds its gap from their intervals."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.frontier_request import Request
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Status, Values
from saddlepoint.targets.frontiers.corners import Corners
from saddlepoint.targets.frontiers.outer_approximation import OuterApproximation

# Calls of the oracle for each objective. Every further point widens the intervals of all.
EFFORT = 25


@dataclass(frozen=True, eq=False)
class Checked:
    policy: Policy
    values: Values


def sampled_frontier(
    checked: list[Checked], estimated: Frontier, weights: Floats, limits: Floats, request: Request
) -> Frontier:
    """The policies that are vertices as checked. `estimated` gives the objectives, sizes and ranges."""
    signs, sizes, names, last = estimated.signs, estimated.sizes, estimated.objectives, checked[-1].values
    points = np.array([[each.values[name] for name in names] for each in checked])
    scaled = points * signs / sizes
    needed = _corners(scaled).vertices(scaled, np.zeros(len(scaled), dtype=np.bool_), 1e-10)
    order = sorted(np.flatnonzero(needed), key=lambda each: points[each].tolist())
    kept, points = [checked[each] for each in order], points[order]
    intervals = np.array(
        [[(each.values.intervals or {}).get(name, (-np.inf, np.inf)) for name in names] for each in kept]
    )
    assured = (intervals * signs[:, None]).min(axis=2) / sizes
    gap = _gap(assured, weights * signs * sizes, limits)
    reason = estimated.reason if request.budget.remains() else "The time limit ran out. Allow more time."
    if not reason and request.tol is not None and (gap is None or gap > request.tol):
        reason = f"The samples do not bound the gap by {request.tol:g}. Give more of them, or a larger tol."
    return Frontier(
        status=Status.UNDECIDED if reason else Status.MET,
        reason=reason,
        goal=request.goal,
        objectives=estimated.objectives,
        minimize=estimated.minimize,
        points=points,
        policies=tuple(each.policy for each in kept),
        intervals=intervals if last.intervals else None,
        gap=gap,
        sizes=sizes,
        ranges={
            name: (min(low, float(values.min())), max(high, float(values.max())))
            for (name, (low, high)), values in zip(estimated.ranges.items(), points.T, strict=True)
        },
        weights=weights,
        limits=limits,
        rays=points[:0],
        criterion=estimated.criterion,
        confidence=last.confidence,
        assumptions=last.assumptions,
        warnings=last.warnings,
    )


def spread_weights(estimated: Frontier, more: int = 6) -> Floats:
    """(m, J) where to bound all policies: each objective alone, and the first mixtures traced."""
    mixed = estimated.weights[(np.abs(estimated.weights) * estimated.sizes).max(axis=1) < 0.99]
    return np.vstack([np.diag(estimated.signs / estimated.sizes), mixed[:more]])


def _corners(points: Floats) -> Corners:
    corners = Corners(points[0])
    for point in points[1:]:
        corners.add(point, False, 1e-12)
    return corners


def _gap(points: Floats, weights: Floats, limits: Floats) -> float | None:
    """How far the outer bound lies beyond the mixtures of `points`, if it is bounded."""
    if not len(limits) or not np.isfinite(points).all():
        return None
    corners, outer = _corners(points), OuterApproximation(points.shape[1])
    for row, limit in zip(weights, limits, strict=True):
        outer.add(row / row.sum(), limit / row.sum())
    best = np.array([outer.upper_bound(unit) for unit in np.eye(points.shape[1])])
    if not np.isfinite(best).all():
        return None
    # The best of each objective gives a cheap upper bound, and only corners that might set the gap need more.
    gap, roughly = 0.0, corners.weights @ best - corners.heights
    for corner in np.argsort(-roughly):
        if roughly[corner] <= gap:
            break
        gap = max(
            gap, min(roughly[corner], outer.upper_bound(corners.weights[corner]) - corners.heights[corner])
        )
    return float(gap)
