"""A quadratic model of the function that the opponent minimises.

That function is g(m) = max over policies of objective + m @ slacks. It is convex, its gradient is the best
response's slacks, and on a large model it is nearly smooth. Without an objective, m sums to 1.
"""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import NO_SIZE, LinearGoal

# A step over which g bends by less than this share of its size shows single kinks, not curvature.
_LEAST_BEND = 3e-7


class DualModel:
    def __init__(self, goal: LinearGoal) -> None:
        self._goal, count = goal, len(goal.levels)
        self.centre = np.zeros(count) if goal.has_objective else np.full(count, 1 / count)
        self.value = np.inf  # g at the centre, which is the best point so far
        self.size = 1.0
        self.curvature: Floats | None = None
        self._gradient = np.zeros(count)

    def observe(self, point: Floats, totals: Floats, bend: bool) -> bool:
        """Take in the totals of the best response at `point`, and say whether that is the new centre."""
        goal = self._goal
        gradient = goal.slacks(totals)
        value = float(goal.direction @ totals + point @ gradient)
        if self.value == np.inf:
            self.size = (
                size if (size := goal.objective_size(totals)) > NO_SIZE and goal.has_objective else 1.0
            )
        elif bend or self.curvature is None:
            self._bend(point - self.centre, gradient - self._gradient)
        if better := value < self.value or point is self.centre:
            self.centre, self.value, self._gradient = point, value, gradient
        return better

    def _bend(self, step: Floats, change: Floats) -> None:
        """The BFGS update, with Powell's damping."""
        rise, least = step @ change, _LEAST_BEND * self.size
        if self.curvature is None and rise > least:
            units = np.maximum(1, np.abs(self._gradient)) ** 2
            self.curvature = np.diag(units) * rise / (step**2 @ units)
        if self.curvature is not None:
            bent = self.curvature @ step
            if (expected := step @ bent) > 0 and max(rise, expected) > least:
                if rise < 0.2 * expected:
                    change = bent + 0.8 * expected / (expected - rise) * (change - bent)
                self.curvature += np.outer(change, change) / (step @ change) - np.outer(bent, bent) / expected

    @property
    def running_away(self) -> bool:
        """Whether the targets far outweigh the objective, as they come to when they cannot be met."""
        return bool(self.centre @ np.maximum(1, -self._gradient) > 8 * self.size * len(self.centre))

    def descent(self) -> tuple[Floats, float]:
        """The model's least allowed point and the decrease it promises, or without a model, a first try."""
        centre, gradient, curvature, on_simplex = (
            self.centre,
            self._gradient,
            self.curvature,
            not self._goal.has_objective,
        )
        if curvature is None and on_simplex:
            return (centre + (np.arange(len(centre)) == gradient.argmin())) / 2, float(
                centre @ gradient - gradient.min()
            )
        if curvature is None:
            step = (gradient < 0) * self.size / np.maximum(1, -gradient)
            return 4 * centre + step / np.sqrt(max(1, int(np.count_nonzero(step)))), float(-step @ gradient)
        free, step = (centre > 0) | (gradient < on_simplex * centre @ gradient), -centre
        while free.any():
            step = np.where(free, 0, -centre)
            pulls = np.column_stack([-(gradient + curvature @ step)[free], np.ones(free.sum())])
            step[free], along = np.linalg.lstsq(curvature[np.ix_(free, free)], pulls)[0].T
            if on_simplex:
                step[free] -= along * step.sum() / along.sum()
            if np.all(centre + step >= 0):
                break
            free, step = free & (centre + step >= 0), -centre
        return centre + step, float(-(gradient + curvature @ step / 2) @ step)

    def length(self, direction: Floats, rise: float) -> float:
        """How many times `direction` leads from the least point to where the model is `rise` higher."""
        assert self.curvature is not None
        return float(np.sqrt(2 * rise / max(float(direction @ self.curvature @ direction), 1e-200)))
