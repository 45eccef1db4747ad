"""A vector environment as a single one, whose episodes hold no false step from an automatic reset."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate


def single(vector: VectorEnv) -> gymnasium.Env:
    """One of the copies: made anew where that loses no wrapper, which saves stepping the others."""
    makers = getattr(vector, "env_fns", None) if vector.unwrapped is vector else None
    return makers[0]() if makers else _FirstCopy(vector)


class _FirstCopy(gymnasium.Env):
    """Gives every copy the same action, and reports on the first."""

    def __init__(self, vector: VectorEnv) -> None:
        self.vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.reward_space = getattr(vector.unwrapped, "reward_space", None)
        self.resets_itself = vector.metadata.get("autoreset_mode") != AutoresetMode.DISABLED

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._first(*self.vector.reset(seed=seed))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        actions = np.stack([action] * self.vector.num_envs)
        observations, rewards, terminated, truncated, infos = self.vector.step(actions)
        over = terminated | truncated
        observation, info = self._first(observations, infos)
        if over[0] and "final_obs" in info:
            observation, info = info["final_obs"], info.get("final_info", {})
        elif over[1:].any() and not over[0] and not self.resets_itself:
            self.vector.reset(options={"reset_mask": over})
        return observation, rewards[0], bool(terminated[0]), bool(truncated[0]), info

    def _first(self, observations: Any, infos: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return next(iterate(self.vector.observation_space, observations)), _first_info(infos)


def _first_info(infos: dict[str, Any]) -> dict[str, Any]:
    """Beside each key, `_key` says which copies have it."""
    return {
        key: _first_info(value) if isinstance(value, dict) else value[0]
        for key, value in infos.items()
        if infos.get(f"_{key}", [False])[0]
    }
