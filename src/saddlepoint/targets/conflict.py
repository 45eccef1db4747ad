"""Explains infeasible targets: which of them clash, and the nearest policy."""

from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracle import Oracle, P
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.sizing import play_sized


def narrow(goal: LinearGoal, oracle: Oracle[P], outcome: Outcome[P], tol: float, budget: Budget) -> Proof:
    """A proof of infeasibility whose weighted targets can hold together without any one of them.

    If time runs out, the proof still holds but may name more targets than it needs.
    """
    proof, known = outcome.proof, outcome.responses
    assert proof is not None

    def among(targets: list[int], otherwise: Proof) -> Proof:
        nonlocal known
        if not targets or not budget.remains():
            return otherwise
        trial = play_sized(goal.only(targets), oracle, tol, budget, known, verdict_only=True)[1]
        known, multipliers = trial.responses, np.zeros(len(goal.levels))
        if trial.status != Status.INFEASIBLE or trial.proof is None:
            return otherwise
        multipliers[targets] = trial.proof.multipliers
        return replace(trial.proof, multipliers=multipliers)

    # A ratio seems to hold where it divides by 0, so a conflict without ratios is the surer one.
    if goal.yardstick and proof.multipliers[ratios := goal.yardstick.denominators.any(axis=1)].any():
        proof = among(np.flatnonzero(~ratios).tolist(), proof)
    for dropped in np.argsort(proof.multipliers * goal.sizes):
        if proof.multipliers[dropped]:
            proof = among([int(each) for each in np.flatnonzero(proof.multipliers) if each != dropped], proof)
    return proof


def nearest(
    goal: LinearGoal, oracle: Oracle[P], outcome: Outcome[P], tol: float, budget: Budget
) -> tuple[LinearGoal, Outcome[P]]:
    """Targets that hold with the least largest change, and a mixture that meets them.

    A target that does not hold the margin down keeps its number if it can.
    """
    mixture = outcome.mixture
    shortfall = np.minimum(goal.slacks(mixture.totals), 0)
    for target in np.flatnonzero((shortfall < -tol) & (mixture.multipliers == 0)):
        if not budget.remains():
            break
        restored = np.where(np.arange(len(shortfall)) == target, 0, shortfall)
        trial_goal = replace(goal, levels=goal.levels + restored * goal.sizes)
        trial = play(trial_goal, oracle, tol, budget, outcome.responses, verdict_only=True)
        if trial.status == Status.MET:
            shortfall, outcome = restored, trial
    return replace(goal.without_objective(), levels=goal.levels + shortfall * goal.sizes), outcome
