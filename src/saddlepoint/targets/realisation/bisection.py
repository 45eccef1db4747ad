"""Brings the two members of a mixture so close together that they differ in one state."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from saddlepoint.planning.total import TotalPlanner
from saddlepoint.problems.arrays import Indices
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.play import Outcome


def neighbouring(
    planner: TotalPlanner, goal: LinearGoal, outcome: Outcome[Indices], leeway: float
) -> Outcome[Indices]:
    """An outcome whose members are neighbours, or `outcome` if that costs more than `leeway`.

    Both members are best at the mixture's prices, and so is every policy on the way from one to the other.
    Somewhere on that way, one state's change carries the binding target across its level.
    """
    (_, first), (_, last) = outcome.members
    mixture, differing = outcome.mixture, np.flatnonzero(first.policy != last.policy)
    row = goal.rows[np.argmax(mixture.multipliers * np.abs(goal.rows @ (last.values - first.values)))]
    ends, places = [first, last], [0, len(differing)]
    slacks = [float(row @ (each.values - mixture.totals)) for each in ends]
    with suppress(SolverError):
        for turn in count():
            if not slacks[0] * slacks[1] < 0 or not planner.budget.remains():
                break
            share, width = slacks[0] / (slacks[0] - slacks[1]), places[1] - places[0]
            if width == 1:
                shares = np.array([1 - share, share])
                mixed = replace(mixture, shares=shares, totals=shares @ [each.values for each in ends])
                near = goal.loss(mixed.totals, mixture.totals) <= leeway
                return replace(outcome, responses=ends, mixture=mixed) if near else outcome
            # Interpolation is quick where the slack is even, and halving keeps it from crawling elsewhere.
            place = places[0] + int(np.clip(width * (0.5 if turn % 3 == 2 else share), 1, width - 1))
            choice = first.policy.copy()
            choice[differing[:place]] = last.policy[differing[:place]]
            if not planner.ends_surely(choice):
                break
            between = planner.respond(choice)
            slack = float(row @ (between.values - mixture.totals))
            side = int(slack * slacks[0] <= 0)
            ends[side], places[side], slacks[side] = between, place, slack or -1e-100 * slacks[0]
    return outcome
