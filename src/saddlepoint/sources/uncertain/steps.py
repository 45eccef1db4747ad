"""The compiled Bellman step against nature."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.runtime.compiling import at, kernel


@kernel
def worst_rows(
    first: int,
    last: int,
    wanted: Mask,
    first_outcome: Indices,
    successor: Indices,
    low: Floats,
    high: Floats,
    paid: Floats,
    values: Floats,
    discount: float,
    order: Indices,
    filled: Mask,
    probability: Floats,
    reward: Floats,
    score: Floats,
) -> None:
    """For each wanted pair, the p within the bounds with the least p @ (paid + discount * values).

    What the lows leave goes to the worst outcomes first. `order` is kept from one call to the next, so
    sorting by insertion has little to do, and a row that was `filled` in that order stands.
    `paid` is empty where rewards do not depend on the outcome.
    """
    longest, varies = 0, len(paid) > 0
    for pair in range(at(first), at(last)):
        longest = max(longest, first_outcome[at(pair + 1)] - first_outcome[pair])
    worth = np.empty(longest)
    for pair in range(at(first), at(last)):
        if not wanted[pair]:
            continue
        begin, count = first_outcome[pair], first_outcome[at(pair + 1)] - first_outcome[pair]
        total, same = 0.0, filled[pair]
        for i in range(count):
            outcome, j = order[at(begin + i)], i
            own = discount * values[at(successor[at(outcome)])] + (paid[at(outcome)] if varies else 0.0)
            total += probability[at(outcome)] * own
            while j > 0 and worth[at(j - 1)] > own:
                worth[at(j)], order[at(begin + j)] = worth[at(j - 1)], order[at(begin + j - 1)]
                j, same = j - 1, False
            worth[at(j)], order[at(begin + j)] = own, outcome
        if not same:
            spare, total, earned, filled[pair] = 1.0, 0.0, 0.0, True
            for i in range(count):
                spare -= low[at(begin + i)]
            for i in range(count):
                where = at(order[at(begin + i)])
                more = min(high[where] - low[where], spare) if spare > 1e-15 else 0.0
                spare -= more
                probability[where] = chance = low[where] + more
                total += chance * worth[at(i)]
                earned += chance * paid[where] if varies else 0.0
            if varies:
                reward[pair] = earned
        score[pair] = total if varies else reward[pair] + total
