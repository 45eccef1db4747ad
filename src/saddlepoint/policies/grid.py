"""Linear interpolation between the points of a grid."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of the knots, numbered in C order. A measurement with one knot is ignored.

    Cells are cut into simplices (Kuhn's triangulation), so a state lies between d + 1 points, not 2^d.
    Outside the grid, the nearest edge counts.
    """

    knots: tuple[Floats, ...]  # for each measurement, rising

    def __post_init__(self) -> None:
        if not all(each.ndim == 1 and each.size and np.all(np.diff(each) > 0) for each in self.knots):
            raise InputError("The knots of a grid must rise.")

    def __len__(self) -> int:
        return math.prod(map(len, self.knots))

    @cached_property
    def _axes(self) -> list[tuple[int, list[float], int]]:
        """The position, knots and stride of each measurement that is not ignored."""
        sizes = [len(each) for each in self.knots]
        return [
            (axis, each.tolist(), math.prod(sizes[axis + 1 :]))
            for axis, each in enumerate(self.knots)
            if len(each) > 1
        ]

    def points(self) -> Floats:
        """(points, d)"""
        points = np.tile([each[0] for each in self.knots], (len(self), 1))
        for axis, knots, stride in self._axes:
            points[:, axis] = self.knots[axis][np.arange(len(self)) // stride % len(knots)]
        return points

    def around(self, states: Floats) -> tuple[np.ndarray, Floats]:
        """The points around each of `states` (N, d), and their weights, which sum to 1: both (N, k)."""
        first = np.zeros((len(states), 1), dtype=np.int64)
        fractions = np.empty((len(states), len(self._axes)))
        for column, (axis, knots, stride) in enumerate(self._axes):
            place = np.interp(states[:, axis], knots, np.arange(len(knots)))
            cell = np.minimum(place.astype(np.int64), len(knots) - 2)
            first[:, 0] += stride * cell
            fractions[:, column] = place - cell
        order = np.argsort(-fractions, axis=1)
        strides = np.array([stride for _, _, stride in self._axes], dtype=np.int64)
        falling = np.take_along_axis(fractions, order, axis=1)
        return np.hstack([first, strides[order]]).cumsum(axis=1), -np.diff(falling, prepend=1.0, append=0.0)

    def around_one(self, state: list[float]) -> tuple[list[int], list[float]]:
        """`around` for one state, in plain Python, which at this size is ten times as fast as NumPy."""
        point, moves = 0, []
        for axis, knots, stride in self._axes:
            value = min(max(state[axis], knots[0]), knots[-1])
            cell = bisect_right(knots, value, 1, len(knots) - 1) - 1
            point += stride * cell
            moves.append(((value - knots[cell]) / (knots[cell + 1] - knots[cell]), stride))
        points, weights, left = [point], [], 1.0
        for fraction, stride in sorted(moves, reverse=True):
            points.append(points[-1] + stride)
            weights.append(left - fraction)
            left = fraction
        return points, [*weights, left]
