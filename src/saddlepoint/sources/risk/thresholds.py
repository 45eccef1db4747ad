"""Branch and bound over the thresholds of CVaRs.

A policy must keep to one threshold. One that draws it by lot can only look better, so that gives a bound.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.policies.memory_policy import members_of
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.loops import solved
from saddlepoint.sources.risk.product import Product


@dataclass(frozen=True, eq=False)
class Leaf:
    options: np.ndarray
    result: Result  # on the product with only these options
    worth: float  # of the objective, negated if it is minimised


@dataclass(frozen=True, eq=False)
class Search:
    """`leaves` share out all options, unless there is no objective and `best` meets the targets."""

    product: Product
    leaves: list[Leaf]
    best: Leaf | None  # that keeps to one threshold
    beyond: bool  # a threshold past those that were listed may be better

    @property
    def refuted(self) -> bool:
        return all(leaf.result.status == Status.INFEASIBLE for leaf in self.leaves)


def search(product: Product, goal: Goal, solver: Solver, tol: float, budget: Budget) -> Search:
    options, beyond = product.options, product.beyond
    waiting: list[tuple[float, int, Leaf]] = []
    leaves, outside, best = [], [], None

    def visit(kept: np.ndarray) -> None:
        try:
            result, worth = solved(product, kept, goal, solver, budget), 0.0
        except PayingLoop:  # It may lie behind a threshold that misses the targets, unless drawn by lot.
            if len(kept) == 1:
                raise
            for half in np.array_split(kept, 2):
                visit(half)
            return
        if goal.objective is not None and result.status != Status.INFEASIBLE:
            worth = result.values[goal.objective] * (1 if goal.maximize else -1)
        heapq.heappush(waiting, (-worth, int(kept[0]), Leaf(kept, result, worth)))

    visit(np.arange(len(options)))
    while waiting:
        leaf = heapq.heappop(waiting)[2]
        tables = (table for _, table in members_of(leaf.result.closest))
        used = np.unique(np.concatenate([each.action[: each.first_entry[1]] for each in tables]))
        beaten = best is not None and leaf.worth <= best.worth + tol * abs(best.worth)
        if leaf.result.status != Status.MET or beaten or not budget.remains():
            leaves.append(leaf)
        elif len(used) > 1:
            column = np.ptp(options[used], axis=0).argmax()
            lower = options[leaf.options, column] <= np.mean(options[used, column])
            visit(leaf.options[lower])
            visit(leaf.options[~lower])
        elif beyond[used[0]] and not beyond[leaf.options].all():
            visit(leaf.options[~beyond[leaf.options]])
            visit(leaf.options[beyond[leaf.options]])
        else:
            leaves.append(leaf)
            if beyond[used[0]]:
                outside.append(leaf.worth)
            else:
                best = leaf
    open_ended = any(best is None or worth > best.worth + tol * abs(best.worth) for worth in outside)
    return Search(product, leaves, best, open_ended)
