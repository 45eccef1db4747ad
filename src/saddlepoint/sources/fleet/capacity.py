"""A fleet under a capacity: bounded by the same limits in expectation, and evaluated by simulation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.planning.evaluation import policy_of
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.capacity import Capacity
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.step_targets import StepColumns, step_name
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.intervals import EpisodeRanges
from saddlepoint.sources.fleet.runs import affordable, simulate
from saddlepoint.sources.fleet.source import HorizonFleet, for_each_unit
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.risk import RiskAccount, by_end
from saddlepoint.targets.source import Evaluation, Source

Expected = HorizonFleet | KnownModel

_EPISODES, _WORK = 20_000, 8e8
# Under a discount, steps that count less than this are bounded and not simulated.
_NEGLIGIBLE = 1e-4
_PILOTS = 6


@dataclass(frozen=True)
class Sampling:
    confidence: float
    episodes: int | None
    rng: np.random.Generator
    budget: Budget


def simulated_columns(fleet: Fleet, goal: Goal) -> StepColumns:
    steps = fleet.horizon or int(fleet.criterion.steps_until(_NEGLIGIBLE))
    unit = fleet.criterion.unit(goal.per_step)
    return StepColumns.of(goal.quantities, fleet.objectives, fleet.criterion, unit, steps)


def sampled(
    fleet: Fleet, policy: WorkListPolicy, columns: StepColumns, rows: Floats, risk: float, sampling: Sampling
) -> Evaluation:
    """Intervals that give most of the `risk` to lower bounds on `rows @ totals`."""
    episodes = sampling.episodes or affordable(fleet, columns.steps, _WORK, _EPISODES)
    totals = simulate(fleet, policy, columns, episodes, sampling.rng, True, sampling.budget)
    intervals = EpisodeRanges.of(fleet, columns, policy.capacity).intervals(totals, by_end(rows, risk))
    errors = totals.std(axis=0) / np.sqrt(len(totals))
    return Evaluation(
        policy=policy, totals=totals.mean(axis=0).clip(*intervals), intervals=intervals, errors=errors
    )


class CapacitySource(Source[WorkListPolicy], Chooser[WorkListPolicy]):
    """`goal` has the capacity's targets in expectation. `expected` gives the exact source for such a goal."""

    method = "work list"

    def __init__(
        self,
        fleet: Fleet,
        goal: Goal,
        capacity: Capacity,
        expected: Callable[[Goal], Expected],
        sampling: Sampling,
    ) -> None:
        self.fleet, self.goal, self.capacity, self.sampling = fleet, goal, capacity, sampling
        self._expected_for, self._expected = expected, expected(goal)
        self.objectives, self.criterion = self._expected.objectives, fleet.criterion
        self.risk, self.columns = RiskAccount(sampling.confidence), simulated_columns(fleet, goal)
        self._unit, implied = (
            fleet.criterion.unit(goal.per_step),
            capacity.in_expectation(fleet, goal.per_step),
        )
        # The targets that the capacity keeps by itself.
        self._kept = np.array(
            [each.sign < 0 and each.number == implied.get(each.name) for each in goal.targets]
        )
        self._episodes = sampling.episodes or affordable(fleet, self.columns.steps, _WORK, _EPISODES)

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._expected.linear(goal, near)

    def oracle(self, goal: Goal) -> Chooser[WorkListPolicy]:
        return self

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[WorkListPolicy]:
        return self._lead

    @cached_property
    def _relaxed(self) -> Candidate[Any]:
        return self._expected.oracle(self.goal).choose()

    @cached_property
    def _lead(self) -> Candidate[WorkListPolicy]:
        return replace(self._relaxed, realise=self._tuned)

    def narrow(self, candidate: Candidate[WorkListPolicy]) -> Proof | None:
        return self._expected.oracle(self.goal).narrow(self._relaxed)

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        self.proof = self._expected.upper_bound(goal, weights, risk)
        return self.proof

    proof: Proof | None = None  # the latest

    @property
    def _watched(self) -> Floats:
        linear = self.linear(self.goal)
        return np.vstack([linear.direction, linear.rows[~self._kept]])

    def _tuned(self) -> WorkListPolicy:
        """Tightens the plan's other targets until short runs foresee that the check will pass."""
        policy, goal, sampling = self._work_list(self._expected, self._relaxed), self.goal, self.sampling
        if self._kept.all() or self._relaxed.status != Status.MET:
            return policy
        ranges, risks = (
            EpisodeRanges.of(self.fleet, self.columns, self.capacity),
            by_end(self._watched, 1 - sampling.confidence),
        )
        for attempt in range(_PILOTS):
            totals = simulate(
                self.fleet, policy, self.columns, max(self._episodes // 10, 25), sampling.rng, True
            )
            doubt = np.outer([-2, 2], totals.std(axis=0) / np.sqrt(len(totals)))
            foreseen = self._unit * (ranges.intervals(totals, risks, self._episodes / len(totals)) + doubt)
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

    def _work_list(self, source: Expected, found: Candidate[Any], goal: Goal | None = None) -> WorkListPolicy:
        fleet, pairs, linear = self.fleet, self.fleet.stacked.pairs, source.linear(goal or self.goal)
        multipliers = np.zeros(len(linear.levels)) if found.proof is None else found.proof.multipliers
        weights = linear.direction * found.optimised + multipliers @ linear.rows
        paying = {
            each.name: weight
            for each, weight, kept in zip(self.goal.targets, multipliers, self._kept, strict=True)
            if kept
        }
        if isinstance(source, HorizonFleet):
            steps = self.columns.steps
            plan = found.policy
            by_step, later = (
                self.columns.weights(weights),
                source.oracle(self.goal).oracle.values(weights, steps + 1)[1:],
            )
            names = [[step_name(name, step) for name in self.capacity.names] for step in range(steps)]
            prices = np.array([[paying.get(name, 0.0) for name in each] for each in names]) / self._unit
        else:
            plan = for_each_unit(fleet, policy_of(source.model, found.policy))
            potential = found.proof.potential if found.proof else None
            later = (
                np.zeros((1, pairs.n_states))
                if potential is None
                else fleet.discount * potential[None] / len(fleet)
            )
            by_step, prices = (
                weights[None],
                np.array([[paying.get(name, 0.0) for name in self.capacity.names]]),
            )
        scores = np.array(
            [
                pairs.weighted(own) + pairs.transitions @ values
                for own, values in zip(by_step, later, strict=False)
            ]
        )
        scores -= np.maximum.reduceat(scores, pairs.first_pair[:-1], axis=1)[:, pairs.state]
        return WorkListPolicy(plan, self.capacity, pairs.first_pair, pairs.action, scores, prices)

    def evaluate(self, policy: WorkListPolicy, goal: LinearGoal, risk: float) -> Evaluation:
        found = sampled(self.fleet, policy, self.columns, self._watched, risk, self.sampling)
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
