"""Long-run averages of a large model whose best gain is the same from every state.

For any h, with d = T h - h, no policy's gain exceeds max(d) and the greedy one's is at least min(d). So h
may come from anywhere, and here it comes from chains with a slight discount, which need no classes.
"""

import math
from itertools import count

import numpy as np

from saddlepoint.linalg.chain import EPSILON, ChoiceChain, largest
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.problems.arrays import Floats, Indices, inner
from saddlepoint.runtime.progress import report

# 1 - discount for corrections to h. Far from the answer, a short view keeps policies from swinging.
_SHORT, _LONG = 1e-3, 1e-7
# Iterations without progress after which the gain is taken to differ between states.
_PATIENCE = 25
_RESIDUAL = 1e-14


class RelativeValues:
    """Works for `planner`, and keeps h from one answer to the next."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._pairs = planner, planner.pairs
        self._bias, self._scale = np.zeros(planner.pairs.n_states), 1.0
        self._chain: ChoiceChain | None = None
        self._visits: Floats | None = None

    def plan(self, weights: Floats, accuracy: Accuracy, inexact: bool) -> Plan | None:
        """None if the bounds do not meet. If `inexact`, it is enough that little is likely to be gained."""
        planner, rewards = self._planner, self._pairs.weighted(weights)
        # Of rewards that a policy takes: a penalty that it can avoid must not set the scale.
        scale = largest(rewards[planner.choice if len(planner.choice) else planner.greedy(rewards)]) or 1.0
        bias, self._scale = self._bias * (scale / self._scale), scale
        least, patience, lacking = np.inf, _PATIENCE, 0.0
        last: ChoiceChain | None = None  # if it has been evaluated for these rewards, with the long view
        if self._chain and self._chain.factorised and self._visits is not None:
            # What the last policy makes of the new rewards costs one solve.
            left = self._chain.back_up(rewards.take(self._chain.strategy.pair), bias)[0] - bias
            bias += self._chain.values(left - inner(left, self._visits), None, 1e-300)
            bias -= bias.mean()
        while True:
            choice, improved = planner.sweep(rewards, bias)
            change = improved - bias
            low, high, taken = change.min(), change.max(), largest(rewards[choice])
            rounding, scale = 8 * EPSILON * (largest(bias) + taken), taken or scale
            gain, spread = np.full(len(bias), (low + high) / 2), high - low
            wanted = accuracy(gain)
            if spread + 2 * rounding <= wanted or not planner.budget.remains():
                break
            if inexact and self._likely_gain(change) <= wanted:
                if last and last.factorised:  # Its policy is as good an answer, and needs no new factors.
                    choice = last.strategy.pair.copy()
                    own = last.back_up(rewards.take(choice), bias)[1] - _LONG * largest(bias)
                    lacking = max(0.0, low - own)
                break
            patience, least = (_PATIENCE, spread) if spread < least / 2 else (patience - 1, least)
            if not patience or spread > 1e9 * scale or spread <= 2 * rounding:
                return None
            change -= change.mean()
            deviation = float(np.abs(change).mean())
            # In powers of ten, so that the chain and its factors often stay as they are.
            leak = 10.0 ** round(math.log10(max(_LONG, min(_SHORT, 0.3 * deviation / scale))))
            short = leak > (2e-4 if self._chain and self._chain.factorised else 2e-5)
            chain = self._following(choice, leak if short else _LONG)
            work, last = chain.work, None if short else chain
            bias += chain.values(change, None, max(0.05 * deviation, 0.1 * wanted), planner.budget)
            bias = self._smoothed(rewards, bias, (chain.work - work) / 3 / len(self._pairs.successor))
            report(f"policy iteration: within {spread:.3g} of the best")
        self._bias, error = bias, spread / 2 + rounding
        return Plan(choice, gain, np.stack([gain + spread / 2, bias]), error, error + lacking)

    def _smoothed(self, rewards: Floats, bias: Floats, most: float) -> Floats:
        """Plain sweeps smooth the seams that a change of policy leaves, and move a front that keeps going."""
        (choice, bias), first = self._planner.sweep(rewards, bias), 0
        for sweeps in count(2):
            before, (choice, bias) = choice, self._planner.sweep(rewards, bias)
            changes = int(np.count_nonzero(choice != before))
            if sweeps > most or changes <= (first := first or changes) / 8:
                break
        return bias - bias.mean()

    def _likely_gain(self, change: Floats) -> float:
        if self._visits is None:
            return np.inf
        change = np.abs(change - change.mean())
        return max(inner(self._visits, change), change.mean())

    def _following(self, choice: Indices, leak: float) -> ChoiceChain:
        if self._chain is None:
            self._chain = ChoiceChain(self._pairs, choice, 1 - leak)
        self._chain.switch(choice, 1 - leak)
        return self._chain

    def stationary(self, choice: Indices) -> Floats | None:
        """(S,) the stationary distribution of a choice with one class, or None if it is too slow to settle.

        This is inverse iteration: each round starts from the discounted occupancy of the one before.
        """
        chain = self._following(choice, _LONG)
        shares = self._planner.model.needed_start if self._visits is None else self._visits
        for _ in range(8):
            before, shares = shares, chain.visits(_LONG * shares, shares, _RESIDUAL).clip(0)
            shares /= shares.sum()
            # This is the flow that is out of balance.
            if _LONG * np.abs(shares - before).sum() <= 10 * _RESIDUAL:
                self._visits = shares
                return shares if _soon_meets(chain, shares) else None
        return None


def _soon_meets(chain: ChoiceChain, shares: Floats) -> bool:
    """Whether a run from any state is likely to pass the most visited one before the discount stops it.

    Each round then halves the error (Doeblin). Without that, `shares` may be stuck in one of two deep wells.
    """
    paid = np.zeros(len(shares))
    paid[anchor := shares.argmax()] = 1
    returns = chain.values(paid, np.full(len(shares), shares[anchor] / _LONG), 0.1 * shares[anchor])
    return bool(returns.min() >= 0.7 * returns[anchor])
