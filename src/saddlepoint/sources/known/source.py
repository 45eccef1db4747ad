"""A known model as a source: its intervals have no width, and its oracle's proofs are the bounds."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.overtime import OutOfTime
from saddlepoint.planning.evaluation import objective_tables, occupancy, policy_of, runaway
from saddlepoint.planning.loops import LoopResponse, PayingLoop
from saddlepoint.planning.oracles import oracle_by_parts
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.question import Question
from saddlepoint.problems.settling import absolute_totals
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.frontier import model_frontier
from saddlepoint.sources.known.reuse import Found, known_policies
from saddlepoint.sources.known.ruled_out import ruled_out
from saddlepoint.sources.known.unconstrained import Unconstrained
from saddlepoint.targets.certify import certify
from saddlepoint.targets.choosers import Candidate, PlannerChooser
from saddlepoint.targets.denominators import refuted_over_zero, with_denominators
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.realisation.memory import attain
from saddlepoint.targets.risk import RiskAccount
from saddlepoint.targets.sizing import play_sized
from saddlepoint.targets.source import Details, Evaluation, FrontierSource, shortfall_text

# A model with fewer outcomes is solved well past `tol`: that costs next to nothing, and makes prices exact.
_SMALL = 4_000


class _Constrained(PlannerChooser[AnyStrategy]):
    exact = True
    totals: Floats  # of the policy, once it is realised

    def realise(self, goal: LinearGoal, outcome: Outcome[Indices]) -> AnyStrategy:
        outcome = with_denominators(goal, outcome, self.oracle, self._tol, self.budget)
        strategy, self.totals = self.made_by(attain, goal, outcome)
        return strategy

    def play(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[Indices]]:
        goal, outcome = play_sized(self.goal, self.oracle, self._tol, self.budget, self.known, gap=self._gap)
        outcome = refuted_over_zero(goal, outcome, self.oracle, self._tol, self.budget)
        return goal, outcome if outcome.unbounded else self._past_rounding(goal, outcome)

    def best(self, room: Floats | None, optimise: bool) -> tuple[LinearGoal, Outcome[Indices]]:
        goal, outcome = super().best(room, optimise)
        if outcome.unbounded:
            loops = [each for each in outcome.responses if isinstance(each, LoopResponse)]
            raise PayingLoop([each.loop for each in loops if goal.direction @ each.values > 0][-1])
        return goal, outcome

    def _past_rounding(self, goal: LinearGoal, outcome: Outcome[Indices]) -> Outcome[Indices]:
        """An optimum near 0 can be lost in the rounding of the weighted targets that its proof takes away.

        A policy that uses at most a thousandth of the targets' tolerance then passes the proof's limit.
        """
        proof, totals = outcome.proof, outcome.mixture.totals
        if not outcome.optimised or proof is None:
            return outcome
        gap, ease = proof.limit - goal.direction @ totals, self._tol / 1000 * np.abs(goal.levels)
        if not self._tol / 2 * goal.objective_size(totals) < gap < proof.multipliers @ ease:
            return outcome
        eased = replace(
            goal, levels=goal.levels - ease * min(1.0, float(100 * gap / (proof.multipliers @ ease)))
        )
        again = play(eased, self.oracle, self._tol, self.budget, outcome.responses, gap=self._gap)
        return replace(again, proof=proof) if again.optimised and not again.unbounded else outcome


class KnownModel(FrontierSource[AnyStrategy]):
    """`earlier` is what a result before this one found."""

    method = "exact"
    tol: float

    def __init__(
        self, model: MDP, goal: Goal, tol: float = 1e-6, budget: Budget | None = None, earlier: object = None
    ) -> None:
        self._question, self._budget, self._earlier = Question.pose(model, goal), budget, earlier
        self.model = model = self._question.model
        self.objectives, self.criterion, self.has_start = (
            model.objectives,
            model.criterion,
            model.start is not None,
        )
        self.tol, self.risk, self._everywhere = (
            tol,
            RiskAccount(),
            goal.objective is None and not goal.targets,
        )
        self._linear: dict[Goal, LinearGoal] = {}
        self._small = model.pairs.n_outcomes * (model.criterion.stages or 1) < _SMALL

    @classmethod
    def for_frontier(cls, model: MDP, request: Request) -> "KnownModel":
        model = model.including(request.names)
        model = model.counting([*request.axes(model.objectives)[0], *request.goal.quantities])
        goal = request.goal if request.goal.targets else replace(request.goal, objective=model.objectives[0])
        return cls(model, goal, budget=request.budget)

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        if goal not in self._linear:
            self._linear[goal] = Question(self.model, goal).linear()
        return self._linear[goal] if near is None else self._linear[goal].sized_for(near, np.abs(near))

    @cached_property
    def _planner(self) -> Planner:
        planner = oracle_by_parts(self.model, self._budget, 0.0 if self._small else self.tol / 1000)
        if self._everywhere:
            planner.consider_every_state()
        return planner

    @cached_property
    def _chooser(self) -> _Constrained | Unconstrained:
        question, planner, tol = self._question, self._planner, self.tol
        gap = max(tol / 1000, min(tol, 1e-10)) if self._small else tol
        goal = self.linear(question.goal)
        if not question.goal.targets and goal.ratio is None:
            return Unconstrained(planner, goal, tol, gap)
        return _Constrained(
            planner, lambda _: goal, planner.budget, known_policies(planner, self._earlier), tol, gap
        )

    def oracle(self, goal: Goal) -> _Constrained | Unconstrained:
        return self._chooser

    def evaluate(self, policy: AnyStrategy, goal: LinearGoal, risk: float) -> Evaluation:
        chooser = self._chooser
        totals = chooser.totals
        goal = goal.at_ratio_of(totals)
        better = ruled_out(self._planner, goal, totals, chooser.choose(), self.tol)
        return Evaluation(
            policy=policy_of(self.model, policy),
            totals=totals,
            collected=self._collected(policy, goal),
            objection=self._objection(policy, goal, totals),
            intervals=np.array([totals, totals]),
            warnings=better + self._planner.warnings,
            runaway=chooser.runaway if isinstance(chooser, Unconstrained) else runaway(self.model, policy),
        )

    def _collected(self, policy: AnyStrategy, goal: LinearGoal) -> Floats:
        """(J,) the totals of absolute rewards, at least as far as any size depends on them."""
        chooser, named = self._chooser, (goal.direction != 0) | goal.rows.any(axis=0)
        collected = np.abs(chooser.totals)
        if isinstance(chooser, Unconstrained) and chooser.error <= self.tol * (collected @ named):
            return collected
        if not self.has_start or (self.model.final is None and not self._planner.both_signs[named].any()):
            return collected
        return absolute_totals(self.model, occupancy(self.model, policy))

    def _objection(self, policy: AnyStrategy, goal: LinearGoal, totals: Floats) -> str | None:
        """Why a target that seems to hold does not: it divides by 0, or is missed by less than any number."""
        if goal.ratio and not np.isfinite(goal.ratio.of(totals)) and goal.margin(totals) >= -self.tol:
            return (
                f"{goal.ratio.name} divides by 0 under the best policy found. Add a target above 0 on that."
            )
        if not len(goal.levels):
            return None
        model, rows = self.model, goal.rows
        for target, over_zero in zip(self._question.goal.targets, goal.over_zero(totals), strict=True):
            if over_zero and goal.margin(totals) >= -self.tol:
                return (
                    f"The targets held only where {target.name} divides by 0, which does not meet it. "
                    f"Add a target above 0 on {target.parts(self.objectives)[1]}."
                )
        zero = goal.exact & (rows @ totals == 0)
        unending = model.criterion.kind in ("discounted", "total") and model.discount
        if zero.any() and unending and isinstance(policy, Strategy):
            taken = policy.taken(model.pairs)
            taken &= self._planner.graph.reached(np.flatnonzero(model.needed_start), taken)[model.pairs.state]
            if (rows[zero] @ model.pairs.rewards[:, taken]).any():
                return "A target of 0 is missed, by less than double precision holds. Allow a tiny amount."
        return None

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        if weights.potential is None:
            return None
        # Where no step improves the objective, values of 0 bound every policy without rounding.
        positive = goal.has_objective and weights.limit > 0 and self.has_start
        if positive and self.model.pairs.never_gains(goal.direction):
            weights = Proof(0.0, np.zeros_like(weights.multipliers), np.zeros_like(weights.potential))
        return replace(weights, ranks=self._planner.ranks)

    def explain(
        self, goal: Goal, lead: Candidate[AnyStrategy], evaluation: Evaluation, gap: float | None
    ) -> str:
        linear, totals = self.linear(goal, evaluation.totals), evaluation.totals
        held = "the targets held, but " * bool(goal.targets)
        shortfall = shortfall_text(linear.margin(totals), None if gap == np.inf else gap, self.tol, held)
        if not self._planner.budget.remains():
            return (
                f"The time limit ran out while {shortfall}. Allow more time, and pass this result as "
                "warm_start."
            )
        for target in goal.targets:
            if (below := target.parts(self.objectives)[1]) and not lead.totals[self.objectives.index(below)]:
                return (
                    f"There is no best policy: they get better as {below} nears 0, where {target.name} "
                    f"divides by 0 and is not met. Add a target above 0 on {below}."
                )
        chooser = self._chooser
        members = chooser.played[lead][1].members if isinstance(chooser, _Constrained) else ()
        looping = any(each.ray for _, each in members)
        if linear.ratio and (gap is None or looping) and self.criterion.kind == "total":
            return (
                f"There may be no best policy: {linear.ratio.name} improves the longer a loop is repeated. "
                "Limit that loop with a target, or use a discount below 1 or averages."
            )
        if self.model.endless and looping:
            return (
                "The best policy goes round a loop for a while and then rests in one of its states, which no "
                f"table can do: {shortfall}. Give that state an action that leads to a terminal state."
            )
        return (
            f"Double precision ran out while {shortfall}. A larger tol or a smaller discount would settle it."
        )

    def details(self, goal: Goal, chosen: Candidate[AnyStrategy], evaluation: Evaluation) -> Details:
        chooser, ranks, direction = self._chooser, self._planner.ranks, self.linear(goal).direction
        details: Details = {}
        if direction.any():
            known = chooser.values if isinstance(chooser, Unconstrained) else None
            details["state_values"], details["q_values"] = objective_tables(
                self.model,
                chosen.policy,
                direction,
                self._question.unit,
                known,
                None if ranks is None or self.model.endless else ranks > 0,
            )
        if isinstance(chooser, _Constrained):
            outcome = chooser.played[chosen][1]
            details["found"] = Found(self.model, outcome.responses, [each for _, each in outcome.members])
        return details

    def unevaluated(self, error: SolverError) -> Result:
        """What can be said where a policy's values cannot be bounded."""
        model, choice = self.model, self._planner.choice
        choice = choice if len(choice) else np.tile(model.pairs.first_pair[:-1], model.criterion.stages or 1)
        cure = "More time" if isinstance(error, OutOfTime) else "A horizon, or a discount further from 1,"
        return Result(
            status=Status.UNDECIDED,
            goal=self._question.goal,
            closest=policy_of(model, Strategy.always(choice)),
            values=dict.fromkeys(self.objectives if self.has_start else (), np.nan),
            reason=f"{error} {cure} would settle it.",
            criterion=self.criterion,
            tol=self.tol,
        )

    def trace(self, request: Request) -> Frontier | None:
        def solver(model: MDP, goal: Goal) -> Result:
            return certify(goal, KnownModel(model, goal, budget=request.budget))

        return model_frontier(self.model, request, solver=solver)
