"""What Gymnasium's wrappers are known to leave alone, and so what still holds of the environment inside."""

from inspect import getattr_static
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from saddlepoint.problems.arrays import Floats

_ONLY_WATCH = (
    gymnasium.Wrapper,
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.Autoreset,  # It acts only after an episode's end.
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)
_KEEP_REWARDS = (
    *_ONLY_WATCH,
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    wrappers.FrameStackObservation,
    wrappers.TimeAwareObservation,
)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return (
        [env, *layers(env.env)]
        if env is not getattr(env, "unwrapped", env) and hasattr(env, "env")
        else [env]
    )


def inherits(layer: Any, method: str, *kinds: type) -> bool:
    """Whether `layer` has that method from one of `kinds`. A subclass that overrides it may do anything."""
    return any(getattr_static(layer, method, None) is getattr(kind, method) for kind in kinds)


def only_watches(wrapper: Any) -> bool:
    """Whether starts, actions, observations, rewards and ends all pass through unchanged."""
    return inherits(wrapper, "step", *_ONLY_WATCH) and inherits(wrapper, "reset", *_ONLY_WATCH)


def declared_ranges(env: Any, size: int) -> Floats:
    """(2, size) the ends of each reward. NaN where none is declared, or a wrapper may have moved it since."""
    for layer in layers(env):
        space = _own(layer, "reward_space")
        ends = (space.low, space.high) if isinstance(space, spaces.Box) else _own(layer, "reward_range")
        if ends is not None and np.size(ends) == 2 * size:
            ranges = np.reshape(ends, (2, size)).astype(float)
            return np.where(np.isfinite(ranges), ranges, np.nan)
        if ends is not None or not (inherits(layer, "step", *_KEEP_REWARDS) or _counts_returns(layer)):
            break
    return np.full((2, size), np.nan)


def _own(layer: Any, name: str) -> Any:
    """An attribute, unless it is merely passed on from within by `__getattr__`."""
    return None if getattr_static(layer, name, None) is None else getattr(layer, name)


def _counts_returns(layer: Any) -> bool:
    kind = type(layer)
    return kind.__name__ == "MORecordEpisodeStatistics" and kind.__module__.startswith("mo_gymnasium.")
