"""The best long-run average: policy iteration for models with any number of recurrent classes."""

import numpy as np

from saddlepoint.linalg.chain import largest
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.discounted import DiscountedPlanner
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.planning.relative import RelativeValues
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.criterion import Criterion
from saddlepoint.runtime.progress import report

# Gains that differ by less than this share of the largest reward count as equal.
_SAME_GAIN = 1e-12
# With this many outcomes, it pays to try first whether the best gain is the same from every state.
_LARGE = 20_000


class AveragePlanner(Planner):
    """If P g <= g and r + P h <= g + h + e for every pair, no policy's average exceeds g + e."""

    def _begin(self) -> None:
        self._classes: RecurrentClasses | None = None
        large = len(self.pairs.successor) >= _LARGE and not self.pairs.terminal.any()
        self._relative = RelativeValues(self) if large else None

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        if self._relative and (plan := self._relative.plan(weights, accuracy, self.inexact)):
            self.choice = plan.choice
            return plan
        self._relative = None
        return self._exact_plan(weights, accuracy)

    def _exact_plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        rewards, state = self.pairs.weighted(weights), self.pairs.state
        scale = float(np.abs(weights) @ self.pairs.largest_rewards)
        classes, seen = self._classes or self._first_guess(weights, scale), set()
        while True:
            gain = classes.values(rewards[self.choice])
            bias = classes.bias(rewards[self.choice] - gain)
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
            classes = self._follow(choice)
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

    def _first_guess(self, weights: Floats, scale: float) -> RecurrentClasses:
        """A patient discounted optimum, which is cheap and avoids traps that are slow to evaluate."""
        patient = DiscountedPlanner(self.model.changed(criterion=Criterion(0.999)), self.budget)
        return self._follow(patient.plan(weights, lambda _: scale).choice)

    def _follow(self, choice: Indices) -> RecurrentClasses:
        self.choice, self._classes = choice, RecurrentClasses(self.pairs, Strategy.always(choice))
        return self._classes

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        classes = (
            self._classes
            if self._classes and choice is self.choice
            else RecurrentClasses(self.pairs, Strategy.always(choice))
        )
        shares = self._relative.stationary(choice) if self._relative and classes.count == 1 else None
        # Transient states that are left very rarely can look recurrent.
        if shares is not None and shares[~classes.recurrent].sum() < 1e-10:
            return shares * classes.recurrent
        return classes.visits(self.model.needed_start)
