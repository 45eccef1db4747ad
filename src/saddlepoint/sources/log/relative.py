"""Targets that mention the logged behaviour, for a log that is replayed.

The logged totals get intervals of their own, from the logged episodes. The policy is chosen for the targets
as they would be with those totals at the end that is expected of their bounds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.betting import expected_bound
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.log.risks import FallingRisks
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.source import LogSource
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Evaluation, Forecast, Source

_FOR_LOGGED = 0.3  # the share of the risk


class Baseline:
    """What the logged episodes show of the behaviour that made them."""

    def __init__(self, setting: Setting, comparison: Comparison) -> None:
        if setting.known_start or setting.log.starts.sum() < 2:
            raise InputError(
                "What was logged is known from the log's own episodes, and where they began. Leave out "
                "`start`, and name the column of episodes; or state the target as a number."
            )
        self.episodes, self._comparison = Episodes(setting), comparison
        self.risk = _FOR_LOGGED * (1 - setting.confidence)
        self.log_risk = math.log(self.risk / (2 * len(comparison.columns)))

    def beside(self, evaluation: Evaluation) -> Evaluation:
        """With the logged totals as objectives."""
        comparison, (logged, errors) = self._comparison, self.episodes.behaviour
        intervals = evaluation.intervals
        if intervals is not None:
            risks = np.full((2, len(comparison.columns)), self.log_risk)
            intervals = np.hstack([intervals, self.episodes.logged_intervals(comparison.columns, risks)])
        return replace(
            evaluation,
            totals=comparison.joined(evaluation.totals, logged),
            intervals=intervals,
            errors=None if evaluation.errors is None else comparison.joined(evaluation.errors, errors),
            behaviour=comparison.joined(logged, logged),
        )


class _Shifted(LogSource):
    """With the logged part of each target moved into its number."""

    _final = False

    def __init__(self, setting: Setting, goal: Goal, comparison: Comparison, baseline: Baseline) -> None:
        self._comparison, self._baseline, self.shift = comparison, baseline, np.zeros(len(goal.targets))
        super().__init__(setting, goal)
        episodes, rows = baseline.episodes, comparison.linear(goal, self.criterion).rows
        # Only episodes that check no policy may have a say in it.
        known = episodes.rows[episodes.lasts] < len(self.log.sample) - len(self._replay.sample)
        for at, row in enumerate(comparison.parted(rows)[1]):
            if math.isfinite(worst := episodes.worst(row)) and known.any():
                past = episodes.clearance(row, episodes.lasts[known])
                self.shift[at] = worst + expected_bound(
                    np.array(len(known)), past.mean(), past.var(), baseline.log_risk
                )
            else:
                self.shift[at] = row @ totals(self._split[0].estimate.model, self._split[0].estimate.logged())

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        whole, size = self._comparison.linear(goal, self.criterion), self._comparison.size
        if whole.ratio is not None:
            raise InputError(
                "Beside targets on what was logged, a ratio can be a target but not the objective."
            )
        levels = whole.levels - self.shift
        return replace(whole, direction=whole.direction[:size], rows=whole.rows[:, :size], levels=levels)


class _Beside(Chooser[Strategy]):
    """Its candidates earn the logged part of each target as well."""

    def __init__(self, inner: Chooser[Strategy], source: _Shifted) -> None:
        self._inner, self._shift = inner, np.append(0, source.shift)
        self._made: dict[Candidate[Strategy], Candidate[Strategy]] = {}

    def _moved(self, own: Candidate[Strategy]) -> Candidate[Strategy]:
        return self._made.setdefault(
            own, replace(own, earned=own.earned + self._shift, realise=lambda: own.policy)
        )

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Strategy]:
        return self._moved(self._inner.choose(room, optimise))

    def hedged(self, candidate: Candidate[Strategy]) -> Iterator[Candidate[Strategy]]:
        return map(self._moved, self._inner.hedged(candidate))

    def between(self, safe: Candidate[Strategy], bold: Candidate[Strategy]) -> Iterator[Candidate[Strategy]]:
        return self._inner.between(safe, bold)


class RelativeLog(Source[Strategy]):
    method, cautions = LogSource.method, LogSource.cautions

    def __init__(self, setting: Setting, goal: Goal, comparison: Comparison) -> None:
        self._comparison, self._baseline = comparison, Baseline(setting, comparison)
        self._replayed = _Shifted(setting, goal, comparison, self._baseline)
        self.objectives, self.criterion, self._goal = comparison.objectives, setting.criterion, goal
        self.risk = FallingRisks(setting.confidence, _FOR_LOGGED, self._replayed.risk.most_checks)
        self._replayed.risk, self._oracles = self.risk, list[Chooser[Strategy]]()

    @property
    def steps(self) -> int:
        return self._replayed.steps

    @property
    def can_evaluate(self) -> bool:
        return self._replayed.can_evaluate

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._comparison.linear(goal, self.criterion)

    def oracle(self, goal: Goal) -> Chooser[Strategy]:
        return _Beside(self._replayed.oracle(goal), self._replayed)

    def cautious_oracles(self, goal: Goal) -> Sequence[Chooser[Strategy]]:
        if not self._oracles:
            self._oracles = [_Beside(each, self._replayed) for each in self._replayed.cautious_oracles(goal)]
        return self._oracles

    def forecast(self, candidate: Candidate[Strategy], goal: LinearGoal, risk: float) -> Forecast:
        return self._replayed.forecast(candidate, self._replayed.linear(self._goal), risk)

    def evaluate(self, policy: Strategy, goal: LinearGoal, risk: float) -> Evaluation:
        found = self._baseline.beside(
            self._replayed.evaluate(policy, self._replayed.linear(self._goal), risk)
        )
        self.assumed = self._replayed.assumed
        return found

    def explain(
        self, goal: Goal, lead: Candidate[Strategy], evaluation: Evaluation, gap: float | None
    ) -> str:
        linear = self.linear(goal)
        if lacking := self._comparison.advice(linear.rows[evaluation.shown(linear) < 0]):
            return advice.estimates_only(linear, evaluation, lacking)
        growth = self._replayed.growth(goal)
        return (
            advice.doubts(self, goal, evaluation)
            + advice.more_rows(self._replayed.log, growth)
            + advice.cut_off(
                self._baseline.episodes, linear, evaluation, self._comparison.parted(linear.rows)[1:]
            )
        )
