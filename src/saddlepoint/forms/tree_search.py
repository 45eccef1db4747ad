"""The best small tree under the targets: best-first search, where forecasts propose and values decide."""

import hashlib
import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from saddlepoint.forms.appraisal import Appraisal, Appraiser
from saddlepoint.forms.formulas import Formulas
from saddlepoint.forms.kinds import Tree
from saddlepoint.forms.repair import STRICTNESS
from saddlepoint.forms.tree_moves import Moves, Slopes, Tests
from saddlepoint.policies.situations import Situations
from saddlepoint.policies.tree import (
    DecisionTree,
    Leaf,
    Node,
    Split,
    amounts_of,
    count_leaves,
    nearest_available,
)
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report

_EFFORT = 2.5e7  # as an `Appraiser` counts work
_FEWEST = 150  # appraisals that any model gets
_PATIENCE = 120  # so many trees in a row may be expanded without any gain
_ROOTS, _CLIMB = 40, 6  # first tests to start afresh from, and moves from each
_SAMPLE = 3_000  # situations on which moves are forecast
_GLIMPSE = 0.02  # the weight of where the best policy goes, so that states which a tree avoids still count


@dataclass(eq=False)
class _Entry:
    root: Node
    leaves: int
    earned: Floats | None  # None if it has no totals
    merits: list[float]  # by strictness
    expanded: set[tuple[int, int]] = field(default_factory=set)


def _key(choice: Indices) -> bytes:
    return hashlib.sha256(choice.tobytes()).digest()


def _rounded(earned: Floats) -> bytes:
    """To about seven digits, at any size."""
    digits, exponents = np.frexp(earned)
    return np.ldexp(digits.astype(np.float32).astype(np.float64), exponents).tobytes()


