"""One step of a fleet's policy, on the numbers of units in each state."""

from typing import Any, NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, kernel


class Ranking(NamedTuple):
    """A state's units are split among its planned actions. Each such entry has a slot for each option.

    Units begin in their entry's `start` slot, and then move between slots in the order given, while they fit.
    """

    first_entry: np.ndarray  # (S + 1,)
    probability: Floats  # (entries,)
    start: np.ndarray  # (entries,)
    pair: np.ndarray  # (slots,)
    use: Floats  # (slots, C)
    source: np.ndarray  # (moves,) slots
    target: np.ndarray
    room: Floats  # (C,)


@kernel
def assign(
    ranking: Ranking, present: np.ndarray, rng: np.random.Generator, held: np.ndarray, when: np.ndarray
) -> None:
    """Add the units `present` (S,) to the slots of `held`. `when` gets the move that last filled a slot."""
    first_entry, probability, start, _, use, source, target, room = ranking
    left = room.copy()
    for state in range(len(present)):
        units: Any = np.int64(present[state])
        if units == 0:
            continue
        mass, last = 1.0, first_entry[state + 1] - 1
        for entry in range(first_entry[state], last + 1):
            taking: Any = units
            if entry < last and units:
                share = min(1.0, probability[entry] / mass) if mass > 0 else 1.0
                # Under a capacity the split is rounded to whole units. Otherwise each unit draws by itself.
                taking = (
                    min(units, int(share * units + rng.random())) if len(room) else rng.binomial(units, share)
                )
            held[start[entry]] += taking
            units, mass = units - taking, mass - probability[entry]
            for limit in range(len(room)):
                left[limit] -= taking * use[start[entry], limit]
    for move in range(len(source)):
        old = at(source[move])
        if held[old]:
            new, moving = at(target[move]), held[old]
            for limit in range(len(room)):
                extra = use[new, limit] - use[old, limit]
                if extra > 0 and moving * extra > left[limit]:
                    moving = max(0, int(left[limit] / extra))
            if moving:
                held[old] -= moving
                held[new] += moving
                when[new] = move
                for limit in range(len(room)):
                    left[limit] -= moving * (use[new, limit] - use[old, limit])


def unranked(first_entry: np.ndarray, pair: np.ndarray, probability: Floats) -> Ranking:
    """For a table that is followed as it is."""
    start, none = np.arange(len(pair), dtype=np.int32), np.empty(0, np.int32)
    return Ranking(
        first_entry,
        probability,
        start,
        pair.astype(np.int32),
        np.empty((len(pair), 0)),
        none,
        none,
        np.empty(0),
    )
