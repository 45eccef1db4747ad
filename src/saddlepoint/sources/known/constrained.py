"""Targets on a known model: play the game, make one policy of the mixture, and judge that afresh."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Planner
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.problems.question import Question
from saddlepoint.results.result import Certificate, Result, Status
from saddlepoint.sources.known.answers import answer, why_undecided
from saddlepoint.sources.known.reuse import Found, known_policies
from saddlepoint.targets.conflict import narrow, nearest
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.realisation.realise import realise


def meet_targets(question: Question, planner: Planner, tol: float, aim: float, earlier: object) -> Result:
    """`aim` is the gap to play for, and `earlier` what a result before this one found."""
    goal, outcome = _play(question, planner, tol, aim, known_policies(planner, earlier))
    proof = outcome.proof
    if outcome.optimised and proof and proof.limit > 0 and question.never_gains:
        proof = Proof(0.0, np.zeros_like(proof.multipliers), np.zeros_like(proof.potential))
        outcome = replace(outcome, proof=proof)
    if outcome.status == Status.INFEASIBLE:
        strategy, totals = realise(planner, *nearest(goal, planner, outcome, tol, planner.budget), tol)
        proof = narrow(goal, planner, outcome, tol, planner.budget)
        fields = _refusal(question, totals, proof)
    else:
        strategy, totals = realise(
            planner, goal if outcome.optimised else goal.without_objective(), outcome, tol
        )
        fields = _verdict(question, planner, outcome, totals, tol)
    if proof is not None and proof.potential is not None:
        weights = {
            target.key: float(weight)
            for target, weight in zip(question.goal.targets, proof.multipliers, strict=True)
        }
        fields["certificate"] = Certificate(weights, proof.potential, planner.ranks)
    found = Found(question.model, outcome.responses, [member for _, member in outcome.members])
    return answer(question, planner, strategy, totals, tol=tol, found=found, **fields)


def _play(
    question: Question, planner: Planner, tol: float, aim: float, known: list[Response]
) -> tuple[LinearGoal, Outcome]:
    """The size of a ratio's slack depends on the policy, so margins with ratios take Dinkelbach's rounds."""
    goal = question.linear()
    outcome = play(goal, planner, tol, planner.budget, known, gap=aim)
    for _ in range(50):
        resized = question.linear(outcome.mixture.totals)
        if outcome.optimised or np.allclose(resized.sizes, goal.sizes, rtol=tol / 10, atol=0):
            break
        goal, outcome = resized, play(resized, planner, tol, planner.budget, outcome.responses, gap=aim)
    if outcome.unbounded:
        raise PayingLoop(
            [each.policy for each in outcome.responses if each.ray and goal.direction @ each.values > 0][-1]
        )
    return goal, outcome


def _refusal(question: Question, totals: Floats, proof: Proof) -> dict[str, Any]:
    values = dict(zip(question.model.objectives, (question.unit * totals).tolist(), strict=True))
    conflict = tuple(
        target.key for target, weight in zip(question.goal.targets, proof.multipliers, strict=True) if weight
    )
    return {"status": Status.INFEASIBLE, "conflict": conflict, "relaxed": question.goal.relaxed_to(values)}


def _verdict(
    question: Question, planner: Planner, outcome: Outcome, totals: Floats, tol: float
) -> dict[str, Any]:
    goal, proof = question.linear(totals), outcome.proof
    margin, gap = goal.margin(totals), None
    if proof is not None and outcome.optimised:
        gap = max(0.0, proof.limit - float(goal.direction @ totals)) / goal.objective_size(totals)
    elif proof is not None and not goal.has_objective:
        gap = max(0.0, proof.limit - margin) / max(1.0, abs(margin))
    if margin >= -tol and (not goal.has_objective or (gap is not None and gap <= tol)):
        binding = (outcome.mixture.multipliers > 0) | (goal.slacks(totals) < tol)
        prices = question.prices(proof.multipliers * binding, totals) if proof and goal.has_objective else {}
        return {"status": Status.MET, "gap": gap, "prices": prices}
    if margin < -tol:
        shortfall = f"the best policy found missed a target by {-margin:.2g} of its size"
    else:
        distance = "some way" if gap is None else f"{gap:.2g} of its size"
        shortfall = f"the targets held, but the objective might still be {distance} from the best"
    reason = why_undecided(planner, shortfall)
    if (
        question.model.average
        and planner.budget.remains()
        and goal.loss(totals, outcome.mixture.totals) > tol / 2
    ):
        reason = (
            "The optimum divides the long run between separate recurrent classes, and no stationary policy "
            f"was found that attains it: {shortfall}. With a discount near 1 or a long horizon, one does."
        )
    return {"status": Status.UNDECIDED, "gap": gap, "reason": reason}
