"""The best policy for one discounted reward: policy iteration with inexact evaluations."""

from functools import cached_property
from itertools import count

import numpy as np

from saddlepoint.linalg.chain import EPSILON, ChoiceChain, largest
from saddlepoint.planning import bellman
from saddlepoint.planning.evaluation import earnings
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.problems.arrays import Floats, Indices, inner
from saddlepoint.runtime.progress import report
from saddlepoint.runtime.threads import over_ranges

# An evaluation stops when its residual is this share of the last Bellman residual.
_FORCING = 0.05
# The same while many states change, on a chain that mixes fast.
_LOOSE_FORCING = 0.3
# The same for a small model, where an iteration's calls cost more than its evaluation.
_TIGHT_FORCING, _SMALL = 0.005, 500
# With fewer states, sweeps in place between evaluations save less than they cost.
_LEAST_CARRIED = 200
# The share of its terms by which rounding may move an advantage.
_ROUNDING = 4 * EPSILON
# Up to this many outcomes a state, sweeping all pairs is cheap beside an evaluation that mixes slowly.
_SPARSE = 24
# Changes are followed outwards while they move a value by this share of the residual.
_FOLLOWED = 1e-3


def _threshold(values: Floats, gain: float) -> float:
    """The least gain that is worth following up, clear of rounding."""
    return max(gain, 16 * EPSILON * largest(values))


