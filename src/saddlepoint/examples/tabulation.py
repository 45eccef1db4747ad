"""What the applications share: states on a grid, and a model from arrays with an axis for each event."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.mdp import MDP, ModelOptions


def grid(*sizes: int) -> np.ndarray:
    """(len(sizes), S) the position of every state along each axis. The last axis runs fastest."""
    within_limit("states", int(np.prod(sizes, dtype=object)))
    return np.indices(sizes, dtype=np.int32).reshape(len(sizes), -1)


def names(**positions: np.ndarray) -> list[str]:
    """A name such as "stock 5, wear 2" for each state."""
    pattern = ", ".join(f"{axis} {{}}" for axis in positions)
    return list(map(pattern.format, *(each.tolist() for each in positions.values())))


def rounded_by_lot(amount: Floats) -> tuple[np.ndarray, Floats]:
    """The whole numbers below and above `amount`, on a new last axis, and chances that keep its mean."""
    below = np.floor(amount)
    return np.stack([below, below + 1], -1).astype(np.int32), np.stack(
        [below + 1 - amount, amount - below], -1
    )


def tabulated(
    actions: Sequence[str],
    available: Mask,
    successor: np.ndarray,
    probability: Floats,
    rewards: Mapping[str, Any],
    **options: Unpack[ModelOptions],
) -> MDP:
    """From arrays that broadcast to (S, A, ...), where the later axes list what may happen."""
    shape = np.broadcast_shapes(successor.shape, probability.shape)
    happens = np.broadcast_to(available & (probability > 0), shape)
    counts = np.count_nonzero(happens.reshape(*shape[:2], -1), axis=2).ravel()
    state, action = (np.repeat(each, counts) for each in grid(*shape[:2]))

    def listed(array: Any) -> np.ndarray:
        return np.broadcast_to(array, shape)[happens]

    paid = {name: listed(array) for name, array in rewards.items()}
    options["action_names"] = actions
    return MDP.from_outcomes(state, action, listed(successor), listed(probability), paid, **options)
