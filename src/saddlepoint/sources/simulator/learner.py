"""The default for `learn`: explore, solve the estimate, tighten the targets, and check on fresh episodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import CurvePoint, Result
from saddlepoint.sources.simulator.candidates import Candidate, candidate, tightened
from saddlepoint.sources.simulator.conclusion import Conclusion
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.judge import Judge, Trial
from saddlepoint.sources.simulator.sampler import Sampler, Terms, sampling

# Shares of the budget that have been spent when the estimate is solved. The rest is for checking.
_STAGES = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_STAGES_WITHOUT_TARGETS = (*_STAGES, 0.85)
_FEWEST_EPISODES = 30


def learn_model_based(source: Any, goal: Goal, terms: Terms, earlier: Any) -> Result:
    if earlier is not None and not isinstance(earlier, Experience):
        raise InputError("resume must be a result or the experience of the same method, from a simulator.")
    with sampling(source, goal, terms, earlier) as sampler:
        return _Run(sampler, Judge(sampler, goal)).result()


def _same(one: TablePolicy, other: TablePolicy) -> bool:
    return np.array_equal(one.action, other.action) and np.array_equal(one.probability, other.probability)


class _Run:
    def __init__(self, sampler: Sampler, judge: Judge) -> None:
        self._sampler, self._judge = sampler, judge
        self._conclusion, self._before = Conclusion(sampler, judge), sampler.memory.steps

    def result(self) -> Result:
        sampler, judge, conclusion, weights = self._sampler, self._judge, self._conclusion, None
        total = self._before + sampler.budget
        doubtful = False
        for stage in _STAGES if judge.goal.targets else _STAGES_WITHOUT_TARGETS:
            # Earlier experience counts as exploration, so new targets go straight to the check.
            wanted = int(stage * total) - self._before - sampler.used
            if wanted <= 0 and stage < _STAGES[-1]:
                continue
            self._explore(wanted, weights, evenly=doubtful)
            found = self._solve()
            goal = judge.linear(found.totals)
            weights = goal.direction * found.feasible + found.multipliers @ goal.rows
            if (doubtful := not found.feasible) and (refusal := conclusion.refusal(found)):
                return refusal
            if (
                found.feasible
                and judge.goal.objective is None
                and stage < _STAGES[-1]
                and (trial := self._early_check(found))
            ):
                return conclusion.verdict(found, trial)
        return self._settle(found, weights)

    def _explore(self, steps: int, weights: Floats | None, evenly: bool) -> None:
        """But keep back the steps of a few whole episodes, without which nothing can be checked."""
        sampler = self._sampler
        explore(
            sampler, min(steps, sampler.left - min(3 * sampler.length, sampler.budget // 2)), weights, evenly
        )

    def _solve(self, room: Floats | None = None) -> Candidate:
        sampler, goal = self._sampler, self._judge.linear()
        found = candidate(sampler, goal if room is None else tightened(goal, room))
        if (
            room is None
            and not found.outcome.optimised
            and not np.array_equal(self._judge.linear(found.totals).sizes, goal.sizes)
        ):
            found = candidate(
                sampler, self._judge.linear(found.totals)
            )  # A ratio's size depends on the policy.
        values = dict(zip(sampler.objectives, (sampler.unit * found.totals).tolist(), strict=True))
        self._conclusion.curve.append(CurvePoint(sampler.memory.steps, values))
        return found

    def _early_check(self, found: Candidate) -> Trial | None:
        """Without an objective there is nothing more to gain once the targets are shown to hold."""
        judge, steps = self._judge, self._sampler.used // 2
        if (
            steps < _FEWEST_EPISODES * self._sampler.typical
            or judge.linear(found.totals).margin(found.totals) < 0.02
        ):
            return None
        trial = judge.try_out(found.policy, steps)
        self._pursue(trial, 0.8)
        return trial if judge.holds(trial) else None

    def _settle(self, found: Candidate, weights: Floats | None) -> Result:
        """Check the estimate's best policy. If it is too near a target, ask for the room that shows."""
        sampler, judge, conclusion = self._sampler, self._judge, self._conclusion
        if not found.feasible and judge.linear(found.totals).margin(found.totals) < -0.02:
            # Only more exploration can prove that, or find the policy that was missed.
            self._explore(int(0.85 * sampler.left), weights, evenly=True)
            found = self._solve()
            if not found.feasible and (refusal := conclusion.refusal(found)):
                return refusal
        trial = judge.try_out(found.policy, sampler.left // 8 if judge.goal.targets else sampler.left)
        room = None
        for share, caution in ((0.3, 1.5), (1.0, 2.0)):
            self._pursue(trial)
            if judge.holds(trial) or not trial.evidence.episodes or self._spare < trial.evidence.steps:
                break
            found = self._solve(room := self._room(found, trial, caution))
            trial = judge.try_out(found.policy, int(share * sampler.left))
        if not judge.holds(trial):
            judge.go_on(trial, sampler.left)
        elif judge.goal.objective is not None:
            found, trial = self._improved(found, trial, weights, room)
        return conclusion.verdict(found, trial)

    @property
    def _spare(self) -> int:
        """The steps in which a check can still begin an episode."""
        return self._sampler.left - self._sampler.length

    def _improved(
        self, found: Candidate, trial: Trial, weights: Floats | None, room: Floats | None
    ) -> tuple[Candidate, Trial]:
        """Spend what a trial that holds has left on a better policy, or else on narrower intervals."""
        sampler, judge = self._sampler, self._judge
        if (steps := self._spare - 2 * int(trial.evidence.steps)) > 0:
            explore(sampler, steps, weights)
            other, direction = self._solve(room), judge.linear().direction
            if not _same(other.policy, trial.policy):
                rival = judge.try_out(other.policy, sampler.left)
                gain = direction @ (rival.evidence.means - trial.evidence.means)
                better = judge.holds(rival) and gain > -2 * trial.evidence.errors(direction[None])[0]
                return (other, rival) if better else (found, trial)
        longer = replace(trial)
        judge.go_on(longer, sampler.left)
        return found, longer if judge.holds(longer) else trial

    def _pursue(self, trial: Trial, share: float = 1.0) -> None:
        """Go on with a trial for as long as a `share` of the steps that are left promises to settle it."""
        sampler, judge = self._sampler, self._judge
        while not judge.holds(trial) and judge.holds(trial, trial.evidence.steps + share * sampler.left):
            before = sampler.used
            judge.go_on(trial, max(int(trial.evidence.steps) // 4, sampler.length))
            if sampler.used == before:
                break

    def _room(self, found: Candidate, trial: Trial, caution: float) -> Floats:
        """(m,) by how much the estimate must clear each target for the steps left to show that it holds."""
        sampler, judge, rows = self._sampler, self._judge, self._judge.linear().rows
        coming = trial.evidence.over(0.8 * sampler.left)
        width = rows @ coming.means - judge.lower(rows, coming, judge.risk(sampler.memory.checks + 1))
        # The estimate flatters the policy that was chosen on it, by about as much as the trial shows.
        flattery, error = rows @ (found.totals - trial.evidence.means), trial.evidence.errors(rows)
        flattery = np.where(np.abs(flattery) > 2 * error, flattery, flattery.clip(0) / 2)
        return np.where(
            np.isfinite(width), flattery + 1.05 * width + caution * coming.errors(rows) + error, 0
        )
