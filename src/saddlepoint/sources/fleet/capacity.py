"""A fleet under a capacity: bounded by the same limits in expectation, and evaluated by simulation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.step_targets import in_steps, step_name
from saddlepoint.results.result import Status
from saddlepoint.sources.fleet.backlog import backlog_bound, priced_by_step
from saddlepoint.sources.fleet.intervals import EpisodeRanges
from saddlepoint.sources.fleet.ranked import work_list
from saddlepoint.sources.fleet.runs import Sampling, simulate
from saddlepoint.sources.fleet.source import ExpectedFleet
from saddlepoint.sources.fleet.window import Window, window_of
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.risk import RiskAccount, by_end
from saddlepoint.targets.source import Evaluation, Source

_PILOTS = 6
_ASSUMED = {"average": ("that runs settle",), "total": ("that runs end in time",)}


def sampled(
    fleet: Fleet, policy: WorkListPolicy, window: Window, rows: Floats, risk: float, sampling: Sampling
) -> Evaluation:
    """Intervals that give most of the `risk` to lower bounds on `rows @ totals`."""
    columns = window.columns
    episodes = (
        sampling.pilot(fleet, columns.steps) if window.objection else sampling.full(fleet, columns.steps)
    )
    totals = simulate(fleet, policy, columns, episodes, sampling.rng, True, sampling.budget)
    intervals = EpisodeRanges.of(fleet, columns, policy).intervals(totals, by_end(rows, risk))
    return Evaluation(
        policy=replace(policy, steps=columns.steps) if window.assumptions else policy,
        totals=totals.mean(axis=0).clip(*intervals),
        intervals=intervals + np.array([[-1], [1]]) * window.drift,
        errors=totals.std(axis=0) / np.sqrt(len(totals)),
        assumptions=window.assumptions,
        objection=window.objection,
        runaway=window.runaway,
    )


class CapacitySource(Source[WorkListPolicy], Chooser[WorkListPolicy]):
    """`goal` has the capacity's targets in expectation. `expected` gives the exact source for such a goal."""

    method = "work list"
    _priced_steps = 0
    _windowed: tuple[WorkListPolicy, Window] | None = None

    def __init__(
        self,
        fleet: Fleet,
        goal: Goal,
        capacity: Capacity,
        expected: Callable[[Goal], ExpectedFleet],
        sampling: Sampling,
    ) -> None:
        self.fleet, self.goal, self.capacity, self.sampling = fleet, goal, capacity, sampling
        self._expected_for, self._expected = expected, expected(goal)
        self.objectives, self.criterion = self._expected.objectives, fleet.criterion
        self.risk, self.assumed = RiskAccount(sampling.confidence), _ASSUMED.get(fleet.criterion.kind, ())
        self._unit, implied = (
            fleet.criterion.unit(goal.per_step),
            capacity.in_expectation(fleet.criterion, fleet.objectives, goal.per_step),
        )
        # The targets that the capacity keeps by itself.
        self._kept = np.array(
            [each.sign < 0 and each.number == implied.get(each.name) for each in goal.targets], np.bool_
        )

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._expected.linear(goal, near)

    def oracle(self, goal: Goal) -> Chooser[WorkListPolicy]:
        return self

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[WorkListPolicy]:
        return self._lead

    @cached_property
    def _relaxed(self) -> Candidate[FleetPolicy]:
        return self._expected.oracle(self.goal).choose()

    @cached_property
    def _lead(self) -> Candidate[WorkListPolicy]:
        relaxed: Candidate[Any] = self._relaxed
        return replace(relaxed, realise=self._tuned)

    def narrow(self, candidate: Candidate[WorkListPolicy]) -> Proof | None:
        return self._expected.oracle(self.goal).narrow(self._relaxed)

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        self.proof = proof = self._expected.upper_bound(goal, weights, risk)
        if proof is not None and goal.has_objective and self._lead.policy.open_ended:
            gained = backlog_bound(
                self.fleet, self._lead.policy, goal.direction + proof.multipliers @ goal.rows, proof
            )
            self.proof = replace(proof, limit=proof.limit + min(gained, 0.0))
        return self.proof

    proof: Proof | None = None  # the latest

    @property
    def _watched(self) -> Floats:
        linear = self.linear(self.goal)
        return np.vstack([linear.direction, linear.rows[~self._kept]])

    def _tuned(self) -> WorkListPolicy:
        """Tightens the plan's other targets until short runs foresee that the check will pass."""
        policy, goal, sampling = (
            self._work_list(self._expected, self._relaxed, self.goal),
            self.goal,
            self.sampling,
        )
        if self._kept.all() or self._relaxed.status != Status.MET:
            return policy
        if (window := self._window(policy)).objection:
            return policy
        columns, risks = window.columns, by_end(self._watched, 1 - sampling.confidence)
        episodes, pilots = sampling.full(self.fleet, columns.steps), sampling.pilot(self.fleet, columns.steps)
        for attempt in range(_PILOTS):
            totals = simulate(self.fleet, policy, columns, pilots, sampling.rng, True)
            doubt = np.outer([-2, 2], totals.std(axis=0) / np.sqrt(len(totals)))
            ranges = EpisodeRanges.of(self.fleet, columns, policy)
            foreseen = self._unit * (ranges.intervals(totals, risks, episodes / len(totals)) + doubt)
            named = dict(zip(self.objectives, map(tuple, foreseen.T), strict=True))
            short = [
                each.sign * (each.number - each.interval(named)[each.sign < 0]) for each in self.goal.targets
            ]
            moves = np.where(self._kept, 0, short).clip(0) * (1.1 + 0.4 * attempt)
            if not moves.any() or not np.isfinite(moves).all() or not sampling.budget.remains():
                break
            for share in (1, 0.5, 0.2):
                moved = zip(goal.targets, (share * moves).tolist(), strict=True)
                tighter = replace(
                    goal,
                    targets=tuple(replace(each, number=each.number + each.sign * by) for each, by in moved),
                )
                source = self._expected_for(tighter)
                if (found := source.oracle(tighter).choose()).status == Status.MET:
                    break
            else:
                break
            policy, goal = self._work_list(source, found, tighter), tighter
        return policy

    def _work_list(self, source: ExpectedFleet, found: Candidate[FleetPolicy], goal: Goal) -> WorkListPolicy:
        fleet, capacity, linear = self.fleet, self.capacity, source.linear(goal)
        multipliers = np.zeros(len(linear.levels)) if found.proof is None else found.proof.multipliers
        weights = linear.direction * found.optimised + multipliers @ linear.rows
        paying = {
            each.name: weight
            for each, weight, kept in zip(goal.targets, multipliers, self._kept, strict=True)
            if kept
        }
        if fleet.horizon:
            names = [[step_name(name, step) for name in capacity.names] for step in range(fleet.horizon)]
        else:
            names = [[in_steps(name, fleet.objectives) for name in capacity.names]]
        prices = np.array([[paying.get(name, 0.0) for name in each] for each in names])
        oracle = source.oracle(goal).oracle
        policy = work_list(
            oracle, found.policy, capacity, weights, prices / (self._unit if fleet.horizon else 1)
        )
        if fleet.criterion.kind != "total":
            return policy
        # Any number of steps gives true prices, so the first work list's serves those for tighter targets.
        self._priced_steps = self._priced_steps or self._window(policy).columns.steps // 2
        return priced_by_step(oracle, policy, weights, self._priced_steps, self.sampling.budget)

    def _window(self, policy: WorkListPolicy) -> Window:
        """Its trial runs are made once for a work list."""
        if self._windowed is None or self._windowed[0] is not policy:
            self._windowed = policy, window_of(self.fleet, policy, self.goal, self.sampling)
        return self._windowed[1]

    def evaluate(self, policy: WorkListPolicy, goal: LinearGoal, risk: float) -> Evaluation:
        found = sampled(self.fleet, policy, self._window(policy), self._watched, risk, self.sampling)
        assert found.intervals is not None
        intervals = found.intervals.copy()
        for row, level in zip(goal.rows[self._kept], goal.levels[self._kept], strict=True):
            intervals[:, row != 0] = np.minimum(intervals[:, row != 0], -level)
        lower = spanned(goal.rows, intervals)[0]
        return replace(found, totals=found.totals.clip(*intervals), intervals=intervals, lower=lower)

    def explain(
        self, goal: Goal, lead: Candidate[WorkListPolicy], evaluation: Evaluation, gap: float | None
    ) -> str:
        linear = self.linear(goal, evaluation.totals)
        row = int(evaluation.shown(linear).argmin())
        if not self.sampling.budget.remains():
            return (
                f"The time limit ran out before the work list was shown to have {goal.targets[row]}. "
                "Allow more time."
            )
        if linear.slacks(evaluation.totals)[row] > 0:
            return (
                f"The work list seems to have {goal.targets[row]}, but its interval is too wide. More "
                "episodes may settle it."
            )
        return (
            f"No work list was found that has {goal.targets[row]}, though the limits in expectation "
            "do not rule "
            "one out. Ease that target, or raise the capacity."
        )
