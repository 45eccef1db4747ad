"""What an agent in an environment sees: an observation, and the actions that it may take."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels, as_label

Allowed = tuple[int, ...] | None  # positions among an agent's actions; None where there is no mask


def masked_observation(observation: Any, info: Any) -> tuple[Hashable, Allowed]:
    """The observation as a label, and the positions that its mask allows in a `Discrete` space."""
    observation, mask = _parted(observation, info)
    return as_label(observation), None if mask is None else tuple(np.asarray(mask).nonzero()[0].tolist())


def _parted(observation: Any, info: Any) -> tuple[Any, Any]:
    """The observation and the mask, which may stand in the observation or in the info."""
    if isinstance(observation, Mapping) and "action_mask" in observation:
        rest = {key: each for key, each in observation.items() if key != "action_mask"}
        return rest["observation"] if rest.keys() == {"observation"} else rest, observation["action_mask"]
    return observation, info.get("action_mask") if isinstance(info, Mapping) else None


def quick_key(observation: Any, info: Any) -> Hashable:
    """Tells observations and their masks apart, in less time than a label takes to make."""
    key = observation.tobytes() if type(observation) is np.ndarray else as_label(observation)
    if info and (mask := info.get("admissible_actions", info.get("action_mask"))) is not None:
        if type(mask) is np.ndarray:
            return key, mask.tobytes()
        mask = tuple(mask)
        return key, mask if not mask or np.isscalar(mask[0]) else as_label(mask)
    return key


def offered(space: Any, actions: Labels, observation: Any, info: Any) -> Allowed:
    """The positions in `actions` that are allowed. A mask speaks of the action space, as in its `sample`."""
    if isinstance(info, Mapping) and (listed := info.get("admissible_actions")) is not None:
        if not len(listed):
            return ()
        found = sorted({place for place in map(actions.find, listed) if place is not None})
    elif (mask := _parted(observation, info)[1]) is None:
        return None
    else:
        try:
            found = np.flatnonzero(_passing(space, actions, mask)).tolist()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The action mask {quoted(mask)} of state {quoted(as_label(observation))} does not fit the "
                f"action space {quoted(space)}: {error}."
            ) from None
    if not found:
        raise InputError(
            f"State {quoted(as_label(observation))} allows none of the actions {quoted(list(actions))}. "
            "Add one that it allows to actions."
        )
    return tuple(found)


def _passing(space: Any, actions: Labels, mask: Any) -> Mask:
    from gymnasium import spaces  # `act` needs this module, and no Gymnasium.

    values = np.array(actions.items).reshape(len(actions), -1)
    if isinstance(space, spaces.Discrete):
        return _flags(mask, int(space.n))[values[:, 0] - space.start]
    if isinstance(space, spaces.MultiBinary):
        if np.shape(mask) != space.shape or not np.isin(mask, (0, 1, 2)).all():
            raise ValueError("it needs the space's shape, with 0 or 1 for a fixed entry and 2 for a free one")
        return np.all((np.ravel(mask) == 2) | (np.ravel(mask) == values), axis=1)
    if isinstance(space, spaces.MultiDiscrete):
        parts = zip(_part_flags(mask, space.nvec), (values - np.ravel(space.start)).T, strict=True)
        return np.logical_and.reduce([flags[places] for flags, places in parts])
    return _flags(mask, len(actions))  # No other space has masks of its own.


def _part_flags(mask: Any, sizes: Any) -> list[Mask]:
    if np.ndim(sizes) == 0:
        return [_flags(mask, int(sizes))]
    if len(mask) != len(sizes) or np.isscalar(mask[0]):
        raise ValueError(f"it needs a tuple of {len(sizes)} masks, one for each part of an action")
    return [flags for part, size in zip(mask, sizes, strict=True) for flags in _part_flags(part, size)]


def _flags(mask: Any, size: int) -> Mask:
    """Where a mask allows nothing, Gymnasium takes the first action."""
    flags = np.array(mask, dtype=float)
    if flags.shape != (size,) or not np.all((flags == 0) | (flags == 1)):
        longer = "is longer than the list of actions, and " * (flags.size > size)
        raise ValueError(f"it {longer}needs {size:,} entries, each 0 or 1")
    return flags == 1 if flags.any() else np.arange(size) == 0
