"""At discount 1: where a policy may stop, and which pairs it may take if it must be sure to get there."""

import numpy as np

from saddlepoint.problems.arrays import Indices, Mask, frozen, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel


def resting_states(pairs: Pairs, free: Mask) -> Mask:
    """(S,) the states from which a policy can keep to the `free` pairs for ever."""
    pair = owners(pairs.first_outcome)
    kept = free[pair]
    return _resting(pairs.state, frozen(free), pair[kept], pairs.successor[kept], pairs.n_states)


def usable_pairs(pairs: Pairs, ends: Mask, ranks: Indices) -> Mask:
    """(L,) the pairs that avoid the ranked states, once those are shown not to reach `ends` for sure."""
    rank = np.where(ranks > 0, ranks, np.inf)
    live = ~pairs.terminal[pairs.state]
    lowest, highest = np.full((2, len(live)), np.inf)
    lowest[live] = np.minimum.reduceat(rank[pairs.successor], pairs.first_outcome[:-1][live])
    highest[live] = np.maximum.reduceat(rank[pairs.successor], pairs.first_outcome[:-1][live])
    own = rank[pairs.state]
    if np.any(rank[ends] < np.inf) or not np.all((lowest < own) | (highest == own)):
        raise InputError("the certificate rules out states from which the episode can be ended")
    return lowest == np.inf


@kernel
def _resting(state: Indices, free: Mask, pair: Indices, successor: Indices, n: int) -> Mask:
    """Drops each state that has no free pair left, and with it the pairs that may lead there."""
    latest, before = np.full(n, -1), np.empty(len(pair), np.int64)  # lists of the outcomes by successor
    for outcome in range(len(pair)):
        before[outcome], latest[successor[outcome]] = latest[successor[outcome]], outcome
    left, kept = np.zeros(n, np.int32), free.copy()
    for each in range(len(free)):
        left[state[each]] += free[each]
    dropped = [each for each in range(n) if left[each] == 0]
    while dropped:
        outcome = latest[dropped.pop()]
        while outcome >= 0:
            if kept[pair[outcome]]:
                kept[pair[outcome]], origin = False, state[pair[outcome]]
                left[origin] -= 1
                if left[origin] == 0:
                    dropped.append(origin)
            outcome = before[outcome]
    return left > 0
