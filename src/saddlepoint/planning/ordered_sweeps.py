"""Gauss-Seidel sweeps without a discount, over one strongly connected component after another."""

from typing import Any, cast

import numpy as np

from saddlepoint.linalg.condensation import condensation_of, sweeping_order
from saddlepoint.planning.backward_induction import induct
from saddlepoint.planning.bellman import revise
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel, lean_kernel

# Sweeps over a component between two evaluations.
_PASSES = 5
# With no more states, their order hardly matters to the processor's cache.
_CACHED = 2000

# An order and its components, and the layout of the pairs.
_Model = tuple[Indices, Indices, Indices, Indices, Indices, Floats]


class OrderedSweeps:
    """May keep a `copy` of the model in that order, since jumping about in memory is several times slower."""

    def __init__(self, pairs: Pairs, copy: bool = True) -> None:
        parts = condensation_of(pairs)
        order = frozen(sweeping_order(pairs))
        self._copied = copy and not parts.in_place and pairs.n_states > _CACHED
        layout: Any = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability)
        if self._copied:
            place, self._shift, source, *moved = _reordered(order, *layout)
            # Or `take` would convert them each time.
            self._order, self._place, self._source = (each.astype(np.intp) for each in (order, place, source))
            order, layout = np.arange(len(order), dtype=np.int32), moved
        self._model = cast(_Model, tuple(map(frozen, (order, parts.edges, *layout))))

    def _by_pair(self, own: Floats) -> Floats:
        return frozen(own.take(self._source) if self._copied else own)

    def _restored(self, values: Floats, choice: Indices) -> tuple[Floats, Indices]:
        if not self._copied:
            return values, choice
        return values.take(self._place, axis=0), choice.take(self._place) - self._shift

    def solve(self, rewards: Floats, sizes: Floats) -> tuple[int, Floats, Indices]:
        """What `induct` returns, and its table and choice."""
        choice = self._model[2][:-1].copy()
        table = np.zeros((len(choice), 2))
        status = induct(*self._model, self._by_pair(rewards), self._by_pair(sizes), choice, table)
        return status, *self._restored(table, choice)

    def improve(
        self, rewards: Floats, values: Floats, choice: Indices, threshold: float
    ) -> tuple[Floats, Indices, int, int]:
        """Better values and choice, how many changes gained `threshold`, and how many of those on cycles."""
        if self._copied:
            values, choice = values.take(self._order), (choice + self._shift).take(self._order)
        else:
            values, choice = values.copy(), choice.copy()
        changes, cyclic = _improve(*self._model, self._by_pair(rewards), values, choice, threshold)
        return *self._restored(values, choice), changes, cyclic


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
    order: Indices,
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
            for position in range(at(begin), at(end)):
                state = order[position]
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
