"""What the sweeps so far prove about each threshold of a CVaR, by weak duality."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.goal import LinearGoal


@dataclass(frozen=True, eq=False)
class SweepProof:
    direction: tuple[float, ...]  # the sweep's weights
    scale: float  # that is the weight on the objective, or 1 without it
    multipliers: Floats  # (m,)
    limits: Floats  # (K,) on the objective where the targets hold, and -inf where they cannot


class ThresholdBounds:
    def __init__(self, goal: LinearGoal, beyond: Mask, tol: float) -> None:
        self._goal, self._beyond, self._tol, self._proofs = goal, beyond, tol, list[SweepProof]()
        self.limits, self._slack = np.full(len(beyond), np.inf), np.zeros(len(beyond))
        self.open = np.ones(len(beyond), np.bool_)  # those that have no verdict of their own

    def add(self, direction: tuple[float, ...], bounds: Floats) -> None:
        """No policy from each threshold passes `bounds` (K,), with these weights on the objectives."""
        weights, rows = np.array(direction), np.vstack([self._goal.direction, self._goal.rows])
        own = (rows @ weights).clip(0) / (rows**2).sum(axis=1).clip(1e-300)
        # Where two rows share an objective, the weights do not say what each was given.
        if not weights.any() or not np.allclose(own @ rows, weights, 1e-15, 0):
            return
        scale, levels = own[0] or 1.0, self._goal.levels
        limits = (bounds - own[1:] @ levels) / scale
        if not own[0]:
            self._slack, room = limits, self._tol * np.maximum(own[1:] @ np.abs(levels), np.abs(bounds))
            limits = np.where(limits < -room, -np.inf, np.inf)
        self._proofs.append(SweepProof(direction, scale, own[1:] / scale, limits))
        self.limits = np.minimum(self.limits, limits)

    def highest(self) -> int | None:
        """Of equals, one that is listed and has most slack. None if no open one may meet the targets."""
        left = np.flatnonzero(self.open & (self.limits > -np.inf))
        order = np.lexsort((self._slack[left], ~self._beyond[left], self.limits[left]))
        return int(left[order[-1]]) if len(left) else None

    def leads(self, option: int, near: float) -> bool:
        own = self.limits[option]
        return bool(own > -np.inf and self.limits[self.open].max() <= own + near * abs(own))

    def tightest(self, option: int, count: int) -> list[tuple[float, ...]]:
        """The directions of the sweeps that bound it best."""
        return [each.direction for each in sorted(self._proofs, key=lambda each: each.limits[option])[:count]]

    @property
    def finite(self) -> bool:
        return bool(np.all(self.limits[self.open] < np.inf))

    def covering(self, enough: float) -> Iterator[tuple[np.ndarray, SweepProof]]:
        """Few proofs, each with the open thresholds that it holds to `enough`, or as low as any does."""
        left, wanted = self.open.copy(), np.maximum(self.limits, enough)
        while left.any():
            covers = [left & (each.limits <= wanted) for each in self._proofs]
            widest = int(np.sum(covers, axis=1).argmax())
            yield np.flatnonzero(covers[widest]), self._proofs[widest]
            left &= ~covers[widest]
