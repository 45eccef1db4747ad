"""Branch and bound over the thresholds of CVaRs.

A policy must keep to one threshold. One that draws it by lot can only look better, so that gives a bound.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.layered_source import Sweeper
from saddlepoint.sources.risk.layers import Layers
from saddlepoint.sources.risk.loops import Solved, solved
from saddlepoint.sources.risk.product import Product


@dataclass(frozen=True, eq=False)
class Leaf:
    options: np.ndarray
    solved: Solved  # with only these
    worth: float  # of the objective, negated if it is minimised

    @property
    def result(self) -> Result:
        return self.solved.result


@dataclass(frozen=True, eq=False)
class Search:
    """`leaves` share out all options, unless there is no objective and `best` meets the targets."""

    product: Product | Layers
    leaves: list[Leaf]
    best: Leaf | None  # that keeps to one threshold
    beyond: bool  # a threshold past those that were listed may be better

    @property
    def refuted(self) -> bool:
        return all(leaf.result.status == Status.INFEASIBLE for leaf in self.leaves)

    @property
    def nearest(self) -> Leaf:
        """The best, or else the one that misses the targets by least."""
        return self.best or max(
            self.leaves, key=lambda each: np.nan_to_num(each.result.margin or 0, nan=-np.inf)
        )

    @property
    def work(self) -> int:
        product = self.product
        size = product.transitions if isinstance(product, Layers) else len(product.model.pairs.successor)
        return size * len(self.leaves)


def search(
    product: Product | Layers, goal: Goal, solver: Solver, tol: float, near: float, budget: Budget
) -> Search:
    """`solver` has the tolerance `tol`. A threshold that is `near` enough to the best is not improved on."""
    sweeper = Sweeper(product, goal, tol, budget) if isinstance(product, Layers) else None
    options, beyond = product.options, product.beyond
    waiting: list[tuple[float, int, Leaf]] = []
    leaves, outside, best = [], [], None

    def solve(kept: np.ndarray, roughly: bool) -> Solved:
        if isinstance(product, Product):
            return solved(product, goal, solver, budget, kept)
        assert sweeper is not None
        return sweeper.solved(kept, roughly)

    def visit(kept: np.ndarray, roughly: bool = len(options) > 1) -> None:
        try:
            found, worth = solve(kept, roughly), 0.0
        except PayingLoop:  # It may lie behind a threshold that misses the targets, unless drawn by lot.
            if len(kept) == 1:
                raise
            for half in np.array_split(kept, 2):
                visit(half)
            return
        if found.limit is not None:
            worth = found.limit
        elif goal.objective is not None and found.result.status != Status.INFEASIBLE:
            worth = found.result.values[goal.objective] * (1 if goal.maximize else -1)
        heapq.heappush(waiting, (-worth, int(kept[0]), Leaf(kept, found, worth)))

    visit(np.arange(len(options)))
    while waiting:
        leaf = heapq.heappop(waiting)[2]
        used = leaf.solved.used
        beaten = best is not None and leaf.worth <= best.worth + near * abs(best.worth)
        if leaf.result.status != Status.MET or beaten or not budget.remains():
            leaves.append(leaf)
        elif len(used) > 1:
            column = np.ptp(options[used], axis=0).argmax()
            lower = options[leaf.options, column] <= np.mean(options[used, column])
            visit(leaf.options[lower])
            visit(leaf.options[~lower])
        elif leaf.solved.limit is not None:
            visit(leaf.options, roughly=False)
        elif beyond[used[0]] and not beyond[leaf.options].all():
            visit(leaf.options[~beyond[leaf.options]])
            visit(leaf.options[beyond[leaf.options]])
        else:
            leaves.append(leaf)
            if beyond[used[0]]:
                outside.append(leaf.worth)
            else:
                best = leaf
    open_ended = any(best is None or worth > best.worth + near * abs(best.worth) for worth in outside)
    return Search(product, leaves, best, open_ended)
