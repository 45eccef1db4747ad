"""A ratio over 0 is not met, though its linear form `above - number * below >= 0` holds there."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.planning.oracle import Oracle, P, Response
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


def by_own_numbers(goal: LinearGoal, totals: Floats) -> LinearGoal:
    """Without the objective, and sized so that at `totals` each slack is a share of the target's number."""
    if goal.yardstick is None or not goal.ratios.any():
        return goal.without_objective()
    sizes = _units(goal) * np.where(goal.ratios, goal.yardstick.denominators @ totals, 1)
    return replace(goal.without_objective(), sizes=sizes)


def _units(goal: LinearGoal) -> Floats:
    assert goal.yardstick is not None
    return np.where(goal.yardstick.numbers > 0, goal.yardstick.numbers, 1.0)


def eased(goal: LinearGoal, slacks: Floats) -> LinearGoal:
    """With each number moved by its slack (m,). A ratio's number is in its row, not its level."""
    if goal.yardstick is None or not goal.ratios.any():
        return replace(goal, levels=goal.levels + slacks * goal.sizes)
    return replace(
        goal,
        rows=goal.rows - (slacks * _units(goal))[:, None] * goal.yardstick.denominators,
        levels=goal.levels + slacks * goal.sizes * ~goal.ratios,
        yardstick=replace(goal.yardstick, never_gains=goal.yardstick.never_gains & (slacks == 0)),
    )


def nearest_ratios(
    goal: LinearGoal, outcome: Outcome[P], oracle: Oracle[P], tol: float, budget: Budget
) -> Outcome[P]:
    """The mixture that needs the numbers moved least and divides no ratio by 0, by Dinkelbach's rounds.

    The largest `above - number * below` is not it: that favours a small denominator, whatever the ratio.
    """
    assert goal.yardstick is not None
    below, trial, best = goal.yardstick.denominators[goal.ratios], outcome, -np.inf
    if goal.over_zero(outcome.mixture.totals).any():
        positive = LinearGoal(0 * goal.direction, below, np.zeros(len(below)), np.ones(len(below)), 1.0)
        trial = play(positive, oracle, tol, budget, outcome.responses)

    def reached(trial: Outcome[P]) -> float:
        totals = trial.mixture.totals
        return (
            -np.inf if goal.over_zero(totals).any() else min(0.0, by_own_numbers(goal, totals).margin(totals))
        )

    def moved(margin: float) -> LinearGoal:
        return eased(by_own_numbers(goal, outcome.mixture.totals), np.full(len(goal.levels), margin))

    for _ in range(_ROUNDS):
        if not reached(trial) > best:
            break
        best, outcome = reached(trial), trial
        # Targets that a denominator near 0 nearly meets have no least change.
        if best > -tol or not budget.remains():
            break
        trial = play(moved(best), oracle, tol, budget, trial.responses, gap=tol / 10)
        if reached(trial) - best <= tol / 10 * abs(best):
            # A better ratio of far smaller totals adds next to nothing to that margin.
            harder = moved(best + tol * min(1.0, -best / 2))
            other = _dividing_by_most(harder, below.sum(axis=0), oracle, tol, budget, trial.responses)
            if other is None or reached(other) - best <= tol / 10 * abs(best):
                break
            trial = other
    return replace(outcome, mixture=replace(outcome.mixture, multipliers=np.zeros(len(goal.levels))))


def _with_target(goal: LinearGoal, row: Floats, level: float) -> LinearGoal:
    """With one more target: that `row @ totals` is at least `level`."""
    assert goal.yardstick is not None
    own: tuple[Any, ...] = ([abs(level)], [np.abs(row)], [0 * row], [False])
    parts = zip(vars(goal.yardstick).values(), own, strict=True)
    return replace(
        goal,
        rows=np.vstack([goal.rows, row]),
        levels=np.append(goal.levels, level),
        sizes=np.append(goal.sizes, abs(level) or 1.0),
        yardstick=Yardstick(*(np.concatenate(each) for each in parts)),
    )


def capped(goal: LinearGoal, below: Floats, unbounded: Outcome[P]) -> LinearGoal:
    """With a limit on a denominator that loops raise without end. It leaves the targets attainable."""
    seen = [unbounded.mixture.totals, *(each.values for each in unbounded.responses)]
    return _with_target(goal, -below, -2 * max(float(below @ each) for each in seen))


def _dividing_by_most(
    goal: LinearGoal, below: Floats, oracle: Oracle[P], tol: float, budget: Budget, known: list[Response[P]]
) -> Outcome[P] | None:
    """A mixture that meets the targets and has some of this denominator."""
    asked = replace(goal, direction=below, least_size=NO_SIZE)
    found = play_sized(asked, oracle, tol, budget, known)[1]
    if found.unbounded:
        found = play_sized(capped(asked, below, found), oracle, tol, budget, found.responses)[1]
    return found if found.status == Status.MET and below @ found.mixture.totals > 0 else None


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
            options.insert(0, _with_target(goal, goal.direction, float(goal.direction @ mixture.totals)))
        found = (_dividing_by_most(each, below, oracle, tol, budget, outcome.responses) for each in options)
        if (other := next(filter(None, found), None)) is None:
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
