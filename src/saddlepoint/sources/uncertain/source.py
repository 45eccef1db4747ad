"""A set of models as a source: a policy is judged by its worst case, and one case bounds all policies."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Generic

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of, rows_of
from saddlepoint.problems.goal import SMALLEST_SIZE, Goal, LinearGoal, Target
from saddlepoint.problems.uncertain.models import M, ModelSet, OpposedModel, ScenarioModel, posed
from saddlepoint.results.cases import Cases
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.adversaries import adversary_for
from saddlepoint.sources.uncertain.bounds import Bound
from saddlepoint.sources.uncertain.flow import Flow, normalised
from saddlepoint.sources.uncertain.measures import Scores
from saddlepoint.sources.uncertain.policies import Lottery, policy_of_lottery, table_of
from saddlepoint.sources.uncertain.search import RobustSearch
from saddlepoint.sources.uncertain.spans import Spans
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.source import Evaluation, Source

_RATIO_ROUNDS = 8


class SetSource(Source[Lottery], Chooser[Lottery], Generic[M]):
    """It is its own oracle, and has one candidate: the best that its search finds."""

    tol: float
    proves_best = False

    def __init__(self, models: M, goal: Goal, tol: float, budget: Budget) -> None:
        self.given: M = posed(models, goal.names)
        self.models: M = self.given.unrolled()
        self.objectives, self.criterion = self.given.objectives, self.given.criterion
        self.goal, self.tol, self.budget = goal.complete(self.objectives), tol, budget
        self.unit, self.risk, self.method = self.criterion.unit(goal.per_step), RiskAccount(), models.kind
        self._linear = self.goal.exactly(self.objectives, self.unit)
        if any(parts_of(text, self.objectives)[1] for text in self.goal.quantities):
            for model in getattr(
                self.models, "scenarios", [getattr(self.models, "joint", self.models.nominal)]
            ):
                self.goal.check_ratios(self.objectives, model.pairs.outcome_pay())

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._linear if near is None else self._linear.sized_for(near, np.abs(near))

    def scores(self, linear: LinearGoal) -> Scores:
        """Sized by what a uniform policy earns in the nominal case."""
        weights, levels = np.vstack([linear.direction, linear.rows]), np.append(0, linear.levels)
        model, sizes = self.models.nominal, np.ones(len(levels))
        if len(linear.levels) or self.models.kind in ("scenarios", "counts"):
            uniform = normalised(model.pairs, np.ones(len(model.pairs.action)))
            occupancy = Flow(model.pairs, uniform, model.discount).occupancy(model.needed_start)
            # A rare penalty must not set the scale, so magnitudes are cut off at a few times their median.
            paid = np.abs(model.pairs.rewards)
            caps = [10 * np.median(each[each > 0]) if each.any() else 0.0 for each in paid]
            typical = np.minimum(paid, np.array(caps)[:, None]) @ occupancy
            own = linear.sized_for(typical, SMALLEST_SIZE * typical).sizes
            sizes = np.append(np.abs(linear.direction) @ typical or 1.0, own)
        return Scores(weights / sizes[:, None], levels / sizes, sizes)

    def oracle(self, goal: Goal) -> Chooser[Lottery]:
        return self

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Lottery]:
        return self._candidate

    @cached_property
    def _candidate(self) -> Candidate[Lottery]:
        lottery, status, proof = self.search()
        unknown = np.full(len(self.objectives), np.nan)
        optimised = status == Status.MET and self._linear.has_objective
        proof = proof if optimised or status == Status.INFEASIBLE else None
        self._proof = proof
        return Candidate(status, unknown, unknown[:0], lambda: lottery, proof, optimised)

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        return weights if weights is self._proof else None

    @abstractmethod
    def search(self) -> tuple[Lottery, Status, Proof | None]:
        """The best policy found, whether it seems to hold, and the proof of a gap or a conflict."""

    @abstractmethod
    def stated(self, result: Result) -> Result:
        """With each quantity's own value and span, which totals by objective cannot give."""


