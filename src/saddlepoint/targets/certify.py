"""`certify`: from a goal and any source to a policy and its verdict."""

from typing import TypeVar

import numpy as np

from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.results.result import Result, Status
from saddlepoint.targets.choosers import Candidate, Chooser
from saddlepoint.targets.play import Proof
from saddlepoint.targets.selection import Selection
from saddlepoint.targets.source import Evaluation, Source
from saddlepoint.targets.verdict import refusal, verdict

P = TypeVar("P")


def certify(goal: Goal, source: Source[P]) -> Result:
    """Gather experience, choose policies with room to spare, check them, and say what the evidence allows."""
    goal = goal.complete(source.objectives)
    source.linear(goal)  # Refuses a bad goal before any step is spent.
    source.gather(goal, None)
    while True:
        oracle, linear = source.oracle(goal), source.linear(goal)
        lead = oracle.choose()
        if lead.status == Status.INFEASIBLE and (
            weights := _refutation(source, oracle, lead, linear.without_objective())
        ):
            closest = next(Selection(goal, source).candidates())
            evaluation = _check(source, closest, linear)
            if evaluation.holds(linear):  # A policy that passes its check always wins.
                return verdict(goal, source, lead, closest, evaluation)
            # The check may be the first to show that the bound's assumptions fail.
            if proof := _proved(source, linear.without_objective(), weights):
                return refusal(goal, source, closest, evaluation, proof)
            if not source.risk.checks_left:
                return verdict(goal, source, lead, closest, evaluation)
        early = None if linear.has_objective else source.ripe(oracle, source.linear(goal, lead.totals))
        if early and (evaluation := _check(source, early, linear)).holds(linear):
            return verdict(goal, source, lead, early, evaluation)
        if not source.gather(goal, lead):
            return verdict(goal, source, lead, *_settle(goal, source, linear))


def _check(source: Source[P], candidate: Candidate[P], goal: LinearGoal) -> Evaluation:
    return source.evaluate(candidate.policy, goal, source.risk.draw())


def _proved(source: Source[P], targets: LinearGoal, weights: Proof) -> Proof | None:
    proof = source.upper_bound(targets, weights, source.risk.for_upper_bounds)
    return proof if proof is not None and proof.refutes else None


def _refutation(
    source: Source[P], oracle: Chooser[P], lead: Candidate[P], targets: LinearGoal
) -> Proof | None:
    """Weights on as few targets as may be, under which the bound on all policies misses them."""
    if (weights := lead.proof) is None:
        return None
    for alone in np.diag(weights.multipliers) if np.count_nonzero(weights.multipliers) > 1 else ():
        if alone.any() and _proved(source, targets, single := Proof(np.inf, alone, None)):
            return single
    if not _proved(source, targets, weights):
        return None
    fewer = oracle.narrow(lead)
    return fewer if fewer is not None and _proved(source, targets, fewer) else weights


def _settle(goal: Goal, source: Source[P], linear: LinearGoal) -> tuple[Candidate[P], Evaluation]:
    """The first candidate that passes its check, or else the last, unless an earlier one came nearer."""
    checked: list[tuple[Candidate[P], Evaluation]] = []
    for chosen in Selection(goal, source).candidates():
        checked.append((chosen, evaluation := _check(source, chosen, linear)))
        if evaluation.holds(linear) or not source.can_evaluate:
            break
    for earlier, seen in checked[:-1] if source.recalls_checks else ():
        as_good = earlier.earned[0] >= chosen.earned[0]
        if as_good and seen.shown(linear).min(initial=0) > evaluation.shown(linear).min(initial=0):
            chosen, evaluation = earlier, seen
    # What an easy check has left goes to a better policy, or else to narrower intervals.
    improving = evaluation.holds(linear) and linear.has_objective and source.gather(goal, chosen)
    if improving and (rival := Selection(goal, source).boldest(source.cautions[-1])):
        other = source.refine(_check(source, rival, linear), linear)
        linear = linear.at_ratio_of(evaluation.totals)
        doubt = 0.0 if evaluation.errors is None else 2 * np.abs(linear.direction) @ evaluation.errors
        if other.holds(linear) and linear.direction @ (other.totals - evaluation.totals) > -doubt:
            return rival, other
    return chosen, source.refine(evaluation, linear)
