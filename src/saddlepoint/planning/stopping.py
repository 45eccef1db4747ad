"""A model in which a policy may stop for good, which turns staying for ever into ending."""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel

STOP = -1


class _Nodes(Labels):
    """Numbers that go, in messages, by the name of a state that each stands for."""

    def __init__(self, names: Labels, node: Indices, count: int) -> None:
        super().__init__(range(count), "state")
        self._names, self._node = names, node

    def __getitem__(self, position: Any) -> Any:
        return self._names[int(np.argmax(self._node == position))]


def with_stops(
    model: MDP, node: Indices, kept: Mask | None, stops: Mask, rewards: Floats
) -> tuple[MDP, Indices]:
    """A model at discount 1, and for each of its pairs, the pair of `model` or `STOP`.

    Its states are the nodes into which `node` (S,) merges the states, and last a terminal one. It has the
    pairs `kept`, or all of the other nodes, with their `rewards` (J, L). In each node of `stops`, one more
    pair ends and pays nothing.
    """
    pairs, end = model.pairs, len(stops)
    layout = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability)
    kept = np.ones(len(pairs.action), dtype=np.bool_) if kept is None else kept
    source, first_pair, edges, reached, chances = _merged(*layout, frozen(node), frozen(kept), frozen(stops))
    stopping, own = np.flatnonzero(source == STOP), source.astype(np.intp)
    action, paid = pairs.action.take(own), rewards.take(own, axis=1)
    action[stopping], paid[:, stopping] = 0, 0
    stopped = Pairs(first_pair, action, edges, reached, chances, paid)
    if (start := model.start) is not None:
        start = sums_by(node[origins := np.flatnonzero(start > 0)], start[origins], end + 1)
    return model.changed(
        states=_Nodes(model.states, node, end + 1),
        pairs=stopped,
        criterion=Criterion(),
        start=start,
        final=None,
    ), source


@kernel
def _merged(
    own_pairs: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    node: Indices,
    kept: Mask,
    stops: Mask,
) -> tuple[Indices, Indices, Indices, Indices, Floats]:
    """The source of each new pair, and the new layout. A node's stop comes after its other pairs."""
    end, filled = len(stops), len(stops)
    first_pair = np.zeros(end + 2, np.int32)
    for state, own in enumerate(node):
        for pair in range(at(own_pairs[state]), at(own_pairs[state + (own < end)])):
            first_pair[at(own + 1)] += kept[pair]
            filled += kept[pair] * (first_outcome[pair + at(1)] - first_outcome[pair])
    for each in range(end + 1):
        first_pair[each + 1] += first_pair[each] + (each == end or stops[each])
    source, cursor = np.full(first_pair[-1], STOP, np.int32), first_pair.copy()
    for state, own in enumerate(node):
        for pair in range(at(own_pairs[state]), at(own_pairs[state + (own < end)])):
            if kept[pair]:
                source[at(cursor[at(own)])] = pair
                cursor[at(own)] += 1
    edges, reached, chances = (
        np.zeros(len(source) + 1, np.int32),
        np.empty(filled, np.int32),
        np.empty(filled),
    )
    filled = 0
    for row in range(len(source) - 1):
        if source[row] == STOP:
            reached[at(filled)], chances[at(filled)], filled = end, 1.0, filled + 1
        else:
            for outcome in range(at(first_outcome[at(source[row])]), at(first_outcome[at(source[row] + 1)])):
                reached[at(filled)], chances[at(filled)] = node[at(successor[outcome])], probability[outcome]
                filled += 1
        edges[row + 1] = filled
    edges[-1] = filled
    return source, first_pair, edges, reached[:filled], chances[:filled]
