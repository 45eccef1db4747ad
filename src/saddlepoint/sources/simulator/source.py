"""A simulator as a source: whichever learner proposes a policy, fresh episodes check it in the same way."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.sources.simulator.advice import why_not
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.source import Evaluation, Source

P = TypeVar("P")


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Evaluation):
    """A policy under check. More of its episodes can be added at no further risk."""

    evidence: Evidence
    risk: float


class SimulatorSource(Source[P]):
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.objectives, self.criterion = sampler, sampler.objectives, sampler.criterion
        self.risk = sampler.memory.risk

    @property
    def steps(self) -> int:
        return self.sampler.used

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self.sampler.ranges.linear(goal, self.criterion, near)

    def trial(
        self, policy: Policy, evidence: Evidence, goal: LinearGoal, risk: float, guess: Floats | None = None
    ) -> Trial:
        """`guess` stands in for the totals if there were no steps left for an episode."""
        sampler, each = self.sampler, np.eye(len(self.objectives))
        low, high = (sign * sampler.lower(sign * each, evidence, goal, risk) for sign in (1, -1))
        return Trial(
            policy=policy,
            totals=evidence.means if evidence.episodes or guess is None else guess,
            intervals=np.array([low, high]),
            lower=sampler.lower(goal.rows, evidence, goal, risk),
            errors=evidence.errors(each),
            objection=sampler.objection(evidence, goal),
            assumptions=(
                "episodes are independent, and the simulator behaves as the real system does.",
                sampler.ranges.describe(),
                sampler.describe_cut_offs(evidence),
            ),
            evidence=evidence,
            risk=risk,
        )

    def explain(self, goal: Goal, lead: Candidate[P], evaluation: Evaluation, gap: float | None) -> str:
        assert isinstance(evaluation, Trial)
        return why_not(self.sampler, goal, self.linear(goal), evaluation.evidence, evaluation.risk)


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
