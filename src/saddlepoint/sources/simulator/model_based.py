"""The default learner: explore, solve the estimated model, and check on fresh episodes."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.results.result import CurvePoint, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.simulator.advice import to_refute
from saddlepoint.sources.simulator.check_cost import FEWEST_EPISODES, LONG_CHECK, CheckCost
from saddlepoint.sources.simulator.estimate import EstimateChooser, Proposal, SimulatorModel, in_own_order
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.experience import Experience
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.limits import chooser_within_limit
from saddlepoint.sources.simulator.markov_test import contradiction
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.source import SimulatorSource, Trial
from saddlepoint.sources.simulator.unseen import as_checked
from saddlepoint.sources.simulator.upper_bound import bound_on_all, with_certificate
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.source import Details, Evaluation, Forecast
from saddlepoint.targets.verdict import values_of

# Shares of the budget that have been spent when the estimate is solved. The rest is for checking.
_STAGES: tuple[float, ...] = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_STAGES_WITHOUT_OBJECTIVE = tuple(2.0**-power for power in range(8, 0, -1))
_STAGES_WITHOUT_TARGETS = (*_STAGES, 0.85)
_PATIENCE = 6  # an early check may take this many times the steps so far, before more exploring pays better
_CLEAR = 0.02  # a margin on the estimate that is worth acting on


class ModelBased(SimulatorSource[Proposal]):
    method = "model-based"
    cautions = (0.0, 1.5, 2.0)
    recalls_checks = True

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler)
        self._before, self._stage, self._searching, self._doubted = sampler.memory.steps, 0, True, False
        self._chooser: tuple[int, EstimateChooser] | None = None  # and the steps that it knows of
        self._proposals: dict[Trial, Proposal] = {}  # the checks since experience was last gathered
        # The estimate's margin, now and before the latest exploring, and whether it has stopped moving.
        self._margin, self._earlier_margin, self._settled = -np.inf, -np.inf, False
        self._corrected = False  # a rehearsal has just shown the estimate to be wrong
        self._rehearsed: tuple[Proposal, Evidence] | None = None
        self._paused: tuple[Proposal, Trial] | None = None  # the latest early check
        self._promising = False  # the latest check holds, if only by observed ranges
        self._resumed = sampler.memory.experience
        self._contradiction = self._resumed.contradiction if sampler.markov else None
        self._curve: list[CurvePoint] = []

    def gather(self, goal: Goal, lead: Candidate[Proposal] | None) -> bool:
        sampler, weights = self.sampler, None
        stages = _STAGES if goal.objective and goal.targets else _STAGES_WITHOUT_OBJECTIVE
        stages = stages if goal.targets else _STAGES_WITHOUT_TARGETS
        linear = self.linear(goal, lead.totals if lead else None)
        doubtful = lead is not None and lead.status == Status.INFEASIBLE
        if lead is not None and lead.proof is not None:
            weights = linear.direction * (not doubtful) + lead.proof.multipliers @ linear.rows
        if self._searching:
            corrected, self._corrected, steps = self._corrected, False, 0
            if corrected and self._until(stages[self._stage]) > sampler.used / 2:
                return True  # Its steps went where the estimate was wrong, so that is solved again first.
            self._earlier_margin = self._margin
            # Earlier experience counts as exploration, so new targets go straight to the check.
            while steps <= 0 and self._stage < len(stages):
                steps = self._until(stages[self._stage])
                self._stage += 1
            self._searching, self._proposals = self._stage < len(stages), {}
        elif (latest := self._latest) and latest.holds(linear):
            if (steps := self._spare - 2 * int(latest.evidence.steps)) <= 0:
                return False
        elif lead and doubtful and not self._doubted and linear.margin(lead.totals) < -_CLEAR:
            # Only more exploration can prove that, or find the policy that was missed.
            # Unless the simulator is Markov the estimate may be off, so a check is worth as much.
            steps, self._doubted = int((0.85 if sampler.markov else 0.4) * sampler.left), True
        else:
            return False
        # Keep back the steps of a few whole episodes, without which nothing can be checked.
        explore(
            sampler,
            min(steps, sampler.left - min(3 * sampler.length, sampler.budget // 2)),
            weights,
            doubtful,
        )
        return True

    def _until(self, share: float) -> int:
        """The steps until that share of the budget is spent."""
        return int(share * (self._before + self.sampler.budget)) - self._before - self.sampler.used

    def oracle(self, goal: Goal) -> EstimateChooser:
        """On the pairs that the experience can vouch for."""
        steps = self.sampler.memory.steps
        if self._chooser is None or self._chooser[0] != steps:
            self._chooser = steps, self._within_limit(goal)
            values = self.criterion.unit(goal.per_step) * self._chooser[1].choose().totals
            self._curve.append(CurvePoint(steps, dict(zip(self.objectives, values.tolist(), strict=True))))
        return self._chooser[1]

    def _within_limit(self, goal: Goal) -> EstimateChooser:
        sampler, estimate = self.sampler, SimulatorModel(self.sampler)

        def chooser(criterion: Criterion) -> EstimateChooser:
            planner = oracle_for(estimate.named(criterion, estimate.trusted), None, 1e-7)
            found = EstimateChooser(planner, lambda near: self.linear(goal, near), Budget())
            found.estimate = estimate
            return found

        return chooser_within_limit(sampler.rules, len(estimate.pairs.successor), chooser)

    @property
    def _latest(self) -> Trial | None:
        return next(reversed(self._proposals), None)

    @property
    def _spare(self) -> int:
        """The steps in which a check can still begin an episode."""
        return self.sampler.left - self.sampler.length

    def ripe(self, oracle: Chooser[Proposal], goal: LinearGoal) -> Candidate[Proposal] | None:
        sampler, margin = self.sampler, goal.margin(oracle.choose().totals)
        if not self._searching or margin < _CLEAR or sampler.patient(goal):
            return None
        self._settled, self._margin = abs(margin - self._earlier_margin) < margin / 10, margin
        cost = CheckCost(sampler, goal)
        chosen = cost.quickest(oracle)
        episodes, length = cost.episodes(chosen), cost.length(chosen)
        due = self._settled or episodes * length <= _PATIENCE * sampler.used
        if sampler.used < FEWEST_EPISODES * length:
            return None
        if episodes < LONG_CHECK:
            return chosen if due else None
        if episodes * length > sampler.left or not (due or cost.is_least(chosen)):
            return None
        # Every check that fails leaves less risk for the next, so a long one is rehearsed, which takes none.
        seen, clear = cost.rehearse(chosen)
        self._rehearsed = chosen.policy, seen
        self._corrected = seen.episodes > 0 and goal.margin(seen.means) <= 0
        self._settled |= clear and cost.is_least(chosen)
        return chosen if goal.margin(seen.means) > 0 and (due or clear) else None

    @property
    def can_evaluate(self) -> bool:
        """A check that lacks only a range is worth more steps than another policy is."""
        latest = self._latest
        return latest is None or (0 < latest.evidence.steps <= self._spare and not self._promising)

    def forecast(self, candidate: Candidate[Proposal], goal: LinearGoal, risk: float) -> Forecast | None:
        """By the latest check, since the policies near one goal are much alike."""
        if (latest := self._latest) is None or not latest.evidence.episodes:
            return None
        believed = self._proposals[latest].totals
        return self.foreseen(believed, latest.evidence, 0.8 * self.sampler.left, goal, risk)

    def evaluate(self, policy: Proposal, goal: LinearGoal, risk: float) -> Trial:
        sampler, latest, evidence = self.sampler, self._latest, None
        steps, more = int((0.3 if latest else 1 / 8) * sampler.left), sampler.left
        if self._searching:
            steps, more = (
                max(sampler.used // 4, int(FEWEST_EPISODES * sampler.typical)),
                sampler.left if self._settled else _PATIENCE * sampler.used,
            )
        # It may be the closest, whose intervals give the relaxed targets.
        if goal.margin(policy.totals) < 0:
            steps = sampler.left if self._doubted else max(steps, sampler.budget // 8)
        elif not len(goal.levels):
            steps = sampler.left
        if latest and _same(self._proposals[latest], policy):
            evidence, risk = latest.evidence, latest.risk
        elif self._paused and goal.margin(self._paused[1].totals) >= 0.9 * goal.margin(policy.totals) > 0:
            # Exploring has found nothing much better, so the check that was put off goes on.
            (policy, paused), more = self._paused, sampler.left
            evidence, risk, steps = paused.evidence, paused.risk, 0
        elif self._rehearsed and self._rehearsed[0] is policy:
            evidence = sampler.staked(self._rehearsed[1], goal, risk)
        evidence = sampler.check(policy.table, steps, evidence)
        evidence = sampler.pursue(policy.table, evidence, goal, risk, min(more, sampler.left))
        self._promising = sampler.promises(evidence, goal, risk)
        trial = self.checked(policy, evidence, goal, risk)
        self._paused = (policy, trial) if self._searching and not goal.has_objective else None
        return trial

    def checked(self, proposal: Proposal, evidence: Evidence, goal: LinearGoal, risk: float) -> Trial:
        policy = in_own_order(as_checked(proposal.table, self.sampler.memory.experience), self.sampler)
        trial = self.vetted(self.trial(policy, evidence, goal, risk, proposal.totals), proposal.estimate.seen)
        self._proposals[trial] = proposal
        return trial

    def vetted(self, trial: Trial, *seen: Experience) -> Trial:
        sampler, experience = self.sampler, self.sampler.memory.experience
        if sampler.markov and not sampler.model:
            for earlier in (self._resumed, *seen):
                self._contradiction = self._contradiction or contradiction(earlier, experience)
            sampler.memory.note_contradiction(self._contradiction)
        if self._contradiction:  # A check rests on the assumption only where episodes were rejoined.
            objection = trial.objection or (self._contradiction if sampler.rules.spliced else None)
            trial = replace(trial, objection=objection, warnings=(self._contradiction,))
        return trial

    def refine(self, evaluation: Evaluation, goal: LinearGoal) -> Trial:
        assert isinstance(evaluation, Trial)
        sampler, proposal, evidence = self.sampler, self._proposals[evaluation], evaluation.evidence
        if sampler.patient(goal) or goal.has_objective or not evaluation.holds(goal):
            longer = sampler.check(proposal.table, sampler.left, evidence)
            # A bound holds at every look. But each is judged by the ranges as they are now.
            held, holds = (sampler.promises(each, goal, evaluation.risk) for each in (evidence, longer))
            evidence = evidence if held and not holds and not sampler.patient(goal) else longer
        return self.checked(proposal, evidence, goal, evaluation.risk)

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        sampler, multipliers = self.sampler, weights.multipliers
        if self._contradiction or not sampler.markov or self._unlimited or sampler.replays:
            return None
        # Observed ranges count only once the budget is spent.
        spent = not self._searching and (self._doubted or goal.has_objective)
        if not spent and sampler.ranges.unvouched(-(goal.direction + multipliers @ goal.rows)[None]).any():
            return None
        return with_certificate(sampler, goal, bound_on_all(sampler, goal, multipliers, risk))

    @property
    def _unlimited(self) -> bool:
        """A limit of our own says nothing of totals unless whole episodes were seen to keep it."""
        rules, latest = self.sampler.rules, self._latest
        return rules.overran or (rules.limit_is_ours and latest is not None and not latest.evidence.episodes)

    def explain(
        self, goal: Goal, lead: Candidate[Proposal], evaluation: Evaluation, gap: float | None
    ) -> str:
        targets = self.linear(goal, lead.totals).without_objective()
        if lead.proof and max(targets.margin(lead.totals), targets.margin(evaluation.totals)) < 0:
            opening = (
                f"The targets look out of reach, by {number(-100 * targets.margin(lead.totals), 3)} % on the "
                "estimated model, but a better policy is not ruled out."
            )
            risk = None if self._unlimited else self.risk.for_upper_bounds
            weights = lead.proof.multipliers
            if needs := self._contradiction or to_refute(
                self.sampler, targets, weights, risk, self.continues
            ):
                return f"{opening} {needs}"
        return super().explain(goal, lead, evaluation, gap)

    def details(self, goal: Goal, chosen: Candidate[Proposal], evaluation: Evaluation) -> Details:
        sampler, proposal, values = self.sampler, chosen.policy, values_of(self, evaluation, goal.per_step)
        last = CurvePoint(sampler.memory.steps, dict(values), values.intervals)
        experience = replace(sampler.memory.experience, open_check=self.open_check(goal, evaluation))
        details: Details = {"curve": (*self._curve, last), "experience": experience}
        if goal.objective is not None:
            assert isinstance(evaluation.policy, TablePolicy)
            details["state_values"], details["q_values"] = proposal.estimate.tables(
                proposal.model,
                proposal.strategy,
                self.linear(goal).direction,
                self.criterion.unit(goal.per_step),
                proposal.estimate.index.states.positions_of(evaluation.policy.states),
                evaluation.policy.terminal,
            )
        return details


def _same(one: Proposal, other: Proposal) -> bool:
    tables = one.table, other.table
    return all(np.array_equal(*(vars(each)[name] for each in tables)) for name in ("action", "probability"))
