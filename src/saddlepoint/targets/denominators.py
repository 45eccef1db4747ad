"""A ratio over 0 is not met, though its linear form `above - number * below >= 0` holds there."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.planning.oracle import Oracle, P
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import NO_SIZE, LinearGoal, Yardstick
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.play import Outcome, Proof, play
from saddlepoint.targets.sizing import play_sized

_ROUNDS = 30


def refuted_over_zero(
    goal: LinearGoal, outcome: Outcome[P], oracle: Oracle[P], tol: float, budget: Budget
) -> Outcome[P]:
    """`outcome`, or "infeasible" if every policy that meets the targets is proved to divide by 0.

    Only targets with a level of 0 can force that. Any other allows a small share of another policy.
    """
    if goal.yardstick is None or outcome.status == Status.INFEASIBLE:
        return outcome
    doubtful = goal.over_zero(outcome.mixture.totals) if outcome.status == Status.MET else goal.ratios
    for ratio in np.flatnonzero(doubtful).tolist():
        forcing, below = np.flatnonzero(goal.levels == 0).tolist(), goal.yardstick.denominators[ratio]
        asked = replace(goal.only(forcing), direction=below, least_size=NO_SIZE)
        most = play_sized(asked, oracle, tol, budget, outcome.responses)[1]
        if not most.optimised or most.unbounded or below @ most.mixture.totals > 0 or not budget.remains():
            continue
        # At the least weights that do, a policy with a denominator ties, and rounding would decide.
        weights = 2 * (most.proof or most.mixture).multipliers
        best = oracle.best_response(below + weights @ asked.rows, 0.0, True)
        if best.bound is not None and best.bound <= 0:
            proof = Proof(best.bound, weights, best.potential, ratio=forcing.index(ratio))
            return Outcome(
                Status.INFEASIBLE, most.responses, outcome.mixture, proof.among(forcing, len(goal.levels))
            )
    return outcome


def nearest_ratios(
    goal: LinearGoal, outcome: Outcome[P], oracle: Oracle[P], tol: float, budget: Budget
) -> tuple[LinearGoal, Outcome[P]] | None:
    """The least eased targets that hold with no ratio over 0, by Dinkelbach's rounds, and their mixture."""
    assert goal.yardstick is not None
    below, ratios = goal.yardstick.denominators, goal.ratios
    positive = LinearGoal(
        0 * goal.direction, below[ratios], np.zeros(ratios.sum()), np.ones(ratios.sum()), 1.0
    )
    trial, found = play(positive, oracle, tol, budget, outcome.responses), None
    units, best = np.where(goal.yardstick.numbers > 0, goal.yardstick.numbers, 1.0), -np.inf
    for _ in range(_ROUNDS):
        totals = trial.mixture.totals
        sized = replace(goal.without_objective(), sizes=units * np.where(ratios, below @ totals, 1))
        if goal.over_zero(totals).any() or not (margin := min(0.0, sized.margin(totals))) > best:
            break
        eased = replace(
            sized,
            rows=goal.rows - margin * units[:, None] * below,
            levels=goal.levels + margin * units * ~ratios,
            yardstick=replace(goal.yardstick, never_gains=np.zeros_like(ratios)),
        )
        found = eased, replace(trial, mixture=replace(trial.mixture, multipliers=np.zeros(len(ratios))))
        # Targets that a denominator near 0 nearly meets have no least change.
        if margin > -tol or margin - best <= tol / 10 * abs(margin) or not budget.remains():
            break
        best, trial = margin, play(eased, oracle, tol, budget, trial.responses, gap=tol / 10)
    return found


def _keeping_objective(goal: LinearGoal, totals: Floats) -> LinearGoal:
    """With one more target: that the objective is as good as at `totals`."""
    assert goal.yardstick is not None
    value, direction = float(goal.direction @ totals), goal.direction
    own: tuple[Any, ...] = ([abs(value)], [np.abs(direction)], [0 * direction], [False])
    parts = zip(vars(goal.yardstick).values(), own, strict=True)
    return replace(
        goal,
        rows=np.vstack([goal.rows, direction]),
        levels=np.append(goal.levels, value),
        sizes=np.append(goal.sizes, abs(value) or 1.0),
        yardstick=Yardstick(*(np.concatenate(each) for each in parts)),
    )


def with_denominators(
    goal: LinearGoal, outcome: Outcome[P], oracle: Oracle[P], tol: float, budget: Budget
) -> Outcome[P]:
    """A ratio over 0 is not met. So mix in a policy that divides by more, as far as that costs little."""
    if goal.yardstick is None or outcome.status == Status.INFEASIBLE:
        return outcome
    for below in goal.yardstick.denominators:
        mixture = outcome.mixture
        if not below.any() or below @ mixture.totals > 0 or not budget.remains():
            continue
        options = [goal if outcome.status == Status.MET else goal.only([])]
        if outcome.optimised:  # One that ties costs nothing at all.
            options.insert(0, _keeping_objective(goal, mixture.totals))
        found = (
            play_sized(replace(each, direction=below), oracle, tol, budget, outcome.responses)[1]
            for each in options
        )
        other = next(
            (each for each in found if each.status == Status.MET and below @ each.mixture.totals > 0), None
        )
        if other is None:
            continue
        share = min(0.5, tol / 100 / max(goal.loss(other.mixture.totals, mixture.totals), 1e-300))
        share = share if share > 1e-100 else tol / 100  # Nothing can be spared of an objective of 0.
        shares = share * np.pad(other.mixture.shares, (0, len(other.responses) - len(other.mixture.shares)))
        shares[: len(mixture.shares)] += (1 - share) * mixture.shares
        totals = (1 - share) * mixture.totals + share * other.mixture.totals
        outcome = replace(
            outcome, responses=other.responses, mixture=replace(mixture, shares=shares, totals=totals)
        )
    return outcome
