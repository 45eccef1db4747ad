"""The Markov chain of one strategy, and the two linear systems that it poses."""

import numpy as np

from saddlepoint.linalg import corrections, gauss_seidel
from saddlepoint.linalg.condensation import Condensation
from saddlepoint.linalg.elimination import (
    ALLOWANCES,
    Allowance,
    Elimination,
    Factorisation,
    as_sparse,
    dense_elimination,
    known_elimination,
    own_elimination,
    shared_elimination,
)
from saddlepoint.linalg.multifrontal import FrontFactors
from saddlepoint.linalg.overtime import charge
from saddlepoint.linalg.process import Process
from saddlepoint.linalg.regeneration import Regeneration
from saddlepoint.linalg.state_reduction import ReducedFactors
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, inner, offsets
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import at, lean_kernel
from saddlepoint.runtime.threads import over_ranges

EPSILON = float(np.finfo(np.float64).eps)

# Entries that one call of a kernel may visit, so that Ctrl-C is noticed within a second.
_CHUNK = 3e8
# After so many sweeps it is worth looking for a band, and for other ways to factorise.
_SLOW, _SLOWER = 60, 150
# Old factors are kept as a preconditioner once this many chains in a row were factorised.
_STREAK = 3
# Factors that cost no more sweeps than this are always made anew. Those by components cost about as much.
_CHEAP = 20
# Work after which a chain that is factorised by components looks for a band: in passes, and in all.
_WORTH_A_BAND, _LEAST_BANDED = 40, 1e6
# So many updates take less time than the calls that sweeping makes.
_TRIFLE = 1e4
# Up to this share of their cost, renewing factors beats sweeps and using them as they are.
_RENEWED = 0.7
# With no more states than this, elimination is always the fastest.
_FEW = 64
# A residual counts as often as an episode moves. Past these many moves elimination is preferred, and needed.
_STIFF, _TOO_STIFF = 1e6, 1e8
# An equation holds to rounding if it is off by this share of its own terms.
_SETTLED = 1e-13
# The share of its size to which an exact total is shown to be right.
_EXACT = 1e-10
# Smaller numbers count as 0, since the kernels keep clear of subnormal ones.
_UNDERFLOW = 1e-190


def largest(vector: Floats) -> float:
    """The largest magnitude, without a temporary array."""
    return _largest(np.asarray(vector, np.float64).ravel())


@lean_kernel
def _largest(vector: Floats) -> float:
    """Without their signs, the bits of floats rise with their magnitudes, and those of NaN are highest."""
    highest = np.int64(0)
    for index in range(at(len(vector))):
        bits = np.float64(vector[index]).view(np.int64) & 0x7FFFFFFFFFFFFFFF
        highest = bits if bits > highest else highest
    return np.int64(highest).view(np.float64)


