"""The check on fresh episodes, which gives every learner's policy its verdict in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.results.result import Result, Status, Values
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.sampler import Sampler

# This part of the risk is for bounds on all policies, and the rest for checks of single ones.
CEILING_RISK = 0.25


@dataclass(eq=False)
class Trial:
    """A policy under check. More of its episodes can be added at no further risk."""

    policy: Any
    risk: float  # of each single bound
    evidence: Evidence


class Judge:
    def __init__(self, sampler: Sampler, goal: Goal) -> None:
        self.sampler, self.goal = sampler, goal
        self._ratios = [target for target in goal.targets if target.parts(sampler.objectives)[1]]
        self.linear()  # Refuses an unknown name before any step is spent.

    def linear(self, near: Floats | None = None) -> LinearGoal:
        sampler, ranges = self.sampler, self.sampler.ranges
        self.goal.check_ratios(sampler.objectives, ranges.ends[0])
        return self.goal.linear(sampler.objectives, ranges.largest, sampler.unit, near)

    def risk(self, check: int) -> float:
        """For each bound in the `check`-th trial. Over all trials to come, these sum to the risk."""
        bounds = 2 * len(self.sampler.objectives) + len(self._ratios)
        return (1 - self.sampler.confidence) * (1 - CEILING_RISK) / (check * (check + 1)) / bounds

    def try_out(self, policy: Any, steps: int) -> Trial:
        """Run a policy that was chosen without seeing these episodes."""
        self.sampler.memory.checks += 1
        return Trial(policy, self.risk(self.sampler.memory.checks), self.sampler.check(policy, steps))

    def go_on(self, trial: Trial, steps: int) -> None:
        trial.evidence = self.sampler.check(trial.policy, steps, trial.evidence)

    def lower(self, rows: Floats, evidence: Evidence, risk: float) -> Floats:
        return evidence.lower(rows, self.sampler.ranges, self.sampler.reach(0), risk)

    def holds(self, trial: Trial, steps: float | None = None) -> bool:
        """Whether every target is shown to hold, or would be after `steps` like those so far."""
        goal, evidence = self.linear(), trial.evidence if steps is None else trial.evidence.over(steps)
        whole = evidence.episodes > 0 and not (evidence.unfinished and self.goal.targets)
        return whole and bool(np.all(self.lower(goal.rows, evidence, trial.risk) >= goal.levels))

    def values(self, trial: Trial) -> Values:
        sampler, each = self.sampler, np.eye(len(self.sampler.objectives))
        low, high = (
            sign * sampler.unit * self.lower(sign * each, trial.evidence, trial.risk) + 0.0
            for sign in (1, -1)
        )
        values = Values(
            zip(sampler.objectives, (sampler.unit * trial.evidence.means + 0.0).tolist(), strict=True)
        )
        values.intervals = dict(
            zip(sampler.objectives, zip(low.tolist(), high.tolist(), strict=True), strict=True)
        )
        values.confidence = sampler.confidence
        values.assumptions = (
            "episodes are independent, and the simulator behaves as the real system does.",
            sampler.ranges.describe(),
            self._on_cut_offs(trial.evidence),
        )
        return values

    def _on_cut_offs(self, evidence: Evidence) -> str:
        sampler = self.sampler
        if sampler.limit:
            cut = f", which cut off {evidence.unfinished:,} episodes" if evidence.unfinished else ""
            own = "" if sampler.lifetime[0] == sampler.limit else ", or until the environment cuts them off"
            return f"totals run to at most {sampler.limit:,} steps{cut}{own}."
        rejoined = (
            "a time limit is no end: such an episode goes on from a later visit to the same observation, and "
        )
        return (
            f"{rejoined * sampler.rejoining}what is paid after at most {sampler.length:,} steps is in range."
        )

    def result(self, trial: Trial, method: str, **fields: Any) -> Result:
        """Met or undecided, by the trial alone. `fields` add to that, or overrule it."""
        sampler, values, means = self.sampler, self.values(trial), trial.evidence.means
        met = self.holds(trial)
        found: dict[str, Any] = {
            "status": Status.MET if met else Status.UNDECIDED,
            "closest": trial.policy,
            "reason": None if met else self.why_not(trial),
            "margin": self.linear(means).margin(means) if self.goal.targets else None,
            "assumptions": values.assumptions,
            "steps": sampler.used,
        }
        return Result(
            goal=self.goal,
            values=values,
            intervals=values.intervals,
            method=method,
            criterion=Criterion(sampler.discount, sampler.own_horizon),
            confidence=sampler.confidence,
            **(found | fields),
        )

    def why_not(self, trial: Trial) -> str:
        sampler, goal, evidence = self.sampler, self.linear(), trial.evidence
        if not evidence.episodes:
            return (
                f"No steps were left to check a policy. An episode can take {sampler.length:,}: "
                f"allow about {100 * sampler.length:,} more steps."
            )
        if evidence.unfinished:
            return (
                f"Some episodes had not ended after {sampler.limit:,} steps. Give an episode_limit, "
                "to say how far totals run, or a discount below 1."
            )
        for name in np.array(sampler.objectives)[sampler.ranges.silent & goal.rows.any(axis=0)]:
            return (
                f"{quoted(str(name))} has only ever paid 0, so nothing bounds what it might pay. "
                f"State its range, as in ranges={{{quoted(str(name))}: (0, 1)}}, "
                "or take more steps to see it paid."
            )
        short = (self.lower(goal.rows, evidence, trial.risk) - goal.levels) / goal.sizes
        slacks = goal.slacks(evidence.means)
        tight = int(np.argmin(slacks if slacks.min() < 0 else short))
        target = self.goal.targets[tight]
        opening = f"The policy's {target.name} is about {number(target.measure(self.values(trial)), 4)}"
        if goal.levels[tight] == sampler.ranges.span(goal.rows[tight])[1] * sampler.reach(0):
            return (
                f"{opening}. No policy can do better than {target.number:g}, and no number of steps "
                "shows that a miss never happens. Leave the target a little room."
            )
        for factor in 1.5 ** np.arange(1, 50):
            if self.holds(trial, factor * evidence.steps):
                return (
                    (
                        f"{opening}, too near to {target.number:g} to be sure. "
                        f"About {rounded(factor * evidence.steps)} more steps would settle it."
                    )
                    + " So may an episode_limit, which narrows what an episode could pay."
                    * sampler.limit_is_ours
                )
        if goal.margin(evidence.means) >= 0:
            return (
                f"{opening}, but what could be paid after episodes are cut off leaves {target.number:g} "
                "in doubt. More steps allow longer episodes; or give an episode_limit, to end totals there."
            )
        return (
            f"{opening}, which misses {target.number:g}. Other policies are not ruled out: "
            f"{rounded(3 * sampler.budget)} more steps may find one."
        )


def rounded(steps: float) -> str:
    return f"{float(f'{steps:.2g}'):,.0f}"
