"""The best deterministic policy: branch and bound, with the target game as each case's relaxation."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from saddlepoint.forms.appraisal import Appraisal, Appraiser, best_of
from saddlepoint.forms.repair import repaired
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Indices, Mask
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening, report
from saddlepoint.targets.denominators import refuted_over_zero
from saddlepoint.targets.play import Proof
from saddlepoint.targets.sizing import play_sized

# Without a time limit: the work to spend, as an `Appraiser` counts it, and the gap that will do from so many
# nodes on. Closing the last of a large model's gap is a knapsack problem, and worth next to nothing.
_EFFORT, _MANY_NODES, _NEAR_ENOUGH = 2e7, 200, 5e-4
_APPRAISALS_A_CASE = 20
_MOST_KEPT = 2e7  # numbers in all the cases' certificates


@dataclass(eq=False)
class Subproblem:
    """The policies that obey some decisions: in a node, to take an action or not to."""

    decisions: tuple[tuple[int, int, bool], ...]
    proof: Proof | None  # bounds the objective, unless `refuted`; None where nothing is known
    refuted: bool = False  # `proof` shows that none of them meets the targets, or that none has totals
    known: Sequence[Response[Indices]] = ()
    children: list["Subproblem"] = field(default_factory=list)  # with the action, and without it

    @property
    def limit(self) -> float:
        return -np.inf if self.refuted else np.inf if self.proof is None else self.proof.limit

    def walk(self) -> Iterator["Subproblem"]:
        """Each branch before its children."""
        waiting = [self]
        while waiting:
            yield (branch := waiting.pop())
            waiting += reversed(branch.children)


class BranchAndBound:
    """`proof` bounds the objective of all policies. `effort` scales the work that is spent."""

    def __init__(
        self,
        appraiser: Appraiser,
        proof: Proof | None,
        known: Sequence[Response[Indices]],
        budget: Budget,
        effort: float = 1.0,
    ) -> None:
        self._appraiser, self._budget, self._effort = appraiser, budget, effort
        self._planner = oracle_for(appraiser.model, budget)
        self.root = Subproblem((), proof, known=known)
        self.best: Appraisal | None = None

    def run(self, starts: Sequence[Indices], branching: bool = True) -> None:
        """Round and repair from `starts`, then split cases, the one with the highest bound first."""
        appraiser, order = self._appraiser, count()
        for start in filter(None, map(appraiser.appraise, starts)):
            self.best = best_of(self.best, start)
            if not self._bounding or not self._settles(self.root.limit):
                self.best = best_of(self.best, repaired(appraiser, start, self._budget))
        most = min(
            _MOST_KEPT / (appraiser.steps * appraiser.size),
            np.inf if self._budget.limited else self._effort * _EFFORT / _APPRAISALS_A_CASE / appraiser.work,
        )
        waiting, cases = [(-self.root.limit, 0, next(order), self.root)], 0
        while branching and waiting and cases < max(most, 20) and self._budget.remains():
            branch = heapq.heappop(waiting)[-1]
            if self._settles(branch.limit):
                break
            report(f"{(cases := cases + 1):,} cases of deterministic policies")
            with listening(None):
                self._solve(branch, repairing=cases & (cases - 1) == 0)
            for child in branch.children:
                heapq.heappush(waiting, (-child.limit, -len(child.decisions), next(order), child))

    @property
    def _bounding(self) -> bool:
        """Whether cases bound the objective. For a margin or ratio, they only seek a policy that holds."""
        return self._appraiser.goal.has_objective and self._appraiser.goal.ratio is None

    def _settles(self, limit: float) -> bool:
        """Whether policies with this bound are not worth looking at."""
        appraiser, best = self._appraiser, self.best
        if best is None or not best.holds or not self._bounding:
            return best is not None and best.holds
        large = appraiser.steps * appraiser.size >= _MANY_NODES and not self._budget.limited
        share = max(appraiser.tol / 2, _NEAR_ENOUGH * large)
        return bool(
            limit <= best.earned[0] + share * appraiser.goal.objective_size(best.totals, best.collected)
        )

    def _allowed(self, branch: Subproblem) -> Mask:
        """(steps, L)"""
        pairs, allowed = self._appraiser.model.pairs, self._appraiser.offered.copy()
        for node, action, taken in branch.decisions:
            step, state = divmod(node, pairs.n_states)
            own = slice(*pairs.first_pair[state : state + 2])
            allowed[step, own] &= (pairs.action[own] == action) == taken
        return allowed

    def _solve(self, branch: Subproblem, repairing: bool) -> None:
        appraiser, model, allowed = self._appraiser, self._appraiser.model, self._allowed(branch)
        step, pair = np.nonzero(allowed)
        node, steps = (
            step * appraiser.size + model.pairs.state[pair],
            np.repeat(range(len(allowed)), appraiser.size),
        )
        known, branch.known = [each for each in branch.known if allowed[steps, each.policy].all()], ()
        options = np.bincount(node) > 1
        try:
            planner, ours = self._planner.restricted(node, pair)
            known = [
                replace(each, policy=np.searchsorted(ours, each.policy).astype(np.int32)) for each in known
            ]
            gap = appraiser.tol / 10
            outcome = play_sized(appraiser.goal, planner, appraiser.tol, self._budget, known, gap=gap)[1]
            outcome = refuted_over_zero(appraiser.goal, outcome, planner, appraiser.tol, self._budget)
        except InputError:  # At discount 1, none of these policies is sure to end or to rest.
            branch.proof, branch.refuted = Proof(-np.inf, 0 * appraiser.goal.levels, None), True
            return
        except SolverError:  # The bound that it was born with stands.
            return
        proof = outcome.proof and replace(outcome.proof, ranks=planner.ranks)
        if outcome.status == Status.INFEASIBLE:
            branch.proof, branch.refuted = proof, True
        elif outcome.optimised and proof and proof.limit < branch.limit:
            branch.proof = proof
        members = [(share, ours[each.policy].astype(np.int32), each.ray) for share, each in outcome.members]
        found = best_of(*(appraiser.appraise(choice) for _, choice, ray in members if not ray))
        if found and repairing and branch.decisions and not branch.refuted:
            found = repaired(appraiser, found, self._budget)
        self.best = best_of(self.best, found)
        if branch.refuted or self._settles(branch.limit):
            return
        loops = [ours[each.policy] for each in outcome.responses if each.ray and outcome.unbounded]
        if (split := self._split(members, loops, options)) is not None:
            known = [
                replace(each, policy=ours[each.policy].astype(np.int32))
                for each in outcome.responses[-12:]
                if not each.ray
            ]
            branch.children = [
                Subproblem((*branch.decisions, (*split, taken)), branch.proof, known=known)
                for taken in (True, False)
            ]

    def _split(
        self, members: Sequence[tuple[float, Indices, bool]], loops: Sequence[np.ndarray], options: Mask
    ) -> tuple[int, int] | None:
        """A node and an action on which the mixture's members disagree, where that matters most."""
        appraiser, pairs = self._appraiser, self._appraiser.model.pairs
        for loop in [*loops, *(choice for _, choice, ray in members if ray)]:
            for pair in loop[options[pairs.state[loop]]][:1]:
                return int(pairs.state[pair]), int(pairs.action[pair])
        lead, *others = (choice for _, choice, ray in sorted(members, key=lambda each: -each[0]) if not ray)

        def weights(choice: Indices) -> np.ndarray:
            visits = appraiser.visits(choice)
            return 1e-12 * appraiser.reached(choice) + (0 if visits is None else visits)

        own = weights(lead)
        scores = sum(((other != lead) * np.minimum(own, weights(other)) for other in others), 0 * own)
        if not scores.any():  # One policy, which its own sizes or a ratio over 0 may yet rule out.
            scores = own * options
        node = int(scores.argmax())
        return (node, int(pairs.action[lead[node]])) if scores[node] > 0 else None
