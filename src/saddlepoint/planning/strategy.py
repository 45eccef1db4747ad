"""A policy as the solvers hold it: probabilities of a model's pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.models.arrays import Floats, Indices, Mask, frozen, offsets, owners, sums_by
from saddlepoint.models.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Strategy:
    """A sparse table with a row for each node: a state, or under a horizon, `step * S + state`."""

    first_entry: Indices  # (nodes + 1,)
    pair: Indices  # (entries,)
    probability: Floats  # (entries,)

    @classmethod
    def always(cls, choice: Indices) -> "Strategy":
        """The strategy that takes pair `choice[node]` in each node."""
        return cls(np.arange(len(choice) + 1, dtype=np.int32), choice, np.ones(len(choice)))

    @classmethod
    def from_flows(cls, node: np.ndarray, pair: np.ndarray, flow: Floats, otherwise: Indices) -> "Strategy":
        """Take each pair in proportion to its flow, and `otherwise[node]` where nothing flows."""
        flowing = flow > 0
        idle = np.flatnonzero(np.bincount(node[flowing], minlength=len(otherwise)) == 0)
        keys = np.append(node[flowing], idle).astype(np.int64) << 32 | np.append(
            pair[flowing], otherwise[idle]
        )
        order = np.argsort(keys, kind="stable")
        keys, flow = keys[order], np.append(flow[flowing], np.ones(len(idle)))[order]
        begins = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        keys, flow = keys[begins], np.add.reduceat(flow, begins)
        row = keys >> 32
        return cls(offsets(np.bincount(row)), keys.astype(np.int32), flow / np.bincount(row, flow)[row])

    @cached_property
    def node(self) -> Indices:
        """(entries,) the node of each entry."""
        return frozen(owners(self.first_entry))

    @property
    def table(self) -> tuple[Indices, Indices, Floats]:
        """The three arrays, as kernels take them."""
        return frozen(self.first_entry), frozen(self.pair), frozen(self.probability)

    @property
    def deterministic(self) -> bool:
        return len(self.pair) == len(self.first_entry) - 1

    @property
    def randomised(self) -> np.ndarray:
        """The nodes with more than one entry."""
        return np.flatnonzero(np.diff(self.first_entry) > 1)

    def taken(self, pairs: Pairs) -> Mask:
        """(L,) the pairs that may be taken."""
        return np.bincount(self.pair, minlength=len(pairs.action)) > 0

    def expected(self, by_entry: Floats) -> Floats:
        """(nodes,) the mean of `by_entry` in each node."""
        return by_entry if self.deterministic else sums_by(self.node, self.probability * by_entry)

    def flows(self, visits: Floats) -> Floats:
        """(entries,) how often each entry is taken, given the visits to each node."""
        return visits if self.deterministic else self.probability * visits[self.node]
