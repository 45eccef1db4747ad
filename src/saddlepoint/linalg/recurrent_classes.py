"""Where a strategy's chain ends up in the long run: recurrent classes, gains and biases."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import Chain
from saddlepoint.linalg.condensation import Condensation
from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy, spans
from saddlepoint.problems.arrays import Floats, Mask, sums_by
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.pairs import Pairs


class RecurrentClasses(Process):
    """The Cesàro limit of a chain, which may be periodic. Each terminal state is a class of its own."""

    def __init__(self, pairs: Pairs, strategy: Strategy) -> None:
        self._pairs, self._strategy = pairs, strategy
        self._condensation = parts = Condensation.under(pairs, strategy)
        closed = np.flatnonzero(parts.closed)
        self.count, number = len(closed), np.full(len(parts.closed), len(closed))
        number[closed] = np.arange(self.count)
        # (S,) the number of each recurrent state's class, and `count` for the transient ones.
        self.label = number.take(parts.label)
        self.recurrent = self.label < self.count

    def _chain(self, stopped: Mask | None, discount: float = 1.0) -> Chain:
        return Chain(self._pairs, self._strategy, discount, stopped, self._condensation)

    def by_class(self, by_state: Floats) -> Floats:
        """(count + 1,) sums over each class, and 0 for the transient states."""
        members, label = self._members
        return sums_by(label, by_state.take(members), self.count + 1)

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """The recurrent states, and their classes."""
        members = np.flatnonzero(self.recurrent)
        return members, self.label.take(members)

    @cached_property
    def _cycles(self) -> tuple[Mask, Floats, Chain | None]:
        """(S,) an anchor in each class, the visits to each state between two returns, and any chain at hand.

        An anchor is among the most visited states, or else visits could overflow and biases would cancel.
        """
        if self.count == np.count_nonzero(self.recurrent):
            return self.recurrent, self.recurrent.astype(float), None
        anchors = np.zeros(len(self.label), dtype=np.bool_)
        anchors[self._condensation.roots] = True
        with suppress(SolverError):  # Factors need no good anchor to find one, unless they overflow.
            for _ in range(2):
                if not (chain := self._chain(anchors)).factorises_cheaply():
                    break
                if (visits := self._between(anchors, chain)).max() < 100:
                    return anchors, visits, chain
                anchors = self._most(visits)
        visits = self._chain(None, 1 - 1e-6).visits(self.recurrent / self.recurrent.sum(), None, 1e-3)
        for _ in range(2):
            anchors = self._most(visits)
            visits = self._between(anchors, chain := self._chain(anchors | ~self.recurrent))
            if visits.max() < 100:
                break
        return anchors, visits, chain if self.recurrent.all() else None

    def _between(self, anchors: Mask, chain: Chain) -> Floats:
        """(S,) the visits from a step out of each anchor, in a `chain` that stops there."""
        pairs, strategy = self._pairs, self._strategy
        entries = strategy.entries_of(np.flatnonzero(anchors))
        begins, ends = (pairs.first_outcome[strategy.pair[entries] + side] for side in (0, 1))
        outcomes, shares = spans(begins, ends), np.repeat(strategy.probability[entries], ends - begins)
        onward = sums_by(pairs.successor[outcomes], shares * pairs.probability[outcomes], len(anchors))
        return np.where(anchors, 1.0, np.maximum(chain.visits(onward), 0))

    @property
    def _anchors(self) -> Mask:
        return self._cycles[0]

    def _most(self, visits: Floats) -> Mask:
        """(S,) marks the first state of each class with the most `visits`."""
        most, anchors = np.full(self.count + 1, -np.inf), np.zeros(len(visits), dtype=np.bool_)
        np.maximum.at(most, self.label, visits)
        tied = np.flatnonzero(self.recurrent & (visits == most[self.label]))
        anchors[tied[np.unique(self.label[tied], return_index=True)[1]]] = True
        return anchors

    @cached_property
    def _until_anchored(self) -> Chain:
        return self._cycles[2] or self._chain(self._anchors)

    @cached_property
    def until_recurrent(self) -> Chain:
        return self._chain(self.recurrent)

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
