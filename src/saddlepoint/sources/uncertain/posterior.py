"""Counts as a source: the targets must hold together in a share of the posterior."""

from dataclasses import replace
from functools import cache

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import rows_of
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import NO_SIZE, SMALLEST_SIZE, Goal, LinearGoal
from saddlepoint.problems.uncertain.models import CountModel
from saddlepoint.results.cases import Cases
from saddlepoint.results.result import Result, Status, Values
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.ascent import TRACE, Ascent, Point, without_traces
from saddlepoint.sources.uncertain.bounds import blended, bound_on
from saddlepoint.sources.uncertain.draws import Posterior, PosteriorSample, share_bounds
from saddlepoint.sources.uncertain.flow import DENSE, Flow
from saddlepoint.sources.uncertain.foresight import Foresight
from saddlepoint.sources.uncertain.measures import Scores
from saddlepoint.sources.uncertain.nearby import Linear, Nearby
from saddlepoint.sources.uncertain.policies import Lottery, policy_of_lottery
from saddlepoint.sources.uncertain.search import restarts
from saddlepoint.sources.uncertain.source import SetSource
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.play import Proof
from saddlepoint.targets.source import Evaluation

_RISK = 5e-4  # that the draws mislead a "met", and as much for its gap or an "infeasible"
_LOOKS = 3  # at the draws of a check, each with four times as many
_TRAINING = 200  # draws past the quantile that a search has, where they are cheap
_HEAVY = 4  # A standard deviation of so many widths of the interval shows a heavy tail.
_WIDEST_GAP = 0.5  # Dear draws are not spent on a gap that cannot come out below this.
_BAND = 15  # draws on either side of the quantile, over which it is smoothed


def prior_in_words(models: CountModel) -> str:
    return f"a Dirichlet prior of {models.prior:g} on each possible outcome"


def held(goal: LinearGoal, totals: Floats, tol: float) -> np.ndarray:
    """(K,) whether the targets hold together, from `totals` (K, J)."""
    assert goal.yardstick is not None
    below, ratios = totals @ goal.yardstick.denominators.T, goal.yardstick.denominators.any(axis=1)
    sizes = goal.yardstick.numbers * np.where(ratios, below, 1)
    sizes = np.maximum(sizes, SMALLEST_SIZE * np.abs(totals) @ goal.yardstick.numerators.T)
    return np.all((totals @ goal.rows.T - goal.levels >= -tol * sizes) & ((below > 0) | ~ratios), axis=1)


def summarised(totals: Floats, names: tuple[str, ...], texts: list[str], unit: float, share: float) -> Values:
    """Each quantity's posterior mean, and the central interval that holds that `share` of its draws."""
    values, intervals, errors = Values(), {}, {}
    for text in (*names, *(text for text in texts if rows_of(text, names)[1] is not None)):
        above, below = rows_of(text, names)
        with np.errstate(all="ignore"):
            drawn = unit * totals @ above if below is None else totals @ above / (totals @ below)
            low, high = np.quantile(drawn, [(1 - share) / 2, (1 + share) / 2]).tolist()
            values[text], errors[text] = float(drawn.mean()), float(drawn.std() / len(drawn) ** 0.5)
        intervals[text] = low, high
        if not errors[text] <= max(_HEAVY * (high - low), 1e-9 * abs(high)) / len(drawn) ** 0.5 < np.inf:
            values.warnings += (
                f"The mean of {text} rests on a few extreme draws, and may not exist. Go by its interval.",
            )
    values.intervals, values.errors, values.confidence = intervals, errors, share
    return values


