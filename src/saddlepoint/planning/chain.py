"""The Markov chain of one strategy, and the two linear systems that it poses."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.models.arrays import Floats, Indices, Mask, frozen, offsets
from saddlepoint.models.errors import SolverError
from saddlepoint.models.pairs import Pairs
from saddlepoint.planning import sweeps
from saddlepoint.planning.band import BANDS, BandFactors, band_of
from saddlepoint.planning.strategy import Strategy
from saddlepoint.runtime.threads import over_ranges

if TYPE_CHECKING:
    from scipy.sparse import csr_array

EPSILON = float(np.finfo(np.float64).eps)

# Entries that one call of a kernel may visit, so that Ctrl-C is noticed within a second.
_CHUNK = 3e8


def largest(vector: Floats) -> float:
    """The largest magnitude, without a temporary array."""
    return float(max(vector.max(), -vector.min()))


class Chain:
    """Solves with I - discount * P by plain sweeps, Krylov-accelerated sweeps or LU factors, as each pays.

    At discount 1 the strategy must reach a terminal state, or one in `stopped`, from every state.
    """

    def __init__(
        self, pairs: Pairs, strategy: Strategy, discount: float, stopped: Mask | None = None
    ) -> None:
        self._pairs, self._discount = pairs, discount
        self._mixes_fast = discount < 1 and stopped is None and not pairs.terminal.any()
        self._factoring_paid = 0.0
        size, edges = pairs.n_states, pairs.first_outcome
        begins = self._room(offsets(edges[strategy.pair + 1] - edges[strategy.pair])[strategy.first_entry])
        self._matrix = (begins, begins[:-1].copy(), np.empty(begins[-1], np.int32), np.empty(begins[-1]))
        # (S,) the diagonal of I - discount * P.
        self.leaving, self._order = np.ones(size), np.arange(size, dtype=np.int32)
        self._unordered = size
        self._gather(strategy, self._order if stopped is None else self._order[~stopped])

    def _room(self, needed: Indices) -> Indices:
        return needed

    def _gather(self, strategy: Strategy, states: Indices) -> None:
        pairs = self._pairs
        model = (pairs.first_outcome, pairs.successor, pairs.probability, self._discount)
        work = 4 * len(states) * (1 + len(self._matrix[3]) // pairs.n_states)
        over_ranges(
            sweeps.gather, len(states), work, states, *strategy.table, *model, *self._matrix, self.leaving
        )
        self._entries = int(self._matrix[1].sum() - self._matrix[0][:-1].sum()) + 2 * pairs.n_states
        self._unordered += len(states)
        self._swept = 0.0
        self._factors: Any = None
        self._factoring_cost: float | None = None

    def back_up(self, rewards: Floats, values: Floats) -> tuple[Floats, float, float]:
        """(S,) rewards + discount * P values, and the least and most that this adds to `values`."""
        after = np.empty(len(values))
        arguments = (*self._matrix, self.leaving, rewards, values, after)
        lows, highs = zip(*over_ranges(sweeps.back_up, len(values), self._entries, *arguments), strict=True)
        return after, min(lows), max(highs)

    def values(self, rewards: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) v = rewards + discount * P v, to a largest `residual`, or to rounding."""
        values, spread = np.zeros(len(rewards)) if guess is None else guess, np.inf
        # Where a chain soon forgets its start, what plain sweeps leave is a constant, known in closed form.
        while self._mixes_fast and residual:
            values, low, high = self.back_up(rewards, values)
            self._mixes_fast, spread = high - low < 0.75 * spread, high - low
            if spread <= 2 * residual:
                return values + self._discount / (1 - self._discount) * (low + high) / 2
        return self._solve(False, rewards / self.leaving, values, residual)

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) y = source + discount * P' y, to a total `residual`, or to rounding."""
        start = np.zeros(len(source)) if guess is None else guess * self.leaving
        return self._solve(True, source, start, residual) / self.leaving

    def _solve(self, transposed: bool, b: Floats, x: Floats, wanted: float) -> Floats:
        """Iterative refinement of x = b + C x."""

        def norm(vector: Floats) -> float:
            return float(np.abs(vector).sum()) if transposed else largest(vector)

        def residual_of(x: Floats) -> Floats:
            left = b - x
            sweeps.add_product(*self._matrix, transposed, x, left)
            return left

        if not b.any():
            return np.zeros(len(b))
        band = BANDS.get(self._pairs)
        if self._factors is None and band and band.cost < 20 * self._entries:
            self._factors = BandFactors(band, *self._matrix)
        if self._factors is None and self._pairs.directed and self._unordered > len(x) / 100:
            sweeps.downstream_first(*self._matrix, self._order, np.empty(len(x), np.int32))
            self._unordered = 0
        left = residual_of(x)
        size, iterations, failures = norm(left), 16, 0
        while size > max(wanted, rounding := 4 * EPSILON * norm(x)):
            reduction = max(0.5 * max(wanted, rounding) / size, 1e-13)
            better = self._correction(transposed, left, size, reduction, iterations, plain=failures % 2 == 1)
            better += x
            remainder = residual_of(better)
            before, after = size, norm(remainder)
            if after < before or (np.isfinite(after) and (failures % 2 or self._factors is not None)):
                x, left, size = better, remainder, after
            if after < 0.9 * before:
                failures = 0
            elif size < 200 * EPSILON * norm(x):
                break
            else:
                failures += 1
            if size > max(wanted, 200 * EPSILON * norm(x)):
                self._reconsider(failures)
                iterations = int(max(16, min(2 * iterations, _CHUNK / 4 / self._entries)))
        return x

    def _correction(
        self, transposed: bool, left: Floats, size: float, reduction: float, iterations: int, plain: bool
    ) -> Floats:
        """About (I - C)^-1 left. Plain sweeps cannot break down, so they follow a Krylov run that did."""
        if self._factors is not None:
            return self._factors.solve(left, "T" if transposed else "N")
        system = (*self._matrix, self._order, transposed)
        work = np.zeros((7, len(left)))
        x, r, scaled, _, _, shadow, _ = work
        np.divide(left, size, out=scaled)
        if plain:
            for _ in range(2 * iterations):
                sweeps.relax(*system, *((x, scaled) if transposed else (scaled, x)))
            self._swept += 4 * iterations * self._entries
            return x * size
        if transposed:
            r[:] = scaled
        else:
            sweeps.relax(*system, scaled, r)
        np.multiply(r, _jitter(len(r)), out=shadow)
        shadow += np.abs(shadow).mean() * _jitter(len(r))
        self._swept += 2 * self._entries * sweeps.stabilised_gradients(*system, reduction, iterations, work)
        if transposed:
            # The residual that is left gets its two sweeps for nothing.
            x += r
            scaled[:] = 0
            sweeps.relax(*system, scaled, x)
            return scaled * size
        return (x + r) * size

    def _reconsider(self, failures: int) -> None:
        """Factorise once sweeping has cost as much as factoring would, or sooner if that paid last time."""
        if self._factors is None and self._swept > 60 * self._entries and (band := band_of(self._pairs)):
            if self._swept > band.cost:
                self._factors = BandFactors(band, *self._matrix)
                return
        elif self._factors is None:
            patience = self._swept * (4 if self._factoring_paid else 1)
            if patience > max(self._factoring_paid, 120 * self._entries) or failures > 20:
                from saddlepoint.planning.factors import factoring_cost, factorise

                cost = self._factoring_cost = self._factoring_cost or factoring_cost(self.links())
                if patience > cost or (failures > 20 and cost < 1e12):
                    self._factors, self._factoring_paid = factorise(self.links()), cost
                    return
        if failures > (200 if self._factors is None else 24):
            raise SolverError("A policy's chain mixes too slowly to be evaluated in double precision.")

    def links(self) -> "csr_array":
        """(S, S) C, which has an entry wherever one state may lead to another."""
        from scipy.sparse import csr_array

        begins, ends, columns, entries = self._matrix
        edges = offsets(ends - begins[:-1])
        used = np.arange(edges[-1]) + np.repeat(begins[:-1] - edges[:-1], np.diff(edges))
        matrix = csr_array((entries[used], columns[used], edges), shape=(len(ends), len(ends)))
        matrix.eliminate_zeros()
        return matrix


class ChoiceChain(Chain):
    """The chain of a deterministic strategy that keeps changing. Only the rows that change are copied."""

    def __init__(self, pairs: Pairs, choice: Indices, discount: float, stopped: Mask | None = None) -> None:
        self.strategy = Strategy.always(choice.copy())
        super().__init__(pairs, self.strategy, discount, stopped)

    def _room(self, needed: Indices) -> Indices:
        lengths = np.diff(self._pairs.first_outcome)
        longest = np.full(len(needed) - 1, lengths.max())
        if longest.sum() > 2 * needed[-1]:
            longest = np.maximum.reduceat(lengths, self._pairs.first_pair[:-1])
        return offsets(longest)

    def switch(self, choice: Indices) -> int:
        """Follow `choice` from now on. Returns in how many states it differs from the one before."""
        changed = np.flatnonzero(choice != self.strategy.pair).astype(np.int32)
        if len(changed):
            self.strategy.pair[:] = choice
            self._gather(self.strategy, changed)
        return len(changed)


@lru_cache(maxsize=2)
def _jitter(size: int) -> Floats:
    """Fixed numbers from 0.5 to 1.5 with no pattern that a model could share."""
    return frozen(0.5 + (np.arange(size) * 0.6180339887498949) ** 2 % 1)
