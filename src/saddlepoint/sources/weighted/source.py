"""A log with propensities as a source. Its first episodes choose a policy, and the others check it."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.weighted.judge import Judge
from saddlepoint.sources.weighted.outcomes import OutcomeModel
from saddlepoint.sources.weighted.scores import Acting, BettingPlan, estimates
from saddlepoint.sources.weighted.straying import STRAYS, best_within
from saddlepoint.targets.choosers import Candidate, Chooser, GameChooser
from saddlepoint.targets.play import Outcome
from saddlepoint.targets.risk import RiskAccount, by_end
from saddlepoint.targets.source import Evaluation, Forecast, Source

_CHOOSING_SHARE, _MOST_CHOOSING_ROWS = 0.3, 200_000


class _Near(Oracle[Floats]):
    """Best responses among the policies (C, A) that stray no further than this from the log's habits."""

    def __init__(self, model: OutcomeModel, comparison: Comparison, stray: float) -> None:
        self._model, self._comparison, self._stray = model, comparison, stray

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Floats]:
        model = self._model
        chances = best_within(self._stray, model.habit, model.values @ weights[: self._comparison.size])
        totals = self._comparison.joined(model.totals(chances), model.behaviour)
        return Response(chances, totals, float(weights @ totals))


class _Blending(GameChooser[Floats, Floats]):
    def realise(self, goal: LinearGoal, outcome: Outcome[Floats]) -> Floats:
        chances = np.sum([share * response.policy for share, response in outcome.members], axis=0)
        return chances / chances.sum(axis=1, keepdims=True)


