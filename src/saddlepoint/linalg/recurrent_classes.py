"""Where a strategy's chain ends up in the long run: recurrent classes, gains and biases."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from saddlepoint.linalg.chain import Chain
from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask, owners, sums_by
from saddlepoint.problems.pairs import Pairs


class RecurrentClasses(Process):
    """The Cesàro limit of a chain, which may be periodic. Each terminal state is a class of its own."""

    def __init__(self, pairs: Pairs, strategy: Strategy) -> None:
        self._pairs, self._strategy = pairs, strategy
        table = (strategy.probability, strategy.pair, strategy.first_entry)
        self.matrix = sparse.csr_array(table, shape=(pairs.n_states, len(pairs.action))) @ pairs.transitions
        count, component = csgraph.connected_components(self.matrix, connection="strong")
        origin = component[owners(self.matrix.indptr)]
        closed = np.bincount(origin[origin != component[self.matrix.indices]], minlength=count) == 0
        self.recurrent = closed[component]
        self.count = int(closed.sum())
        # (S,) the number of each recurrent state's class, and `count` for the transient ones.
        self.label = np.where(closed, np.cumsum(closed) - 1, self.count)[component]

    def by_class(self, by_state: Floats) -> Floats:
        """(count + 1,) sums over each class, and 0 for the transient states."""
        return sums_by(self.label, np.where(self.recurrent, by_state, 0), self.count + 1)

    @cached_property
    def _cycles(self) -> tuple[Mask, Floats]:
        """(S,) an anchor in each class, and the visits to each state between two returns to it.

        An anchor is among the most visited states, or else visits could overflow and biases would cancel.
        """
        if self.count == np.count_nonzero(self.recurrent):
            return self.recurrent, 1.0 * self.recurrent
        visits = Chain(self._pairs, self._strategy, 1 - 1e-6).visits(
            self.recurrent / self.recurrent.sum(), None, 1e-3
        )
        for _ in range(2):
            anchors = self._most(visits)
            chain = Chain(self._pairs, self._strategy, 1.0, stopped=anchors | ~self.recurrent)
            visits = np.where(anchors, 1.0, chain.visits(anchors @ self.matrix).clip(0))
            if visits.max() < 100:
                break
        return anchors, visits

    @property
    def _anchors(self) -> Mask:
        return self._cycles[0]

    def _most(self, visits: Floats) -> Mask:
        """(S,) marks the state of each class with the most `visits`."""
        order = np.lexsort((-visits, self.label))
        anchors = np.zeros(len(visits), dtype=np.bool_)
        anchors[order[np.searchsorted(self.label[order], np.arange(self.count))]] = True
        return anchors

    @cached_property
    def _until_anchored(self) -> Chain:
        return Chain(self._pairs, self._strategy, 1.0, stopped=self._anchors)

    @cached_property
    def until_recurrent(self) -> Chain:
        return Chain(self._pairs, self._strategy, 1.0, stopped=self.recurrent)

    @cached_property
    def stationary(self) -> Floats:
        """(S,) each class's stationary distribution: the visits between two returns to its anchor."""
        visits = self._cycles[1]
        return np.divide(
            visits, self.by_class(visits)[self.label], np.zeros(len(visits)), where=self.recurrent
        )

    def class_gains(self, rewards: Floats) -> Floats:
        """(count + 1,) each class's long-run average of rewards by state."""
        return self.by_class(self.stationary * rewards)

    def values(self, rewards: Floats) -> Floats:
        """(S,) the long-run average from each state."""
        gains = self.class_gains(rewards)
        return (
            np.full(len(rewards), gains[0])
            if self.count == 1
            else self.until_recurrent.values(gains[self.label])
        )

    def anchored(self, excess: Floats) -> Floats:
        """(S,) h = excess + P h with 0 at the anchor of each class, for rewards less their gains."""
        return self._until_anchored.values(np.where(self._anchors, 0, excess))

    def bias(self, excess: Floats) -> Floats:
        """(S,) the same with a stationary mean of 0 in each class."""
        anchored = self.anchored(excess)
        return anchored - self.values(anchored)

    def potential(self, rewards: Floats) -> Floats:
        return self.bias(rewards - self.values(rewards))

    def shift(self, source: Floats, residual: float = 0.0) -> Floats:
        """(S,) how the shares of time change when flow within a class is redirected as `source` says."""
        extra = np.where(self._anchors, 0, self._until_anchored.visits(source))
        return extra - self.by_class(extra)[self.label] * self.stationary

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) the long-run share of time in each state."""
        if self.count == 1:
            return source.sum() * self.stationary
        return self.by_class(self.until_recurrent.visits(source))[self.label] * self.stationary
