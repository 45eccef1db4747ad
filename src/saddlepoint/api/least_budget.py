"""`least_budget`: the least limit at each step under which other targets can hold."""

from functools import cache
from typing import Any

import numpy as np

from saddlepoint.api.fleets import fleet_of
from saddlepoint.api.solve import solve
from saddlepoint.problems.errors import InputError, number_between, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.step_targets import StepColumns, each_step, spelled_out
from saddlepoint.results.result import Status
from saddlepoint.results.sweep import Sweep
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.fleet.intervals import EpisodeRanges
from saddlepoint.sources.fleet.source import ExpectedFleet


def least_budget(model: Fleet | MDP, name: str, *, tol: float = 1e-4, **goal: Any) -> Sweep:
    """The least number for `name`, such as "spend each step", at which the targets hold in expectation.

    The sweep has two numbers, the share `tol` apart: the first is infeasible, and the last is met. It has
    only one where no budget is needed, or none is enough.
    """
    from scipy.optimize import brentq

    if not isinstance(model, Fleet | MDP):
        raise InputError(f"least_budget needs a Fleet or an MDP, not {type(model).__name__}.")
    if each_step(name, model.objectives) is None:
        raise InputError(
            f'least_budget takes a limit such as "spend each step", not {quoted(name)}. For the least total, '
            "use solve with minimize."
        )
    fleet, tol = fleet_of(model), number_between(tol, "tol", 1e-5, 0.5)
    Goal.parse(spelled_out(goal, fleet.objectives, fleet.criterion))

    def within(number: float) -> dict[str, Any]:
        return goal | {"at_most": {**(goal.get("at_most") or {}), name: number}}

    def targets(number: float) -> Goal:
        own = Goal.parse(spelled_out(within(number), fleet.objectives, fleet.criterion))
        return Goal(targets=own.targets, per_step=own.per_step)

    if name in (goal.get("at_most") or {}):
        raise InputError(f"{quoted(name)} is what least_budget finds: leave it out of at_most.")
    full = fleet.for_goal(targets(0))

    @cache
    def margin(number: float, accuracy: float) -> float:
        own = targets(number)
        source = ExpectedFleet(full, own, accuracy, Budget(), None)
        totals = source.oracle(own).choose().totals
        # Targets of 0 that hold exactly leave a margin of 0 at every larger number.
        return source.linear(own, totals).margin(totals) + accuracy / 10

    alone = Goal.parse(spelled_out({"at_most": {name: 0}}, fleet.objectives, fleet.criterion))
    columns = StepColumns.of(alone.quantities, full.objectives, full.criterion, 1)
    low, high = EpisodeRanges.of(full, columns).ends[:, -1].tolist()
    # A budget this small counts as 0. Costly actions that nobody takes must not blur the answer.
    amounts = np.abs(full.stacked.pairs.weighted(columns.rows[0]))
    small = 1e-6 * float(amounts.min(where=amounts > 0, initial=high - low))
    # The second is for targets that the budget moves by less than the usual tolerance.
    for accuracy in (1e-6, 1e-9):
        if margin(high, accuracy) < 0:
            short, enough = [high], []
        elif margin(low, accuracy) >= 0:
            short, enough = [], [low]
        else:
            least = brentq(margin, low, high, (accuracy,), small * tol / 10, tol / 10, maxiter=1000)
            short, enough = ([least + side * tol * max(abs(least), small)] for side in (-0.5, 0.5))
        refused = [solve(model, **within(number), tol=accuracy) for number in short]
        if all(each.status == Status.INFEASIBLE for each in refused):
            break
    return Sweep((name, "at_most"), (*refused, *(solve(model, **within(number)) for number in enough)))
