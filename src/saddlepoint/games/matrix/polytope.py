"""Every vertex of a player's best-response polytope, exactly.

An action is a label: i for row i, and m + j for column j. A vertex has the labels of its player's unplayed
actions and of the opponent's best responses. Two vertices that share all labels are an equilibrium.
"""

import math
from functools import cached_property

import numpy as np

from saddlepoint.games.matrix.integer_tableau import IntegerTableau, positive_null_vector
from saddlepoint.games.matrix.label_sets import as_bits, packed, remember, unpacked
from saddlepoint.games.matrix.tableau import LANES
from saddlepoint.games.matrix.vertex_search import search_vertices
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.progress import report

# Work is counted in tableau entries, and not in seconds, so that every machine refuses the same games.
_FULL_WORK = 10_000_000_000
_TRIAL_WORK = 200_000_000  # for a polytope that may have more vertices than any of a 20 by 20 game
_WORK_PER_CALL = 50_000_000


class TooLarge(Exception):
    """A game is past one of the limits on enumeration. The message says which."""


def most_vertices(dimension: int, facets: int) -> int:
    """McMullen's upper bound."""
    lower, upper = dimension // 2, (dimension + 1) // 2
    return math.comb(facets - upper, lower) + math.comb(facets - lower - 1, upper - 1)


_MOST_AT_20_BY_20 = most_vertices(20, 40)


def origin_of(matrix: list[list[int]], span: int) -> Floats:
    """The tableau at z = 0 that `search_vertices` starts from."""
    columns = len(matrix[0])
    padding, entries = [0.0] * (-(columns + 1) % LANES), []
    for row in matrix:
        entries += [entry / span for entry in row] + [1.0] + padding
    return np.array(entries + [-1.0] * columns + [0.0] + padding)


class Polytope:
    """{z >= 0: matrix z <= 1}, where `matrix` holds the opponent's payoffs, shifted to lie in [span, 2 span].

    `own` labels its columns and `replies` its rows, both in rising order. Row k of `bases`
    holds the nonbasic variables of basis k, and row k of `labels` all that are 0 there. Row 0 is unused,
    and row 1 is z = 0. A degenerate vertex may have several bases.
    """

    def __init__(self, matrix: list[list[int]], span: int, own: list[int], replies: list[int], words: int):
        self.matrix, self.span, self.own, self.replies, self.words = matrix, span, own, replies, words
        self._search()

    def _search(self) -> None:
        rows, columns = len(self.replies), len(self.own)
        bound, cost = most_vertices(columns, rows + columns), (rows + LANES) * (columns + LANES)
        allowed = (_FULL_WORK if bound <= _MOST_AT_20_BY_20 else _TRIAL_WORK) // cost
        capacity = min(bound, allowed) + 2 * columns + 1
        self.bases, self.labels = np.zeros((2, capacity, self.words), dtype=np.uint64)
        self.slots = np.zeros(1 << (3 * capacity // 2).bit_length(), dtype=np.int32)
        counts = np.zeros(2, dtype=np.int64)
        self._table = (self.bases, self.slots, np.empty(capacity, dtype=np.int32), counts)
        self._stack(as_bits(self.own))

        origin = origin_of(self.matrix, self.span)
        names, span = np.array(self.replies + self.own), float(self.span) if self.span < 2**53 else math.inf
        while counts[1]:
            steps = max(1, min(_WORK_PER_CALL // cost, (allowed - int(counts[0])) // columns))
            if doubtful := search_vertices(origin, names, rows, span, self._table, self.labels, steps, False):
                allowed -= self._cost_of_exact_visit(doubtful)
            if counts[0] >= allowed:
                raise TooLarge(f"the search had not ended after {counts[0]:,} vertices")
            if doubtful:
                self._visit_exactly(doubtful)
            report("Listing vertices", int(counts[0] - counts[1]))
        self.bases[0] = 0
        self.bases, self.labels = self.bases[: counts[0] + 1], self.labels[: counts[0] + 1]

    @cached_property
    def _exact(self) -> IntegerTableau:
        return IntegerTableau(self.matrix, self.own, self.replies)

    def _stack(self, nonbasic: int) -> None:
        self.bases[0] = packed(nonbasic, self.words)
        remember(*self._table)

    def _cost_of_exact_visit(self, basis: int) -> int:
        """Roughly, in visits by floats: it grows with the pivots on the way and the length of the numbers."""
        nonbasic = unpacked(self.bases[basis])
        pivots = (nonbasic & ~as_bits(self._exact.nonbasic)).bit_count()
        bits = (nonbasic & as_bits(self.replies)).bit_count() * self.span.bit_length()
        return 50 + pivots * (25 + bits // 5)

    def _visit_exactly(self, basis: int) -> None:
        tableau, nonbasic = self._exact, unpacked(self.bases[basis])
        tableau.move_to(nonbasic)
        zeros = as_bits(name for name, level in tableau.solution().items() if not level)
        self.labels[basis] = packed(nonbasic | zeros, self.words)
        for column, entering in enumerate(tableau.nonbasic):
            self._stack(nonbasic ^ as_bits((entering, tableau.basic[tableau.leaving_row(column)])))

    def vertices(self) -> tuple[np.ndarray, np.ndarray]:
        """The simple vertices but for z = 0, and one basis for each that has more labels than dimensions."""
        excess = (self.labels != self.bases).any(axis=1)
        simple, degenerate = (~excess).nonzero()[0][2:], excess.nonzero()[0]
        if len(degenerate) < 2:
            return simple, degenerate
        degenerate = degenerate[np.lexsort(self.labels[degenerate].T)]
        labels = self.labels[degenerate]
        return simple, degenerate[np.append(True, (labels[1:] != labels[:-1]).any(axis=1))]

    def vertex(self, basis: int) -> tuple[dict[int, int], int]:
        """The vertex's positive coordinates by label, scaled to whole numbers; and one best reply."""
        zeros = unpacked(self.labels[basis])
        played = [place for place, label in enumerate(self.own) if not zeros >> label & 1]
        tight = [place for place, label in enumerate(self.replies) if zeros >> label & 1]
        first, *others = map(self.matrix.__getitem__, tight)
        weights = positive_null_vector([[row[k] - first[k] for k in played] for row in others], len(played))
        return {self.own[k]: weights[place] for place, k in enumerate(played)}, self.replies[tight[0]]
