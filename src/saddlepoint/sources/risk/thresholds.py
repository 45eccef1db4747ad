"""Branch and bound over the thresholds of CVaRs.

A policy must keep to one threshold. One that draws it by lot can only look better, so that gives a bound.
"""

import heapq
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.loops import PayingLoop
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Certificate, Result, Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unreached_loops import Solver
from saddlepoint.sources.risk.layered_source import Overtaken, Sweeper
from saddlepoint.sources.risk.layers import Layers
from saddlepoint.sources.risk.loops import Solved, solved
from saddlepoint.sources.risk.product import Product

_FEW = 6  # thresholds that are solved one by one, before ranges of them are


@dataclass(frozen=True, eq=False)
class ThresholdSet:
    options: np.ndarray
    solved: Solved  # with only these
    worth: float  # of the objective, negated if it is minimised, or else the margin

    @classmethod
    def of(cls, options: np.ndarray, found: Solved, goal: Goal) -> "ThresholdSet":
        result, worth = found.result, 0.0
        if found.limit is not None:
            worth = found.limit
        elif goal.objective is None:
            worth = float(np.nan_to_num(result.margin or 0.0, nan=-np.inf))
        elif result.status != Status.INFEASIBLE:
            worth = result.values[goal.objective] * (1 if goal.maximize else -1)
        return cls(options, found, worth)

    @property
    def result(self) -> Result:
        return self.solved.result


@dataclass(frozen=True, eq=False)
class ThresholdSearch:
    """`leaves` share out all options."""

    product: Product | Layers
    leaves: list[ThresholdSet]
    best: ThresholdSet | None  # that keeps to one threshold
    beyond: bool  # a threshold past those that were listed may be better

    @property
    def refuted(self) -> bool:
        return all(leaf.result.status == Status.INFEASIBLE for leaf in self.leaves)

    @property
    def nearest(self) -> ThresholdSet:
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
    product: Product | Layers,
    goal: Goal,
    solver: Solver,
    tol: float,
    near: float,
    budget: Budget,
    missing: bool = False,
) -> ThresholdSearch:
    """`solver` has the tolerance `tol`. A threshold that is `near` enough to the best is not improved on.

    Without an objective the best has the largest margin, and if `missing` is allowed, that may be below 0.
    """
    sweeper = Sweeper(product, goal, tol, budget) if isinstance(product, Layers) else None
    options, beyond = product.options, product.beyond
    if sweeper and goal.objective and len(options) > 1 and (quick := _best_first(sweeper, near)):
        return quick
    eligible = (Status.MET, Status.INFEASIBLE) if missing else (Status.MET,)
    waiting: list[tuple[float, int, ThresholdSet]] = []
    leaves, outside, best = [], [], None

    def solve(kept: np.ndarray, roughly: bool) -> Solved:
        if isinstance(product, Product):
            return solved(product, goal, solver, budget, kept)
        assert sweeper is not None
        return sweeper.solved(kept, roughly)

    def visit(kept: np.ndarray, roughly: bool = len(options) > 1) -> None:
        try:
            found = solve(kept, roughly)
        except PayingLoop:  # It may lie behind a threshold that misses the targets, unless drawn by lot.
            if len(kept) == 1:
                raise
            for half in np.array_split(kept, 2):
                visit(half)
            return
        leaf = ThresholdSet.of(kept, found, goal)
        heapq.heappush(waiting, (-leaf.worth, int(kept[0]), leaf))

    visit(np.arange(len(options)))
    while waiting:
        leaf = heapq.heappop(waiting)[2]
        used = leaf.solved.used
        beaten = best is not None and leaf.worth <= best.worth + near * abs(best.worth)
        if leaf.result.status not in eligible or beaten or not budget.remains():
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
    open_ended = any(
        best is None or (goal.objective and worth > best.worth + near * abs(best.worth)) for worth in outside
    )
    return ThresholdSearch(product, leaves, best, open_ended)


def _best_first(sweeper: Sweeper, near: float) -> ThresholdSearch | None:
    """Each sweep bounds every threshold, so only the one with the highest bound is ever worked on.

    None where that does not come to a policy that meets the targets within a few thresholds.
    """
    bounds, leaves, best = sweeper.bounds, list[ThresholdSet](), None
    while sweeper.budget.remains():
        option = bounds.highest()
        if option is None or (best and bounds.limits[option] <= best.worth + near * abs(best.worth)):
            break
        if sweeper.layers.beyond[option] or len(leaves) == _FEW:
            return None
        with suppress(Overtaken):
            kept = np.array([option])
            leaves.append(leaf := ThresholdSet.of(kept, sweeper.solved(kept, leading_by=near), sweeper.goal))
            bounds.open[option] = False
            if leaf.result.status == Status.MET and (best is None or leaf.worth > best.worth):
                best = leaf
    if best is None or not bounds.finite:
        return None
    for options, proof in bounds.covering(best.worth + near * abs(best.worth)):
        limit = float(proof.limits[options].max())
        weights = dict(
            zip((each.key for each in sweeper.goal.targets), proof.multipliers.tolist(), strict=True)
        )
        result = replace(
            best.result,
            status=Status.INFEASIBLE if limit == -np.inf else Status.MET,
            gap=0.0,
            certificate=Certificate(
                weights, sweeper.values(np.array(proof.direction), options) / proof.scale
            ),
        )
        leaves.append(ThresholdSet(options, replace(best.solved, result=result, limit=limit), limit))
    return ThresholdSearch(sweeper.layers, leaves, best, False)