class WeightedLog(Source[Floats]):
    """Its policies are chances (C, A) by the cells of its model."""

    method = "log"
    cautions = (1.0, 3.0)

    def __init__(self, setting: Setting, goal: Goal, quantities: Sequence[str] = ()) -> None:
        self.setting, self.criterion = setting, setting.criterion
        self.comparison = Comparison(setting.ranges, [*goal.quantities, *quantities])
        self.objectives, self.judge = self.comparison.objectives, Judge(setting, self.comparison)
        linear = self.linear(goal)
        retrying = goal.objective and goal.targets and not self.comparison.advice(linear.rows)
        self.risk = RiskAccount(setting.confidence, 0.0, 1 + bool(retrying))
        self.assumed = self.judge.assumed
        direction = (
            linear.direction if linear.ratio is None else abs(linear.ratio.above) + abs(linear.ratio.below)
        )
        weights = np.vstack(self.comparison.parted(np.vstack([direction, linear.rows])))
        self._watched = np.abs(weights).sum(axis=0) > 0
        self._oracles: dict[Goal, list[Chooser[Floats]]] = {}
        self._forecasts: dict[Candidate[Floats], Forecast] = {}

    @property
    def steps(self) -> int:
        return self.setting.log.rows

    @property
    def can_evaluate(self) -> bool:
        return super().can_evaluate and not self.judge.objection

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self.comparison.linear(goal, self.criterion, near)

    @cached_property
    def _model(self) -> OutcomeModel:
        report("choosing a policy")
        episodes = self.judge.episodes
        count = min(
            _CHOOSING_SHARE * len(episodes), int(np.searchsorted(episodes.edges, _MOST_CHOOSING_ROWS))
        )
        return OutcomeModel(episodes, max(1, int(count)), self._watched)

    @property
    def _checking(self) -> slice:
        return slice(self._model.count, len(self.judge.episodes))

    def oracle(self, goal: Goal) -> Chooser[Floats]:
        return self.cautious_oracles(goal)[0]

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Floats]]:
        if goal not in self._oracles:
            model, linear = self._model, self.linear(goal)
            widest = 1 / model.habit[model.habit > 0].min()
            oracles: list[Chooser[Floats]] = [
                _Blending(
                    _Near(model, self.comparison, stray), lambda near: self.linear(goal, near), Budget()
                )
                for stray in STRAYS
                if stray < widest or stray == math.inf
            ]
            if not goal.targets:
                oracles = [max(oracles, key=lambda oracle: self._assured(oracle.choose(), linear))]
            self._oracles[goal] = oracles
        return self._oracles[goal]

    def _assured(self, candidate: Candidate[Floats], goal: LinearGoal) -> float:
        """The objective, less a standard error of its check."""
        direction = goal.at_ratio_of(candidate.totals).direction
        scores = self._estimates(candidate.policy) @ direction[: self.comparison.size]
        error = scores.std() / math.sqrt(self._checking.stop - self._checking.start)
        return (
            float(direction @ candidate.totals - error) if goal.ratio is None else float(candidate.earned[0])
        )

    def _estimates(self, chances: Floats) -> Floats:
        """On the choosing episodes."""
        model = self._model
        return estimates(self.judge.episodes, Acting(chances, model.cell), model, slice(0, model.count))

    def _risks(self, goal: LinearGoal, risk: float) -> tuple[Floats, float]:
        """In the order that the judge takes them, and that of a bound which a target needs."""
        joint = np.count_nonzero(goal.rows, axis=1) > 1
        # A row that combines several counts as one more objective, whose low end gets the risk of both.
        ends, size = by_end(block_diag(goal.rows[~joint], np.eye(joint.sum())), risk), len(self.objectives)
        risks = np.append(ends[:, :size], ends[:, size:].sum(axis=0))
        return risks, float(risks.max())

    def _plans(
        self, chances: Floats, goal: LinearGoal, risk: float, past: slice, count: float
    ) -> list[BettingPlan]:
        acting, log_risk = Acting(chances, self._model.cell), math.log(self._risks(goal, risk)[1])
        return [self.judge.scorer(row).plan(acting, self._model, past, count, log_risk) for row in goal.rows]

    def forecast(self, candidate: Candidate[Floats], goal: LinearGoal, risk: float) -> Forecast | None:
        if self.comparison.advice(goal.rows):
            return None
        if candidate not in self._forecasts:
            model, count = self._model, self._checking.stop - self._checking.start
            plans = self._plans(candidate.policy, goal, risk, slice(0, model.count), count)
            width, noise = np.array([(plan.width, plan.noise) for plan in plans]).T
            if self.judge.episodes.step.any():
                # The model is right only near the logged behaviour. Weights show if it hopes for too much.
                each = self._estimates(candidate.policy) @ goal.rows[:, : self.comparison.size].T
                hoped = goal.rows[:, : self.comparison.size] @ candidate.totals[: self.comparison.size]
                width = width + (hoped - each.mean(axis=0) - each.std(axis=0) / math.sqrt(len(each))).clip(0)
            # The choosing episodes err as well as those that check.
            self._forecasts[candidate] = Forecast(width, noise * math.sqrt(1 + count / model.count))
        return self._forecasts[candidate]

    def evaluate(self, policy: Floats, goal: LinearGoal, risk: float) -> Evaluation:
        report("checking the policy")
        model, self._risk = self._model, risk
        acting, stages = Acting(policy, model.cell), [(model, self._checking)]
        risks = self._risks(goal, risk)[0]
        return self.judge.evaluation(model.policy(policy), acting, stages, goal.rows, risks, self._watched)

    def explain(self, goal: Goal, lead: Candidate[Floats], evaluation: Evaluation, gap: float | None) -> str:
        linear = self.linear(goal)
        short = np.flatnonzero(evaluation.shown(linear) < 0)
        if lacking := self.comparison.advice(linear.rows[short]):
            return advice.estimates_only(linear, evaluation, lacking + advice.single_steps(self.setting))
        growth = self._growth(self._oracles[goal][0].choose(optimise=False).policy, goal)
        return (
            advice.doubts(self, goal, evaluation)
            + advice.more_rows(self.setting.log, growth)
            + advice.cut_off(self.judge.episodes, linear, evaluation, self.comparison.parted(linear.rows))
            + advice.more_digits(self.judge.episodes.rounding, self._model.chance)
            + advice.with_propensities(self.setting, bool(self.judge.episodes.step.any()))
        )

    def _growth(self, chances: Floats, asked: Goal) -> advice.Growth:
        """How many times its size the log must be to show that the targets hold, by the estimates."""
        goal, episodes, model, part = self.linear(asked), self.judge.episodes, self._model, self._checking
        if self.comparison.advice(goal.rows):
            return advice.Growth()
        each = estimates(episodes, Acting(chances, model.cell), model, part)
        totals = self.comparison.joined(each.mean(axis=0), episodes.behaviour[0])
        flattered = totals
        if not episodes.step.any():
            whole = OutcomeModel(episodes, min(len(episodes), _MOST_CHOOSING_ROWS), self._watched)
            near = _Near(whole, self.comparison, math.inf)
            best = _Blending(near, lambda totals: self.linear(asked, totals), Budget())
            # Not the model's own totals, which are shrunk, and so understate what more rows could find.
            acting = Acting(best.choose(optimise=False).policy, whole.cell)
            scores = estimates(episodes, acting, whole, slice(0, len(episodes)))
            flattered = self.comparison.joined(scores.mean(axis=0), episodes.behaviour[0])

        def plans(count: float) -> list[BettingPlan]:
            return self._plans(chances, goal, self._risk, part, count)

        return advice.needed_growth(
            goal.rows @ totals - goal.levels,
            np.array([plan.noise for plan in plans(len(episodes))]),
            goal.rows @ (flattered - totals),
            lambda growth: np.array([plan.width for plan in plans(growth * len(each))]),
        )
