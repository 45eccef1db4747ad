"""A known model on which only policies of one form may be chosen."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.forms.appraisal import Appraiser, best_of
from saddlepoint.forms.branching import Subproblem
from saddlepoint.forms.kinds import Form, checked_form
from saddlepoint.forms.paths import best_paths
from saddlepoint.forms.search import Finding, FormSearch
from saddlepoint.planning.evaluation import objective_tables, policy_of, runaway
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.results.form import BranchEnd, FormEvidence
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.targets.choosers import Candidate, Chooser, GameChooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.source import Details, Evaluation, Source

_MOST_LABELS = 30_000


def roundings(strategy: AnyStrategy) -> list[Indices]:
    """Deterministic policies next to a strategy: its likeliest pairs, and its least likely."""
    if not isinstance(strategy, Strategy):
        return [choice for member in strategy.members for choice in roundings(member)[:1]]
    ordered = strategy.pair[np.lexsort((strategy.probability, strategy.node))]
    return [ordered[strategy.first_entry[1:] - 1], ordered[strategy.first_entry[:-1]]][
        : 2 - strategy.deterministic
    ]


def in_form(whole: KnownModel, goal: Goal, form: object, budget: Budget) -> Source[Any]:
    """Without targets or a ratio, the best policy of all needs no dice."""
    form, goal = checked_form(form), goal.complete(whole.objectives)
    if form == "deterministic" and not goal.targets and whole.linear(goal).ratio is None:
        return whole
    return FormedModel(whole, goal, form, budget)


class FormedModel(Source[Finding], Chooser[Finding]):
    """The best policy of any form guides the search, and its certificate bounds the gap."""

    method, proves_best = "exact", False
    tol: float

    def __init__(
        self, whole: KnownModel, goal: Goal, form: Form, budget: Budget, effort: float = 1.0
    ) -> None:
        self._effort = effort
        self._whole, self._form, self._budget, self.model = whole, form, budget, whole.model
        self.objectives, self.criterion, self.risk, self.tol = (
            whole.objectives,
            whole.criterion,
            whole.risk,
            whole.tol,
        )
        self.model.needed_start  # noqa: B018 (which policy of a form is best depends on it)
        self._goal = goal.complete(self.objectives)

    def linear(self, goal: Goal, near: Floats | None = None) -> LinearGoal:
        return self._whole.linear(goal, near)

    def oracle(self, goal: Goal) -> Chooser[Finding]:
        return self

    @cached_property
    def _ideal(self) -> Candidate[AnyStrategy]:
        return self._whole.oracle(self._goal).choose()

    @cached_property
    def _appraiser(self) -> Appraiser:
        ideal, goal = self._ideal, self.linear(self._goal).at_ratio_of(self._ideal.totals)
        assert ideal.proof is not None
        goal = goal if ideal.optimised else goal.without_objective()
        return Appraiser(self.model, goal, self.tol, ideal.proof.multipliers, ideal.totals)

    @cached_property
    def _finding(self) -> Finding:
        ideal, chooser = self._ideal, self._whole.oracle(self._goal)
        assert ideal.proof is not None
        members = chooser.played[ideal][1].members if isinstance(chooser, GameChooser) else []
        known = [each for _, each in members if not each.ray]
        starts = roundings(ideal.policy) + [each.policy for each in known]
        proof = self._whole.upper_bound(self._appraiser.goal, ideal.proof, 0.0) if ideal.optimised else None
        if self._form == "deterministic":
            paths = best_paths(self.model, self._appraiser.rows, self._budget, _MOST_LABELS) or ()
            starts = [
                each.choice for each in [best_of(*map(self._appraiser.appraise, paths))] if each
            ] + starts
        hopeful = ideal.status != Status.INFEASIBLE
        return FormSearch(
            self._appraiser,
            starts,
            proof,
            self._budget,
            known,
            self._effort * (1 if hopeful else 0.2),
            hopeful,
        ).run(self._form)

    @cached_property
    def _ends(self) -> list[Subproblem]:
        """Those of a branch and bound that proves more than the plain certificate does."""
        root, goal = self._finding.root, self._appraiser.goal
        ends = [each for each in root.walk() if not each.children] if root and root.children else []
        bounding = goal.has_objective and not goal.ratio and all(each.proof for each in ends)
        return ends if (bounding if self._finding.best.holds else all(each.refuted for each in ends)) else []

    @cached_property
    def _refutation(self) -> Proof | None:
        """That no policy of the form meets the targets. Its multipliers only mark those that matter."""
        marks = np.ones(len(self._goal.targets))
        if self._finding.best.holds or self._ideal.status == Status.INFEASIBLE:
            return None
        if self._ends:
            marks = 1.0 * np.any([each.proof.named for each in self._ends if each.proof], axis=0)
        return (
            Proof(-np.inf, marks, None) if self._ends or self._finding.evidence.tables is not None else None
        )

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Finding]:
        ideal, found = self._ideal, self._finding
        status = Status.INFEASIBLE if self._refutation else ideal.status
        # Its totals set the level of a ratio, which must be the one that the proof is for.
        return Candidate(
            status,
            ideal.totals,
            found.best.earned,
            lambda: found,
            self._refutation or ideal.proof,
            ideal.optimised,
        )

    def narrow(self, candidate: Candidate[Finding]) -> Proof | None:
        return self._refutation or self._whole.oracle(self._goal).narrow(self._ideal)

    def upper_bound(self, goal: LinearGoal, weights: Proof, risk: float) -> Proof | None:
        if weights is self._refutation:
            return weights
        proof = self._whole.upper_bound(goal, weights, risk)
        if proof and self._ends and self._finding.best.holds:
            return replace(proof, limit=max(each.limit for each in self._ends))
        return proof

    def evaluate(self, policy: Finding, goal: LinearGoal, risk: float) -> Evaluation:
        found, strategy = policy.best, Strategy.always(policy.best.choice)
        assert goal.yardstick is not None
        divisors = [*goal.yardstick.denominators, *([goal.ratio.below] if goal.ratio else [])]
        undefined = any(each.any() and each @ found.totals <= 0 for each in divisors)
        return Evaluation(
            policy=policy.dressed(self._table(policy)),
            totals=found.totals,
            collected=found.collected,
            intervals=np.array([found.totals, found.totals]),
            objection="The best policy found divides a ratio by 0. Add a target above 0 on its denominator."
            if undefined
            else None,
            runaway=runaway(self.model, strategy),
        )

    def _table(self, found: Finding) -> TablePolicy:
        """A tree or rule that does the same at every step needs none to be told."""
        table, size = policy_of(self.model, Strategy.always(found.best.choice)), len(self.model.states)
        if found.root or not table.horizon or np.ptp(table.action.reshape(-1, size), axis=0).any():
            return table
        if found.tree and found.tree.timed:
            return table
        first_step: dict[str, Any] = {"action": table.action[:size], "probability": table.probability[:size]}
        return replace(table, first_entry=table.first_entry[: size + 1], horizon=None, **first_step)

    def explain(self, goal: Goal, lead: Candidate[Finding], evaluation: Evaluation, gap: float | None) -> str:
        found = self._finding
        what, advice = {
            "deterministic": ("deterministic policy", "Give a time_limit, and the search will use all of it"),
            "tree": ("tree", "Allow more leaves, or give a time_limit for a longer search"),
            "rule": (
                "setting of the rule",
                "Widen its parameters, or list their values so that all are tried",
            ),
        }[found.evidence.kind]
        advice = advice if self._budget.remains() else "The time limit ran out: allow more"
        others = " A policy of another form meets them." * (self._ideal.status == Status.MET)
        return (
            f"The best {what} found misses a target by {number(-100 * found.best.margin, 4)} % of its "
            "size, but a "
            f"better one is not ruled out.{others} {advice}."
        )

    def details(self, goal: Goal, chosen: Candidate[Finding], evaluation: Evaluation) -> Details:
        model, linear, unit = self.model, self.linear(goal), self.criterion.unit(goal.per_step)
        details: Details = {"form": self._evidence(linear, unit)}
        if linear.has_objective:
            strategy, undefined = Strategy.always(self._finding.best.choice), None
            if self.criterion.kind == "total" and not model.endless:
                graph, taken = self._appraiser.walked(self._finding.best.choice)
                stuck = graph.towards(np.flatnonzero(model.terminal), taken)[1] < 0
                undefined = graph.towards(np.flatnonzero(stuck), taken)[1] >= 0
            if not model.endless:
                tables = objective_tables(model, strategy, linear.direction, unit, None, undefined)
                details["state_values"], details["q_values"] = tables
        return details

    def _evidence(self, linear: LinearGoal, unit: float) -> FormEvidence:
        ideal, root, evidence = (
            self._ideal,
            self._finding.root,
            self._finding.described(self.objectives, unit),
        )
        if ideal.optimised:
            best = (
                linear.ratio.of(ideal.totals)
                if linear.ratio
                else unit * float(linear.direction @ ideal.totals)
            )
            evidence = replace(evidence, ideal=best if self._goal.maximize else -best)
        if root is not None and linear.has_objective and not linear.ratio:
            limit = unit * max(each.limit for each in root.walk() if not each.children)
            evidence = replace(
                evidence, limit=(limit if self._goal.maximize else -limit) if np.isfinite(limit) else None
            )
        if ideal.status == Status.INFEASIBLE:
            return replace(evidence, tables=None)
        if not self._ends or root is None:
            return evidence
        splits = [each.children[0].decisions[-1][:2] if each.children else (-1, -1) for each in root.walk()]
        cases = (
            BranchEnd(
                each.refuted,
                proof.multipliers,
                None if self.criterion.stages else proof.potential,
                proof.ranks,
                None if proof.ratio is None else self._goal.targets[proof.ratio].parts(self.objectives)[1],
            )
            for each in self._ends
            if (proof := each.proof)
        )
        return replace(evidence, splits=np.array(splits, np.int32), ends=tuple(cases))
