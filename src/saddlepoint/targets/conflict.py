"""Explains infeasible targets: which of them clash, and the nearest policy."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracle import Oracle, P, Response
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.denominators import by_own_numbers, eased, nearest_ratios, refuted_over_zero
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.sizing import play_sized


def clash(
    goal: LinearGoal,
    targets: list[int],
    oracle: Oracle[P],
    tol: float,
    budget: Budget,
    known: Iterable[Response[P]] = (),
) -> tuple[Proof | None, list[Response[P]]]:
    """A proof that these targets cannot hold together, if they cannot, and every policy found."""
    fewer = goal.only(targets)
    trial = play_sized(fewer, oracle, tol, budget, known, verdict_only=True)[1]
    trial = refuted_over_zero(fewer, trial, oracle, tol, budget)
    if trial.status != Status.INFEASIBLE or trial.proof is None:
        return None, trial.responses
    return trial.proof.among(targets, len(goal.levels)), trial.responses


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
        found, known = clash(goal, targets, oracle, tol, budget, known)
        return found or otherwise

    for dropped in np.argsort(proof.multipliers * goal.sizes):
        if proof.named[dropped]:
            proof = among([int(each) for each in np.flatnonzero(proof.named) if each != dropped], proof)
    return proof


def nearest(
    goal: LinearGoal, oracle: Oracle[P], outcome: Outcome[P], tol: float, budget: Budget
) -> tuple[LinearGoal, Outcome[P]]:
    """Targets that hold with the least largest change, and a mixture that meets them.

    A target that does not hold the margin down keeps its number if it can.
    """
    if goal.ratios.any():
        outcome = nearest_ratios(goal, outcome, oracle, tol, budget)
    mixture = outcome.mixture
    if goal.over_zero(mixture.totals).any():  # Every policy divides by 0, and no number helps that ratio.
        goal = replace(goal, yardstick=None)
    goal = by_own_numbers(goal, mixture.totals)
    shortfall = np.minimum(goal.slacks(mixture.totals), 0)
    for target in np.flatnonzero((shortfall < -tol) & (mixture.multipliers == 0)):
        if not budget.remains():
            break
        restored = np.where(np.arange(len(shortfall)) == target, 0, shortfall)
        trial = play(eased(goal, restored), oracle, tol, budget, outcome.responses, verdict_only=True)
        totals = trial.mixture.totals
        if trial.status != Status.MET or goal.over_zero(totals).any():
            continue
        # A small denominator can hide a ratio that falls short.
        if eased(by_own_numbers(goal, totals), restored).margin(totals) >= -tol:
            shortfall, outcome = restored, trial
    return eased(by_own_numbers(goal, outcome.mixture.totals), shortfall), outcome
