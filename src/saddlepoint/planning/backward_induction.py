"""The best totals of a model whose only cycles are self-loops, in one pass that bounds its own rounding."""

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel


@kernel
def induct(
    order: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    sizes: Floats,
    choice: Indices,
) -> Floats:
    """Write the best `choice`. Returns (S, 2) its values, and limits that no policy that ends passes.

    Each state comes after its successors in `order`. A reward of -inf bars a pair, and one's rounding is a
    share of its `sizes`. The values are no further from the truth than from the limits, which are infinite
    where a self-loop pays.
    """
    table = np.zeros((len(order), 2))
    for state in order:
        best, limit, chosen = -np.inf, -np.inf, at(choice[at(state)])
        for pair in range(at(first_pair[at(state)]), at(first_pair[at(state + 1)])):
            begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
            value = most = rewards[pair]
            terms, leaving = sizes[pair], 1.0 if begin == end else 0.0
            for outcome in range(begin, end):
                reached = successor[outcome]
                chance = probability[outcome] if reached != state else 0.0
                value, ahead = value + chance * table[at(reached), 0], chance * table[at(reached), 1]
                most, terms, leaving = most + ahead, terms + abs(ahead), leaving + chance
            if leaving:
                value, most = value / leaving, (most + (2.0 + (end - begin)) * EPSILON * terms) / leaving
                chosen, best = at(pair) if value > best else chosen, max(best, value)
                limit = most if most > limit else limit
            elif value > 0:
                limit = np.inf
        if best > -np.inf:
            table[at(state), 0], table[at(state), 1], choice[at(state)] = best, limit, chosen
    return table
