"""The best long-run average: policy iteration for models with any number of recurrent classes."""

import numpy as np

from saddlepoint.models.arrays import Floats, Indices
from saddlepoint.planning.chain import largest
from saddlepoint.planning.discounted import DiscountedPlanner
from saddlepoint.planning.limit import Limit
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.planning.relative import RelativeValues
from saddlepoint.planning.strategy import Strategy
from saddlepoint.runtime.progress import report

# Gains that differ by less than this share of the largest reward count as equal.
_SAME_GAIN = 1e-12
# With this many outcomes, it pays to try first whether the best gain is the same from every state.
_LARGE = 20_000


class AveragePlanner(Planner):
    """If P g <= g and r + P h <= g + h + e for every pair, no policy's average exceeds g + e."""

    def _begin(self) -> None:
        self._limit: Limit | None = None
        large = len(self.pairs.successor) >= _LARGE and not self.pairs.terminal.any()
        self._relative = RelativeValues(self) if large else None

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        if self._relative and (plan := self._relative.plan(weights, accuracy, self.hasty)):
            self.choice = plan.choice
            return plan
        self._relative = None
        return self._exact_plan(weights, accuracy)

    def _exact_plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards, state = self.pairs.weighted(weights), self.pairs.state
        scale = float(np.abs(weights) @ self.pairs.largest_rewards)
        limit, seen = self._limit or self._first_guess(weights, scale), set()
        while True:
            gain = limit.values(rewards[self.choice])
            bias = limit.bias(rewards[self.choice] - gain)
            drop = gain[state] - self._ahead(gain)
            advantage = rewards + self._ahead(bias) - (gain + bias)[state]
            keeping, rising = drop <= _SAME_GAIN * scale, drop.min() < -_SAME_GAIN * scale
            scores = -drop if rising else np.where(keeping, advantage, -np.inf)
            threshold = _SAME_GAIN * scale if rising else 1e-13 * (scale + largest(bias))
            best = self.greedy(scores)
            choice = np.where(scores[best] > scores[self.choice] + threshold, best, self.choice)
            seen.add(hash(self.choice.tobytes()))
            settled = not rising and scores.max() <= accuracy(gain) / 2
            if settled or hash(choice.tobytes()) in seen or not self.budget.remains():
                break
            limit = self._follow(choice)
            report(f"policy iteration: {len(seen)} policies")
        # Adding a multiple of the gain to the bias outweighs the advantage of any pair that loses gain.
        bias = bias + np.max(advantage[~keeping] / drop[~keeping], initial=0.0) * gain
        excess = (rewards + self._ahead(bias) - (gain + bias)[state]).max() + 1e-15 * largest(bias)
        below = max(0.0, -advantage[self.choice].min())
        return Plan(self.choice, gain, np.stack([gain, bias]), np.inf if rising else excess, below)

    def _ahead(self, values: Floats) -> Floats:
        """(L,) P values, where a terminal state stays as it is."""
        return np.where(
            self.pairs.terminal[self.pairs.state], values[self.pairs.state], self.pairs.transitions @ values
        )

    def _first_guess(self, weights: Floats, scale: float) -> Limit:
        """A patient discounted optimum, which is cheap and avoids traps that are slow to evaluate."""
        patient = DiscountedPlanner(self.model.changed(discount=0.999, average=False), self.budget)
        return self._follow(patient.plan(weights, lambda _: scale).choice)

    def _follow(self, choice: Indices) -> Limit:
        self.choice, self._limit = choice, Limit(self.pairs, Strategy.always(choice))
        return self._limit

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        limit = (
            self._limit
            if self._limit and choice is self.choice
            else Limit(self.pairs, Strategy.always(choice))
        )
        shares = self._relative.stationary(choice) if self._relative and limit.count == 1 else None
        # Transient states that are left very rarely can look like part of the limit.
        if shares is not None and shares[~limit.recurrent].sum() < 1e-10:
            return shares * limit.recurrent
        return limit.visits(self.model.needed_start)
