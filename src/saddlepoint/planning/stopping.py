"""A model in which a policy may stop for good, which turns staying for ever into ending."""

import numpy as np

from saddlepoint.policies.strategy import spans
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs

STOP = -1


def with_stops(model: MDP, node: Indices, kept: Mask, stops: Mask, rewards: Floats) -> tuple[MDP, Indices]:
    """A model at discount 1, and for each of its pairs, the pair of `model` or `STOP`.

    Its states are the nodes into which `node` (S,) merges the states, and last a terminal one. It has the
    pairs `kept` with their `rewards` (J, L), and in each node of `stops` one that ends and pays nothing.
    """
    pairs, end = model.pairs, len(stops)
    own, stopping = np.flatnonzero(kept), np.append(np.flatnonzero(stops), end)
    state = np.append(node[pairs.state[own]], stopping)
    source = np.append(own, np.full(len(stopping), STOP))[np.argsort(state, kind="stable")].astype(np.int32)
    # Every stop takes one outcome that is put behind all others, but the terminal state's takes none.
    begins = pairs.first_outcome[source]
    lengths = np.where(source == STOP, 1, pairs.first_outcome[source + 1] - begins)
    lengths[-1] = 0
    outcomes = spans(begins, begins + lengths)
    stopped = Pairs(
        offsets(np.bincount(state)),
        np.append(pairs.action, np.int32(0))[source],
        offsets(lengths),
        np.append(node[pairs.successor], end).astype(np.int32)[outcomes],
        np.append(pairs.probability, 1.0)[outcomes],
        np.pad(rewards, ((0, 0), (0, 1))).take(source, axis=1),
    )
    named = end == pairs.n_states and model.states.items != range(end)
    return model.changed(
        states=Labels((*model.states, None) if named else range(end + 1), "state"),
        pairs=stopped,
        criterion=Criterion(),
        start=None if model.start is None else np.bincount(node, model.start, end + 1),
        final=None,
    ), source
