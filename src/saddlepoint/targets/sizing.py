"""Plays a goal whose sizes depend on the policy that answers it, as on a known model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from saddlepoint.planning.oracle import Oracle, P, Response
from saddlepoint.problems.goal import LinearGoal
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
