"""Totals and long-run averages of a Markov chain, one strongly connected component at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from saddlepoint.checks.chain_totals import chain_totals
from saddlepoint.checks.components import Components
from saddlepoint.checks.state_reduction import reduce_states
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.problems.errors import SolverError
from saddlepoint.runtime.compiling import at, kernel

_PATIENCE = 4.0  # operations for each transition, beyond which iteration beats state reduction
_MOST_MOVES = 1e9  # a component that takes more moves to leave is too stiff to iterate on
_MOST_ANCHORS = 3
_MOST_ROUNDS = 60
_ROUNDING = 2e-15


@dataclass(frozen=True, eq=False)
class LeakyChain:
    """Its totals obey `leak * x = paid + sum of probability * (x[successor] - x)` in every state.

    No state is its own successor: staying is what remains. A discount, or the end of an episode, is a leak.
    """

    first: Indices  # (S + 1,)
    successor: Indices
    probability: Floats
    leak: Floats  # (S,)

    @cached_property
    def components(self) -> Components:
        return Components.reached(self.first, self.successor, np.ones(len(self.leak), dtype=np.bool_))

    @cached_property
    def recurrent(self) -> Mask:
        """(S,) the states of the components that are never left."""
        label, exits = self.components.label, np.zeros(len(self.components), dtype=np.bool_)
        origin = np.repeat(label, np.diff(self.first))
        exits[origin[origin != label[self.successor]]] = exits[label[self.leak > 0]] = True
        return ~exits[label]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.probability, self.successor, self.first), shape=(len(self.leak),) * 2)

    @property
    def _moves(self) -> tuple[Indices, Indices, Floats]:
        return frozen(self.first), frozen(self.successor), frozen(self.probability)

    @cached_property
    def _outflow(self) -> Floats:
        return self.leak + self.matrix @ np.ones(len(self.leak))

    @cached_property
    def _jumps(self) -> sparse.csr_array:
        """Where each state's next move leads."""
        chances = self.probability / np.repeat(self._outflow, np.diff(self.first))
        return sparse.csr_array((chances, self.successor, self.first), shape=self.matrix.shape)

    def stopped(self, stop: Mask) -> "LeakyChain":
        """The chain in which the total of each state in `stop` is just what it pays."""
        if not stop.any():
            return self
        lengths = np.diff(self.first)
        kept = np.repeat(~stop, lengths)
        leak = np.where(stop, 1.0, self.leak)
        return LeakyChain(offsets(lengths * ~stop), self.successor[kept], self.probability[kept], leak)

    def totals(self, paid: Floats, allowed: Floats, guess: Floats | None = None, anchors: int = 0) -> Floats:
        """(S, K) for `paid` (S, K), if no state is recurrent. Errors are rounding, or within `allowed` (K,).

        A `guess` is believed only as far as its residuals bear it out.
        """
        if guess is not None and (least := self.leak.min()) * _MOST_MOVES >= 1:
            residuals = np.array(
                [np.abs(self._residual(*each)).max() for each in zip(paid.T, guess.T, strict=True)]
            )
            if np.all(residuals <= least * allowed):
                return guess
            # A good guess is quicker to polish than a chain is to reduce, unless it is small or thin.
            if np.all(residuals <= 1000 * least * allowed) and len(self.successor) > 2.5 * len(paid) + 10_000:
                return self._connected_totals(paid, allowed, guess, anchors)
        order, edges = self.components.order, self.components.edges
        totals, place = np.zeros(paid.shape), _inverse(order)
        while len(edges := edges[self._reduce(order, place, edges, paid, totals, _PATIENCE) :]) > 1:
            members, edges = np.sort(order[edges[0] : edges[1]]), edges[1:]
            part, owed = self._within(members, paid, totals)
            share, begun = len(members) / len(order), None if guess is None else guess[members]
            totals[members] = part._connected_totals(owed, share * allowed, begun, anchors)
        return totals

    def gains(self, paid: Floats, allowed: Floats) -> Floats:
        """(S, K) long-run averages: in a recurrent class, reward over time between visits to one state."""
        recurrent, label = self.recurrent, self.components.label
        gains = 0 * paid  # A state without a reward has no gain either.
        if recurrent.any():
            classes = self.stopped(~recurrent)
            busiest = np.lexsort((-classes._settled(), label))[self.components.edges[:-1]]
            stop = ~recurrent
            stop[busiest] = True
            timed = np.column_stack([np.where(recurrent[:, None], paid, 0), recurrent])
            cycle = self._cycles(stop, timed, 0)[1][busiest[label[recurrent]]]
            gains[recurrent] = cycle[:, :-1] / cycle[:, -1:]
        return gains if recurrent.all() else self.stopped(recurrent).totals(gains, allowed)

    def _cycles(self, stop: Mask, paid: Floats, anchors: int) -> tuple[Floats, Floats]:
        """The totals until a state in `stop`, and the same after a first step from anywhere."""
        until = self.stopped(stop).totals(paid * ~stop[:, None], np.zeros(paid.shape[1]), None, anchors)
        return until, paid + self.matrix @ until

    def _settled(self) -> Floats:
        """(S,) roughly where the moves gather. The time between visits to another state can overflow."""
        visits, arrivals = np.ones(len(self.leak)), self._jumps.T
        for _ in range(30):
            visits = (visits + arrivals @ visits) / 2
        return visits

    def _reduce(
        self, order: Indices, place: Indices, edges: Indices, paid: Floats, totals: Floats, patience: float
    ) -> int:
        arranged, paid = (frozen(order), frozen(place), frozen(edges)), frozen(np.ascontiguousarray(paid))
        return reduce_states(*self._moves, frozen(self.leak), *arranged, paid, totals, patience)

    def _within(self, members: np.ndarray, paid: Floats, totals: Floats) -> tuple["LeakyChain", Floats]:
        """One component as a chain of its own, which is paid the `totals` of the states it leaves for."""
        if len(members) == len(self.leak):
            return self, paid
        rows, outside = self.matrix[members], np.ones(len(self.leak))
        outside[members] = totals[members] = 0
        inner = rows[:, members]
        indices = (inner.indptr.astype(np.int32, copy=False), inner.indices.astype(np.int32, copy=False))
        return LeakyChain(*indices, inner.data, self.leak[members] + rows @ outside), paid[
            members
        ] + rows @ totals

    def _connected_totals(self, paid: Floats, allowed: Floats, guess: Floats | None, anchors: int) -> Floats:
        """The totals of a large component, in which each state leads to every other."""
        if not (finite := np.isfinite(paid).all(axis=0)).all():
            totals = self._connected_totals(np.where(finite, paid, 0), allowed, guess, anchors)
            return np.where(finite, totals, paid.sum(axis=0))
        if (moves := self._most_moves()) <= _MOST_MOVES:
            begun = np.zeros(paid.shape) if guess is None else np.where(np.isfinite(guess), guess, 0)
            columns = zip(paid.T, begun.T, allowed / moves, strict=True)
            return np.column_stack([self._refined(*column) for column in columns])
        if anchors < _MOST_ANCHORS:  # A chain that is slow to leave may be quick to return to one state.
            stop = np.arange(len(paid)) == (anchor := self._settled().argmax())
            arriving = self.matrix @ stop.astype(np.float64)
            until, cycle = self._cycles(stop, np.column_stack([paid, self.leak, arriving]), anchors + 1)
            return until[:, :-2] + np.outer(until[:, -1] + stop, cycle[anchor, :-2] / cycle[anchor, -2])
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        order, totals = reverse_cuthill_mckee(self.matrix).astype(np.int32), np.zeros(paid.shape)
        if not self._reduce(order, _inverse(order), offsets([len(order)]), paid, totals, 1e5):
            raise SolverError(f"The policy's chain is too stiff to check in {len(order):,} connected states.")
        return totals

    def _most_moves(self) -> float:
        """A proven limit on the expected number of moves from any state, or infinity."""
        leaving = self.leak / self._outflow
        if leaving.min() * _MOST_MOVES >= 1:
            return 1 / leaving.min()
        if np.average(leaving, weights=self._settled()) * _MOST_MOVES < 1:
            return np.inf
        try:
            moves = chain_totals(self._jumps, np.ones(len(leaving)), 1.0, 0.5)
        except (RuntimeError, np.linalg.LinAlgError):  # singular in floating point
            return np.inf
        proved = (self._residual(self._outflow, moves) / self._outflow).max() <= 0.75 and moves.min() > 0
        return 4 * moves.max() if proved else np.inf

    def _refined(self, paid: Floats, totals: Floats, negligible: float) -> Floats:
        """Corrects `totals` until each residual by move is `negligible`, or rounding in its own state."""
        for round_ in range(_MOST_ROUNDS):
            residual = self._residual(paid, totals) / self._outflow
            if round_ >= 2:  # Or the rounding of large totals would drown the errors of small ones.
                residual[np.abs(residual) <= _ROUNDING * (np.abs(totals) + self._jumps @ np.abs(totals))] = 0
            if np.abs(residual).max() <= max(negligible, 1e-300):
                return totals
            totals = totals + chain_totals(self._jumps, residual, 1.0, negligible / 2)
        raise SolverError(f"The policy's values did not settle in {len(paid):,} connected states.")

    def _residual(self, paid: Floats, totals: Floats) -> Floats:
        return paid - self.leak * totals + _drift(*self._moves, frozen(np.ascontiguousarray(totals)))


def _inverse(order: Indices) -> Indices:
    place = np.empty_like(order)
    place[order] = np.arange(len(order), dtype=np.int32)
    return place


@kernel
def _drift(first: Indices, successor: Indices, probability: Floats, totals: Floats) -> Floats:
    """The expected change of `totals` in one step, summed from differences so that no digits cancel."""
    drift = np.empty(len(totals))
    for state in range(len(totals)):
        own, change = totals[state], 0.0
        for edge in range(at(first[state]), at(first[state + 1])):
            change += probability[edge] * (totals[at(successor[edge])] - own)
        drift[state] = change
    return drift
