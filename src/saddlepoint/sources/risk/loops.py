"""Paying loops of a product that no policy comes to if it meets the targets.

The target game takes any loop to be within reach, as it is wherever a target has room to spare.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.planning.loops import PayingLoop
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.risks import TIE
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.risk.product import Product

Solver = Callable[[MDP, Goal], Result]  # raises `PayingLoop` where the objective has no bound

_ENTRIES = "entries into the loop"
_AT_THE_LIMIT = (
    "The targets hold, but only at their very limit, which keeps every policy out of a loop that pays "
    "without end. This policy is the best that keeps out, and no certificate can show that no other counts."
)
_OUT_OF_REACH = "No policy was found: some targets need a paying loop, which others keep every policy out of."


def confined(product: Product, model: MDP, goal: Goal, barred: Mask | bool = False) -> MDP:
    """`model`, a part of the product, without the pairs that risk a chance of 0 or 1, or a `barred` state."""
    pairs, graph = model.pairs, Graph(model.pairs)
    sure = product.memory.sure_endings(product.rows, goal)
    endings = [~np.broadcast_to(barred, pairs.n_states), *sure.values()]
    kept = endings[0][pairs.state]
    while True:
        lost = ~np.logical_or.reduceat(kept, pairs.first_pair[:-1])
        for ending in endings:
            lost |= graph.towards(np.flatnonzero(ending & ~lost), kept)[1] < 0
        risky = kept & (lost[pairs.state] | (pairs.transitions @ lost.astype(float) > 0))
        if not risky.any():
            return model.changed(pairs=pairs.keep(kept | lost[pairs.state]))
        kept = kept & ~risky


def solved(product: Product, options: np.ndarray, goal: Goal, solver: Solver, budget: Budget) -> Result:
    """The verdict with these `options`. A `PayingLoop` that it raises is in the pairs of the user's model."""
    whole = product.only(options)
    sure = product.base.criterion.kind == "total" and product.memory.sure_endings(product.rows, goal)
    with product.in_own_names():
        with suppress(PayingLoop):
            result = solver(whole, goal)
            if result.status != Status.UNDECIDED or not sure or not budget.remains():
                return result
        barred = np.zeros(len(whole.states), np.bool_)
        while True:
            model = confined(product, whole, goal, barred)
            try:
                result = solver(model, goal)
            except PayingLoop as found:
                inside = np.isin(np.arange(len(barred)), model.pairs.state[found.loop.pairs])
                if len(options) > 1 or barred[inside].any() or _can_enter(model, inside, goal, solver):
                    raise PayingLoop(product.own_loop(model, found.loop)) from None
                barred |= inside
                continue
            if barred.any():
                reason = _AT_THE_LIMIT if result.status == Status.MET else _OUT_OF_REACH
                return replace(result, status=Status.UNDECIDED, gap=None, reason=reason)
            if result.status == Status.INFEASIBLE:
                return replace(result, conflict=tuple(dict.fromkeys((*result.conflict, *(sure or ())))))
            return result


def _can_enter(model: MDP, inside: Mask, goal: Goal, solver: Solver) -> bool:
    """Whether a policy that meets the targets may come to a state `inside`."""
    pairs = model.pairs
    entries = (pairs.transitions @ inside.astype(float)) * ~inside[pairs.state]
    counting = model.changed(
        objectives=(*model.objectives, _ENTRIES),
        pairs=replace(pairs, rewards=np.vstack([pairs.rewards, entries])),
    )
    try:
        result = solver(counting, replace(goal, objective=_ENTRIES, maximize=True))
    except PayingLoop:
        return True
    # What the targets' own rounding would buy does not count.
    bought = sum(abs(result.prices.get(each.key, 0.0) * each.number) for each in goal.targets)
    return not result.values[_ENTRIES] <= TIE * bought