class DiscountedPlanner(Planner):
    """With d = T v - v, the best values lie between v + min(d) / (1 - discount) and the same with max(d)."""

    def _begin(self) -> None:
        self._values = np.zeros(self.pairs.n_states)
        self._weights, self._too_coarse = np.empty(0), False
        self._visits: Floats | None = None
        self.rest()

    @cached_property
    def _typical(self) -> Floats:
        """(J,) the median of the rewards that are not 0, which says how values move with the weights."""
        sample = np.sort(np.abs(self.pairs.rewards[:, :: len(self.pairs.action) // 512 * 2 + 1]))
        return sample[np.arange(len(sample)), -1 - np.count_nonzero(sample, axis=1) // 2]

    def rest(self) -> None:
        self._chain: ChoiceChain | None = None
        # Zeros take no memory until they are written to, and are the action bounds of values of zero.
        self._action_bounds, self._rise, self._magnitude = np.zeros(len(self.pairs.action)), 0.0, 0.0
        self._swept_values = np.zeros(self.pairs.n_states)

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards = self.pairs.weighted(weights)
        chain, values, spread = self._warm_start(weights, rewards)
        if not self._too_coarse or self._resolves(values, accuracy(values)):
            plan = self._inexact_plan(chain, rewards, values, spread, accuracy)
            wanted = accuracy(plan.values)
            enough = plan.above + plan.below <= 1.1 * wanted
            if enough or (self.inexact and self._resolves(plan.values, wanted)) or not self.budget.remains():
                self._too_coarse = False
                return plan
        self._too_coarse = True
        return self._exact_plan(rewards, self.pairs.magnitudes(weights), accuracy)

    def _resolves(self, values: Floats, accuracy: float) -> bool:
        """Whether the rounding of the largest value leaves room for the accuracy."""
        return 3 * _ROUNDING * largest(values) <= (1 - self.model.discount) * accuracy

    def _exact_plan(self, rewards: Floats, paid: Floats, accuracy: Accuracy) -> Plan:
        """With each state's value right to its own size, however large others are."""
        self.choice, values, collected, excess = self._iterated(self.choice, rewards, paid)
        self._values, leak = values, 1 - self.model.discount
        above = max(0.0, excess.max()) / leak
        if above > accuracy(values) and self.budget.remains():
            # No policy gains more than the best total of the advantages that rounding leaves in doubt.
            gains = self._iterated(self.choice, excess, np.abs(excess))[1]
            if self.budget.remains():
                above = min(above, max(0.0, self.from_start(gains)) * (1 + 16 * _ROUNDING / leak))
        return Plan(self.choice.copy(), values, values, above, 4 * _ROUNDING * self.from_start(collected))

    def _iterated(
        self, choice: Indices, rewards: Floats, paid: Floats
    ) -> tuple[Indices, Floats, Floats, Floats]:
        """Exact policy iteration. The choice, its values, those of `paid`, and bounds on advantages."""
        (values, collected), excess, seen = np.zeros((2, len(choice))), np.empty(len(rewards)), set()
        while True:
            chain, better = self._following(choice), choice.copy()
            values, collected = chain.values(rewards[choice], values), chain.values(paid[choice], collected)
            seen.add(hash(choice.tobytes()))
            terms = (self.model.discount, rewards, values, paid, collected, _ROUNDING)
            bellman.improve_surely(*(*self.layout, *terms), better, excess)
            if hash(better.tobytes()) in seen or not self.budget.remains():
                return choice, values, collected, excess
            if len(seen) % 16 == 0:  # A front that moves along a path is worth following further.
                changed, threshold = np.flatnonzero(better != choice), 1e-9 * self.from_start(collected)
                ahead = better.copy()
                self.prioritised_sweep(changed, 16 * len(values), rewards, values.copy(), ahead, threshold)
                better = better if hash(ahead.tobytes()) in seen else ahead
            choice = better
            report(f"policy iteration: {len(seen)} policies")

    def _inexact_plan(
        self, chain: ChoiceChain, rewards: Floats, values: Floats, spread: float, accuracy: Accuracy
    ) -> Plan:
        discount = self.model.discount
        least_spread, patience, reach, wanted = np.inf, 4, 0, accuracy(values)
        changes, small = len(values), len(values) <= _SMALL
        for iteration in count(1):
            # Evaluations grow more exact, so that this ends as exact policy iteration does.
            forcing = (_TIGHT_FORCING if small else _FORCING) / 2 ** (min(iteration, 2000) // 40)
            if not small and chain.mixes_fast and 50 * changes > len(values) and iteration < 8:
                forcing = _LOOSE_FORCING
            enough = max(0.2 * (1 - discount) * wanted, 1e-300)
            values = chain.values(rewards[self.choice], values, max(forcing * spread, enough), self.budget)
            values, low, high = self._sweep(chain, rewards, values)
            spread, rounding, wanted = high - low, _ROUNDING * largest(values), accuracy(values)
            patience = 4 if spread < 0.5 * least_spread or spread > 1e3 * rounding else patience - 1
            least_spread = min(least_spread, spread)
            if spread <= max((1 - discount) * wanted, rounding) or not patience:
                break
            if not self.budget.remains() or (self.inexact and self._likely_gain(values) <= wanted):
                break
            if not chain.mixes_fast and len(self.pairs.successor) <= _SPARSE * len(values):
                self._carry(chain, rewards, values, spread)
            before, changes = changes, int(np.count_nonzero(self.choice != chain.strategy.pair))
            # Changes that do not die down are a front, which moves one step for each evaluation.
            creeping = iteration > 2 and chain.factorised and 2 * changes > before
            if reach or creeping or iteration % 12 == 0:
                reach = self._look_further(chain, rewards, values, spread, reach or 1)
            chain.switch(self.choice)
            if iteration % 4 == 0:
                report(f"policy iteration: within {spread / (1 - discount):.3g} of the best")
        shift = 0.0 if self.pairs.terminal.any() else (low + high) / 2
        self._values = values = values + discount * shift / (1 - discount)
        above, below = (discount * np.array([high - shift, shift - low]) + rounding) / (1 - discount)
        return Plan(self.choice.copy(), values, values, above, below)

    def _likely_gain(self, improved: Floats) -> float:
        if self._visits is None:
            return np.inf
        change = improved - self._swept_values
        change = np.abs(change - change.mean())
        return max(inner(self._visits, change), change.mean() / (1 - self.model.discount))

    def _warm_start(self, weights: Floats, rewards: Floats) -> tuple[ChoiceChain, Floats, float]:
        """The chain and values of the last answer, at the scale of `weights`, and their residual's spread."""
        values = self._values.copy()
        if len(self._weights):
            values *= (np.abs(weights) @ self._typical or 1.0) / (
                np.abs(self._weights) @ self._typical or 1.0
            )
        self._weights = weights
        if not len(self.choice):
            self.choice = self.greedy(rewards)
        chain = self._following(self.choice)
        values, low, high = chain.back_up(rewards[self.choice], values)
        return chain, values, high - low

    def _following(self, choice: Indices) -> ChoiceChain:
        if self._chain is None:
            self._chain = ChoiceChain(self.pairs, choice, self.model.discount)
        self._chain.switch(choice)
        return self._chain

    def _sweep(self, chain: ChoiceChain, rewards: Floats, values: Floats) -> tuple[Floats, float, float]:
        """T values and the range of T values - values. Makes `choice` greedy."""
        self._rise += self.model.discount * float((values - self._swept_values).max())
        self._swept_values, size = values, largest(values)
        self._magnitude = max(self._magnitude, size, abs(self._rise))
        if self._magnitude > 16 * size:  # Bounds kept from larger numbers would be too coarse.
            self._action_bounds.fill(np.inf)
            self._rise, self._magnitude = 0.0, size
        improved = chain.back_up(rewards[self.choice], values)[0]
        arguments = (
            rewards,
            self.model.discount,
            values,
            improved,
            self.choice,
            self._action_bounds,
            self._rise,
        )
        ranges = over_ranges(
            bellman.improve, len(values), len(self.pairs.successor), *self.layout, *arguments
        )
        return improved, min(low for low, _ in ranges), max(high for _, high in ranges)

    def _carry(self, chain: ChoiceChain, rewards: Floats, values: Floats, spread: float) -> None:
        """While many states change, a few sweeps in place save as many evaluations."""
        if _LEAST_CARRIED <= len(values) < 50 * np.count_nonzero(self.choice != chain.strategy.pair):
            least = _threshold(values, 1e-6 * spread)
            bellman.sweep_in_place(6, *self.layout, rewards, self.model.discount, values, self.choice, least)

    def _look_further(
        self, chain: ChoiceChain, rewards: Floats, values: Floats, spread: float, reach: int
    ) -> int:
        """Follow up the latest changes for `reach` sweeps' work. Returns the next reach, 0 if in vain."""
        changed = np.flatnonzero(self.choice != chain.strategy.pair)
        threshold = _threshold(values, _FOLLOWED * spread)
        more = self.prioritised_sweep(changed, reach * len(values), rewards, values, self.choice, threshold)
        return min(2 * reach, 64) if more > (2 + reach) * len(changed) else 0

    def exact_totals(self, choice: Indices) -> Floats:
        return earnings(self.pairs, choice, self.visits(choice))

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        start = self.model.needed_start
        # From a fresh start, states that are never visited get exactly 0.
        self._visits = self._following(choice).earning_visits(
            start, self._visits if residual and start.all() else None, residual
        )
        return self._visits
