"""What a run of the default learner has shown, as a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, frozen, sums_by
from saddlepoint.problems.question import Question
from saddlepoint.problems.wording import number
from saddlepoint.results.result import CurvePoint, Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening
from saddlepoint.sources.known.answers import answer
from saddlepoint.sources.simulator.candidates import TOL, Candidate
from saddlepoint.sources.simulator.estimate import in_own_order
from saddlepoint.sources.simulator.judge import CEILING_RISK, Judge, Trial, rounded
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.unseen import as_checked
from saddlepoint.sources.simulator.upper_bound import Ceiling
from saddlepoint.targets.conflict import narrow

_MARKOV = "the observation holds all that matters for what follows. Only the gap and a conflict rest on this."


class Conclusion:
    def __init__(self, sampler: Sampler, judge: Judge) -> None:
        self._sampler, self._judge = sampler, judge
        self.curve: list[CurvePoint] = []

    def _ceiling(self, times: float = 1.0) -> Ceiling:
        return Ceiling(self._sampler, CEILING_RISK * (1 - self._sampler.confidence), times)

    def _limit(self, ceiling: Ceiling, direction: Floats, multipliers: Floats) -> float:
        """No policy that meets the targets earns more of `direction`. For none, below 0 refutes them."""
        goal = self._judge.linear()
        return ceiling.bound(direction + multipliers @ goal.rows) - float(multipliers @ goal.levels)

    def refusal(self, found: Candidate) -> Result | None:
        """The verdict "infeasible", if even the optimistic bound fails at the estimate's weights."""
        sampler, judge, ceiling = self._sampler, self._judge, self._ceiling()
        goal = judge.linear(found.totals)
        if sampler.overran or self._limit(ceiling, 0 * goal.direction, found.multipliers) >= 0:
            return None
        with listening(None):
            fewer = narrow(goal, found.planner, found.outcome, TOL, Budget()).multipliers
        proving = fewer if self._limit(ceiling, 0 * goal.direction, fewer) < 0 else found.multipliers
        trial = judge.try_out(
            found.policy, min(sampler.left, max(sampler.used // 4, sampler.budget // 50, 30 * sampler.length))
        )
        # The trial may be the first to show that episodes last longer, or are cut off sooner.
        if sampler.overran or (sampler.limit and not self._bears_out(trial, proving)):
            return None
        values = judge.values(trial) if trial.evidence.episodes else self.curve[-1].values
        return self._result(
            found,
            trial,
            status=Status.INFEASIBLE,
            reason=None,
            conflict=tuple(
                target.key for target, weight in zip(judge.goal.targets, proving, strict=True) if weight
            ),
            relaxed=judge.goal.relaxed_to(values),
        )

    def _bears_out(self, trial: Trial, multipliers: Floats) -> bool:
        nothing = np.zeros(len(self._sampler.objectives))
        seen = trial.evidence.episodes > 0 or not self._sampler.limit_is_ours
        return seen and self._limit(self._ceiling(), nothing, multipliers) < 0

    def verdict(self, found: Candidate, trial: Trial) -> Result:
        judge, means = self._judge, trial.evidence.means
        goal = judge.linear(means)
        if judge.holds(trial) and goal.has_objective and found.outcome.optimised:
            limit = self._limit(self._ceiling(), goal.direction, found.multipliers)
            gap = max(
                0.0, limit - judge.lower(goal.direction[None], trial.evidence, trial.risk)[0]
            ) / goal.objective_size(means)
            prices = Question(found.planner.model, judge.goal).prices(
                found.multipliers, means, self._sampler.unit
            )
            return self._result(found, trial, gap=float(gap) if np.isfinite(gap) else None, prices=prices)
        short = -float(goal.slacks(found.totals) * goal.sizes @ found.multipliers)
        if judge.holds(trial) or short <= 0 or not trial.evidence.episodes or goal.margin(means) >= 0:
            return self._result(found, trial)
        for times in 2.0 ** np.array([1, 2, 3, 4, 6, 8, 10, 14]):
            if self._limit(self._ceiling(times), 0 * goal.direction, found.multipliers) < 0:
                reason = (
                    f"The targets look out of reach, by {number(-100 * goal.margin(found.totals), 3)} % on "
                    "the estimated model, but a better policy is not ruled out. "
                    f"About {rounded((times - 1) * self._sampler.memory.steps)} more steps would settle it."
                )
                return self._result(found, trial, reason=reason)
        return self._result(found, trial)

    def _result(self, found: Candidate, trial: Trial, **fields: Any) -> Result:
        sampler = self._sampler
        policy, rows = in_own_order(as_checked(trial.policy, sampler.memory.experience), sampler.source)
        rows = np.where(rows < len(trial.policy.states), rows, -1)
        result = self._judge.result(
            trial, "model-based", closest=policy, experience=sampler.memory.experience, **fields
        )
        if not trial.evidence.episodes:
            result = replace(
                result,
                values=self.curve[-1].values,
                margin=self._judge.linear(found.totals).margin(found.totals) if result.goal.targets else None,
            )
        if result.goal.objective is not None:
            result = replace(result, **self._estimated_values(found, result, rows))
        last = CurvePoint(sampler.memory.steps, dict(result.values), result.intervals)
        markov = (_MARKOV,) if result.gap is not None or result.conflict else ()
        return replace(result, curve=(*self.curve, last), assumptions=result.assumptions + markov)

    def _estimated_values(self, found: Candidate, result: Result, rows: np.ndarray) -> dict[str, Any]:
        """The objective's value by state and action on the estimate, for its states `rows`."""
        sampler, estimate = self._sampler, found.estimate
        question = Question(found.planner.model, replace(result.goal, per_step=False))
        estimated = answer(question, found.planner, found.strategy, None, status=result.status)
        left = sums_by(estimate.pairs.state, estimate.tries)[rows] > 0
        known = left | (sampler.model.terminal if sampler.model else False)
        scale = np.where(known, sampler.unit, np.nan)
        return {
            "state_values": frozen(scale * np.asarray(estimated.state_values)[rows]),
            "q_values": frozen(scale[:, None] * np.asarray(estimated.q_values)[rows]),
        }
