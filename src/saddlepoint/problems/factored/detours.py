"""One more outcome for each pair, by which steps of different lengths become equal."""

from typing import NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, offsets

Listed = tuple[Indices, Indices, Floats]  # offsets, successors and probabilities
STAY = -1


def with_outcome(listed: Listed, successor: np.ndarray | int, chance: Floats) -> Listed:
    """With one more outcome for each pair, less those that cannot occur."""
    first, successors, probability = listed
    probability = np.insert(probability, first[1:], chance)
    possible = probability > 0
    first_possible = offsets(possible)[offsets(np.diff(first) + 1)]
    return first_possible, np.insert(successors, first[1:], successor)[possible], probability[possible]


class Detour(NamedTuple):
    """An item's outcomes keep the share `pace` of their chances. With the chance `rest` it goes to `exit`."""

    pace: Floats  # (T,)
    rest: Floats  # (T,)
    exit: int  # a terminal state, or STAY for the pair's own

    def target(self, state: np.ndarray) -> np.ndarray | int:
        return state if self.exit == STAY else self.exit

    def added_to(self, listed: Listed, state: np.ndarray, item: Indices) -> Listed:
        first, successor, probability = listed
        slowed = probability * np.repeat(self.pace[item], np.diff(first))
        return with_outcome((first, successor, slowed), self.target(state), self.rest[item])
