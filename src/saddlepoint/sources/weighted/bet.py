"""A lower bound on the mean of a known number of scores, by a gambler who needs only to reach a goal.

Wealth beyond the goal proves no more, and wealth short of it nothing. So the stakes are those that hedge an
all-or-nothing option, and the bound is about as near as the normal approximation's. The idea is Voráček and
Orabona's (STaR-Bets, 2025). docs/methods/propensities.md has the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import kernel

_MOST_LOST = 0.98  # of the wealth, on one score
_MULTIPLES = np.array([1, 0.5, 0.7, 1.4, 2.2, 4])  # of the stake that would suit normal scores
_TRIED_AT_ONCE, _ROUNDS, _PRECISION = 16, 12, 0.006


@dataclass(frozen=True)
class Bet:
    """For scores of at least `floor`. Nothing in it may owe anything to those that it is laid on."""

    floor: float
    boldness: float = 0.0  # about one over the scores' standard deviation
    shortfall: float = 0.0  # how far below their mean the bound is expected to lie

    @classmethod
    def suited_to(cls, past: Floats, floor: float, count: float, log_risk: float) -> "Bet":
        """For `count` scores like those `past`. The best steady stake shows how much their tails matter."""
        centre = float(past.mean())
        if (reach := centre - floor) <= 1e-12 * abs(centre):
            return cls(floor)
        deviations = past - centre
        # One more score, as far out as any seen, guards against a past that was too quiet.
        extra = min(float(np.abs(deviations).max()) or reach, reach)
        deviations, usual = np.append(deviations, [-extra, extra]) / reach, math.sqrt(-2 * log_risk / count)
        wanted = usual / math.sqrt(max(float(np.mean(deviations**2)), 1e-300)) * _MULTIPLES
        stakes = np.minimum(wanted, 0.95)
        shortfalls = (-log_risk / count - np.log1p(np.outer(stakes, deviations)).mean(axis=1)) / stakes
        best = shortfalls.argmin()
        # Aiming at the goal gains on a steady stake as far as the floor leaves room to vary it.
        room = 1 - stakes[best] ** 2
        gain = room * (1 + min(ndtri(math.exp(log_risk)), -0.5) / math.sqrt(-2 * log_risk))
        return cls(floor, wanted[best] / (reach * usual * room), shortfalls[best] * reach * (1 - gain))


def lower_bound(batches: Sequence[tuple[Bet, Floats]], log_risk: float) -> float:
    """On a mean that is at least 0, and at least that of each score given those before it.

    The wealth falls as the mean that it is staked against rises, so any search for the largest will do.
    """
    count = sum(len(scores) for _, scores in batches)
    mean = sum(float(scores.sum()) for _, scores in batches) / count
    low, high = 0.0, mean
    # The first round looks near where the bound is expected.
    expected = mean - batches[-1][0].shortfall * np.geomspace(2, 0.5, _TRIED_AT_ONCE)
    tried = expected if 0 < expected[0] < expected[-1] else None
    for _ in range(_ROUNDS):
        if high - low <= _PRECISION * min(high, mean - low) or high <= 0:
            break
        edges, left = np.linspace(low, high, _TRIED_AT_ONCE + 2), count
        if tried is not None:
            edges[1:-1], tried = tried, None
        wealth = np.full(_TRIED_AT_ONCE, math.exp(log_risk))
        for bet, scores in batches:
            _play(scores, left, bet.boldness, edges[1:-1], _MOST_LOST / (edges[1:-1] - bet.floor), wealth)
            left -= len(scores)
        rejected = np.count_nonzero(wealth >= 1)
        low, high = edges[rejected : rejected + 2].tolist()
    return low


@kernel
def _play(scores: Floats, left: int, boldness: float, means: Floats, most: Floats, wealth: Floats) -> None:
    """Against each of the `means`, with `left` scores to come, until its `wealth` w reaches 1.

    The hedge is a concave outline of the normal density at the quantile w, and at `most` a share of w.
    """
    for row in range(len(scores)):
        score, haste = scores[row], boldness / math.sqrt(left - row)
        for each in range(len(means)):
            w = wealth[each]
            hedge = min(min(3.2 * w, 0.015 + 2 * w), min(min(0.13 + w, 0.48), 1.65 - 1.55 * w))
            after = w + min(haste * hedge, most[each] * w) * (score - means[each])
            wealth[each] = w if w >= 1 else after if after > 1e-100 else 0.0
