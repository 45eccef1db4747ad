"""A verdict on a product, without the paying loops that its targets keep every policy out of."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver, solved_outside
from saddlepoint.sources.risk.product import Product


def solved(product: Product, options: np.ndarray, goal: Goal, solver: Solver, budget: Budget) -> Result:
    """The verdict with these `options`. A `PayingLoop` that it raises is in the pairs of the user's model."""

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
        return replace(result, conflict=tuple(dict.fromkeys((*result.conflict, *sure))))
    return result