class Chain(Process):
    """Solves with I - discount * P by plain sweeps, Krylov-accelerated sweeps or LU factors, as each pays.

    At discount 1 the strategy must reach a terminal state, or one in `stopped`, from every state.
    `condensation` is that of the strategy, if it is at hand.

    Without a `residual`, answers are right relative to their own size, however stiff the chain, or else
    `SolverError` is raised. Factors are free of subtraction, and so need no check. Sweeps are trusted only
    with a bound on the moves that an episode takes, by which a residual is multiplied in the answer.
    """

    ordering: Condensation | None = None  # one that suits every strategy that it may follow

    def __init__(
        self,
        pairs: Pairs,
        strategy: Strategy,
        discount: float,
        stopped: Mask | None = None,
        condensation: Condensation | None = None,
    ) -> None:
        self._pairs, self._discount, self.strategy = pairs, discount, strategy
        self._few, self._is_part = pairs.n_states <= _FEW, False
        self.mixes_fast = discount < 1 and not self._few and stopped is None and not pairs.terminal.any()
        self._factors: Factorisation | None = None
        # Factors that can be renewed in part, and the rows that have changed since they were.
        self._fronts: FrontFactors | None = None
        self._outdated = np.zeros(pairs.n_states, np.bool_)
        self._needed = 0.0  # what sweeps last took to finish: a Krylov run that is cut short starts afresh
        self._own_cost = 0.0  # of general sparse factors, when last estimated
        self._elimination: Elimination | None = (
            dense_elimination(pairs.n_states) if self._few else known_elimination(pairs)
        )
        self._moves = np.zeros(pairs.n_states)  # about how many are left from each state, when last needed
        # How many chains in a row had to be factorised.
        self._streak = _STREAK if self._elimination and discount > 0.9995 else 0
        self._longest_streak = 2 * _STREAK
        # Rows that have changed since the factors were made, and how many were too many for them to help.
        self._changed, self._too_many = 0, np.inf
        size, edges = pairs.n_states, pairs.first_outcome
        needed = offsets(edges[1:].take(strategy.pair) - edges.take(strategy.pair))
        begins = self._room(needed if strategy.deterministic else needed[strategy.first_entry])
        self._matrix = (begins, begins[:-1].copy(), np.zeros(begins[-1], np.int32), np.zeros(begins[-1]))
        # (S,) the diagonal of I - discount * P.
        self.leaving, self._order = np.ones(size), np.arange(size, dtype=np.int32)
        self._unordered, self._stale_steps = size, 0
        self.work = 0.0  # on all strategies so far, in entries that a sweep visits
        self._gather(strategy, self._order if stopped is None else self._order[~stopped])
        self._condensation, self._allowance = condensation, ALLOWANCES.setdefault(pairs, Allowance())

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
        self._unordered, self._changed = self._unordered + len(states), self._changed + len(states)
        self._swept, self._stale, self._may_regenerate = 0.0, True, (1 - self._discount) * _TOO_STIFF < 1
        self._condensation = None
        if self._fronts:
            self._outdated[states] = True
        # The first is too dear for a preconditioner, and the second cheaper to make anew.
        if isinstance(self._factors, Regeneration | ReducedFactors):
            self._factors = None

    @property
    def condensation(self) -> Condensation:
        if self._condensation is None:
            self._condensation = Condensation.of(*self._matrix[:3])
        return self._condensation

    def factorises_cheaply(self) -> bool:
        """Factorise if the chain is small or has few cycles. Returns whether there are factors now."""
        if self.factorised:
            return True
        if self._few and self._elimination:
            self._factorise(self._elimination)
        elif limit := self._allowance.limit(self._swept / self._entries, slow := self._discount >= 0.999):
            if self._in_narrow_band():
                return True
            parts = self.ordering or self.condensation
            # Sweeps have to settle each component before the next, so several are worth more of an attempt.
            several = min(16.0, parts.breadth)
            most = limit * self._entries * (several if slow else 1)
            most = max(most, _TRIFLE)
            if self._elimination:
                most = min(most, self._elimination.cost / 2)
            factors = ReducedFactors.of(self._matrix, self._exits, parts.order, parts.edges, most)
            self._allowance.record(limit, factors is not None)
            if factors is not None:
                self._factors, self._stale, self.work = factors, False, self.work + _CHEAP * self._entries
            elif several > 2:
                # Where no way is much likelier, the states' own order within each is kinder to the cache.
                own = parts.order if self._pairs.directed else np.argsort(parts.label, kind="stable")
                self._order, self._unordered = own.astype(np.int32), 0
        return self.factorised

    def _in_narrow_band(self) -> bool:
        """Factorise in one order that suits every policy, if finding each one's components costs more."""
        if self._discount == 1:
            return False
        if self.work > _WORTH_A_BAND * len(self._pairs.successor) > _LEAST_BANDED:
            self._elimination = self._elimination or shared_elimination(self._pairs, dissect=False)
        if self._elimination and self._elimination.cost < _CHEAP * self._entries:
            self._factorise(self._elimination)
        return self.factorised

    def back_up(self, rewards: Floats, values: Floats) -> tuple[Floats, float, float]:
        """(S,) rewards + discount * P values, and the least and most that this adds to `values`."""
        after = np.empty(len(values))
        arguments = (self._matrix, self.leaving, rewards, values, after)
        (low, high), *others = over_ranges(gauss_seidel.back_up, len(values), self._entries, *arguments)
        for least, most in others:
            low, high = min(low, least), max(high, most)
        return after, low, high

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
        while self.mixes_fast and residual:
            values, low, high = self.back_up(rewards, values)
            self.mixes_fast, spread = high - low < 0.75 * spread, high - low
            if spread <= 2 * residual:
                return values + self._discount / (1 - self._discount) * (low + high) / 2
        b, budget = rewards / self.leaving, budget or Budget()
        values = self._solve(False, b, values, residual, budget)
        return values if residual else self._settled(False, b, values, budget)

    def potential(self, rewards: Floats) -> Floats:
        return self.values(rewards, None, 1e-5 * float(np.ptp(rewards)))

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) y = source + discount * P' y, to a total `residual`, or so that every total is exact."""
        start = np.zeros(len(source)) if guess is None else guess * self.leaving
        x = self._solve(True, source, start, residual, Budget())
        return (x if residual else self._settled(True, source, x, Budget())) / self.leaving

    def earning_visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        visits = self.visits(source, guess, residual)
        if not residual or self.factorised:
            return visits
        affordable = 10 * residual * self._leverage(visits)
        if affordable >= residual:
            return visits
        return self.visits(source, visits, affordable if affordable > 100 * EPSILON * visits.sum() else 0.0)

    def shift(self, source: Floats, residual: float = 0.0) -> Floats:
        return self._solve(True, source, np.zeros(len(source)), residual, Budget()) / self.leaving

    @property
    def factorised(self) -> bool:
        return self._factors is not None and not self._stale

    def _leverage(self, visits: Floats) -> float:
        """The total residual in `visits` that could move some objective's total by its whole size."""
        strategy, least = self.strategy, np.inf
        flows, pair = strategy.flows(visits), strategy.pair.astype(np.intp)
        for rewards in self._pairs.rewards:
            size = abs(inner(paid := rewards.take(pair), flows))
            size = max(size, SMALLEST_SIZE * inner(np.abs(paid, out=paid), flows))
            if self._discount < 1:
                most = paid.max() / (1 - self._discount)
            else:
                most = (strategy.expected(paid) / self.leaving).max() * 2 * self._moves.max()
            least = min(least, size / most) if most else least
        return least

    def _most_moves(self, budget: Budget) -> float:
        """A bound on the expected moves from any state: if t - C t >= 1 / 2 and t > 0, it is 2 t."""
        if (1 - self._discount) * _STIFF >= 1:
            return 1 / (1 - self._discount)
        ones = np.ones(len(self._moves))
        self._moves = moves = self._solve(False, ones, self._moves, 0.4, budget)
        if self.factorised or (moves.min() > 0 and self._residual(False, ones, moves).max() <= 0.5):
            return 2 * float(moves.max())
        self._moves = 0 * ones
        return np.inf

    def _settled(self, transposed: bool, b: Floats, x: Floats, budget: Budget) -> Floats:
        """`x`, whose largest entries are right, with the small ones right too."""
        if not b.any() or self.factorised:
            return x
        moves = self._most_moves(budget)
        if moves > _STIFF and budget.remains():
            self._factorise_within(max(1e8, 4 * self._swept))
            if moves > _TOO_STIFF:
                self._regenerate(budget)
                self._factorise_within(1e12)
        for turn in range(40):
            if self.factorised or not budget.remains():
                return self._solve(transposed, b, x, 0.0, budget)
            if moves > _TOO_STIFF:
                break
            left, terms = self._residual(transposed, b, x), np.abs(b) + np.abs(x)
            gauss_seidel.add_product(self._matrix, transposed, np.abs(x), terms)
            # Without the equations that hold, what is left is a problem on a smaller scale.
            wrong = np.abs(left) > _SETTLED * terms + _UNDERFLOW
            size = float(np.abs(left[wrong]).sum())
            if not size or (transposed and size <= _EXACT * self._leverage(x / self.leaving)):
                return x
            if turn:
                left *= np.abs(left) > _SETTLED / 8 * terms
                size = largest(left)
                x = x + size * self._solve(transposed, left / size, 0 * x, 1e-10, budget)
            else:  # What a guess left behind where the answer is 0 would only ever shrink.
                x = np.where(wrong & (np.abs(x) < 1e-12 * largest(x)), 0, x)
            if turn == 30:
                self._factorise_within(1e12)
        raise SolverError("A policy's chain is too stiff for sweeps, and too large to be factorised.")

    def _factorise_within(self, cost: float) -> None:
        if not self.factorised:
            elimination = shared_elimination(self._pairs, dissect=True) or own_elimination(self._matrix)
            if elimination.cost < cost:
                self._factorise(elimination)

    def _regenerate(self, budget: Budget) -> None:
        """Stand on returns to a much visited state, if they are quick."""
        if self.factorised or self._is_part or not self._may_regenerate:
            return
        self._may_regenerate = False
        going = self._matrix[1] > self._matrix[0][:-1]
        anchor = int(
            np.argmax(
                going * corrections.by_sweeps(self._matrix, self._order, True, going.astype(np.float64), 20)
            )
        )
        going[anchor] = False
        excursions = Chain(self._pairs, self.strategy, self._discount, ~going)
        excursions._is_part = True
        if excursions._most_moves(budget) <= _TOO_STIFF:
            self._factors = Regeneration(self._matrix, self._exits, anchor, excursions, excursions.leaving)
            self._stale = False

    @property
    def _exits(self) -> Floats:
        """(S,) what each row of C lacks of 1."""
        begins, ends = self._matrix[:2]
        if self._discount == 1:
            return (ends == begins[:-1]).astype(np.float64)
        return np.where(ends == begins[:-1], 1, (1 - self._discount) / self.leaving)

    def _factorise(self, elimination: Elimination) -> None:
        charge(self._fronts.cost(self._outdated) if self._fronts else elimination.cost)
        self._factors = None  # Two sets of factors would set the peak of memory.
        if self._fronts:
            self._fronts.renew(as_sparse(self._matrix), self._exits, self._outdated)
            self._outdated.fill(False)
        self._factors = factors = self._fronts or elimination.factorise(self._matrix, self._exits)
        self._fronts, self._stale = factors if isinstance(factors, FrontFactors) else None, False
        self._stale_steps, self._changed, self.work = 0, 0, self.work + elimination.cost

    def _residual(self, transposed: bool, b: Floats, x: Floats) -> Floats:
        left = b - x
        gauss_seidel.add_product(self._matrix, transposed, x, left)
        return left

    def _solve(self, transposed: bool, b: Floats, x: Floats, wanted: float, budget: Budget) -> Floats:
        """Iterative refinement of x = b + C x."""

        def norm(vector: Floats) -> float:
            return float(np.abs(vector).sum()) if transposed else largest(vector)

        if not b.any():
            return np.zeros(len(b))
        if (self._few or budget.remains()) and not self.factorised:
            self.factorises_cheaply()
        if self._factors is not None and not self._stale:
            # Refinement would only add the rounding of a residual to this.
            x = self._factors.solve(b, "T" if transposed else "N")
            if not np.isfinite(x).all() and np.isfinite(b).all():
                raise SolverError("A policy's episodes last too long to be evaluated in double precision.")
            return x
        left = self._residual(transposed, b, x)
        size, failures = norm(left), 0
        while size > max(wanted, rounding := 4 * EPSILON * norm(x)) and budget.remains():
            if size > 50 * rounding or self._factors is not None:
                self._reconsider(failures)
                if failures > 2 and not self._elimination:
                    self._regenerate(budget)
                if self.factorised:
                    return self._solve(transposed, b, x, wanted, budget)
            left /= size
            better = self._correction(
                transposed, left, max(0.5 * max(wanted, rounding) / size, 1e-13), failures
            )
            better *= size
            better += x
            left = self._residual(transposed, b, better)
            before, after = size, norm(left)
            if after < before or (np.isfinite(after) and failures % 2):
                x, size = better, after
            else:
                left = self._residual(transposed, b, x)
            if self._factors is not None and not after <= max(wanted, 1e-3 * before):
                self._factors, self._too_many = None, self._changed / 2
            elif after < 0.9 * before:
                failures = 0
            elif size < 200 * EPSILON * norm(x):
                break
            else:
                failures += 1
        rival = self._elimination.cost if self._elimination else np.inf
        proven = self._factors is None and self.work > 2 * _SLOWER * self._entries
        self._needed = min(2 * self._swept, rival) * proven
        # Sweeps leave nothing for the next solve, so they have to win clearly.
        if self._factors is None and 0 < self._swept < rival / 3:
            self._streak, self._longest_streak = 0, 2 * _STREAK
        return x

    def _correction(self, transposed: bool, left: Floats, reduction: float, failures: int) -> Floats:
        """About (I - C)^-1 left. Plain sweeps cannot break down, so they follow a Krylov run that did."""
        if self._factors is not None:
            x, steps = corrections.by_stale_factors(self._matrix, self._factors, transposed, left, reduction)
            self._stale_steps += steps - 1
            if steps >= 0.7 * corrections.STALE_STEPS:
                self._too_many = self._changed / 2
            return x
        if self._pairs.directed and self._unordered > len(left) / 100:
            gauss_seidel.downstream_first(self._matrix, self._order, np.empty(len(left), np.int32))
            self._unordered = 0
        iterations = int(max(16, min(max(self._swept, self._needed), _CHUNK) / 4 / self._entries))
        system = (self._matrix, self._order, transposed, left)
        if failures % 2:
            x, count = corrections.by_sweeps(*system, 2 * iterations), 4 * iterations
        else:
            x, count = corrections.by_bicgstab(*system, reduction, iterations)
        self._swept += count * self._entries
        self.work += count * self._entries
        self._allowance.swept += count
        charge(count * self._entries)
        return x

    def _reconsider(self, failures: int) -> None:
        """Factorise once sweeping has cost as much as that would, and sooner if it keeps coming to that."""
        if failures > 40:
            raise SolverError("A policy's chain mixes too slowly to be evaluated in double precision.")
        if self.factorises_cheaply():
            return
        # Looking for an order that suits every policy takes several passes over the whole model.
        if self._swept > _SLOW * self._entries and self.work > 8 * len(self._pairs.successor):
            self._elimination = shared_elimination(self._pairs, dissect=self._swept > _SLOWER * self._entries)
        elimination = self._elimination
        cheap = elimination is not None and elimination.cost < _CHEAP * self._entries
        # Where sweeps have just lost to factors, perhaps only a part of those is out of date.
        renewal = self._fronts.cost(self._outdated) if self._fronts and self._streak else np.inf
        if elimination and renewal < _RENEWED * elimination.cost:
            self._factorise(elimination)
            self._streak = max(self._streak, _STREAK)
            return
        worn = self._stale_steps > 2 * corrections.STALE_STEPS or self._changed > self._too_many
        if self._factors is not None and self._streak >= _STREAK and not cheap and not worn:
            return
        self._factors, credit = None, (self._swept + 20 * self._entries) * 2 ** min(self._streak, 2 * _STREAK)
        # An estimate for general factors takes time too, so the last one stands until it is in reach.
        doubted = credit > max((_SLOWER + 20) * self._entries, min(self._own_cost, 1e11) / 2)
        if elimination is None and (doubted or failures > 20):
            elimination = own_elimination(self._matrix)
            self._own_cost = elimination.cost
        if elimination and (credit > elimination.cost or (failures > 20 and elimination.cost < 1e12)):
            self._factorise(elimination)
            # Now and then, but ever more seldom, sweeps and old factors get another chance.
            self._streak, self._too_many = self._streak + 1, 1.1 * self._too_many
            if self._streak > self._longest_streak:
                self._streak, self._longest_streak = 1, 3 * self._longest_streak


class ChoiceChain(Chain):
    """The chain of a deterministic strategy that keeps changing. Only the rows that change are copied."""

    def __init__(self, pairs: Pairs, choice: Indices, discount: float, stopped: Mask | None = None) -> None:
        super().__init__(pairs, Strategy.always(choice.copy()), discount, stopped)

    def _room(self, needed: Indices) -> Indices:
        begins = np.empty(len(needed), np.int32)
        gauss_seidel.room(self._pairs.first_pair, self._pairs.first_outcome, begins)
        return begins

    def switch(self, choice: Indices, discount: float | None = None) -> None:
        """Follow `choice` from now on, and with another `discount` if one is given."""
        pairs, held = self._pairs, self.strategy.pair
        if discount is None or discount == self._discount:
            model = pairs.first_outcome, pairs.successor, pairs.probability
            changed, own = np.empty(len(held), np.int32), frozen(choice.astype(np.int32, copy=False))
            changed = changed[: gauss_seidel.rerouted(held, own, *model, changed)]
        else:
            changed, self._factors, self._discount = np.arange(len(held), dtype=np.int32), None, discount
        held[:] = choice
        if len(changed):
            self._gather(self.strategy, changed)
