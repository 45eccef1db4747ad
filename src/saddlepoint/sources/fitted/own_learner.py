"""A user's learner as the oracle of the target game."""

from collections.abc import Callable
from copy import copy
from typing import Any, Protocol

import gymnasium
import numpy as np

from saddlepoint.policies.mixture import FunctionPolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.fitted.episodes import GatheredEpisodes
from saddlepoint.sources.fitted.measuring import MeasuringOracle

_SHARE, _CALLS = 0.45, 6


class OwnLearner(Protocol):
    def train(self, environment: gymnasium.Env, steps: int, seed: int) -> Callable[[Any], Any]:
        """Take about `steps` steps, and return a fixed function from observations to actions."""


class OwnOracle(MeasuringOracle):
    """If the user has `listed` the actions, the learner chooses among them by position."""

    def __init__(self, episodes: GatheredEpisodes, learner: OwnLearner, listed: bool) -> None:
        if isinstance(learner, type) or not callable(getattr(learner, "train", None)):
            raise InputError(
                f"method must be a name, or an object with train(environment, steps, seed), not {learner!r}."
            )
        super().__init__(episodes, _SHARE)
        self._learner, simulator = learner, episodes.simulator
        self._grid = [simulator.raw_action(label) for label in simulator.actions] if listed else None

    def explore(self) -> None:
        """That is the learner's own business."""

    def propose(self, weights: Floats) -> Policy:
        sampler = self.episodes.sampler
        seed = int(sampler.rng.integers(2**31))
        environment = _Weighted(self.episodes, weights / np.abs(weights).max(), seed, self._grid)
        act = self._learner.train(environment, int(_SHARE * sampler.budget / _CALLS), seed)
        if not callable(act):
            raise InputError(f"train must return a function from an observation to an action, not {act!r}.")
        sampler.workers.check_portable(act)
        grid = self._grid
        return FunctionPolicy(act if grid is None else lambda observation: _chosen(grid, act(observation)))


def _chosen(grid: list[Any], position: Any) -> Any:
    if np.ndim(position) or position not in range(len(grid)):
        raise InputError(
            f"Given actions, your learner chooses one by its position, from 0 to {len(grid) - 1}, "
            f"not {position!r}."
        )
    return copy(grid[int(position)])  # An environment may clip its action in place.


class _Weighted(gymnasium.Env):
    """The simulator with one reward, whose steps count against the budget."""

    def __init__(
        self, episodes: GatheredEpisodes, weights: Floats, seed: int, grid: list[Any] | None
    ) -> None:
        self._episodes, self._simulator, self._weights = episodes, episodes.simulator, weights
        self._rng = np.random.default_rng(seed)
        self._age, self._grid = 0, grid
        self.observation_space = self._simulator.observation_space
        self.action_space = (
            self._simulator.action_space if grid is None else gymnasium.spaces.Discrete(len(grid))
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation = self._simulator.reset(int(self._rng.integers(2**31)) if seed is None else seed)
        self._age = 0
        return observation, self._simulator.info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._episodes.sampler.left <= self._episodes.horizon:
            raise InputError(
                "Your learner has used up all the steps. Give more, or keep it to those that train is given."
            )
        action = action if self._grid is None else _chosen(self._grid, action)
        observation, paid, ended, cut = self._simulator.step(action)
        self._episodes.spend(1, np.array([paid]))
        self._age += 1
        cut = cut or self._age >= self._episodes.horizon
        return observation, float(self._weights @ paid), bool(ended), bool(cut), self._simulator.info
