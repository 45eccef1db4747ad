"""Asks the oracle at the corners where the frontier may still lie furthest beyond the points found."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.planning.planner import Planner
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.frontiers.acyclic import AcyclicOracle
from saddlepoint.targets.frontiers.corners import Corners
from saddlepoint.targets.frontiers.outer_approximation import OuterApproximation
from saddlepoint.targets.frontiers.targeted import Members

Answer = Response[Members | Indices]

# The weight that an objective without any is given, so that a tie never goes to a dominated policy.
_TIE_BREAK = 1e-6
_STEEPEST = 1e9
# With many objectives a few points have very many corners. These count corners times objectives.
_CROWDED = 25_000
_FULL = 10_000_000
# The outer bound grows with every answer, until it is slower to ask than the oracle.
_OUTER_WORK = 2_000_000


class EndlessGain(Exception):
    """Loops improve an objective at no cost to the others, so every policy is dominated."""

    def __init__(self, loop: Answer) -> None:
        self.loop = loop


@dataclass(frozen=True, eq=False)
class Trace:
    """Everything is in terms of `axes @ totals`, of which more is better."""

    points: list[Answer]
    rays: list[Answer]
    gap: float
    sizes: Floats  # (J,)
    ranges: Floats  # (J, 2)
    weights: Floats  # (m, J)
    limits: Floats  # (m,)
    crowded: bool  # there was no room for more corners


class Tracer:
    """Works on values divided by `sizes`, so that nothing depends on their units.

    Each row of `axes` picks an objective of the oracle, and is negated if that is minimised.
    """

    def __init__(self, oracle: Oracle[Members | Indices], axes: Floats) -> None:
        self.oracle, self.axes, self.calls = oracle, axes, 0
        self.sizes = np.ones(len(axes))
        self.outer = OuterApproximation(len(axes))
        # By weights: the upper bound, and the response if it may yet be added.
        self.answers: dict[bytes, tuple[float, Answer | None]] = {}
        self._survey()

    def _rough_sizes(self, best: list[Answer]) -> Floats:
        """(J,) what each objective's best policy collects of it, or if that is nothing, the least of another.

        A penalty can make the worst policy as bad as it likes, so only good ones may set a scale.
        """
        values, collected = np.abs([(each.values, each.absolute) for each in best]).swapaxes(0, 1)
        seen = np.maximum(values, SMALLEST_SIZE * collected) @ np.abs(self.axes.T)
        least = seen.min(axis=0, where=seen > 0, initial=np.inf)
        least = np.where(least < np.inf, least, 1.0)
        # Another's best may have taken a penalty out of indifference, so ask again with ties broken.
        for axis in np.flatnonzero(seen.diagonal() == 0).tolist():
            least[axis] = self._cheapest(axis, np.where(seen.diagonal() > 0, seen.diagonal(), least))
        return np.where(seen.diagonal() > 0, seen.diagonal(), least)

    def _cheapest(self, axis: int, sizes: Floats) -> float:
        """What policies that are good for the others give up of an objective that need cost nothing."""
        for _ in range(4):
            with listening(None):
                response = self.oracle.best_response((1 / sizes) @ self.axes, 1e-4)
            spent = np.abs(self.axes[axis]) @ response.absolute
            if not 0 < spent < 1e-3 * sizes[axis]:
                break
            sizes[axis] = spent
        return float(sizes[axis])

    def _survey(self) -> None:
        """Each objective's extremes, which give the ranges, the sizes and the first points."""
        units, efficient = np.eye(len(self.axes)), []
        extremes = [self._ask(sign * weights, -1e-9) for weights in units for sign in (-1, 1)]
        worst, best = extremes[::2], extremes[1::2]
        self._resize(self._rough_sizes(best))
        for weights, near in zip(units, best, strict=True):
            if isinstance(self.oracle, Planner) and isinstance(near.policy, np.ndarray) and not near.ray:
                self.oracle.resume(near.policy)
            efficient.append(self._untied(weights))
        self.ranges = np.array(
            [
                [sign * np.inf if each.ray else axis @ each.values for sign, each in ((-1, low), (1, high))]
                for axis, low, high in zip(self.axes, worst, best, strict=True)
            ]
        )
        anchors = [each for each in efficient if not each.ray] or [self._ask(0 * units[0], 1.0)]
        seen = np.array([self.axes @ each.values for each in anchors])
        self.magnitudes = magnitude = np.maximum(np.abs(seen).max(axis=0), self.sizes)
        span = np.ptp(seen, axis=0)
        upper_bounds = np.array([np.inf if each.bound is None else each.bound for each in best])
        sizes = np.where(span > 1e-10 * magnitude, np.maximum(span, 1e-6 * magnitude), magnitude)
        self._resize(self._seeing(sizes, [each for each in best + efficient if each.ray]))
        self.noise = 1e-13 * float((magnitude / self.sizes).max())
        self.added, self.corners = anchors[:1], Corners(self._scaled(anchors[0]))
        self.corners.upper_bounds[: len(units)] = upper_bounds / self.sizes
        for response in efficient:
            self._add(response)

    def _seeing(self, sizes: Floats, rays: list[Answer]) -> Floats:
        """`sizes`, raised until no ray is so steep that one of its objectives is lost in rounding."""
        for ray in rays:
            paid = np.abs(self.axes @ ray.values)
            if (real := paid > 1e-11 * np.abs(self.axes) @ ray.absolute).any():
                sizes = np.maximum(sizes, paid / (_STEEPEST * (paid / sizes)[real].min()))
        return sizes

    def _resize(self, sizes: Floats) -> None:
        surveyed, self.outer = self.outer.rows, OuterApproximation(len(sizes))
        for row in surveyed:
            weights = row[:-1] * sizes / self.sizes
            self.outer.add(weights / weights.sum(), row[-1] / weights.sum())
        self.sizes = sizes

    def run(self, tol: float, budget: Budget, effort: float, screen: AcyclicOracle | None) -> Trace:
        """Narrow the gap to `tol`, or as far as `effort` calls of the oracle do.

        A level is halved again and again, and each time the corners whose gap may be above it are visited.
        `screen` finds the upper_bounds of many corners at once.
        """
        corners, width = self.corners, len(self.axes)
        tol, level, heading = max(tol, 10 * self.noise), 0.5, 1

        def may_go_on() -> bool:
            return budget.remains() and self.calls < effort and len(corners) * width < _FULL

        while may_go_on():
            report(f"frontier: {len(self.added):,} points, gap {corners.gaps.max():.1e}")
            queue, before = np.flatnonzero(corners.gaps > level), len(self.added)
            if screen is not None and len(queue):
                corners.upper_bounds[queue] = screen.upper_bounds(
                    (corners.weights[queue] / self.sizes) @ self.axes
                )
                queue = queue[corners.gaps[queue] > level]
            # Back and forth in order of weights, so that each answer is near the one before.
            heading = -heading if len(queue) else heading
            queue = queue[np.lexsort(heading * corners.weights[queue].T)]
            for corner, height in zip(queue.tolist(), corners.heights[queue].tolist(), strict=True):
                if corners.heights[corner] != height:  # It was cut off, and its row is another's now.
                    continue
                if not may_go_on():
                    break
                if self._remains(corner, tol) if screen else self._in_doubt(corner, level):
                    self._visit(corner, tol, tol if len(corners) * width < _CROWDED else level)
            if len(self.added) == before:
                if level <= tol:
                    break
                level = max(tol, min(level, corners.gaps.max()) / 2)
        if screen is not None:  # The upper bounds are then what the gap rests on.
            rows = np.column_stack([corners.weights, corners.upper_bounds])
            return self._finish(rows[corners.weights.any(axis=1)])
        return self._finish(self.outer.rows)

    def _remains(self, corner: int, tol: float) -> bool:
        """Whether a corner whose upper bound is exact survives the answer with ties broken, as few do."""
        height, untied = self.corners.heights[corner], self._untied(self.corners.weights[corner])
        if self.corners.weights[corner] @ self._scaled(untied) <= height + tol:
            return True
        self._add(untied)
        return False

    def _in_doubt(self, corner: int, level: float) -> bool:
        """Whether the outer bound, which is cheaper to ask than the oracle, leaves a gap above `level`."""
        corners = self.corners
        if level > 1e5 * max(self.noise, 1e-11) and self.outer.work < _OUTER_WORK:
            outer = self.outer.upper_bound(
                corners.weights[corner], np.abs(self.ranges).max(axis=1) / self.sizes
            )
            corners.upper_bounds[corner] = min(corners.upper_bounds[corner], outer)
        return bool(corners.upper_bounds[corner] - corners.heights[corner] > level)

    def _visit(self, corner: int, tol: float, worthwhile: float) -> None:
        """Lower the corner's upper bound to within `worthwhile` of its height, or cut it off."""
        corners = self.corners
        weights, height = corners.weights[corner].copy(), corners.heights[corner]
        key = np.log(weights + 1e-300).round(11).tobytes()
        if key not in self.answers:
            answer = self._ask(weights, tol / 4)
            self.answers[key] = np.inf if answer.bound is None else answer.bound, answer
        upper_bound, response = self.answers[key]
        corners.upper_bounds[corner] = min(corners.upper_bounds[corner], upper_bound)
        if response is None:
            return
        gain = weights @ self._scaled(response) - (0 if response.ray else height)
        if response.ray or (upper_bound - height > worthwhile and gain > tol / 4):
            if not response.ray and weights.min() < _TIE_BREAK**2:
                untied = self._untied(weights)
                self._add(untied)
                if untied.ray or weights @ self._scaled(untied) < upper_bound - tol:
                    self._add(response)
            else:
                self._add(response)
        elif upper_bound - height > tol:
            return
        self.answers[key] = upper_bound, None

    def _ask(self, weights: Floats, accuracy: float) -> Answer:
        self.calls += 1
        with listening(None):
            response = self.oracle.best_response((weights / self.sizes) @ self.axes, accuracy)
        if response.bound is not None and np.isfinite(response.bound) and weights.max() > 0:
            self.outer.add(weights, response.bound)
        return response if response.potential is None else replace(response, potential=None)

    def _untied(self, weights: Floats) -> Answer:
        return self._ask(np.maximum(weights, _TIE_BREAK), _TIE_BREAK / 1000)

    def _scaled(self, response: Answer) -> Floats:
        values = self.axes @ response.values / self.sizes
        return values / np.abs(values).max() if response.ray else values

    def _add(self, response: Answer) -> None:
        self.added.append(response)
        self.corners.add(self._scaled(response), response.ray, 1e-13 if response.ray else self.noise)
        if response.ray and self.corners.weights.max(axis=0).min() < 1e-12:
            raise EndlessGain(response)

    def _finish(self, bounds: Floats) -> Trace:
        corners, is_ray = self.corners, np.array([each.ray for each in self.added])
        needed = corners.vertices(
            np.array([self._scaled(each) for each in self.added]), is_ray, max(self.noise, 2e-11)
        )
        return Trace(
            [self.added[each] for each in np.flatnonzero(needed & ~is_ray)],
            [self.added[each] for each in np.flatnonzero(needed & is_ray)],
            max(0.0, float(corners.gaps.max())),
            self.sizes,
            self.ranges,
            bounds[:, :-1] / self.sizes,
            bounds[:, -1],
            len(corners) * len(self.axes) >= _FULL,
        )