class TreeSearch:
    """`ideal` is a good deterministic policy, and none that meets the targets earns more than `limit`."""

    def __init__(
        self,
        form: Tree,
        appraiser: Appraiser,
        situations: Situations,
        ideal: Appraisal,
        limit: float,
        budget: Budget,
        effort: float = 1.0,
    ) -> None:
        self._most, self._appraiser, self._situations = form.leaves, appraiser, situations
        self._ideal, self._limit, self._budget = ideal, limit, budget
        model, rows, columns = appraiser.model, situations.rows, situations.columns
        self._left = max(_FEWEST, effort * _EFFORT / appraiser.work) * (10 if budget.limited else 1)
        self._patience = _PATIENCE * effort
        self._nearest = nearest_available(appraiser.available, model.actions)
        self._ideal_visits = appraiser.slopes(ideal.choice)[0][rows]
        weights = self._ideal_visits + 1e-9 * (self._ideal_visits.mean() or 1.0)
        self._draws = np.random.default_rng(0).random(len(rows))
        timed, amounts, formulas = situations.step is not None, amounts_of(model.actions), None
        self._blank = DecisionTree(situations.parts, model.actions, Leaf(0), timed, situations.by_name)
        if form.formulas and amounts is not None and len(amounts) > 2:
            taken, unit = (
                amounts[model.pairs.action[ideal.choice[rows]]],
                np.median(np.diff(np.sort(amounts))),
            )
            formulas = Formulas(columns, taken, weights, float(unit))
        tests = Tests(columns, len(situations.parts), form.sums, weights)
        self._moves = Moves(self._blank, columns, tests, formulas, appraiser.weights)
        self._at_ideal = self._slopes(ideal.choice, ideal.earned)
        self._entries: list[_Entry] = []
        self._seen: dict[bytes, int] = {}  # the fewest leaves that have given each table
        self._earned: dict[bytes, Floats | None] = {}
        self._alike: Counter[tuple[int, bytes]] = Counter()
        self.best: dict[int, tuple[Appraisal, Node]] = {}  # by leaves

    def run(self) -> None:
        """Grow one leaf at a time while that gains, and then go round all sizes."""
        first = Leaf(int(self._at_ideal.effects.sum(axis=0).dot(self._appraiser.weights).argmax()))
        self._try(first)
        for most in range(1, self._most + 1):
            idle, floor = 0, self._left * (1 - 1 / max(2, (self._most - most + 2) / 2))
            for turn in itertools.count():
                if idle == 4 or (turn > 2 and self._left < floor) or not self._going:
                    break
                idle = 0 if self._expand(most, most, turn, exactly=False) else idle + 1
        # One move seldom changes the root for the better, so other roots get a climb of their own.
        spare = self._left / 3
        for test in self._moves.roots(self._at_ideal, _ROOTS * (self._most > 2)):
            if self._left > spare and self._going:
                self._regrow(Split(test, first, first))
        idle, sizes = 0, [*range(1, self._most + 1), self._most]
        for turn in itertools.count():
            if idle >= self._patience * (1 if self._holds else 3) or not self._going:
                break
            lap, place = divmod(turn, len(sizes))
            idle = 0 if self._expand(sizes[place], self._most, lap, exactly=True) else idle + 1

    def ladder(self) -> list[tuple[Appraisal, DecisionTree]]:
        """By rising leaves, each tree that is better than all smaller ones by more than the tolerance."""
        rungs: list[tuple[Appraisal, DecisionTree]] = []
        for _, (found, root) in sorted(self.best.items()):
            if not rungs or self._clearly(found, rungs[-1][0]):
                tree = replace(self._blank, root=root).without_idle_formulas(self._situations.columns)
                rungs.append((found, tree.without_idle_step()))
        return rungs

    def _clearly(self, found: Appraisal, other: Appraisal) -> bool:
        return found.rank > (other.rank[0], other.rank[1] + self._appraiser.tol / 2 * abs(other.rank[1]))

    @property
    def _holds(self) -> bool:
        return any(found.holds for found, _ in self.best.values())

    @property
    def _going(self) -> bool:
        enough = self._limit - self._appraiser.tol * abs(self._limit) if np.isfinite(self._limit) else np.inf
        perfect = any(found.holds and found.earned[0] >= enough for found, _ in self.best.values())
        return self._left > 0 and not perfect and self._budget.remains()

    def _choice(self, root: Node) -> Indices:
        rows = self._situations.rows
        wanted = self._blank.choose(self._situations.columns, root)
        return self._appraiser.choice_with(rows, self._nearest[rows % self._appraiser.size, wanted])

    def _slopes(self, choice: Indices, earned: Floats) -> Slopes:
        appraiser, (visits, gains) = self._appraiser, self._appraiser.slopes(choice)
        weights = visits[self._situations.rows]
        weights = weights + (_GLIMPSE * self._ideal_visits + 1e-9 * (weights.mean() or 1.0)) * (weights <= 0)
        chances = (
            np.minimum(1, _SAMPLE * weights / weights.sum())
            if len(weights) > _SAMPLE / 4
            else 1 + 0 * weights
        )
        sample = np.flatnonzero(self._draws < chances)
        rows = self._situations.rows[sample, None]
        pair = appraiser.pairs_of(rows, self._nearest[rows[:, 0] % appraiser.size])
        effects = np.moveaxis(gains[:, rows // appraiser.size, pair], 0, -1)
        return Slopes(earned, sample, effects * (weights[sample] / chances[sample])[:, None, None])

    def _expand(self, leaves: int, most: int, turn: int, exactly: bool) -> bool:
        """Try the best moves from the best tree of this size that has not had them. True if that gained."""
        mode, appraiser = turn % 3, self._appraiser  # The third forecasts from the best policy, not the tree.
        strict = mode % 2
        open_entries = (
            each
            for each in self._entries
            if (each.leaves == leaves if exactly else each.leaves <= leaves)
            and (mode, most) not in each.expanded
        )
        if (entry := max(open_entries, key=lambda each: each.merits[strict], default=None)) is None:
            return False
        entry.expanded.add((mode, most))
        report(f"{len(self._seen):,} trees")
        own = entry.earned is not None and mode < 2
        slopes = self._slopes(self._choice(entry.root), entry.earned) if own else self._at_ideal  # type: ignore[arg-type]
        moves = self._moves.of(
            entry.root, slopes, partial(appraiser.merit, strictness=STRICTNESS[strict]), most
        )
        self._left -= (
            own * len(slopes.earned) + entry.leaves * (3e3 + 5 * len(slopes.sample)) / appraiser.work
        )
        before = self._records(leaves if not exactly else most)
        tried, each = Counter[int](), 2 if appraiser.work > 1e4 else 6
        for move in moves:
            wanted = (
                each * (2 if move.leaves >= leaves else 0.5) if exactly or move.leaves >= leaves - 1 else 0
            )
            if tried[move.leaves] < wanted and self._budget.remains():
                tried[move.leaves] += self._try(move.applied(entry.root))
        return self._records(leaves if not exactly else most) > before

    def _regrow(self, root: Node) -> None:
        """Climb without changing the first test."""
        appraiser, slopes, reached = self._appraiser, self._at_ideal, -np.inf
        merit = partial(appraiser.merit, strictness=STRICTNESS[0])
        for _ in range(_CLIMB):
            moves = (each for each in self._moves.of(root, slopes, merit, min(self._most, 4)) if each.path)
            trees = [each.applied(root) for each in itertools.islice(moves, 10)]
            self._left -= (3e3 + 5 * len(slopes.sample)) * count_leaves(root) / appraiser.work + 3
            for tree in trees:
                self._try(tree)
            found = [(each, self._earned[_key(self._choice(each))]) for each in trees]
            tried = [(each, earned) for each, earned in found if earned is not None]
            if not tried or not self._going:
                return
            root, earned = max(tried, key=lambda each: float(merit(each[1])))
            if merit(earned) <= reached:
                return
            slopes, reached = self._slopes(self._choice(root), earned), float(merit(earned))

    def _records(self, most: int) -> tuple[tuple[int, float], float]:
        ranks = (found.rank for leaves, (found, _) in self.best.items() if leaves <= most)
        merits = (each.merits[0] for each in self._entries if each.leaves <= most)
        return max(ranks, default=(0, -np.inf)), max(merits)

    def _try(self, root: Node) -> bool:
        """False if a tree as small has given the same table."""
        choice, leaves, appraiser = self._choice(root), count_leaves(root), self._appraiser
        if self._seen.get(key := _key(choice), np.inf) <= leaves:
            return False
        self._seen[key], self._left, found = leaves, self._left - 1, appraiser.appraise(choice)
        self._earned[key] = None if found is None else found.earned
        if found is None:  # It is ranked behind all others, by how well it imitates the best policy.
            agreement = float(self._ideal_visits @ (choice == self._ideal.choice)[self._situations.rows])
            self._entries.append(_Entry(root, leaves, None, [-1e200 / (1 + agreement)] * len(STRICTNESS)))
            return True
        if leaves not in self.best or found.rank > self.best[leaves][0].rank:
            self.best[leaves] = found, root
        # Trees that differ only where they never come would crowd out the others.
        self._alike[alike := (leaves, _rounded(found.earned))] += 1
        if self._alike[alike] <= 2:
            merits = [float(appraiser.merit(found.earned, each)) for each in STRICTNESS]
            self._entries.append(_Entry(root, leaves, found.earned, merits))
        return True
