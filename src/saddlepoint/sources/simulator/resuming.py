"""A resumed run goes on with the check that the earlier one left open, and learns only if that fails."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.seeds import seeded
from saddlepoint.results.result import Result, Status
from saddlepoint.sources.simulator.open_check import OpenCheck
from saddlepoint.sources.simulator.source import GivenPolicy, SimulatorSource, Trial
from saddlepoint.targets.certify import certify
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.source import Details, Evaluation

_UNCHANGED = ("state_values", "q_values", "curve", "form")  # by more episodes of the same policy
_NEAR = 4  # a check that lacks at most this many times its steps is worth steps that cannot finish it


def in_earlier_order(goal: Goal, experience: Any) -> Goal:
    """Stakes and Q-values are kept by the position of a target, which a user need not repeat."""
    check = getattr(experience, "open_check", None)
    earlier = check.goal if check else getattr(experience, "goal", None)
    if earlier and set(earlier.targets) == set(goal.targets):
        return replace(goal, targets=earlier.targets)
    return goal


def resumed(goal: Goal, learning: SimulatorSource[Any], experience: Any, before: Result | None) -> Result:
    """`certify`, for a run that goes on from `experience`. `before` is the result that held it."""
    sampler, check = learning.sampler, getattr(experience, "open_check", None)
    if check is None or not _suits(check, goal, learning):
        return certify(goal, learning)
    unchanged = {name: getattr(before, name) for name in _UNCHANGED if before}
    begun, result = sampler.used, replace(certify(goal, _Reopened(learning, check)), **unchanged)
    if (check := result.experience.open_check) is None or not learning.can_learn(sampler.left):
        return result
    if sampler.left < check.length and _needed(check, learning) < np.inf:
        return result
    spent, checks = sampler.used - begun, sampler.memory.checks
    sampler.budget, sampler.used = sampler.budget - spent, begun  # A learner shares out a budget of its own.
    result = certify(goal, learning)
    if result.status == Status.UNDECIDED and (
        checks == sampler.memory.checks or _is_better(check, result.experience.open_check, learning)
    ):
        sampler.budget = sampler.used
        result = replace(certify(goal, _Reopened(learning, check)), **unchanged)
    return replace(result, steps=spent + sampler.used)


def _is_better(old: OpenCheck, new: OpenCheck | None, learning: SimulatorSource[Any]) -> bool:
    """Nearer to being settled, or so much longer that a narrower range would settle it first."""
    if new is None or learning.linear(old.goal).margin(old.evidence.means) < 0:
        return False
    return old.evidence.steps > 2 * new.evidence.steps or _needed(old, learning) < _needed(new, learning)


def _suits(check: OpenCheck, goal: Goal, learning: SimulatorSource[Any]) -> bool:
    """Whether `check` asked this question, on no assumption that this run lacks."""
    sampler = learning.sampler
    asked = goal, Criterion(sampler.discount, sampler.limit), learning.form
    return (
        learning.continues
        and (check.goal, check.criterion, check.form) == asked
        and (sampler.rules.rejoining or not check.spliced)
    )


def _needed(check: OpenCheck, learning: SimulatorSource[Any]) -> float:
    risk = check.share * (1 - learning.risk.confidence)
    return learning.sampler.steps_to_settle(check.evidence, learning.linear(check.goal), risk)


class _Reopened(GivenPolicy):
    """An earlier run's check, judged by the ranges now known, and continued while that is promising."""

    def __init__(self, learning: SimulatorSource[Any], check: OpenCheck) -> None:
        super().__init__(sampler := learning.sampler)
        self.method, self.form, self.policy = learning.method, learning.form, check.policy
        self._learning = learning
        if check.evidence.extremes is not None:
            sampler.ranges.check_totals(check.evidence.extremes)
        if check.was_judged_otherwise(sampler.ranges):  # Other bets on the same episodes are another test.
            check = replace(check, share=self.risk.draw() / (1 - self.risk.confidence))
            sampler.memory.count_checks()
        self._check = check
        self.risk = RiskAccount(self.risk.confidence)  # Its risk has been drawn.
        sampler.rules.spliced |= check.spliced
        # Not every learner's experience grows with a check, and the same seed must give new episodes.
        sampler.rng = seeded(int(sampler.rng.integers(2**63)), int(check.evidence.episodes))

    def evaluate(self, policy: Policy, goal: LinearGoal, risk: float) -> Trial:
        sampler, evidence, length = self.sampler, self._check.evidence, self._check.length
        risk, patient = self._check.share * (1 - self.risk.confidence), sampler.patient(goal)
        while sampler.left >= length and (sampler.ranges.trusting or not patient):
            needed = sampler.steps_to_settle(evidence, goal, risk)
            near = sampler.left < evidence.steps and needed <= _NEAR * evidence.steps
            if not (needed or patient) or not (needed <= sampler.left or near):
                break
            steps = sampler.left if patient else max(min(needed / 2, evidence.steps), sampler.typical, 1)
            evidence = sampler.check(policy, int(steps), evidence, length)
            patient = sampler.patient(goal)  # A reward may have passed its declared range.
        return self._learning.vetted(self.trial(policy, evidence, goal, risk))

    def details(self, goal: Goal, chosen: Candidate[Policy], evaluation: Evaluation) -> Details:
        check = self.open_check(goal, evaluation)
        if check is not None:
            ends = np.where(np.isfinite(check.ends).any(axis=0), check.ends, self._check.ends)
            check = replace(check, length=self._check.length, ends=ends)
        kept: Any = self.sampler.keepsake()
        return {"experience": replace(kept, open_check=check)}