class EveryCase(SetSource[ModelSet]):
    """Intervals, scenarios, or an opponent."""

    def search(self) -> tuple[Lottery, Status, Proof | None]:
        self._adversary = adversary = adversary_for(self.models, self.tol / 100, bool(self.criterion.stages))
        scores = self.scores(self._linear)
        self._search = search = RobustSearch(adversary, scores, self.budget, self.tol).run()
        level, side = -np.inf, 1 if self.goal.maximize else -1
        for _ in range(_RATIO_ROUNDS if self._linear.ratio and search.holds else 0):
            ratio = side * Spans(adversary, search.lottery).end(str(self.goal.objective), side)[0]
            if not ratio > level + self.tol * abs(ratio) or not search.holds:
                break
            self._search, level = search, ratio
            search = RobustSearch(
                adversary, self.scores(self._linear.at_level(level)), self.budget, self.tol
            ).run()
        search, proof = self._search, None
        if self._linear.ratio and search.holds and search.bound:
            search.bound, scores = self._ratio_bound(search, scores)
        if (bound := search.bound) is not None:
            scale = 1.0 if search.refuted else scores.sizes[0]
            self._weights = scale * bound.weights / scores.sizes
            proof = Proof(
                scale * bound.limit, self._weights.sum(axis=0)[1:], scale * bound.potential, bound.ranks
            )
        status = Status.MET if search.holds else Status.INFEASIBLE if search.refuted else Status.UNDECIDED
        return search.lottery, status, proof

    def _ratio_bound(self, search: RobustSearch, scores: Scores) -> tuple[Bound | None, Scores]:
        """A bound below 0 on `above - level * below`, so no ratio passes that level. Sets `_ratio_gap`.

        That bound is convex and falls with the level. A secant beyond two points thus falls short of its
        root, and is stretched; one between two points passes it.
        """
        ratio, side = self._linear.ratio, 1 if self.goal.maximize else -1
        assert ratio is not None
        spans = Spans(self._adversary, search.lottery)
        value, case = spans.end(ratio.name, side)
        if np.isnan(value):
            return None, scores
        totals, collected = spans.totals(case)
        value, slope = side * value, float(ratio.below @ totals)
        size = max(abs(value), SMALLEST_SIZE * float(np.abs(ratio.above) @ collected) / slope)
        nudge, short, enough = self.tol / 4 * size, None, None
        level = value + nudge
        found: tuple[Bound | None, Scores] = None, scores
        for _ in range(_RATIO_ROUNDS if size else 1):
            own = self.scores(self._linear.at_level(level))
            if not self.budget.remains() or (bound := search.bound_for(own)) is None:
                break
            excess = bound.limit * own.sizes[0]
            if excess <= 0:
                enough, found, self._ratio_gap = (level, excess), (bound, own), (level - value) / (size or 1)
            else:
                if short and short[1] > excess:
                    slope = (short[1] - excess) / (level - short[0])
                short = level, excess
            if short is None:
                break
            if enough is None:
                level += 1.2 * excess / slope + nudge
                continue
            level = short[0] + (enough[0] - short[0]) * short[1] / (short[1] - enough[1]) + nudge
            if enough[0] - level <= (level - value) / 50:
                break
        return found

    def evaluate(self, policy: Lottery, goal: LinearGoal, risk: float) -> Evaluation:
        spans = self._spans = Spans(self._adversary, policy, self._search.known)
        names, own = self.objectives, self.goal
        intervals = np.array([spans.span(name) for name in names]).T
        self._worst = {text: spans.end(text, side) for text, side in spans.sides(own, self.unit).items()}
        totals, collected = intervals.mean(axis=0), np.abs(intervals).min(axis=0)
        for text, (value, case) in self._worst.items():
            above, below = parts_of(text, names)
            if below is None:
                column = names.index(above)
                totals[column], collected[column] = value, abs(value)
                if own.targets:
                    collected[column] = spans.totals(case)[1][column]
        divides = [text for text, (value, _) in self._worst.items() if np.isnan(value)]
        # Each target is judged by its size in its own worst case, which totals by objective cannot give.
        self._shares = [self._share(target) for target in own.targets]
        sizes = self.linear(own, totals).sized_for(totals, collected).sizes
        return Evaluation(
            policy=policy_of_lottery(self.given.nominal, self.models.nominal, policy),
            totals=totals,
            intervals=intervals,
            collected=collected,
            lower=goal.levels + np.array(self._shares) * sizes,
            objection=f"In some case {divides[0]} divides by 0. Add a target above 0 on what it divides by."
            if divides
            else None,
        )

    def _reached(self, target: Target) -> float:
        """Its quantity's worst case, in the user's units."""
        unit = 1.0 if parts_of(target.name, self.objectives)[1] else self.unit
        return unit * self._spans.end(target.name, target.sign)[0]

    def _share(self, target: Target) -> float:
        """Its worst slack, as a share of its size in that case."""
        totals, collected = self._spans.totals(self._spans.end(target.name, target.sign)[1])
        above, below = rows_of(target.name, self.objectives)
        scale = self.unit if below is None else 1 / (below @ totals or 1)
        size = max(abs(target.number), SMALLEST_SIZE * scale * float(np.abs(above) @ collected))
        return float(target.sign * (self._reached(target) - target.number) / (size or 1.0))

    def explain(self, goal: Goal, lead: Candidate[Lottery], evaluation: Evaluation, gap: float | None) -> str:
        missed = -min(self._shares, default=0.0)
        advice = "Ease a target, or narrow the cases." if self.budget.remains() else "Allow more time."
        return (
            f"The best policy found misses a target by {missed:.2g} of its size in its worst case, "
            "but no case "
            f"was found in which every policy does. {advice}"
        )

    def stated(self, result: Result) -> Result:
        spans, goal, names, models = self._spans, self.goal, self.objectives, self.models
        intervals = {text: spans.span(text, self.unit) for text in (*names, *goal.quantities)}
        values = {name: sum(intervals[name]) / 2 for name in names}
        for text, (value, _) in self._worst.items():
            values[spans.key(text)] = value * (1.0 if parts_of(text, names)[1] else self.unit)
        intervals = {text: intervals[text] for text in values}
        shares, relaxed = self._shares, {"at_least": {}, "at_most": {}}  # type: ignore[var-annotated]
        for target, share in zip(goal.targets, shares, strict=True):
            relaxed[target.kind][target.name] = target.number if share >= 0 else self._reached(target)
        worst, bound = {text: case for text, (_, case) in self._worst.items()}, self._search.bound
        cases = Cases(kind=models.kind, worst=worst)
        if isinstance(models, ScenarioModel):
            cases = replace(
                cases, scenarios={text: models.names[int(case[0])] for text, case in worst.items()}
            )
        if isinstance(models, OpposedModel):
            choices = self.given.nominal, models.first_reply, models.reply_action
            cases = replace(
                cases, replies={t: table_of(*choices, c, models.reply_names) for t, c in worst.items()}
            )
        if bound is not None and result.certificate is not None:
            cases = replace(cases, witness=bound.witness, beliefs=bound.beliefs, weights=self._weights)
            if isinstance(models, ScenarioModel) and bound.witness is not None:
                cases = replace(cases, refuting=models.names[int(bound.witness[0])])
        if self._linear.ratio and result.gap is not None:
            result = replace(result, gap=float(self._ratio_gap))
        refused = result.status == Status.INFEASIBLE and np.isfinite(shares).all()
        return replace(
            result,
            values=values,
            intervals=intervals,
            margin=min(shares, default=None),
            prices={},
            relaxed=relaxed if refused else None,
            cases=cases,
        )
