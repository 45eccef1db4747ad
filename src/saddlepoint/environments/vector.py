"""One environment out of a vector environment."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate


def single(env: Any) -> Any:
    """`env` itself, or the first copy in a vector of them."""
    if not isinstance(env, VectorEnv):
        return env
    return env.envs[0] if isinstance(env, SyncVectorEnv) and _is_plain(env) else _FirstCopy(env)


def first_copy(env: Any) -> Any:
    """The environment behind what `single` made, if it is in reach and its cut-offs pass through unread."""
    vector = env._vector if isinstance(env, _FirstCopy) else None
    while isinstance(vector, VectorWrapper) and _is_plain(vector):
        vector = vector.env
    return vector.envs[0] if isinstance(vector, SyncVectorEnv) and _is_plain(vector) else None


def _is_plain(vector: VectorEnv) -> bool:
    """A subclass may change what its copies do."""
    return type(vector).step.__module__.startswith(("gymnasium.", "mo_gymnasium."))


class _FirstCopy(gymnasium.Env):
    """Every episode begins by resetting the whole vector, so an automatic reset is never taken for a step."""

    def __init__(self, vector: VectorEnv) -> None:
        self._vector = vector
        mode = getattr(vector.unwrapped, "autoreset_mode", None) or vector.metadata.get("autoreset_mode")
        self._resets_itself = mode not in (AutoresetMode.DISABLED, AutoresetMode.DISABLED.value)
        self.observation_space, self.action_space = (
            vector.single_observation_space,
            vector.single_action_space,
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self._vector.reset(seed=seed)
        return next(iterate(self._vector.observation_space, observations)), _first(infos)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self._vector.num_envs
        empty: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, empty)
        observations, rewards, terminated, truncated, infos = self._vector.step(actions)
        info = _first(infos)
        observation = info.get("final_obs", next(iterate(self._vector.observation_space, observations)))
        over = np.logical_or(terminated, truncated)
        outcome = observation, rewards[0], bool(terminated[0]), bool(truncated[0])
        if not self._resets_itself and over.any() and not over[0]:
            outcome = deepcopy(outcome)  # The vector may write to the same arrays again.
            self._vector.reset(options={"reset_mask": over})
        return *outcome, info | info.get("final_info", {})


def _first(infos: Any) -> dict[str, Any]:
    """A list of dicts, or an array for each key and perhaps under "_key" a mask of the copies that set it."""
    if not isinstance(infos, dict):
        return dict(infos[0])
    return {
        key: _first(each) if isinstance(each, dict) else each[0] if hasattr(each, "__len__") else each
        for key, each in infos.items()
        if not str(key).startswith("_") and infos.get(f"_{key}", [True])[0]
    }
