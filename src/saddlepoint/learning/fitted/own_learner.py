"""A user's learner as the oracle of the target game."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np

from saddlepoint.learning.fitted.candidates import MeasuringOracle
from saddlepoint.learning.fitted.episodes import Episodes
from saddlepoint.models.arrays import Floats
from saddlepoint.models.errors import InputError
from saddlepoint.models.mixture import FunctionPolicy
from saddlepoint.models.policy import Policy

_SHARE, _CALLS = 0.45, 6


class Learner(Protocol):
    def train(self, environment: gymnasium.Env, steps: int, seed: int) -> Callable[[Any], Any]:
        """Take about `steps` steps, and return a fixed function from observations to actions."""


class OwnOracle(MeasuringOracle):
    def __init__(self, episodes: Episodes, learner: Learner) -> None:
        if isinstance(learner, type) or not callable(getattr(learner, "train", None)):
            raise InputError(
                f"method must be a name, or an object with train(environment, steps, seed), not {learner!r}."
            )
        super().__init__(episodes, _SHARE)
        self._learner = learner

    def explore(self) -> None:
        """That is the learner's own business."""

    def propose(self, weights: Floats) -> Policy:
        sampler = self.episodes.sampler
        seed = int(sampler.rng.integers(2**31))
        environment = _Weighted(self.episodes, weights / np.abs(weights).max(), seed)
        act = self._learner.train(environment, int(_SHARE * sampler.budget / _CALLS), seed)
        if not callable(act):
            raise InputError(f"train must return a function from an observation to an action, not {act!r}.")
        return FunctionPolicy(act)


class _Weighted(gymnasium.Env):
    """The simulator with one reward, whose steps count against the budget."""

    def __init__(self, episodes: Episodes, weights: Floats, seed: int) -> None:
        self._episodes, self._simulator, self._weights = episodes, episodes.sampler.source, weights
        self._seed: int | None = seed
        self._age = 0
        self.observation_space = self._simulator.observation_space
        self.action_space = self._simulator.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation = self._simulator.reset(self._seed if seed is None else seed)
        self._seed, self._age = None, 0
        return observation, self._simulator.info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._episodes.sampler.left <= self._episodes.horizon:
            raise InputError(
                "Your learner has used up all the steps. Give more, or keep it to those that train is given."
            )
        observation, paid, ended, cut = self._simulator.step(action)
        self._episodes.spend(1, paid)
        self._age += 1
        cut = cut or self._age >= self._episodes.horizon
        return observation, float(self._weights @ paid), bool(ended), bool(cut), self._simulator.info
