"""A known model as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from saddlepoint.models.arrays import Floats
from saddlepoint.models.errors import InputError
from saddlepoint.models.mdp import MDP


def to_gymnasium(model: MDP) -> "ModelEnvironment":
    """The model as a Gymnasium environment, or with several objectives an MO-Gymnasium one."""
    if not isinstance(model, MDP):
        raise InputError(f"to_gymnasium takes an MDP, not {type(model).__name__}.")
    return ModelEnvironment(model)


def reward_extremes(model: MDP) -> Floats:
    """(2, J) the least and the most that one step of the model pays."""
    pairs = model.pairs
    paid = pairs.outcome_rewards
    if paid is None:
        paid = pairs.rewards[:, ~pairs.terminal[pairs.state]]
    if not paid.size or (model.start is not None and model.start[pairs.terminal].any()):
        paid = np.column_stack([paid, np.zeros(len(paid))])
    return np.array([paid.min(axis=1), paid.max(axis=1)])


class ModelEnvironment(gymnasium.Env):
    """Observations and actions are positions in `model.states` and `model.actions`.

    The info holds the state's label and an `action_mask`. An action that the state does not offer is carried
    out as the first one that it does, because Gymnasium lets an agent take any action of the space.
    """

    def __init__(self, model: MDP) -> None:
        if model.start is None:
            raise InputError("To simulate a model, give it a start: a state, or probabilities by state.")
        self.model, self.objectives = model, model.objectives
        self.observation_space = spaces.Discrete(len(model.states))
        self.action_space = spaces.Discrete(len(model.actions))
        low, high = reward_extremes(model)
        self.reward_space = spaces.Box(low, high, dtype=np.float64)
        self.reward_dim = len(model.objectives)
        self._start = np.cumsum(model.start)
        self._state = self._time = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._time = self._draw(self._start), 0
        return self._state, self._info()

    def step(self, action: Any) -> tuple[int, Any, bool, bool, dict[str, Any]]:
        pairs = self.model.pairs
        first, last = pairs.first_pair[self._state : self._state + 2].tolist()
        offered = pairs.action[first:last].tolist()
        pair = first + (offered.index(action) if action in offered else 0)
        rewards = pairs.rewards[:, pair]
        begin, end = pairs.first_outcome[pair : pair + 2].tolist()
        if end > begin:
            outcome = begin + self._draw(pairs.probability[begin:end].cumsum())
            self._state = int(pairs.successor[outcome])
            if pairs.outcome_rewards is not None:
                rewards = pairs.outcome_rewards[:, outcome]
        self._time += 1
        terminated = bool(pairs.terminal[self._state])
        truncated = self._time == self.model.horizon and not terminated
        reward = rewards.copy() if self.reward_dim > 1 else float(rewards[0])
        return self._state, reward, terminated, truncated, self._info()

    def _draw(self, cumulative: Floats) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))

    def _info(self) -> dict[str, Any]:
        pairs = self.model.pairs
        mask = np.zeros(len(self.model.actions), dtype=np.int8)
        mask[pairs.action[pairs.first_pair[self._state] : pairs.first_pair[self._state + 1]]] = 1
        return {"state": self.model.states[self._state], "action_mask": mask}
