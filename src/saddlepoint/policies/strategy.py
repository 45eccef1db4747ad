"""A policy as the solvers hold it: probabilities of a model's pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, owners, pair_keys, sums_by
from saddlepoint.problems.pairs import Pairs


def spans(begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The numbers from each of `begins` up to its end, one run after another."""
    edges = offsets(ends - begins)
    return np.repeat(begins - edges[:-1], ends - begins) + np.arange(edges[-1])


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
        keys, which = np.unique(pair_keys(node[flowing], pair[flowing]), return_inverse=True)
        row, flow = keys >> 32, sums_by(which, flow[flowing])
        counts = np.bincount(row, minlength=len(otherwise)).clip(1)
        first_entry, taken = offsets(counts), np.repeat(otherwise, counts)
        first = np.flatnonzero(np.diff(row, prepend=-1))
        run = owners(np.append(first, len(row)))
        entries, probability = first_entry[row] + np.arange(len(row)) - first[run], np.ones(len(taken))
        taken[entries], probability[entries] = keys.astype(np.int32), flow / sums_by(run, flow)[run]
        return cls(first_entry, taken, probability)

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

    def entries_of(self, nodes: np.ndarray) -> np.ndarray:
        """The entries of `nodes`, which are in order."""
        return spans(self.first_entry[nodes], self.first_entry[nodes + 1])

    def taken(self, pairs: Pairs) -> Mask:
        """(L,) the pairs that may be taken."""
        taken = np.zeros(len(pairs.action), dtype=np.bool_)
        taken.put(self.pair, True)
        return taken

    def expected(self, by_entry: Floats) -> Floats:
        """(nodes,) the mean of `by_entry` in each node."""
        return by_entry if self.deterministic else sums_by(self.node, self.probability * by_entry)

    def flows(self, visits: Floats) -> Floats:
        """(entries,) how often each entry is taken, given the visits to each node."""
        return visits if self.deterministic else self.probability * visits[self.node]


@dataclass(frozen=True, eq=False)
class StrategyMixture:
    """One member is drawn for the whole run."""

    members: tuple[Strategy, ...]
    shares: Floats  # (members,)


AnyStrategy = Strategy | StrategyMixture
