"""Improves one stationary policy by steps within a trust region."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.flow import normalised
from saddlepoint.sources.uncertain.mixing import Member, Mixer
from saddlepoint.sources.uncertain.nearby import Nearby

_ROUNDS, _STEPS = 40, 60  # of column generation in a step, and steps in a climb
TRACE = 1e-4
_STRANDED = 1e4  # Multipliers so large say that no step in the region comes back to the targets.
_THRIFT = 1e-4  # the objective's weight while the margin is raised, which keeps huge penalties out


@dataclass(frozen=True, eq=False)
class Point:
    policy: Floats
    scores: Floats  # (1 + m,) the objective and the slacks, as shares of their sizes
    nearby: Callable[[], Nearby]

    @property
    def margin(self) -> float:
        return float(self.scores[1:].min(initial=np.inf))


Measure = Callable[[Floats], Point | None]  # None for a policy that may never end


def without_traces(pairs: Pairs, policy: Floats) -> Floats | None:
    """The policy less the actions that it hardly ever takes, or None if it has no such."""
    traces = (policy > 0) & (policy < TRACE)
    return normalised(pairs, policy * ~traces) if traces.any() else None


class Ascent:
    """`weights` (1 + m,) are the multipliers of the last step. A target holds if it is missed by `slip`."""

    def __init__(self, pairs: Pairs, measure: Measure, budget: Budget, slip: float) -> None:
        self.pairs, self.measure, self.budget, self.slip, self.steps = pairs, measure, budget, slip, _STEPS
        self.weights: Floats | None = None
        self._thrift = _THRIFT

    def holds(self, point: Point) -> bool:
        return point.margin >= -self.slip

    def _step(self, point: Point, radius: float, optimise: bool) -> tuple[Point | None, float]:
        """The next point, where no chance falls by more than `radius`, and what is expected of it."""
        model, policy = point.nearby(), point.policy
        aims, floor = model.quantity == 0, np.maximum(policy - radius, 0)
        used = ~aims | optimise
        raised, before = (aims == optimise)[used], model.gains(policy)
        # In units of the radius and from the value here, the program's tolerances suit every step.
        here = model.levels[used][raised].min()
        levels = (model.levels[used] - raised * here) / radius

        def respond(multipliers: Floats, _: float) -> Member[Floats]:
            weights = self._thrift * aims / aims.sum()
            weights[used] = multipliers
            better, gains = model.best(weights, policy, floor)
            rows = levels + (gains - before)[used] / radius
            return Member(better, rows, float(multipliers @ rows))

        mixer: Mixer[Floats] = Mixer(raised)
        mixer.add(Member(policy, levels))
        known = np.ones(len(point.scores)) if self.weights is None else self.weights + 1e-3
        first = (known / np.bincount(model.quantity))[model.quantity][used]
        first /= first[raised].sum()
        # A point that misses pays for coming back, which is no part of what the step may gain.
        debt = first[~raised] @ np.minimum(levels[~raised], 0)
        least = self.slip / 10 / radius
        mixer.grow(respond, first, lambda value: max(abs(value - debt) / 10, least), _ROUNDS, self.budget)
        if not mixer.mixture:
            return None, np.inf
        self.weights = sums_by(model.quantity[used], mixer.multipliers, len(point.scores))
        moved = np.sum([share * each for share, each in mixer.mixture], axis=0)
        moved = normalised(self.pairs, np.where(moved > 1e-11, moved, 0))
        return self.measure(moved), float((model.levels + model.gains(moved) - before)[used][raised].min())

    def widen(self, point: Point, enough: float = np.inf, radius: float = 0.5) -> Point:
        """Raises the margin, until it is `enough`."""
        for _ in range(self.steps):
            if point.margin >= enough or radius < 1e-7 or not self.budget.remains():
                break
            trial, expected = self._step(point, radius, optimise=False)
            hoped = expected - point.margin
            gained = -np.inf if trial is None else trial.margin - point.margin
            if trial is not None and trial.margin > enough:
                return self._between(point, trial, enough)
            point = trial if trial is not None and gained > 0 else point
            if hoped > self.slip / 10 + 1e-4 * abs(point.margin):
                radius = _resized(radius, gained / hoped)
            elif self.holds(point) or not self._thrift:
                break
            else:
                self._thrift = 0.0
        return point

    def _between(self, short: Point, past: Point, enough: float) -> Point:
        """A margin past `enough` may cost much of the objective, so this comes back part of the way."""
        for _ in range(3):
            if short.scores[0] <= past.scores[0] or past.margin - enough <= self.slip:
                break
            share = 0.9 * (past.margin - enough) / (past.margin - short.margin)
            if (middle := self.measure(past.policy + share * (short.policy - past.policy))) is None:
                break
            short, past = (short, middle) if middle.margin >= enough else (middle, past)
        return past

    def optimise(self, point: Point, precision: float, limit: float = -np.inf) -> Point:
        """Raises the objective from a point that holds, by way of points that may miss a little.

        It stops at gains below `precision`, or that are next to nothing beside the gap to a `limit`.
        """
        best, radius, price = point, 0.5, 0.0
        for _ in range(self.steps):
            if radius < 1e-6 or not self.budget.remains():
                break
            trial, expected = self._step(point, radius, optimise=True)
            if trial is None or self.weights is None:
                radius /= 4
                continue
            if not self.holds(point) and self.weights[1:].sum() > _STRANDED:
                point, radius = self._between(point, best, -self.slip), 2 * radius
                best = max(best, point, key=lambda each: each.scores[0])
                continue
            price = max(price / 2, 1.5 * float(self.weights[1:].sum()), 1e-3)
            before, after = (each.scores[0] + price * min(each.margin, 0) for each in (point, trial))
            if self.holds(trial) and trial.scores[0] > best.scores[0]:
                best = trial
            point = trial if after > before else point
            if max(expected, after) - before <= max(precision, (limit - before) / 2000):
                break
            radius = _resized(radius, (after - before) / max(expected - before, 1e-300))
        if not self.holds(point):
            weights = self.weights
            point, self.weights = self.widen(point, -self.slip, min(0.5, -10 * point.margin + 1e-6)), weights
        best = point if self.holds(point) and point.scores[0] > best.scores[0] else best
        return self._tidied(best, precision)

    def _tidied(self, point: Point, precision: float) -> Point:
        """Without the traces of actions that earlier steps have left, if they do nothing."""
        policy = without_traces(self.pairs, point.policy)
        tidy = None if policy is None else self.measure(policy)
        return tidy if tidy and self.holds(tidy) and tidy.scores[0] >= point.scores[0] - precision else point


def _resized(radius: float, achieved: float) -> float:
    """From the share of the expected gain that a step `achieved`."""
    return min(1.0, 2 * radius) if achieved > 0.75 else radius if achieved > 0.25 else radius / 3
