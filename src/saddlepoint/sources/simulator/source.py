"""A simulator as a source: whichever learner proposes a policy, fresh episodes check it in the same way."""

import logging
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.sources.simulator.advice import why_not
from saddlepoint.sources.simulator.beyond_limit import beyond_limit
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.open_check import OpenCheck, ends_of
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Evaluation, Forecast, Source

P = TypeVar("P")

_LONG_RUN = 50_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Evaluation):
    """A policy under check. More of its episodes can be added at no further risk."""

    evidence: Evidence
    risk: float


class SimulatorSource(Source[P]):
    continues = True  # whether a resumed run can go on with its check
    form: str | None = None  # what its policies are held to

    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.objectives, self.criterion = sampler, sampler.objectives, sampler.criterion
        self.risk, self.assumed = sampler.memory.risk, sampler.assumed

    @property
    def steps(self) -> int:
        return self.sampler.used

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self.sampler.ranges.linear(goal, self.criterion, near)

    def announce(self, goal: Goal) -> None:
        """Say before a long run if it cannot end in a verdict."""
        advice = self.sampler.ranges.advice(self.linear(goal).rows, seen=False)
        if advice and self.sampler.budget >= _LONG_RUN:
            logging.getLogger("saddlepoint").warning(
                f"saddlepoint: this run will give a policy and estimates, but no verdict. {advice}"
            )

    def open_check(self, goal: Goal, evaluation: Evaluation) -> OpenCheck | None:
        """What a resumed run needs to go on with this check, if it has begun and settled nothing."""
        assert isinstance(evaluation, Trial)
        if not self.continues or evaluation.objection or evaluation.holds(self.linear(goal)):
            return None
        sampler = self.sampler
        return OpenCheck(
            goal=goal,
            criterion=Criterion(sampler.discount, sampler.limit),
            policy=evaluation.policy,
            evidence=evaluation.evidence,
            share=evaluation.risk / (1 - self.risk.confidence),
            spliced=sampler.rules.spliced,
            length=sampler.length,
            ends=ends_of(sampler.ranges),
            form=self.form,
        )

    def can_learn(self, steps: int) -> bool:
        return True

    def vetted(self, trial: Trial) -> Trial:
        """With what this run's steps say against the assumptions."""
        return trial

    def foreseen(
        self, believed: Floats, seen: Evidence, steps: float, goal: LinearGoal, risk: float
    ) -> Forecast:
        """For a check of `steps` steps, by the episodes `seen` of a policy with the `believed` totals."""
        coming, rows = seen.over(steps), goal.rows
        width = rows @ coming.means - self.sampler.lower(coming, goal, risk, self.sampler.patient(goal))
        # The optimiser's curse: the estimate overrates the policy that was chosen on it.
        curse, error = rows @ (believed - seen.means), seen.errors(rows)
        curse = np.where(np.abs(curse) > 2 * error, curse, curse.clip(0) / 2)
        bounded = np.isfinite(width)
        return Forecast(np.where(bounded, curse + 1.05 * width + error, 0), bounded * coming.errors(rows))

    def trial(
        self, policy: Policy, evidence: Evidence, goal: LinearGoal, risk: float, guess: Floats | None = None
    ) -> Trial:
        """`guess` stands in for the totals if there were no steps left for an episode."""
        sampler, each = self.sampler, np.eye(len(self.objectives))
        intervals, lower = sampler.bounds(evidence, goal, risk)
        if sampler.model and sampler.rules.limit_is_ours:
            rest = beyond_limit(sampler.model.changed(criterion=self.criterion), policy, sampler.length)
            intervals, lower = intervals + rest, lower + spanned(goal.rows, rest)[0]
        return Trial(
            policy=policy,
            totals=evidence.means if evidence.episodes or guess is None else guess,
            intervals=intervals,
            lower=lower,
            errors=evidence.errors(each),
            objection=sampler.objection(evidence, goal),
            assumptions=(
                "episodes are independent, and the simulator behaves as the real system does.",
                sampler.ranges.describe(),
                sampler.rules.describe(evidence),
            ),
            evidence=evidence,
            risk=risk,
        )

    def explain(self, goal: Goal, lead: Candidate[P], evaluation: Evaluation, gap: float | None) -> str:
        assert isinstance(evaluation, Trial)
        evidence, risk = evaluation.evidence, evaluation.risk
        return why_not(self.sampler, goal, self.linear(goal), evidence, risk, self.continues)


@dataclass(frozen=True)
class _Only(Chooser[Policy]):
    candidate: Candidate[Policy]

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Policy]:
        return self.candidate


class GivenPolicy(SimulatorSource[Policy]):
    """There is nothing to choose, so all steps that are left go to checking `policy`."""

    method = "given"
    policy: Policy

    def oracle(self, goal: Goal) -> Chooser[Policy]:
        totals, earned = np.zeros(len(self.objectives)), np.append(0, self.linear(goal).levels)
        return _Only(Candidate(Status.MET, totals, earned, lambda: self.policy))

    @property
    def can_evaluate(self) -> bool:
        return False

    def evaluate(self, policy: Policy, goal: LinearGoal, risk: float) -> Trial:
        return self.trial(policy, self.sampler.check(policy, self.sampler.left), goal, risk)