class MostCases(SetSource[CountModel]):
    def __init__(
        self, models: CountModel, goal: Goal, tol: float, budget: Budget, confidence: float, seed: int | None
    ) -> None:
        if not 0.5 <= confidence <= 0.999:
            raise InputError(
                f"confidence is a share of the posterior, from 0.5 to 0.999, not {confidence:g}."
            )
        super().__init__(models, goal, tol, budget)
        self.confidence, self.rng = confidence, np.random.default_rng(seed)
        self.posterior, self.assumed = (
            Posterior(self.models, self.criterion.stages),
            (prior_in_words(models), *models.assumed),
        )
        rare, work = 1 / (1 - confidence), self.posterior.work
        self._training = round(max(20 * rare, min(_TRAINING * rare, 2e6 / work)))
        self._checking = round(max(100 * rare, min(3200 * rare, 5e7 / work)))
        self._sample = PosteriorSample(self.models, self.rng, self._training)
        self._possible: tuple[float, int] | None = None
        self.foresight = Foresight(self.posterior, self.rng, budget)

    def _rank(self, draws: int) -> int:
        """How many may miss, with room for their luck and for the width of the check on fresh ones."""
        share = self.confidence
        doubt = np.sqrt(share * (1 - share)) * (2.5 / draws**0.5 + 4 / self._checking**0.5)
        return int(max(1 - share - doubt, (1 - share) / 8) * draws)

    def _validated(self, ascent: Ascent, point: Point, scores: Scores) -> Point:
        """A policy of many states fits the few draws it was climbed on. Others say how far to retreat."""
        for _ in range(_LOOKS):
            if not self.budget.remains():
                break
            totals = self.posterior.fresh([(1.0, point.policy)], self.rng, 2 * self._training)
            least = np.sort((totals @ scores.weights[1:].T - scores.levels[1:]).min(axis=1))
            if (slack := least[self._rank(len(least))]) >= -ascent.slip:
                break
            point, before = ascent.widen(point, point.margin - slack, min(0.5, -3 * slack)), point
            if point is before:
                break
        return point

    def _tidied(self, point: Point, scores: Scores, slip: float) -> Point:
        """A smoothed quantile feels the traces of actions. They go, unless the draws or the objective do."""
        if (policy := without_traces(self.models.nominal.pairs, point.policy)) is None:
            return point
        tidy = self._measure(policy, scores)
        if tidy is None or tidy.scores[0] < point.scores[0] - TRACE:
            return point
        before, after = (
            np.sum(self._slacks(each, scores).min(axis=1) < -slip) for each in (point.policy, policy)
        )
        return tidy if after <= before + 1 else point

    def _slacks(self, policy: Floats, scores: Scores) -> Floats:
        """(K, m) in the draws of the search."""
        part = self.posterior.part(policy > 0)
        return (
            self.posterior.totals(part, policy, self._sample.of(part)) @ scores.weights[1:].T
            - scores.levels[1:]
        )

    def _measure(self, policy: Floats, scores: Scores) -> Point | None:
        """The objective in the mean model, and smoothed quantiles of each slack and of their least."""
        if not self.posterior.ends(policy):
            return None
        model, part = self.models.nominal, self.posterior.part(policy > 0)
        flows = Flow(part.pairs, policy[part.kept], model.discount).occupancy(part.start)
        earned = scores.weights[0] @ part.pairs.rewards @ flows
        slacks, centre = self._slacks(policy, scores), self._rank(self._training)
        half = min(_BAND, centre // 2)
        slacks, tightest = np.column_stack([slacks, slacks.min(axis=1)]), slacks.argmin(axis=1)
        bands = np.argsort(slacks, axis=0)[centre - half : centre + half + 1]
        weights = (half + 1.0 - np.abs(np.arange(-half, half + 1))) / (half + 1) ** 2
        levels = np.append(earned, weights @ np.take_along_axis(slacks, bands, 0))

        def nearby() -> Nearby:
            near = self.posterior.part(policy > 0, nearby=True)
            taken, chosen = policy[near.kept], np.unique(bands)
            slopes, mean = np.zeros((len(levels), len(taken))), Flow(near.pairs, taken, model.discount)
            slopes[0] = mean.slopes(mean.visits(near.start), scores.weights[:1])
            # A draw may hardly ever end, and a small model's matrix is inverted outright.
            leaking = min(model.discount, 1 - 1e-12 * (near.pairs.n_states <= DENSE))
            for draw, case in zip(chosen, self._sample.of(near, chosen), strict=True):
                ranks, columns = np.nonzero(bands == draw)
                targets = np.where(columns == bands.shape[1] - 1, tightest[draw], columns)
                own, which = np.unique(targets, return_inverse=True)
                flow = Flow(near.beside(case[None], scores.weights[1 + own]), taken, leaking)
                visits = flow.visits(near.start, None, 1e-4 * (model.discount < 1))
                slopes[1 + columns] += (
                    weights[ranks, None] * flow.slopes(visits, np.eye(len(own)), 1e-4)[which]
                )
            spread = np.zeros((len(levels), len(policy)))
            spread[:, near.kept] = slopes
            return Linear(np.arange(len(levels)), levels, model.pairs, spread)

        return Point(policy, levels, cache(nearby))

    def search(self) -> tuple[Lottery, Status, Proof | None]:
        linear = self._linear
        found = self._search(linear)
        for _ in range(4 if linear.ratio and found[1] == Status.MET else 0):
            model = self.models.nominal
            occupancy = Flow(model.pairs, found[0][0][1], model.discount).occupancy(model.needed_start)
            again = self._search(linear.at_ratio_of(model.pairs.rewards @ occupancy))
            found = again if again[1] == Status.MET else found
        return found

    def _search(self, linear: LinearGoal) -> tuple[Lottery, Status, Proof | None]:
        model, scores = self.models.nominal, self.scores(linear)
        targets = np.arange(len(scores.levels)) > 0
        plans = [
            bound_on(model, scores, used, self.budget, self.tol)
            for used in [targets | True] * linear.has_objective + [targets] * bool(targets.any())
        ]
        bound = plans[0][0] if linear.has_objective else None
        self._scores, self._prices = scores, (~targets).astype(float) if bound is None else bound.weights[0]
        starts = [*(blended(model, mixture) for _, mixture in plans if mixture), *list(restarts(model))[:4]]
        if not targets.any():
            return [(1.0, next(filter(self.posterior.ends, starts)))], Status.MET, None
        ascent = Ascent(
            model.pairs, lambda policy: self._measure(policy, scores), self.budget, self.tol / 100
        )
        ascent.steps, best, proof = 25, None, None
        for point in filter(None, map(ascent.measure, starts)):
            point = ascent.widen(point, 0.0 if linear.has_objective else np.inf)
            if best is None and not ascent.holds(point) and (margin := plans[-1][0]) is not None:
                proof = self._refutation(scores, [*np.eye(len(targets))[1:], margin.weights[0]])
            best = point if best is None or point.margin > best.margin else best
            if ascent.holds(best) or proof or not self.budget.remains():
                break
        assert best is not None
        if ascent.holds(best) and linear.has_objective:
            best = ascent.optimise(best, 1e-4)
            if self._training < round(_TRAINING / (1 - self.confidence)):
                best = self._validated(ascent, best, scores)
            best = self._tidied(best, scores, ascent.slip)
        return [(1.0, best.policy)], Status.INFEASIBLE if proof else Status.MET, proof

    def _refutation(self, scores: Scores, options: list[Floats]) -> Proof | None:
        """In too many draws, not even a policy that knew the draw would have a weighted slack of 0."""

        def possible(weights: Floats, number: int) -> int:
            limits = self.foresight.fresh(weights @ scores.weights, number, self.tol / 100)
            return int(np.count_nonzero(limits - weights @ scores.levels >= -self.tol))

        pilots = [possible(weights, 30) for weights in options]
        # A conflict of one target is the plainer one, where it is clear.
        clear = [at for at, hits in enumerate(pilots) if hits <= 20 * self.confidence]
        weights, hits, done = options[clear[0] if clear else int(np.argmin(pilots))], 0, 0
        for draws in (50 * 4**look for look in range(_LOOKS) if min(pilots) < 30):
            if not self.budget.remains():
                break
            hits, done = hits + possible(weights, draws - done), draws
            if (most := share_bounds(hits, draws, _RISK / _LOOKS)[1]) < self.confidence:
                self._possible = hits / draws, draws
                return Proof(most - self.confidence, weights[1:] / scores.sizes[1:], None)
            if hits >= self.confidence * draws:
                break
        return None

    def evaluate(self, policy: Lottery, goal: LinearGoal, risk: float) -> Evaluation:
        totals = np.empty((0, len(self.objectives)))
        for draws in (self._checking // 4**look for look in reversed(range(_LOOKS))):
            totals = np.vstack([totals, self.posterior.fresh(policy, self.rng, draws - len(totals))])
            hits = int(held(goal, totals, self.tol).sum())
            least, most = share_bounds(hits, draws, _RISK / _LOOKS)
            if least >= self.confidence or most < self.confidence:
                break
        self._totals, self._share, mean = totals, hits / draws, totals.mean(axis=0)
        shown = least >= self.confidence or not len(goal.levels)
        return Evaluation(
            policy=policy_of_lottery(self.given.nominal, self.models.nominal, policy),
            totals=mean,
            intervals=np.array([mean, mean]),
            collected=np.abs(mean),
            lower=np.full(len(goal.levels), np.inf if shown else -np.inf),
        )

    def explain(self, goal: Goal, lead: Candidate[Lottery], evaluation: Evaluation, gap: float | None) -> str:
        advice = (
            "Ease a target, or gather data where influence points."
            if self.budget.remains()
            else "Allow more time."
        )
        return (
            f"Assuming {' and '.join(self.assumed)}, the best policy found keeps the targets in "
            f"{100 * self._share:.1f} % of "
            f"{len(self._totals):,} fresh draws, which does not show {100 * self.confidence:g} %. {advice}"
        )

    def _gap(self) -> float | None:
        linear, scores, totals = self._linear, self._scores, self._totals
        if not linear.has_objective or linear.ratio:
            return None
        policy = self._candidate.policy[0][1]
        size = linear.objective_size(totals.mean(axis=0), np.abs(totals).mean(axis=0))
        useful = _WIDEST_GAP * size / scores.sizes[0]
        behind = self.foresight.shortfall(policy, scores, self._prices, self.confidence, _RISK, useful)
        return float(behind * scores.sizes[0] / size) if np.isfinite(behind) and size > NO_SIZE else None

    def stated(self, result: Result) -> Result:
        values = summarised(self._totals, self.objectives, self.goal.quantities, self.unit, self.confidence)
        share, draws = self._share, len(self._totals)
        if result.status == Status.INFEASIBLE and self._possible:
            share, draws = self._possible
        weights = None if self._proof is None else np.append(0, self._proof.multipliers)[None]
        if (gap := self._gap() if result.status == Status.MET else None) is not None:
            weights = (self._scores.sizes[0] * self._prices / self._scores.sizes)[None]
        return replace(
            result,
            gap=gap,
            values=values,
            intervals=values.intervals,
            errors=values.errors,
            warnings=values.warnings,
            confidence=self.confidence,
            margin=None,
            relaxed=None,
            prices={},
            cases=Cases(
                kind="counts",
                share=share if self.goal.targets else None,
                draws=draws,
                weights=weights,
                prior=self.models.prior,
            ),
        )
