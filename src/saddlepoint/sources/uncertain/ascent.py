"""Improves one stationary policy by linear programs within a trust region."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from saddlepoint.problems.arrays import Floats, Mask, sums_by
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.flow import normalised

_STEEPEST = 1e4  # sizes for each unit of probability
_PENALTY = 1e5  # the most that a target's slack is worth, in sizes of the objective


@dataclass(frozen=True, eq=False)
class Linearised:
    """Near a policy, quantity q is the least of `levels + slopes @ x` over the rows that are its own.

    x is the change in the policy, and then any free variables, which obey `links @ x <= limits`.
    """

    quantity: np.ndarray  # (R,) 0 for the objective, and 1 + i for the slack of target i
    levels: Floats  # (R,)
    slopes: Any  # (R, variables)
    links: Any = None
    limits: Floats | None = None


@dataclass(frozen=True, eq=False)
class Point:
    policy: Floats
    scores: Floats  # (1 + m,) the objective and the slacks, as shares of their sizes
    linearised: Callable[[], Linearised]

    @property
    def margin(self) -> float:
        return float(self.scores[1:].min(initial=np.inf))


Measure = Callable[[Floats], Point | None]  # None for a policy that may never end


def maximin(
    model: Linearised, raised: Mask, bounds: Floats, sums: Any, totals: Floats
) -> tuple[Floats, Floats, float] | None:
    """x that makes the least of the `raised` rows largest while the others stay at least 0, if they can.

    Also each row's multiplier, and that least. x is within `bounds`, and `sums @ x == totals`.
    """
    rows = np.column_stack([-model.slopes, raised, -1.0 * ~raised]) if model.links is None else None
    limits = model.levels
    if rows is None:
        own = sparse.hstack([-model.slopes, np.column_stack([raised, -1.0 * ~raised])])
        rows = sparse.vstack([own, sparse.hstack([model.links, sparse.csr_array((model.links.shape[0], 2))])])
        limits = np.append(limits, model.limits)  # type: ignore[arg-type]
    width = rows.shape[1]
    sums = sparse.csr_array((sums.data, sums.indices, sums.indptr), (sums.shape[0], width))
    ends = np.tile([-np.inf, np.inf], (width, 1))
    ends[: len(bounds)], ends[-1, 0] = bounds, 0
    costs = np.append(np.zeros(width - 2), [-1, _PENALTY])
    options = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    found = linprog(costs, rows, limits, sums, totals, ends, options=options)
    if not found.success:
        return None
    return found.x[:-2], np.maximum(-found.ineqlin.marginals[: len(raised)], 0), -float(found.fun)


class Ascent:
    """`weights` (1 + m,) are the multipliers of the last step."""

    def __init__(self, pairs: Pairs, measure: Measure, budget: Budget, slip: float, steps: int) -> None:
        self.pairs, self.measure, self.budget, self.slip, self.steps = pairs, measure, budget, slip, steps
        count = len(pairs.action)
        self._sums = sparse.csr_array((np.ones(count), np.arange(count), pairs.first_pair))
        self.weights: Floats | None = None
        self._ruinous = np.zeros(count, np.bool_)

    def avoid(self, objective: Floats) -> None:
        """Until a climb fails, no step adds to a pair that pays a huge penalty under these weights (J,)."""
        self._ruinous = self.pairs.weighted(objective) < -_STEEPEST

    def holds(self, point: Point) -> bool:
        return point.margin >= -self.slip

    def _step(self, point: Point, radius: float, optimise: bool) -> tuple[Point | None, float]:
        """The next point, and the objective or margin that is expected there."""
        model, policy = point.linearised(), point.policy
        levels = model.levels if optimise else np.where(model.quantity == 0, 1e6, model.levels)
        raised = model.quantity == 0 if optimise else np.ones(len(levels), np.bool_)
        bounds = np.column_stack([np.maximum(-policy, -radius), np.minimum(1 - policy, radius)])
        # A huge penalty still bars its action when it is cut off, and no longer breaks the program.
        slopes, links = model.slopes, model.links
        if links is None:
            slopes = slopes.clip(-_STEEPEST, _STEEPEST)
        else:
            links = links.copy()
            links.data = links.data.clip(-_STEEPEST, _STEEPEST)
        model = Linearised(model.quantity, levels, slopes, links, model.limits)
        bounds[self._ruinous, 1] = 0
        if (found := maximin(model, raised, bounds, self._sums, np.zeros(self.pairs.n_states))) is None:
            return None, np.inf
        self.weights = sums_by(model.quantity, found[1], len(point.scores))
        moved = policy + found[0][: len(policy)]
        expected = float((levels + model.slopes @ found[0])[raised].min())
        return self.measure(normalised(self.pairs, np.where(moved > 1e-11, moved, 0))), expected

    def widen(self, point: Point, enough: float = np.inf, radius: float = 0.5) -> Point:
        """Raises the margin, until it is `enough`."""
        for _ in range(self.steps):
            if point.margin >= enough or radius < 1e-7 or not self.budget.remains():
                break
            trial, expected = self._step(point, radius, optimise=False)
            hoped = expected - point.margin
            gained = -np.inf if trial is None else trial.margin - point.margin
            point = trial if trial is not None and gained > 0 else point
            if hoped <= self.slip / 10 + 1e-4 * abs(point.margin):
                break
            radius = _resized(radius, gained / hoped)
        self._ruinous &= self.holds(point)
        return point

    def optimise(self, point: Point, precision: float) -> Point:
        """Raises the objective from a point that holds, by way of points that may miss a little."""
        best, radius, price = point, 0.5, 0.0
        for _ in range(self.steps):
            if radius < 1e-6 or not self.budget.remains():
                break
            trial, expected = self._step(point, radius, optimise=True)
            if trial is None or self.weights is None:
                radius /= 4
                continue
            price = max(price / 2, 1.5 * float(self.weights[1:].sum()), 1e-3)
            before, after = (each.scores[0] + price * min(each.margin, 0) for each in (point, trial))
            if self.holds(trial) and trial.scores[0] > best.scores[0]:
                best = trial
            point = trial if after > before else point
            if expected - before <= precision and self.holds(point):
                break
            radius = _resized(radius, (after - before) / max(expected - before, 1e-300))
        if not self.holds(point):
            weights = self.weights
            point, self.weights = self.widen(point, -self.slip, min(0.5, -10 * point.margin + 1e-6)), weights
        return point if self.holds(point) and point.scores[0] > best.scores[0] else best


def _resized(radius: float, achieved: float) -> float:
    """From the share of the expected gain that a step `achieved`."""
    return min(1.0, 2 * radius) if achieved > 0.75 else radius if achieved > 0.25 else radius / 3
