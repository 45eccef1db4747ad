"""A known model as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP


def to_gymnasium(model: MDP) -> "ModelEnvironment":
    """States and actions are positions in `model.states` and `model.actions`.

    Several objectives give a vector reward, as in MO-Gymnasium. `info["action_mask"]` marks the actions on
    offer, and any other acts as the first of those. A horizon truncates the episode. The last step also
    pays the final reward; after a start in a terminal state, that is the only step.
    """
    if not isinstance(model, MDP):
        raise InputError(f"to_gymnasium needs an MDP, not {quoted(type(model).__name__)}.")
    return ModelEnvironment(model)


class ModelEnvironment(gymnasium.Env):
    def __init__(self, model: MDP) -> None:
        model.require_steps("An environment")
        self.model, self.objectives = model, model.objectives
        self._starts = np.cumsum(model.needed_start)
        self.observation_space = spaces.Discrete(len(model.states))
        self.action_space = spaces.Discrete(len(model.actions))
        low, high = model.pairs.reward_ranges
        if model.final is not None:
            low, high = low + model.final.min(axis=1, initial=0), high + model.final.max(axis=1, initial=0)
        self.reward_space, self.reward_dim = spaces.Box(low, high, dtype=np.float64), len(low)
        self._max_episode_steps = model.horizon

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._draw(self._starts), 0
        return self._state, self._info()

    def step(self, action: Any) -> tuple[int, Any, bool, bool, dict[str, Any]]:
        pairs = self.model.pairs
        first, last = pairs.first_pair[self._state : self._state + 2]
        pair = first + np.argmax(pairs.action[first:last] == action)
        begin, end = pairs.first_outcome[pair : pair + 2]
        paid = pairs.rewards[:, pair]
        if begin < end:
            outcome = begin + self._draw(pairs.probability[begin:end].cumsum())
            self._state = int(pairs.successor[outcome])
            paid = paid if pairs.outcome_rewards is None else pairs.outcome_rewards[:, outcome]
        self._steps += 1
        if (final := self.model.final) is not None:
            if begin == end and self._steps == 1:
                paid = final[:, self._state]
            elif self._steps == self.model.horizon and not pairs.terminal[self._state]:
                paid = paid + self.model.discount * final[:, self._state]
        ended, reward = bool(pairs.terminal[self._state]), float(paid[0]) if len(paid) == 1 else paid.copy()
        return self._state, reward, ended, self._steps == self.model.horizon and not ended, self._info()

    def _draw(self, cumulative: np.ndarray) -> int:
        return int(cumulative.searchsorted((1 - self.np_random.random()) * cumulative[-1]))

    def _info(self) -> dict[str, Any]:
        pairs, mask = self.model.pairs, np.zeros(len(self.model.actions), dtype=np.int8)
        mask[pairs.action[slice(*pairs.first_pair[self._state : self._state + 2])]] = 1
        return {"action_mask": mask}
