"""Gauss-Seidel sweeps without a discount, over one strongly connected component after another."""

import numpy as np

from saddlepoint.linalg.condensation import condensation_of
from saddlepoint.planning.bellman import revise
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel, lean_kernel

# Sweeps over a component between two evaluations.
_PASSES = 5


class OrderedSweeps:
    """Keeps a copy of the model in that order, since jumping about in memory takes several times as long."""

    def __init__(self, pairs: Pairs) -> None:
        parts = condensation_of(pairs)
        moved = _reordered(
            parts.order, pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability
        )
        self._edges, self._shift, self._layout = parts.edges, moved[1], moved[3:]
        # Or `take` would convert them each time.
        self._order, self._place, self._source = (
            each.astype(np.intp) for each in (parts.order, moved[0], moved[2])
        )

    def improve(
        self, rewards: Floats, values: Floats, choice: Indices, threshold: float
    ) -> tuple[Floats, Indices, int, int]:
        """Better values and choice, how many changes gained `threshold`, and how many of those on cycles."""
        values, rows = values.take(self._order), (choice + self._shift).take(self._order)
        changes, cyclic = _improve(
            self._edges, *self._layout, rewards.take(self._source), values, rows, threshold
        )
        return values.take(self._place), rows.take(self._place) - self._shift, changes, cyclic


@kernel
def _reordered(
    order: Indices, first_pair: Indices, first_outcome: Indices, successor: Indices, probability: Floats
) -> tuple[Indices, Indices, Indices, Indices, Indices, Indices, Floats]:
    """Each state's place and how far its pairs move, the old number of each new pair, and the new layout."""
    place, shift, source = np.empty_like(order), np.empty_like(order), np.empty(first_pair[-1], np.int32)
    pair_edges, edges = np.zeros(len(first_pair), np.int32), np.zeros(len(first_outcome), np.int32)
    for position, state in enumerate(order):
        place[at(state)] = position
        pair_edges[position + 1] = pair_edges[position] + first_pair[at(state + 1)] - first_pair[at(state)]
    # The old arrays are read in their own order, so that only writes jump about, which need no waiting.
    for state in range(len(order)):
        shift[state] = pair_edges[at(place[state])] - first_pair[state]
        for pair in range(first_pair[state], first_pair[state + 1]):
            row = at(pair + shift[state])
            source[row], edges[row + at(1)] = pair, first_outcome[at(pair + 1)] - first_outcome[at(pair)]
    for pair in range(len(source)):
        edges[pair + 1] += edges[pair]
    reached, chances = np.empty(len(successor), np.int32), np.empty(len(successor))
    for state in range(len(order)):
        begin, end = first_outcome[at(first_pair[state])], first_outcome[at(first_pair[state + 1])]
        moved = edges[at(first_pair[state] + shift[state])] - begin
        for outcome in range(begin, end):
            reached[at(outcome + moved)] = place[at(successor[at(outcome)])]
            chances[at(outcome + moved)] = probability[at(outcome)]
    return place, shift, source, pair_edges, edges, reached, chances


@lean_kernel
def _improve(
    edges: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    values: Floats,
    choice: Indices,
    threshold: float,
) -> tuple[int, int]:
    """A component is swept again while its choices change. One update solves a component of one state."""
    changes = cyclic = 0
    for component in range(len(edges) - 1):
        begin, end = edges[component], edges[component + 1]
        for _ in range(_PASSES):
            before = changes
            for state in range(begin, end):
                value, changed = revise(
                    state,
                    first_pair,
                    first_outcome,
                    successor,
                    probability,
                    rewards,
                    1.0,
                    values,
                    choice,
                    threshold,
                )
                changes += changed
                if abs(value) < np.inf:
                    values[at(state)] = value
            if changes == before or end - begin == 1:
                break
            cyclic += changes - before
    return changes, cyclic
