"""The Markov chain of one strategy, and the two linear systems that it poses."""

import numpy as np

from saddlepoint.linalg import corrections, gauss_seidel
from saddlepoint.linalg.elimination import (
    Elimination,
    Factors,
    known_elimination,
    own_elimination,
    shared_elimination,
)
from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, offsets
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.threads import over_ranges

EPSILON = float(np.finfo(np.float64).eps)

# Entries that one call of a kernel may visit, so that Ctrl-C is noticed within a second.
_CHUNK = 3e8
# After so many sweeps it is worth looking for a band, and for other ways to factorise.
_SLOW, _SLOWER = 60, 150
# Old factors are kept as a preconditioner once this many chains in a row were factorised.
_STREAK = 3


def largest(vector: Floats) -> float:
    """The largest magnitude, without a temporary array."""
    return float(max(vector.max(), -vector.min()))


class Chain(Process):
    """Solves with I - discount * P by plain sweeps, Krylov-accelerated sweeps or LU factors, as each pays.

    At discount 1 the strategy must reach a terminal state, or one in `stopped`, from every state.
    """

    def __init__(
        self, pairs: Pairs, strategy: Strategy, discount: float, stopped: Mask | None = None
    ) -> None:
        self._pairs, self._discount = pairs, discount
        self._mixes_fast = discount < 1 and stopped is None and not pairs.terminal.any()
        self._factors: Factors | None = None
        self._own_cost = 0.0  # of general sparse factors, when last estimated
        self._elimination: Elimination | None = known_elimination(pairs)
        # How many chains in a row had to be factorised.
        self._streak = _STREAK if self._elimination and discount > 0.9995 else 0
        size, edges = pairs.n_states, pairs.first_outcome
        begins = self._room(offsets(edges[strategy.pair + 1] - edges[strategy.pair])[strategy.first_entry])
        self._matrix = (begins, begins[:-1].copy(), np.zeros(begins[-1], np.int32), np.zeros(begins[-1]))
        # (S,) the diagonal of I - discount * P.
        self.leaving, self._order = np.ones(size), np.arange(size, dtype=np.int32)
        self._unordered, self._stale_steps, self._swept_ever = size, 0, 0
        self._gather(strategy, self._order if stopped is None else self._order[~stopped])

    def _room(self, needed: Indices) -> Indices:
        return needed

    def _gather(self, strategy: Strategy, states: Indices) -> None:
        pairs = self._pairs
        model = (pairs.first_outcome, pairs.successor, pairs.probability, self._discount)
        begins, ends, _, entries = self._matrix
        work = 4 * len(states) * (1 + len(entries) // pairs.n_states)
        over_ranges(
            gauss_seidel.gather,
            len(states),
            work,
            states,
            *strategy.table,
            *model,
            self._matrix,
            self.leaving,
        )
        self._entries = int(ends.sum() - begins[:-1].sum()) + 2 * pairs.n_states
        self._unordered += len(states)
        self._swept, self._stale = 0.0, True

    def back_up(self, rewards: Floats, values: Floats) -> tuple[Floats, float, float]:
        """(S,) rewards + discount * P values, and the least and most that this adds to `values`."""
        after = np.empty(len(values))
        arguments = (self._matrix, self.leaving, rewards, values, after)
        lows, highs = zip(
            *over_ranges(gauss_seidel.back_up, len(values), self._entries, *arguments), strict=True
        )
        return after, min(lows), max(highs)

    def values(
        self,
        rewards: Floats,
        guess: Floats | None = None,
        residual: float = 0.0,
        budget: Budget | None = None,
    ) -> Floats:
        """(S,) v = rewards + discount * P v, to a largest `residual`, to rounding, or until `budget` ends."""
        values, spread = np.zeros(len(rewards)) if guess is None else guess, np.inf
        # Where a chain soon forgets its start, what plain sweeps leave is a constant, known in closed form.
        while self._mixes_fast and residual:
            values, low, high = self.back_up(rewards, values)
            self._mixes_fast, spread = high - low < 0.75 * spread, high - low
            if spread <= 2 * residual:
                return values + self._discount / (1 - self._discount) * (low + high) / 2
        return self._solve(False, rewards / self.leaving, values, residual, budget or Budget())

    def potential(self, rewards: Floats) -> Floats:
        return self.values(rewards, None, 1e-5 * float(np.ptp(rewards)))

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) y = source + discount * P' y, to a total `residual`, or to rounding."""
        start = np.zeros(len(source)) if guess is None else guess * self.leaving
        return self._solve(True, source, start, residual, Budget()) / self.leaving

    def _solve(self, transposed: bool, b: Floats, x: Floats, wanted: float, budget: Budget) -> Floats:
        """Iterative refinement of x = b + C x."""

        def norm(vector: Floats) -> float:
            return float(np.abs(vector).sum()) if transposed else largest(vector)

        def residual_of(x: Floats) -> Floats:
            left = b - x
            gauss_seidel.add_product(self._matrix, transposed, x, left)
            return left

        if not b.any():
            return np.zeros(len(b))
        left = residual_of(x)
        size, failures = norm(left), 0
        while size > max(wanted, rounding := 4 * EPSILON * norm(x)) and budget.remains():
            if size > 50 * rounding or (self._stale and self._factors is not None):
                self._reconsider(failures)
            left /= size
            better = self._correction(
                transposed, left, max(0.5 * max(wanted, rounding) / size, 1e-13), failures
            )
            better *= size
            better += x
            left = residual_of(better)
            before, after = size, norm(left)
            if after < before or (np.isfinite(after) and (failures % 2 or not self._stale)):
                x, size = better, after
            else:
                left = residual_of(x)
            if self._stale and self._factors is not None and not after <= max(wanted, 1e-3 * before):
                self._factors = None
            elif after < 0.9 * before:
                failures = 0
            elif size < 200 * EPSILON * norm(x):
                break
            else:
                failures += 1
        if self._factors is None and self._swept:
            self._streak = 0
        return x

    def _correction(self, transposed: bool, left: Floats, reduction: float, failures: int) -> Floats:
        """About (I - C)^-1 left. Plain sweeps cannot break down, so they follow a Krylov run that did."""
        if self._factors is not None:
            if not self._stale:
                return self._factors.solve(left, "T" if transposed else "N")
            x, steps = corrections.by_stale_factors(self._matrix, self._factors, transposed, left, reduction)
            self._stale_steps += steps - 1
            return x
        if self._pairs.directed and self._unordered > len(left) / 100:
            gauss_seidel.downstream_first(self._matrix, self._order, np.empty(len(left), np.int32))
            self._unordered = 0
        iterations = int(max(16, min(self._swept, _CHUNK) / 4 / self._entries))
        system = (self._matrix, self._order, transposed, left)
        if failures % 2:
            x, count = corrections.by_sweeps(*system, 2 * iterations), 4 * iterations
        else:
            x, count = corrections.by_bicgstab(*system, reduction, iterations)
        self._swept += count * self._entries
        self._swept_ever += count * self._entries
        return x

    def _reconsider(self, failures: int) -> None:
        """Factorise once sweeping has cost as much as that would, and sooner if it keeps coming to that."""
        if failures > (200 if self._stale else 24):
            raise SolverError("A policy's chain mixes too slowly to be evaluated in double precision.")
        if not self._stale:
            return
        # Looking for an order that suits every policy takes several passes over the whole model.
        if self._swept > _SLOW * self._entries and self._swept_ever > 8 * len(self._pairs.successor):
            self._elimination = shared_elimination(self._pairs, dissect=self._swept > _SLOWER * self._entries)
        elimination = self._elimination
        cheap = elimination is not None and elimination.cost < 20 * self._entries
        worn = self._stale_steps > 2 * corrections.STALE_STEPS
        if self._factors is not None and self._streak >= _STREAK and not cheap and not worn:
            return
        self._factors, credit = None, (self._swept + 20 * self._entries) * 2**self._streak
        # An estimate for general factors takes time too, so the last one stands until it is in reach.
        doubted = credit > max((_SLOWER + 20) * self._entries, min(self._own_cost, 1e11) / 2)
        if elimination is None and (doubted or failures > 20):
            elimination = own_elimination(self._matrix)
            self._own_cost = elimination.cost
        if elimination and (credit > elimination.cost or (failures > 20 and elimination.cost < 1e12)):
            self._factors, self._stale, self._stale_steps = elimination.factorise(self._matrix), False, 0
            # Now and then sweeps get another chance.
            self._streak = self._streak + 1 if self._streak < 2 * _STREAK else 1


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

    def switch(self, choice: Indices, discount: float | None = None) -> None:
        """Follow `choice` from now on, and with another `discount` if one is given."""
        discount = self._discount if discount is None else discount
        changed = np.flatnonzero((choice != self.strategy.pair) | (discount != self._discount))
        if len(changed):
            self._factors = self._factors if discount == self._discount else None
            self.strategy.pair[:], self._discount = choice, discount
            self._gather(self.strategy, changed.astype(np.int32))
