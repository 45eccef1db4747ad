"""Puts a fleet's oracle to work: a quick search first, and the plain target game where that falls short."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.policies.fleet import Choices
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import SMALLEST_SIZE, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.box_step import Proposal, by_box_steps
from saddlepoint.sources.fleet.oracle import FleetOracle
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.conflict import narrow, nearest
from saddlepoint.targets.denominators import refuted_over_zero, with_denominators
from saddlepoint.targets.master import Mixture
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.sizing import play_sized

# Up to so many targets, the plain game is quick, and a conflict is narrowed until each target is needed.
_FEW = 12


class FleetChooser(Chooser[Choices]):
    def __init__(self, oracle: FleetOracle, goal: LinearGoal, tol: float, budget: Budget) -> None:
        self.oracle, self.goal, self.tol, self.budget = oracle, goal, tol, budget
        # A small fleet is solved well past `tol`: that costs next to nothing, and makes prices exact.
        self._gap = min(tol, max(tol / 1000, 1e-9)) if oracle.work < 50_000 else tol
        self._earned: dict[Choices, tuple[Floats, Floats]] = {}

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[Choices]:
        return self._best

    def earned(self, table: Choices) -> tuple[Floats, Floats]:
        if table not in self._earned:
            self._earned[table] = self.oracle.earned(table)
        return self._earned[table]

    @cached_property
    def _best(self) -> Candidate[Choices]:
        goal, oracle, tol = self.goal, self.oracle, self.tol
        if not len(goal.levels):
            table = oracle.mixed([[(1.0, goal.direction)]] * oracle.groups, goal.direction)
            return self._candidate(Status.MET, table, self._proof(goal, np.zeros(0)), True)
        first = oracle.best_response(goal.direction, 0.0)
        sized = goal.sized_for(first.values, first.absolute)
        if goal.has_objective:
            size = max(
                abs(goal.direction @ first.values), SMALLEST_SIZE * np.abs(goal.direction) @ first.absolute
            )
            if (found := self._proposed(sized, float(size) or self._spent(sized))) is not None:
                proof, table = self._proof(goal, found.multipliers), found.table()
                totals, collected = self.earned(table)
                near = proof.limit - goal.direction @ totals <= tol / 2 * goal.objective_size(
                    totals, collected
                )
                if (near and self._holds(table)) or not self.budget.remains():
                    return self._candidate(Status.MET, table, proof, True)
        targets = sized.without_objective()
        if len(goal.levels) > _FEW and (found := self._proposed(targets, 1.0)) is not None:
            proof, table = self._proof(targets, found.multipliers), found.table()
            if proof.limit < -tol and not self._holds(table):
                return self._candidate(Status.INFEASIBLE, table, proof, False)
            if (not goal.has_objective and self._holds(table)) or not self.budget.remains():
                return self._candidate(Status.MET, table, proof, False)
        return self._played()

    def _spent(self, goal: LinearGoal) -> float:
        """A size for an objective that is 0 at its best: what it comes to when only the targets count."""
        other = self.oracle.best_response(np.sum(goal.rows / goal.sizes[:, None], axis=0), 0.0)
        return float(np.abs(goal.direction) @ other.absolute) or 1.0

    def _proposed(self, goal: LinearGoal, size: float) -> Proposal | None:
        found = None
        if len(goal.levels) > 2 * _FEW + 4 * self.oracle.groups:
            from saddlepoint.sources.fleet.occupancy import by_occupancy

            found = by_occupancy(self.oracle, goal, size, self.budget)
        return found or by_box_steps(self.oracle, goal, size, self._gap, self.budget)

    def _holds(self, table: Choices) -> bool:
        totals, collected = self.earned(table)
        goal = self.goal.sized_for(totals, collected)
        spoiled = (goal.slacks(totals)[goal.exact] < 0).any() or goal.over_zero(totals).any()
        return goal.margin(totals) >= -self.tol / 2 and not spoiled

    def _proof(self, goal: LinearGoal, multipliers: Floats) -> Proof:
        weights = goal.direction + multipliers @ goal.rows
        return Proof(
            float(self.oracle.by_group(weights)[0] - multipliers @ goal.levels), multipliers, weights
        )

    def _candidate(
        self, status: Status, table: Choices, proof: Proof | None, optimised: bool
    ) -> Candidate[Choices]:
        goal, totals = self.goal, self.earned(table)[0]
        earned, binding = np.append(goal.direction @ totals, goal.rows @ totals), goal.slacks(totals) < 1e-3
        return Candidate(status, totals, earned, lambda: table, proof, optimised, binding)

    def _played(self) -> Candidate[Choices]:
        oracle, tol, budget = self.oracle, self.tol, self.budget
        goal, outcome = play_sized(self.goal, oracle, tol, budget, gap=self._gap)
        outcome = refuted_over_zero(goal, outcome, oracle, tol, budget)
        made = with_denominators(goal, outcome, oracle, tol, budget)
        if outcome.status == Status.INFEASIBLE:
            made = nearest(goal, oracle, made, tol, budget)[1]
        members = [(share, each.policy) for share, each in made.members]
        table = oracle.mixed([members] * oracle.groups, max(members, key=lambda each: each[0])[1])
        return self._candidate(outcome.status, table, outcome.proof, outcome.optimised)

    def narrow(self, candidate: Candidate[Choices]) -> Proof | None:
        """Of many targets, ever smaller parts of the lightest are dropped while the others still clash."""
        proof, goal, share = candidate.proof, self.goal, 2
        assert proof is not None
        while (
            len(named := np.flatnonzero(proof.multipliers)) > _FEW and share <= 16 and self.budget.remains()
        ):
            kept = named[np.argsort((proof.multipliers * goal.sizes)[named])[-(-len(named) // share) :]]
            fewer, multipliers = goal.only(kept.tolist()), np.zeros(len(goal.levels))
            found = self._proposed(fewer, 1.0)
            if found is not None and (trial := self._proof(fewer, found.multipliers)).limit < -self.tol:
                multipliers[kept] = trial.multipliers
                proof = replace(trial, multipliers=multipliers)
            else:
                share *= 2
        if len(named) > _FEW:
            return proof
        mixture = Mixture(np.zeros(0), candidate.totals, proof.limit, proof.multipliers)
        return narrow(
            goal, self.oracle, Outcome(Status.INFEASIBLE, [], mixture, proof), self.tol, self.budget
        )
