"""The search for one policy that holds in every case, and for a case that bounds all policies."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, inner
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.beliefs import mixed
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.uncertain.adversaries import Adversary, Scenarios, Stepwise
from saddlepoint.sources.uncertain.ascent import Ascent, Point
from saddlepoint.sources.uncertain.bounds import Bound, blended, bound_on
from saddlepoint.sources.uncertain.flow import normalised
from saddlepoint.sources.uncertain.measures import ScenarioScores, Scores, StepwiseScores
from saddlepoint.sources.uncertain.mixing import Member, Mixer
from saddlepoint.sources.uncertain.policies import Lottery

_TINY, _SMALL = 300, 2_000  # pairs. Beyond each, there are fewer starts.
_WORTH_A_RESTART = 0.01  # a gap
_BELIEFS = 100, 2_000  # for a gap, and for a proof that the targets cannot be met


def restarts(model: MDP) -> Iterator[Floats]:
    """Policies to climb from where better guesses have failed. They are the same in every run."""
    count, rng = len(model.pairs.action), np.random.default_rng(0)
    yield normalised(model.pairs, np.ones(count))
    for _ in range(12 if count <= _SMALL else 0):
        yield normalised(model.pairs, rng.standard_gamma(0.3, count) + 1e-3)


class RobustSearch:
    """After `run`: a `lottery`, whether it `holds`, and any `bound`, which may have `refuted` the targets."""

    def __init__(self, adversary: Adversary, scores: Scores, budget: Budget, tol: float) -> None:
        self.adversary, self.scores, self.budget, self.tol = adversary, scores, budget, tol
        self.model = adversary.models.nominal
        kind: Any = ScenarioScores if isinstance(adversary, Scenarios) else StepwiseScores
        self.measure = kind(adversary, scores)
        self.ascent = Ascent(self.model.pairs, self.measure, budget, tol / 100)
        self._small, self._reached = len(self.model.pairs.action) <= _SMALL, np.inf
        self.targets = np.arange(len(scores.levels)) > 0
        self.wanted = self.targets | scores.weights[0].any()
        self.bound: Bound | None = None
        self.lottery: Lottery = []
        self.holds = self.refuted = False
        self.known: dict[bytes, Floats] = {}
        self._guesses: list[Floats] = []

    def run(self) -> "RobustSearch":
        if isinstance(self.adversary, Stepwise) and not self.targets.any():
            return self._unconstrained(self.adversary)
        self.bound = self._limit(self.wanted, self.wanted / self.wanted.sum())
        if self._small and self.wanted[0] and isinstance(self.adversary, Stepwise):
            # The worst case is flat where every action is thwarted, and this start lies beyond such a plain.
            self._guesses.append(self.adversary.best(self.scores.weights[0], self.budget)[0])
        point, margin_bound = self._widest()
        self.holds, self.lottery = self.ascent.holds(point), [(1.0, point.policy)]
        if not self.holds:
            self.bound = self._narrowed(margin_bound) if margin_bound and self.refuted else None
            if not self.refuted and isinstance(self.adversary, Scenarios):
                self._by_lot()
        elif self.wanted[0]:
            self._optimise(point)
        if self.holds and self.wanted[0] and isinstance(self.adversary, Scenarios):
            self._by_mix(self.wanted, _BELIEFS[0])
        self.bound = self.bound if self.wanted[0] or self.refuted else None
        return self

    def _unconstrained(self, adversary: Stepwise) -> "RobustSearch":
        """Robust policy iteration is exact, and its values are their own certificate."""
        weights = self.scores.weights[0]
        policy, case, values = adversary.best(weights, self.budget)
        self.lottery, self.holds, self.known = [(1.0, policy)], True, {(weights + 0.0).tobytes(): values}
        if adversary.leak > 0:
            pairs = adversary.weighted_case(case, weights)
            excess = (
                pairs.rewards[0] + adversary.discount * (pairs.transitions @ values) - values[pairs.state]
            )
            potential = np.where(pairs.terminal, 0, values + max(excess.max(), 0) / adversary.leak)
            limit = inner(adversary.start, potential)
            if limit - inner(adversary.start, values) <= self.tol / 10 * abs(limit):
                self.bound = Bound(limit, np.ones((1, 1)), potential, witness=case)
                return self
        self.bound = self._on(case, self.wanted)
        return self

    def _on(self, case: Floats, used: Mask, near: Floats | None = None) -> Bound | None:
        model, reached = self.adversary.models.case(case), self._reached if used[0] else np.inf
        bound, mixture = bound_on(model, self.scores, used, self.budget, self.tol, reached, near)
        if mixture and self.wanted.sum() + isinstance(self.adversary, Scenarios) > 1:
            self._guesses.append(blended(model, mixture))
        return bound and replace(bound, witness=case)

    def _limit(self, used: Mask, weights: Floats) -> Bound | None:
        """The best case for some weights and the best weights for that case, in turns."""
        adversary, best = self.adversary, None
        if isinstance(adversary, Scenarios):
            cases = np.arange(len(adversary.models.scenarios), dtype=float)[:, None]
            return _least(*(self._on(case, used, weights) for case in cases))
        assert isinstance(adversary, Stepwise)
        for _ in range(1 if used.sum() == 1 else 3):
            policy, case, _ = adversary.best(weights @ self.scores.weights, self.budget)
            self._guesses.append(policy)
            found, before = self._on(case, used, weights), best
            if (best := _least(best, found)) is None or best is not found:
                break
            weights = best.weights[0]
            if before and before.limit - best.limit <= max(
                self.tol, used[0] * max(best.limit - self._reached, 0) / 50
            ):
                break
        return best

    def _points(self) -> list[Point]:
        guesses = {each.tobytes(): each for each in self._guesses or [self.adversary.uniform]}
        self._guesses = []
        return [point for point in map(self.measure, guesses.values()) if point is not None]

    def _widest(self) -> tuple[Point, Bound | None]:
        """A point that holds, or else the nearest, with any bound on the margin."""
        ascent, enough, bound = self.ascent, 0.0 if self.wanted[0] else np.inf, None
        self._starts = self._points() or self._points()
        best = max(
            self._starts,
            key=lambda each: (ascent.holds(each), each.scores[0] * ascent.holds(each), each.margin),
        )
        if self.wanted[0] and ascent.holds(best):
            return best, None
        if ascent.holds(best := ascent.widen(best, enough)):
            return best, None
        for alone in np.eye(len(self.targets))[1:]:
            bound = bound if self._refutes(bound) else self._limit(alone > 0, alone)
        if not self._refutes(bound) and self.targets.sum() > 1:
            weights = self.targets * (1e-6 + (0 if ascent.weights is None else ascent.weights))
            bound = self._limit(self.targets, weights / weights.sum())
        self.refuted = self._refutes(bound)
        starts = sorted(self._points(), key=lambda each: -each.margin)[: 1 if self.refuted else 6]
        for number, start in enumerate([*starts, *(() if self.refuted else restarts(self.model))]):
            if ascent.holds(best) or not self.budget.remains():
                break
            report("Searching from another start", number)
            if (point := start if isinstance(start, Point) else self.measure(start)) is not None:
                best = max(best, ascent.widen(point, enough), key=lambda each: each.margin)
        return best, bound

    def _refutes(self, bound: Bound | None) -> bool:
        return bound is not None and bound.limit < -self.tol

    def bound_for(self, scores: Scores) -> Bound | None:
        """On other scores, from the case or the mix of this search's bound."""
        own, models = self.bound, self.adversary.models
        assert own is not None
        model = mixed(models, own.beliefs or 0) if own.witness is None else models.case(own.witness)
        found = bound_on(model, scores, self.wanted, self.budget, self.tol, near=own.weights.sum(axis=0))[0]
        return found and replace(found, witness=own.witness, beliefs=own.beliefs)

    def _narrowed(self, bound: Bound) -> Bound:
        """Without the targets that the witness can do without."""
        for dropped in np.flatnonzero(bound.weights[0]):
            used = (bound.weights[0] > 0) & (np.arange(len(self.targets)) != dropped)
            if used.any() and bound.witness is not None:
                fewer = self._on(bound.witness, used)
                bound = fewer if fewer and self._refutes(fewer) else bound
        return bound

    def _optimise(self, best: Point) -> None:
        ascent, limit, weights = self.ascent, self.bound.limit if self.bound else np.inf, None
        known = sorted(self._starts, key=lambda each: -each.scores[0] - min(each.margin, 0))
        known = [best, *[each for each in known if each is not best][: 3 * self._small]]
        others = islice(restarts(self.model), 6 * (len(self.model.pairs.action) <= _TINY))
        for number, start in enumerate(chain(known, filter(None, map(self.measure, others)))):
            close = self.tol / 2 if number < len(known) else _WORTH_A_RESTART
            if limit - best.scores[0] <= close * abs(best.scores[0]) or not self.budget.remains():
                break
            if ascent.holds(start := ascent.widen(start, -ascent.slip)):
                point = ascent.optimise(start, self.tol / 10, limit if self.bound else -np.inf)
                if point.scores[0] >= best.scores[0]:
                    best, weights = point, ascent.weights
        self._reached, self.lottery = best.scores[0], [(1.0, best.policy)]
        if weights is not None and weights[0] and limit - self._reached > self.tol / 2 * abs(self._reached):
            ascent.weights = weights
            if isinstance(self.adversary, Stepwise):
                self.bound = _least(self.bound, self._limit(self.wanted, weights / weights[0]))

    def _by_lot(self) -> None:
        """A scenario never changes, so a lottery of policies earns their mean in each."""
        policies, earned = zip(*self.measure.seen, strict=True)
        mixer: Mixer[Floats] = Mixer(np.tile(~self.targets[self.wanted] | ~self.wanted[0], len(earned[0])))
        for policy, own in zip(policies, earned, strict=True):
            mixer.add(Member(policy, own[:, self.wanted].ravel()))
        if (
            mixer.solve()
            and np.tensordot(mixer.shares, np.array(earned), 1)[:, 1:].min() >= -self.ascent.slip
        ):
            self.lottery, self.holds = mixer.mixture, True
            return
        self._by_mix(self.targets, _BELIEFS[1])
        self.refuted = self._refutes(self.bound)

    def _by_mix(self, used: Mask, beliefs: int) -> None:
        if self.budget.remains():
            model, reached = mixed(self.adversary.models, beliefs), self._reached if used[0] else np.inf
            found = bound_on(model, self.scores, used, self.budget, self.tol, reached, self.ascent.weights)[0]
            self.bound = _least(self.bound, found and replace(found, beliefs=beliefs))


def _least(*bounds: Bound | None) -> Bound | None:
    return min(filter(None, bounds), key=lambda each: each.limit, default=None)
