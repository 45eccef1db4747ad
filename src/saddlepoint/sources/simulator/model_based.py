"""The default learner: explore, solve the estimated model, and check on fresh episodes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.planning.evaluation import occupancy
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.results.result import CurvePoint, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.simulator.advice import rough_count
from saddlepoint.sources.simulator.estimate import Proposal, SimulatorModel, in_own_order
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.sampler import Sampler
from saddlepoint.sources.simulator.source import SimulatorSource, Trial
from saddlepoint.sources.simulator.unseen import as_checked
from saddlepoint.sources.simulator.upper_bound import OptimisticBound
from saddlepoint.targets.choosers import Candidate, PlannerChooser
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.source import Details, Evaluation, Forecast
from saddlepoint.targets.verdict import values_of

# Shares of the budget that have been spent when the estimate is solved. The rest is for checking.
_STAGES = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_STAGES_WITHOUT_TARGETS = (*_STAGES, 0.85)
FEWEST_EPISODES = 30
_CLEAR = 0.02  # a margin on the estimate that is worth acting on
_MARKOV = "the observation holds all that matters for what follows. Only the gap and a conflict rest on this."


class _Chooser(PlannerChooser[Proposal]):
    estimate: SimulatorModel

    def play(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[Indices]]:
        goal, outcome = super().play(room, optimise)
        if outcome.unbounded:
            raise SolverError("The estimate is unbounded.")
        return goal, outcome

    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Proposal:
        return Proposal(self.estimate, self.oracle.model, *self.strategy(goal, outcome))


class ModelBased(SimulatorSource[Proposal]):
    method = "model-based"
    cautions = (0.0, 1.5, 2.0)

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler)
        self._before, self._stage, self._searching, self._doubted = sampler.memory.steps, 0, True, False
        self._chooser: tuple[int, _Chooser] | None = None  # and the steps that it knows of
        self._proposals: dict[Trial, Proposal] = {}  # the checks since experience was last gathered
        self._curve: list[CurvePoint] = []

    def gather(self, goal: Goal, lead: Candidate[Proposal] | None) -> bool:
        sampler, stages, weights = self.sampler, _STAGES if goal.targets else _STAGES_WITHOUT_TARGETS, None
        linear = self.linear(goal, lead.totals if lead else None)
        doubtful = lead is not None and lead.status == Status.INFEASIBLE
        if lead is not None and lead.proof is not None:
            weights = linear.direction * (not doubtful) + lead.proof.multipliers @ linear.rows
        if self._searching:
            steps = 0
            # Earlier experience counts as exploration, so new targets go straight to the check.
            while steps <= 0 and self._stage < len(stages):
                steps = (
                    int(stages[self._stage] * (self._before + sampler.budget)) - self._before - sampler.used
                )
                self._stage += 1
            self._searching, self._proposals = self._stage < len(stages), {}
        elif (latest := self._latest) and latest.holds(linear):
            if (steps := self._spare - 2 * int(latest.evidence.steps)) <= 0:
                return False
        elif lead and doubtful and not self._doubted and linear.margin(lead.totals) < -_CLEAR:
            # Only more exploration can prove that, or find the policy that was missed.
            steps, self._doubted = int(0.85 * sampler.left), True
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

    def oracle(self, goal: Goal) -> _Chooser:
        """On the pairs that the experience can vouch for."""
        steps = self.sampler.memory.steps
        if self._chooser is None or self._chooser[0] != steps:
            self._chooser = steps, self._within_limit(goal)
            values = self.criterion.unit(goal.per_step) * self._chooser[1].choose().totals
            self._curve.append(CurvePoint(steps, dict(zip(self.objectives, values.tolist(), strict=True))))
        return self._chooser[1]

    def _within_limit(self, goal: Goal) -> _Chooser:
        sampler, estimate = self.sampler, SimulatorModel(self.sampler)

        def chooser(criterion: Criterion) -> _Chooser:
            planner = oracle_for(estimate.named(criterion, estimate.trusted), None, 1e-7)
            found = _Chooser(planner, lambda near: self.linear(goal, near), Budget())
            found.estimate = estimate
            return found

        steps, own = sampler.lifetime[0], self.criterion
        if steps is None or own.stages or steps == own.horizon or own.discount**steps < 1e-3:
            return chooser(own)
        limited = sampler.limit_as_discount
        try:
            best = (plain := chooser(own)).choose().policy
            if occupancy(best.model, best.strategy).sum() < limited.remaining(0) / 2:
                return plain
        except (InputError, SolverError):  # Episodes need not end, or a loop pays.
            pass
        return chooser(limited)

    @property
    def _latest(self) -> Trial | None:
        return next(reversed(self._proposals), None)

    @property
    def _spare(self) -> int:
        """The steps in which a check can still begin an episode."""
        return self.sampler.left - self.sampler.length

    def ripe(self, lead: Candidate[Proposal], goal: LinearGoal) -> bool:
        enough = self.sampler.used // 2 >= FEWEST_EPISODES * self.sampler.typical
        return self._searching and enough and goal.margin(lead.totals) >= _CLEAR

    @property
    def can_evaluate(self) -> bool:
        return (latest := self._latest) is None or 0 < latest.evidence.steps <= self._spare

    def forecast(self, candidate: Candidate[Proposal], goal: LinearGoal, risk: float) -> Forecast | None:
        """By the latest check, since the policies near one goal are much alike."""
        if (latest := self._latest) is None or not latest.evidence.episodes:
            return None
        return self.foreseen(self._proposals[latest], latest.evidence, 0.8 * self.sampler.left, goal, risk)

    def foreseen(
        self, checked: Proposal, seen: Evidence, steps: float, goal: LinearGoal, risk: float
    ) -> Forecast:
        """For a check of `steps` steps, by the episodes `seen` of a policy."""
        coming, rows = seen.over(steps), goal.rows
        width = rows @ coming.means - self.sampler.lower(rows, coming, goal, risk)
        # The optimiser's curse: the estimate overrates the policy that was chosen on it.
        curse, error = rows @ (checked.totals - seen.means), seen.errors(rows)
        curse = np.where(np.abs(curse) > 2 * error, curse, curse.clip(0) / 2)
        bounded = np.isfinite(width)
        return Forecast(np.where(bounded, curse + 1.05 * width + error, 0), bounded * coming.errors(rows))

    def evaluate(self, policy: Proposal, goal: LinearGoal, risk: float) -> Trial:
        sampler, latest, evidence = self.sampler, self._latest, None
        steps, share = int((0.3 if latest else 1 / 8) * sampler.left), 1.0
        if self._searching:
            steps, share = max(sampler.used // 2, int(FEWEST_EPISODES * sampler.typical)), 0.8
            # It may be the closest, whose intervals give the relaxed targets.
            if goal.margin(policy.totals) < 0:
                steps = max(steps, sampler.budget // 8)
        elif not len(goal.levels):
            steps = sampler.left
        if latest and _same(self._proposals[latest], policy):
            evidence, risk = latest.evidence, latest.risk
        evidence = sampler.check(policy.table, steps, evidence)
        # Go on for as long as a share of the steps that are left promises to settle it.
        while not sampler.holds(evidence, goal, risk) and self._spare >= 0:
            if not sampler.holds(evidence.over(evidence.steps + share * sampler.left), goal, risk):
                break
            evidence = sampler.check(policy.table, max(int(evidence.steps) // 4, sampler.length), evidence)
        return self.checked(policy, evidence, goal, risk)

    def checked(self, proposal: Proposal, evidence: Evidence, goal: LinearGoal, risk: float) -> Trial:
        policy = in_own_order(as_checked(proposal.table, self.sampler.memory.experience), self.sampler)
        self._proposals[trial := self.trial(policy, evidence, goal, risk, proposal.totals)] = proposal
        return trial

    def refine(self, evaluation: Evaluation, goal: LinearGoal) -> Trial:
        assert isinstance(evaluation, Trial)
        proposal, held = self._proposals[evaluation], evaluation.holds(goal)
        if (held and not goal.has_objective) or self._spare < 0:
            return evaluation
        evidence = self.sampler.check(proposal.table, self.sampler.left, evaluation.evidence)
        longer = self.checked(proposal, evidence, goal, evaluation.risk)
        return evaluation if held and not longer.holds(goal) else longer

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float, times: float = 1.0) -> Proof | None:
        """With `times`, a forecast: the bound if everything had been seen that many times as often."""
        sampler, latest, multipliers = self.sampler, self._latest, weights.multipliers
        # A limit of our own says nothing of totals unless whole episodes were seen to keep it.
        if sampler.overran or (sampler.limit_is_ours and latest and not latest.evidence.episodes):
            return None
        row = goal.direction + multipliers @ goal.rows
        limit, values = OptimisticBound(sampler, risk, times).of(row)
        proof = Proof(limit - float(multipliers @ goal.levels), multipliers, values, assumptions=(_MARKOV,))
        if sampler.model and values is None and proof.limit < 0 and times == 1 and not goal.has_objective:
            # Values for a limited number of steps are no certificate. The verdict stands without one, but
            # the model can supply it, so that `verify` has something to check.
            with suppress(InputError, PayingLoop):
                planner = oracle_for(sampler.model.changed(criterion=self.criterion))
                plan = planner.plan(row, lambda _: -proof.limit / 100)
                proof = replace(proof, potential=plan.potential, ranks=planner.ranks)
        return proof

    def explain(
        self, goal: Goal, lead: Candidate[Proposal], evaluation: Evaluation, gap: float | None
    ) -> str:
        targets = self.linear(goal, lead.totals).without_objective()
        if lead.proof and max(targets.margin(lead.totals), targets.margin(evaluation.totals)) < 0:
            for times in 2.0 ** np.array([1, 2, 3, 4, 6, 8, 10, 14]):
                proof = self.upper_bound(targets, lead.proof, self.risk.for_upper_bounds, times)
                if proof and proof.limit < 0:
                    return (
                        "The targets look out of reach, by "
                        f"{number(-100 * targets.margin(lead.totals), 3)} % on "
                        "the estimated model, but a better policy is not ruled out. "
                        f"About {rough_count((times - 1) * self.sampler.memory.steps)} more steps would "
                        "settle it."
                    )
        return super().explain(goal, lead, evaluation, gap)

    def details(self, goal: Goal, chosen: Candidate[Proposal], evaluation: Evaluation) -> Details:
        sampler, proposal, values = self.sampler, chosen.policy, values_of(self, evaluation, goal.per_step)
        last = CurvePoint(sampler.memory.steps, dict(values), values.intervals)
        details: Details = {"curve": (*self._curve, last), "experience": sampler.memory.experience}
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
