"""The best totals of a model with few cycles, one component after another, with bounds on their own error."""

import numpy as np

from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel

# A component has settled when a sweep moves no number by more than this share of itself.
_SETTLED = 1e-13
# Added to a limit at each step on a cycle, so that a loop that pays nothing never settles.
_TOLL = 1e-150
# Each state that is passed earns this many updates, and there is one for every state to begin with.
_SWEEPS = 10

# What `induct` leaves behind: nothing of use, a good choice, or the answer.
NOTHING, GUESS, SOLVED = range(3)


@kernel
def induct(
    order: Indices,
    edges: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    sizes: Floats,
    choice: Indices,
    table: Floats,
) -> int:
    """Write the best `choice`, and in `table` (S, 2) its values and limits that no policy that ends passes.

    `order` and `edges` are a condensation. A reward of -inf bars a pair, and one's rounding is a share of its
    `sizes`. Each step adds twice as much to a limit as a value's equation may be off. So the choice ends, and
    the values are no further from the truth than from the limits, which are infinite where a self-loop pays.
    The work is given up as soon as some component looks too slow to settle.
    """
    spare, status, steps = len(order), SOLVED, np.empty(table.shape)
    for component in range(len(edges) - 1):
        low, high = edges[component], edges[component + 1]
        share, toll = (0.0, 0.0) if high - low == 1 else (4 * _SETTLED, _TOLL)
        sweeps, before, rate, spare = 0, np.inf, 0.0, spare + _SWEEPS * (high - low)
        while True:
            settled, moved, size = True, 0.0, 0.0
            for position in range(at(low), at(high)):
                state = at(order[position])
                best, limit, chosen = -np.inf, -np.inf, at(0)
                for pair in range(at(first_pair[state]), at(first_pair[state + at(1)])):
                    begin, end = at(first_outcome[pair]), at(first_outcome[pair + at(1)])
                    value = most = rewards[pair]
                    terms, leaving = sizes[pair], 1.0 if begin == end else 0.0
                    for outcome in range(begin, end):
                        reached = at(successor[outcome])
                        chance = probability[outcome] if reached != state else 0.0
                        own, ahead = chance * table[reached, 0], chance * table[reached, 1]
                        value, most, leaving = value + own, most + ahead, leaving + chance
                        terms += max(abs(own), abs(ahead))
                    if leaving:
                        most += (share + (2.0 + (end - begin)) * EPSILON) * terms + toll
                        if leaving != 1:
                            value, most = value / leaving, most / leaving
                        chosen, best = at(pair) if value > best else chosen, max(best, value)
                        limit = most if most > limit else limit
                    elif value > 0:
                        limit = np.inf
                if best > -np.inf:
                    if toll:
                        change, rise = best - table[state, 0], limit - table[state, 1]
                        settled &= (abs(change) <= _SETTLED * abs(best)) & (
                            abs(rise) <= _SETTLED * abs(limit)
                        )
                        steps[position - at(low), 0], steps[position - at(low), 1] = change, rise
                        moved, size = moved + abs(change), size + abs(best)
                    table[state, 0], table[state, 1], choice[state] = best, limit, chosen
                elif toll:
                    steps[position - at(low), 0] = steps[position - at(low), 1] = 0.0
            if settled or status != SOLVED:
                break
            sweeps, spare, earlier = sweeps + 1, spare - (high - low), rate
            rate, before = moved / before, moved
            if spare > 0 and abs(rate - earlier) < 1e-3 * rate * (1 - rate):
                # Where one loop is all that is left, the steps form a geometric series.
                for position in range(low, high):
                    for column in range(2):
                        table[order[position], column] += steps[position - low, column] * rate / (1 - rate)
                sweeps, before = 2, np.inf
            elif spare < 0 or (sweeps > 4 and moved * rate ** (spare / (high - low)) > 1e-11 * size):
                if 2 * high < len(order):
                    return NOTHING
                status = GUESS
                break
    return status
