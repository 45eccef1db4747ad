"""What the applications share: names in words, and amounts that are rounded by lot."""

from collections.abc import Sequence

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.coordinates import state_parts
from saddlepoint.problems.input.starts_and_ends import start_distribution
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP


def in_words(model: MDP, actions: Sequence[str], start: str) -> MDP:
    """With these names for the numbered actions, and a name such as "stock 5, wear 2" for each state."""
    parts = state_parts(model.states)
    pattern = ", ".join(f"{part} {{}}" for part in parts)
    states = Labels(map(pattern.format, *(each.tolist() for each in parts.values())), "state")
    return model.changed(
        states=states, actions=Labels(actions, "action"), start=start_distribution(start, states)
    )


def rounding_up(amount: Floats) -> dict[int, Floats]:
    """The chances of adding 0 or 1 to the whole part of `amount` that keep its mean."""
    return {0: np.floor(amount) + 1 - amount, 1: amount - np.floor(amount)}
