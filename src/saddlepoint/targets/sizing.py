"""Plays a goal whose sizes depend on the policy that answers it, as on a known model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.planning.oracle import Oracle, P, Response
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal, Yardstick
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.play import Outcome, play

_ROUNDS = 40


def play_sized(
    goal: LinearGoal,
    oracle: Oracle[P],
    tol: float,
    budget: Budget,
    known: Iterable[Response[P]] = (),
    verdict_only: bool = False,
    gap: float | None = None,
) -> tuple[LinearGoal, Outcome[P]]:
    """`play` again and again, until the verdict holds by the mixture's own sizes. Returns those too.

    For a margin with ratios these are Dinkelbach's rounds. A goal without a yardstick is played once.
    """
    kept: tuple[LinearGoal, Outcome[P]] | None = None
    best = -np.inf
    for _ in range(_ROUNDS):
        outcome = play(goal, oracle, tol, budget, known, verdict_only, gap)
        if goal.yardstick is None or outcome.unbounded:
            return goal, outcome
        totals, known, proof = outcome.mixture.totals, outcome.responses, outcome.proof
        own = goal.sized_for(totals, outcome.mixture.collected)
        margin, verdict = own.margin(totals), Status.UNDECIDED
        if outcome.status == Status.MET and margin >= -0.75 * tol:
            verdict = Status.MET
        elif (
            outcome.status == Status.INFEASIBLE
            and proof is not None
            and proof.limit < -1e-4 * tol * (proof.multipliers @ own.sizes)
        ):
            # The nearest targets are those that move by the least share of their own numbers.
            verdict, own = Status.INFEASIBLE, goal.sized_for(totals, 0 * totals)
            margin = own.margin(totals)
        if kept and (verdict != kept[1].status or margin <= best):
            break
        if verdict != Status.UNDECIDED:
            kept = (own if outcome.optimised else goal), outcome
            if outcome.optimised or verdict_only or margin - best <= tol / 100 * max(1, abs(margin)):
                break
            best = margin
        if not budget.remains() or np.allclose(own.sizes, goal.sizes, rtol=tol / 10, atol=0):
            break
        goal = own
    return kept or (goal, replace(outcome, status=Status.UNDECIDED))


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
    for below in () if goal.yardstick is None else goal.yardstick.denominators:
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
