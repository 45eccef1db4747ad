"""The least wealth that bets on a Bellman equation can have won, over all value functions.

A step from s to s' that pays r multiplies the wealth by 1 - b + b (r + d V(s')) / V(s). The log of that is
convex in u = log V, and its slopes are flows from state to state. docs/methods/logs.md has the proof.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg

from saddlepoint.problems.arrays import Floats, Indices, inner, sums_by

_BARRIER = 0.01  # of log wealth, given up so that the least lies at finite values
_CLOSE, _MOST_STEPS = 0.005, 40  # Newton's method stops when this much is all that it could still gain.


@dataclass(frozen=True, eq=False)
class Bets:
    """(N,) each. The last node stands before the start, so its value is the policy's total."""

    node: Indices
    following: Indices
    count: Floats
    stake: Floats
    reward: Floats
    discount: Floats  # 0 where the episode ends


@dataclass(frozen=True)
class Wealth:
    """At the true total x, the log of the wealth is at least `won - flow * log(x / near)`."""

    near: float
    won: float
    flow: float

    def bound(self, log_risk: float) -> float:
        return self.near * float(np.exp(min((self.won + log_risk) / self.flow, 50))) if self.flow > 0 else 0.0


def least_wealth(bets: Bets, guess: Floats, least: float, most: float) -> Wealth:
    """Over all values from `least` (above 0) to `most`. It holds for any `guess`, and is tight near it."""
    nodes, places = np.unique(np.concatenate([bets.node, bets.following]), return_inverse=True)
    (here, there), size = places.reshape(2, -1), len(nodes)
    low, high = np.log(least), np.log(most)
    weight = np.append(np.full(size - 1, _BARRIER / size), 0)

    def at(logs: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log of the wealth, its slopes, each bet's three shares, and the barrier's curvature."""
        values = np.exp(logs)
        terms = np.array([1 - bets.stake, bets.reward, bets.discount * values[there]])
        terms[1:] *= bets.stake / values[here]
        shares, up, down = terms / (total := terms.sum(axis=0)), values / most, least / values
        flows = sums_by(there, bets.count * shares[2], size) - sums_by(
            here, bets.count * (1 - shares[0]), size
        )
        won = inner(bets.count, np.log(total)) + inner(weight, up + down - 2)
        return won, flows + weight * (up - down), shares, weight * (up + down)

    logs = np.log(guess[nodes].clip(least, most))
    now, best = at(logs), Wealth(1.0, -np.inf, 0.0)
    for _ in range(_MOST_STEPS):
        won, slopes, (kept, paid, passed), curvature = now
        # A convex function lies above its tangent, whose least over the values' range is at a corner.
        lost = float(np.maximum(slopes * (logs - low), slopes * (logs - high))[:-1].sum())
        if won - lost > best.won:
            best = Wealth(float(np.exp(logs[-1])), won - lost, -float(slopes[-1]))
        if lost <= _CLOSE:
            break
        links = csr_array((bets.count * kept * passed * (here != there), (here, there)), (size, size))
        links, diagonal = links + links.T, sums_by(here, bets.count * kept * paid, size)
        diagonal += sums_by(there, bets.count * paid * passed, size) + curvature + links.sum(axis=1)
        # A value that presses against an end of its range stays there.
        free = np.flatnonzero(np.where(slopes > 0, logs > low, logs < high)[:-1])
        hessian, step = (diags_array(diagonal) - links).tocsr()[free][:, free], np.zeros(size)
        step[free] = cg(hessian, -slopes[free], rtol=1e-4, maxiter=500, M=diags_array(1 / diagonal[free]))[0]
        step /= max(1.0, np.abs(step).max() / 3)
        while (now := at(moved := (logs + step).clip(low, high)))[0] > won + 1e-9 and np.abs(
            step
        ).max() > 1e-9:
            step /= 2
        logs = moved
    return best
