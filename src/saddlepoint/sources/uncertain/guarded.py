"""The compiled step against an opponent who may give each quantity a different reply."""

import numpy as np

from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel


@kernel
def guarded_policies(
    advantages: Floats,
    weights: Floats,
    policy: Floats,
    floor: Floats,
    first_own: Indices,
    first_other: Indices,
) -> tuple[Floats, Floats]:
    """In each state s, the distribution x >= floor with the most of sum_q weights[q, s] min_b (x A_q)[b].

    Also (Q, S) those minima. That is a matrix game in which the opponent picks a reply for each q. Starting
    from `policy`, the worst replies to the latest x join the game until they do no harm.
    """
    count, size = weights.shape
    widest = 1
    for s in range(size):
        widest = max(widest, first_own[s + 1] - first_own[s])
    most = 4 * (widest + count)
    better, least, work = np.zeros(len(policy)), np.zeros((count, size)), workspace(most, widest)
    losses, replies, shares, begin = np.zeros(most * widest), np.zeros(most), np.zeros(widest), 0
    for s in range(size):
        first, m = first_own[s], first_own[s + 1] - first_own[s]
        n, free, hoped = first_other[s + 1] - first_other[s], 0.0, np.inf
        for a in range(first, first + m):
            better[at(a)] = policy[at(a)]
            free += policy[at(a)] - floor[at(a)]
        for k in range(most):
            value = terms = 0.0
            for a in range(m):
                losses[at(k * m + a)] = 0
            for q in range(count):
                lowest, worst, fixed = np.inf, 0, 0.0
                for b in range(n):
                    total = 0.0
                    for a in range(m):
                        total += better[at(first + a)] * advantages[q, at(begin + a * n + b)]
                    if total < lowest:
                        lowest, worst = total, b
                least[q, s], value = lowest, value + weights[q, s] * lowest
                for a in range(m):
                    fixed += floor[at(first + a)] * advantages[q, at(begin + a * n + worst)]
                for a in range(m):
                    gain = weights[q, s] * (fixed + free * advantages[q, at(begin + a * n + worst)])
                    losses[at(k * m + a)] -= gain
                    terms += abs(gain)
            if free <= 0 or terms == 0 or value >= hoped - 1e-10 * terms or k == most - 1:
                break
            hoped = -solve_zero_sum(losses, k + 1, m, replies, shares, begin < 0, work)[0]
            for a in range(m):
                better[at(first + a)] = floor[at(first + a)] + free * shares[at(a)]
        begin += m * n
    return better, least
