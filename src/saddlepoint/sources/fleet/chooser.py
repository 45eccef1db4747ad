"""Puts a fleet's oracle to work: a quick search first, and the plain target game where that falls short."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.goal import SMALLEST_SIZE, LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.box_step import BoxSteps, PricedPolicy
from saddlepoint.sources.fleet.oracle import FleetOracle
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.conflict import clash, narrow, nearest
from saddlepoint.targets.denominators import refuted_over_zero, with_denominators
from saddlepoint.targets.master import Mixture
from saddlepoint.targets.play import Outcome, Proof
from saddlepoint.targets.sizing import play_sized

# Up to so many targets, the plain game is quick.
_FEW = 12


class PriceSearch(Protocol):
    def proposals(self) -> Iterator[PricedPolicy]: ...
    def trials(self, kept: Mask, multipliers: Floats) -> Iterator[PricedPolicy]: ...


class FleetChooser(Chooser[FleetPolicy]):
    def __init__(self, oracle: FleetOracle, goal: LinearGoal, tol: float, budget: Budget) -> None:
        self.oracle, self.goal, self.tol, self.budget = oracle, goal, tol, budget
        # A small fleet is solved well past `tol`: that costs next to nothing, and makes prices exact.
        self._gap = min(tol, max(tol / 1000, 1e-9)) if oracle.work < 50_000 else tol

    def choose(self, room: Floats | None = None, optimise: bool = True) -> Candidate[FleetPolicy]:
        return self._best

    @cached_property
    def _best(self) -> Candidate[FleetPolicy]:
        goal, oracle, tol = self.goal, self.oracle, self.tol
        if not len(goal.levels):
            policy = oracle.mixed([[(1.0, goal.direction)]] * oracle.groups, goal.direction)
            return self._candidate(Status.MET, policy, self._proof(goal, np.zeros(0)), True)
        first, sized = self._first, self._sized
        if goal.has_objective:
            size = max(
                abs(goal.direction @ first.values), SMALLEST_SIZE * np.abs(goal.direction) @ first.absolute
            )
            for found in self._search(sized, float(size) or self._spent(sized)).proposals():
                proof, policy = self._proof(goal, found.multipliers), found.policy()
                totals, collected = self.oracle.earned(policy)
                near = proof.limit - goal.direction @ totals <= tol / 2 * goal.objective_size(
                    totals, collected
                )
                if (near and self._holds(policy)) or not self.budget.remains():
                    return self._candidate(Status.MET, policy, proof, True)
        for found in self._margins.proposals() if len(goal.levels) > _FEW else ():
            proof, policy = self._proof(sized.without_objective(), found.multipliers), found.policy()
            if proof.limit < -tol and not self._holds(policy):
                return self._candidate(Status.INFEASIBLE, policy, proof, False)
            if (not goal.has_objective and self._holds(policy)) or not self.budget.remains():
                return self._candidate(Status.MET, policy, proof, False)
        return self._played()

    @cached_property
    def _first(self) -> Response[Floats]:
        return self.oracle.best_response(self.goal.direction, 0.0)

    @cached_property
    def _sized(self) -> LinearGoal:
        return self.goal.sized_for(self._first.values, self._first.absolute)

    @cached_property
    def _margins(self) -> PriceSearch:
        return self._search(self._sized.without_objective(), 1.0)

    def _spent(self, goal: LinearGoal) -> float:
        """A size for an objective that is 0 at its best: what it comes to when only the targets count."""
        other = self.oracle.best_response(np.sum(goal.rows / goal.sizes[:, None], axis=0), 0.0)
        return float(np.abs(goal.direction) @ other.absolute) or 1.0

    def _search(self, goal: LinearGoal, size: float) -> PriceSearch:
        if len(goal.levels) > 2 * _FEW + 4 * self.oracle.groups:
            from saddlepoint.sources.fleet.occupancy import FlowProgram

            if FlowProgram.fits(self.oracle):
                return FlowProgram(self.oracle, goal, size, self._gap, self.budget)
        return BoxSteps(self.oracle, goal, size, self._gap, self.budget)

    def _holds(self, policy: FleetPolicy) -> bool:
        totals, collected = self.oracle.earned(policy)
        goal = self.goal.sized_for(totals, collected)
        spoiled = (goal.slacks(totals)[goal.exact] < 0).any() or goal.over_zero(totals).any()
        return goal.margin(totals) >= -self.tol / 2 and not spoiled

    def _proof(self, goal: LinearGoal, multipliers: Floats) -> Proof:
        weights = goal.direction + multipliers @ goal.rows
        return Proof(
            float(self.oracle.by_group(weights)[0] - multipliers @ goal.levels), multipliers, weights
        )

    def _candidate(
        self, status: Status, policy: FleetPolicy, proof: Proof | None, optimised: bool
    ) -> Candidate[FleetPolicy]:
        goal, totals = self.goal, self.oracle.earned(policy)[0]
        earned, binding = np.append(goal.direction @ totals, goal.rows @ totals), goal.slacks(totals) < 1e-3
        return Candidate(status, totals, earned, lambda: policy, proof, optimised, binding)

    def _played(self) -> Candidate[FleetPolicy]:
        oracle, tol, budget = self.oracle, self.tol, self.budget
        goal, outcome = play_sized(self.goal, oracle, tol, budget, gap=self._gap)
        outcome = refuted_over_zero(goal, outcome, oracle, tol, budget)
        made = with_denominators(goal, outcome, oracle, tol, budget)
        if outcome.status == Status.INFEASIBLE:
            made = nearest(goal, oracle, made, tol, budget)[1]
        members = [(share, each.policy) for share, each in made.members]
        policy = oracle.mixed([members] * oracle.groups, max(members, key=lambda each: each[0])[1])
        return self._candidate(outcome.status, policy, outcome.proof, outcome.optimised)

    def narrow(self, candidate: Candidate[FleetPolicy]) -> Proof | None:
        """Drops the lightest targets while the others still clash: more at once as long as that works."""
        proof, goal = candidate.proof, self.goal
        assert proof is not None
        needed, count = np.zeros(len(goal.levels), np.bool_), max(proof.named.sum() // 2, 1)
        while proof.named.sum() > _FEW and proof.ratio is None:
            doubtful = np.flatnonzero(proof.named & ~needed)
            if not len(doubtful) or not self.budget.remains():
                return proof
            dropped = doubtful[np.argsort((proof.multipliers * self._sized.sizes)[doubtful])[:count]]
            kept = proof.named
            kept[dropped] = False
            if fewer := self._clash(kept, proof):
                proof, count = fewer, max(min(count + 1, fewer.named.sum() // 2), 1)
            else:
                needed[dropped] = len(dropped) == 1
                count = max(len(dropped) // 2, 1)
        mixture = Mixture(np.zeros(0), candidate.totals, proof.limit, proof.multipliers)
        return narrow(
            goal, self.oracle, Outcome(Status.INFEASIBLE, [], mixture, proof), self.tol, self.budget
        )

    def _clash(self, kept: Mask, near: Proof) -> Proof | None:
        """A proof that the `kept` targets cannot hold together, if that is so."""
        targets, oracle, tol = self._sized.without_objective(), self.oracle, self.tol
        for found in self._margins.trials(kept, near.multipliers):
            if found.margin >= -tol / 2:
                if not targets.ratios[kept].any():
                    return None
                if not targets.over_zero(self.oracle.earned(found.policy())[0])[kept].any():
                    return None
                break
            if (proof := self._proof(targets, kept * found.multipliers)).limit < -tol:
                return proof
            if not self.budget.remains():
                return None
        return clash(self.goal, np.flatnonzero(kept).tolist(), oracle, tol, self.budget)[0]
