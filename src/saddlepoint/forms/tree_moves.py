"""Changes to a tree, with what each would earn to first order.

Every move puts, in the place of one subtree, a filling or a split between two fillings. A filling is a leaf,
a formula, that subtree itself or one of its children. So moves grow, prune, re-split and re-label alike.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from saddlepoint.forms.formulas import Formulas, varying_parts
from saddlepoint.policies.tree import (
    AtMost,
    Columns,
    DecisionTree,
    Equals,
    Leaf,
    Node,
    Split,
    count_leaves,
    weighted_sum,
)
from saddlepoint.problems.arrays import Floats, Mask

_MOST_TESTS = 1_200
_MOST_SUMMED = 8  # with more numeric parts, only runs of neighbours are summed
_FILLINGS = 9  # so many are tried on either side of a split, besides the subtree and its children
_KEPT = 12  # moves of each size, at each place

Path = tuple[bool, ...]


class Tests:
    """The questions that a tree may ask. `weights` (n,) say where thresholds are worth having."""

    def __init__(self, columns: Columns, parts: int, sums: bool, weights: Floats) -> None:
        numeric = varying_parts(columns)
        worded = [at for at, each in enumerate(columns) if each.dtype == object]
        combinations = [{at: 1.0} for at in numeric] + _sums([at for at in numeric if at < parts] * sums)
        most = max(8, _MOST_TESTS // max(1, len(combinations) + len(worded)))
        self.tests: list[AtMost | Equals] = []
        self._runs: list[slice] = []  # of tests, each of which holds wherever the one before does
        self._bins = np.full((len(combinations) + len(worded), len(weights)), -1, np.int32)
        for bins, terms in zip(self._bins, combinations, strict=False):
            coefficients = tuple(terms.get(at, 0.0) for at in range(len(columns)))
            values, place = np.unique(weighted_sum(coefficients, columns), return_inverse=True)
            kept = np.arange(len(values) - 1)
            if len(kept) > most:
                mass = np.cumsum(np.bincount(place, weights / weights.sum()) + 0.2 / len(values))
                kept = np.unique(np.searchsorted(mass, np.linspace(0, 1.2, most)).clip(0, len(values) - 2))
            own = np.searchsorted(kept, place)
            bins[:] = np.where(own < len(kept), len(self.tests) + own, -1)
            self._runs.append(slice(len(self.tests), len(self.tests) + len(kept)))
            self.tests += [AtMost(coefficients, _between(*values[at : at + 2].tolist())) for at in kept]
        for bins, part in zip(self._bins[len(combinations) :], worded, strict=True):
            values, place = np.unique(columns[part], return_inverse=True)
            kept, number = np.argsort(-np.bincount(place, weights))[:most], np.full(len(values), -1)
            number[kept] = len(self.tests) + np.arange(len(kept))
            bins[:] = number[place]
            self.tests += [Equals(part, values[at]) for at in kept]

    def totals(self, among: np.ndarray, amounts: Floats) -> Floats:
        """(tests, k) the sums of `amounts` (len(among), k) over the situations in which each test holds."""
        bins = self._bins[:, among].T
        edges = np.arange(len(among) + 1) * bins.shape[1]
        marks = csr_array((np.ones(bins.size), bins.ravel() + 1, edges), (len(among), len(self.tests) + 1))
        sums = (marks.T @ amounts)[1:]
        for run in self._runs:
            np.cumsum(sums[run], axis=0, out=sums[run])
        return sums


def _sums(parts: list[int]) -> list[dict[int, float]]:
    runs = [
        parts[low:high] for low, high in itertools.combinations(range(len(parts) + 1), 2) if high > low + 1
    ]
    if len(parts) > _MOST_SUMMED:
        return [dict.fromkeys(run, 1.0) for run in runs if run[0] == parts[0] or run[-1] == parts[-1]]
    pairs = list(itertools.combinations(parts, 2))
    summed = dict.fromkeys([*pairs, *map(tuple, runs)])
    return [dict.fromkeys(each, 1.0) for each in summed] + [{one: 1.0, other: -1.0} for one, other in pairs]


def _between(low: float, high: float) -> float:
    """A short number that parts two values, and that no rounding of a sum can carry either across."""
    if low % 1 == 0 == high % 1:
        return low
    middle = (low + high) / 2
    short = (round(middle, digits) for digits in range(16))
    return next((each for each in short if abs(each - middle) < (high - low) / 2.5), low)


@dataclass(frozen=True, eq=False)
class Slopes:
    """A first-order model of all deterministic policies, on a sample of the situations."""

    earned: Floats  # (1 + m,) by the policy that it is taken at
    sample: np.ndarray  # (n,) positions among the situations
    effects: Floats  # (n, A, 1 + m) of taking each action there instead


@dataclass(frozen=True, eq=False)
class Move:
    merit: float
    leaves: int  # of the whole tree after it
    path: Path
    subtree: Node

    def applied(self, node: Node, depth: int = 0) -> Node:
        if depth == len(self.path):
            return self.subtree
        assert isinstance(node, Split)
        if self.path[depth]:
            return replace(node, yes=self.applied(node.yes, depth + 1))
        return replace(node, no=self.applied(node.no, depth + 1))


@dataclass(frozen=True, eq=False)
class Moves:
    """`blank` gives the parts and actions. `prices` (1 + m,) weigh the objective and the targets."""

    blank: DecisionTree
    columns: Columns
    tests: Tests
    formulas: Formulas | None
    prices: Floats

    def of(self, root: Node, slopes: Slopes, merit: Callable[[Floats], Floats], most: int) -> list[Move]:
        """The best moves to trees of at most `most` leaves, from the best down."""
        columns, everywhere = [each[slopes.sample] for each in self.columns], np.arange(len(slopes.sample))
        own = slopes.effects[everywhere, self.blank.choose(columns, root)]
        earned, leaves, found = slopes.earned + own.sum(axis=0), count_leaves(root), list[Move]()
        for path, node, inside in _places(root, columns, np.ones(len(everywhere), np.bool_)):
            with_rest = partial(_merit_with, merit, earned - own[inside].sum(axis=0))
            found += self._at(
                path, node, slopes, everywhere[inside], with_rest, leaves - count_leaves(node), most
            )
        return sorted(found, key=lambda move: -move.merit)

    def roots(self, slopes: Slopes, most: int) -> list[AtMost | Equals]:
        """Tests to begin a tree with: those on one part before sums, each by what it gains alone."""
        priced, tests = slopes.effects @ self.prices, self.tests.tests
        yes = self.tests.totals(slopes.sample, priced)
        gains = yes.max(axis=1) + (priced.sum(axis=0) - yes).max(axis=1)
        summed = [isinstance(each, AtMost) and np.count_nonzero(each.coefficients) > 1 for each in tests]
        return [tests[at] for at in np.lexsort((-gains, np.array(summed)))[:most]]

    def _at(
        self,
        path: Path,
        node: Node,
        slopes: Slopes,
        inside: np.ndarray,
        merit: Callable[[Floats], Floats],
        others: int,
        most: int,
    ) -> Iterator[Move]:
        among = slopes.sample[inside]
        columns = [each[among] for each in self.columns]
        own = [node, node.yes, node.no] if isinstance(node, Split) else [node]
        fillings: list[Node] = [*own, *map(Leaf, range(len(self.blank.actions)))]
        fillings = list(dict.fromkeys(fillings + (self.formulas.near(own, among) if self.formulas else [])))
        actions = np.array([self.blank.choose(columns, each) for each in fillings]).T
        effects = slopes.effects[inside[:, None], actions]  # (n, fillings, 1 + m)
        whole, sizes = effects.sum(axis=0), np.array(list(map(count_leaves, fillings)))
        merits = merit(whole)
        for at in np.argsort(-merits, kind="stable")[:_KEPT]:
            if at and others + sizes[at] <= most:
                yield Move(merits[at], others + sizes[at], path, fillings[at])
        if others + 2 > most or len(inside) < 2:
            return
        counts = self.tests.totals(among, np.column_stack([np.ones(len(among)), np.sin(1.0 + among)])).round(
            9
        )
        tests = np.sort(
            np.unique(counts @ [1, 1j], return_index=True)[1]
        )  # The simplest of those that agree.
        if not len(tests := tests[(counts[tests, 0] > 0) & (counts[tests, 0] < len(among))]):
            return
        kept = np.arange(len(fillings))
        if len(fillings) > len(own) + _FILLINGS:
            kept = self._contenders(among, tests, effects @ self.prices, merits, len(own))
        yes = self.tests.totals(among, effects[:, kept].reshape(len(among), -1))[tests]
        yes = yes.reshape(len(tests), len(kept), -1)
        merits = merit(yes[:, :, None] + (whole[kept] - yes)[:, None])
        leaves = others + sizes[kept, None] + sizes[kept] + most * np.eye(len(kept), dtype=int)
        for size in np.unique(leaves[leaves <= most]).tolist():
            left, right = np.nonzero(leaves == size)
            flat = merits[:, left, right].ravel()
            top = np.argpartition(-flat, min(4 * _KEPT, len(flat) - 1))[: 4 * _KEPT]
            top = np.sort(top)
            for at in top[np.unique(-flat[top], return_index=True)[1][:_KEPT]].tolist():
                test, sides = divmod(at, len(left))
                split = Split(
                    self.tests.tests[tests[test]], fillings[kept[left[sides]]], fillings[kept[right[sides]]]
                )
                yield Move(flat[at], size, path, split)

    def _contenders(
        self, among: np.ndarray, tests: np.ndarray, priced: Floats, merits: Floats, own: int
    ) -> np.ndarray:
        """The first `own` fillings, the best alone, and the winners on each side of the best splits."""
        yes = self.tests.totals(among, priced)[tests]
        no = priced.sum(axis=0) - yes
        order = np.argsort(-yes.max(axis=1) - no.max(axis=1))
        winners = np.column_stack([yes.argmax(axis=1), no.argmax(axis=1)])[order].ravel()
        alone = np.argsort(-merits).tolist()
        return np.array(
            list(dict.fromkeys([*range(own), *alone[:3], *winners.tolist(), *alone]))[: own + _FILLINGS]
        )


def _merit_with(merit: Callable[[Floats], Floats], rest: Floats, effects: Floats) -> Floats:
    return merit((effects + rest).T).T


def _places(node: Node, columns: Columns, inside: Mask, path: Path = ()) -> Iterator[tuple[Path, Node, Mask]]:
    yield path, node, inside
    if isinstance(node, Split):
        holds = node.test.holds(columns)
        yield from _places(node.yes, columns, inside & holds, (*path, True))
        yield from _places(node.no, columns, inside & ~holds, (*path, False))
