"""One environment out of a vector environment."""

from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate


def single(env: Any) -> Any:
    """`env` itself, or the first copy in a vector of them."""
    if not isinstance(env, VectorEnv):
        return env
    return env.envs[0] if isinstance(env, SyncVectorEnv) else _FirstCopy(env)


class _FirstCopy(gymnasium.Env):
    """Every episode begins by resetting the whole vector, so an automatic reset is never taken for a step."""

    def __init__(self, vector: VectorEnv) -> None:
        self._vector = vector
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
        return observation, rewards[0], bool(terminated[0]), bool(truncated[0]), info.get("final_info", info)


def _first(infos: dict[str, Any]) -> dict[str, Any]:
    """A vector's infos hold an array for each key, and under "_key" a mask of the copies that set it."""
    present = [key for key in infos if f"_{key}" in infos and infos[f"_{key}"][0]]
    return {key: _first(infos[key]) if isinstance(infos[key], dict) else infos[key][0] for key in present}
