"""A model in which a policy may stop for good, which turns staying for ever into ending."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel

STOP = -1


def with_stops(model: MDP, node: Indices, kept: Mask, stops: Mask, rewards: Floats) -> tuple[MDP, Indices]:
    """A model at discount 1, and for each of its pairs, the pair of `model` or `STOP`.

    Its states are the nodes into which `node` (S,) merges the states, and last a terminal one. It has the
    pairs `kept` with their `rewards` (J, L), and in each node of `stops` one that ends and pays nothing.
    """
    pairs, end = model.pairs, len(stops)
    layout = (pairs.state, pairs.first_outcome, pairs.successor, pairs.probability)
    source, first_pair, edges, reached, chances = _merged(*layout, frozen(node), frozen(kept), frozen(stops))
    stopping, paid = np.flatnonzero(source == STOP), rewards.take(source, axis=1)
    action = pairs.action.take(source)
    action[stopping], paid[:, stopping] = 0, 0
    stopped = Pairs(first_pair, action, edges, reached, chances, paid)
    named = end == pairs.n_states and model.states.items != range(end)
    return model.changed(
        states=Labels((*model.states, None) if named else range(end + 1), "state"),
        pairs=stopped,
        criterion=Criterion(),
        start=None if model.start is None else np.bincount(node, model.start, end + 1),
        final=None,
    ), source


@kernel
def _merged(
    state_of: Indices,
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
    for pair in range(len(kept)):
        first_pair[at(node[at(state_of[pair])] + 1)] += kept[pair]
        filled += kept[pair] * (first_outcome[pair + 1] - first_outcome[pair])
    for each in range(end + 1):
        first_pair[each + 1] += first_pair[each] + (each == end or stops[each])
    source, cursor = np.full(first_pair[-1], STOP, np.int32), first_pair.copy()
    for pair in range(len(kept)):
        if kept[pair]:
            own = at(node[at(state_of[pair])])
            source[at(cursor[own])] = pair
            cursor[own] += 1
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
