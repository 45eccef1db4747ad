"""Gymnasium's spaces as lists of actions, keys for observations and masks."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from saddlepoint.models.arrays import Mask
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.labels import as_label

MOST_ACTIONS = 100_000
_MOST_LISTED_STATES = 100_000


def is_continuous(space: Any) -> bool:
    """Whether any part of the space holds floating-point numbers."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(is_continuous, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def listed_states(space: Any) -> range:
    """The states of a `Discrete` space of moderate size, so that tables keep its numbering; else none."""
    if isinstance(space, spaces.Discrete) and space.n <= _MOST_LISTED_STATES:
        return range(int(space.start), int(space.start + space.n))
    return range(0)


def quick_key(observation: Any) -> Callable[[Any], Hashable]:
    """A fast function that tells apart observations such as this one."""
    if isinstance(observation, np.ndarray) and observation.dtype != object:
        return _bytes_or_label
    return as_label


def _bytes_or_label(observation: Any) -> Hashable:
    try:
        return observation.tobytes()
    except AttributeError:
        return as_label(observation)


def raw_actions(space: Any, chosen: Any = None) -> list[Any]:
    """Every action of the space, or the `chosen` ones, in the form that `step` takes."""
    if chosen is not None:
        listed = list(itertools.islice(chosen, MOST_ACTIONS + 1)) if np.iterable(chosen) else []
        if not 0 < len(listed) <= MOST_ACTIONS:
            raise InputError(f"actions must list from 1 to {MOST_ACTIONS:,} actions, not {quoted(chosen)}.")
        return [_member(space, action) for action in listed]
    if isinstance(space, spaces.Discrete):
        return [action for (action,) in _product([range(space.start, space.start + space.n)], space)]
    if isinstance(space, spaces.Tuple):
        return _product([raw_actions(part) for part in space], space)
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box) and not is_continuous(space):
        low, high = space.low, space.high
    else:
        raise InputError(
            f"The actions of {space} cannot be listed. If they are continuous, name the ones to choose "
            "from, such as actions=[0, 0.5, 1]."
        )
    axes = [range(int(first), int(last) + 1) for first, last in zip(low.flat, high.flat, strict=True)]
    return [np.array(action, space.dtype).reshape(low.shape) for action in _product(axes, space)]


def _product(axes: list[Any], space: Any) -> list[tuple[Any, ...]]:
    if math.prod(len(axis[: MOST_ACTIONS + 1]) for axis in axes) > MOST_ACTIONS:
        raise InputError(f"{space} has more than {MOST_ACTIONS:,} actions: name a few with actions=[...].")
    return list(itertools.product(*axes))


def _member(space: Any, action: Any) -> Any:
    try:
        raw = np.array(action, space.dtype).reshape(space.shape) if space.shape else action
        if space.contains(raw) and (is_continuous(space) or np.all(np.ravel(raw) == np.ravel(action))):
            return raw
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"The action {quoted(action)} is not in the environment's action space, {space}.")


def allowed_actions(observation: Any, info: Mapping[str, Any], space: Any, actions: list[Any]) -> Mask:
    """(A,) from an `action_mask` in the info or the observation, or the info's `admissible_actions`."""
    mask = info.get("action_mask")
    if mask is None and isinstance(observation, Mapping):
        mask = observation.get("action_mask")
    if not isinstance(space, spaces.Discrete) or (mask is None and "admissible_actions" not in info):
        return np.ones(len(actions), dtype=np.bool_)
    if mask is None:
        admissible = set(info["admissible_actions"])
        allowed = np.array([action in admissible for action in actions])
    elif np.shape(mask) != (space.n,):
        raise InputError(f"The action_mask has shape {np.shape(mask)}, but there are {space.n} actions.")
    else:
        allowed = np.asarray(mask, dtype=np.bool_)[np.subtract(actions, space.start)]
    if not allowed.any():
        raise InputError(
            f"No action is allowed at observation {quoted(as_label(observation))}, yet the episode goes on."
        )
    return allowed
