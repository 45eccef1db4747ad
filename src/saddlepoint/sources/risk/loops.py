"""A verdict on a product, without the paying loops that its targets keep every policy out of."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.evaluation import occupancy
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.policies.memory_policy import members_of
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver, solved_outside
from saddlepoint.sources.risk.product import Product
from saddlepoint.sources.risk.seeking import seeking


@dataclass(frozen=True, eq=False)
class Solved:
    result: Result  # on the product, with some of its options
    used: np.ndarray  # those that its policy begins with
    policy: Callable[[], Policy]  # for the user's model
    collected: Callable[[], Floats]  # that policy's totals of absolute rewards, by the product's objectives
    limit: float | None = None  # if it is only rough: what no policy passes, negated if that is minimised


def solved(product: Product, goal: Goal, solver: Solver, budget: Budget, options: np.ndarray) -> Solved:
    """The verdict with these `options`. A `PayingLoop` that it raises is in the pairs of the user's model."""
    result, model = _verdict(product, options, goal, seeking(product, solver), budget), product.model
    tables = (table for _, table in members_of(result.closest))
    return Solved(
        result.changed(warnings=product.own_warnings(result.warnings)),
        np.unique(np.concatenate([each.action[: each.first_entry[1]] for each in tables])),
        lambda: product.policy(result.closest),
        lambda: np.abs(model.pairs.rewards) @ occupancy(model.counting(goal.quantities), result.closest),
    )


def _verdict(product: Product, options: np.ndarray, goal: Goal, solver: Solver, budget: Budget) -> Result:
    def in_own_pairs(model: MDP, found: PayingLoop) -> PayingLoop:
        return PayingLoop(product.own_loop(model, found.loop))

    whole = product.only(options)
    sure = product.memory.sure_endings(product.rows, goal) if product.base.criterion.kind == "total" else {}
    with product.in_own_names():
        with suppress(PayingLoop):
            result = solver(whole, goal)
            if result.status != Status.UNDECIDED or not sure or not budget.remains():
                return result
        result = solved_outside(whole, goal, solver, in_own_pairs, sure.values(), len(options) == 1)
    if result.status == Status.INFEASIBLE:
        return result.changed(conflict=tuple(dict.fromkeys((*result.conflict, *sure))))
    return result
