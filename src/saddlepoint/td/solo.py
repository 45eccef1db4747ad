"""A Gymnasium environment as a world for Q-learning, or for the agent and its opponent in the target game."""

from collections.abc import Hashable
from operator import mul
from typing import Any

import numpy as np

from saddlepoint.environments.action_masks import quick_key
from saddlepoint.environments.seeds import reset_seeds
from saddlepoint.environments.simulator import Simulator
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.labels import Labels, as_label
from saddlepoint.problems.state_action_index import GrowingIndex, StateActionIndex
from saddlepoint.td.rules import END

# Weights on the rewards, and what is taken off a step that ends the episode, and off any other.
Payoff = tuple[list[float], float, float]

_REWARDS_HELD = 50_000


class Solo:
    """`columns` names what the opponent picks among. `known` gives the states' numbers in an earlier run."""

    def __init__(
        self,
        simulator: Simulator,
        payoffs: list[Payoff],
        columns: Labels,
        seed: int,
        known: StateActionIndex | None,
    ) -> None:
        self._simulator, self._payoffs, self._columns = simulator, payoffs, tuple(range(len(columns)))
        self._seeds = reset_seeds(np.random.default_rng(seed))
        self._raw = [simulator.raw_action(action) for action in simulator.actions]
        self.index = GrowingIndex((simulator.actions, columns), known)
        self.sizes, self._offers = self.index.sizes, self.index.offers
        self._met: dict[Hashable, int] = {}
        self._paid: list[float] = []
        self._extremes = np.zeros((2, len(simulator.objectives)))

    def reset(self) -> int:
        if len(self._paid) > _REWARDS_HELD:
            self.extremes()
        return self._state(self._simulator.reset(next(self._seeds), bool(self._met)))

    def step(self, state: int, row: int, column: int) -> tuple[int, tuple[float, float], bool]:
        observation, paid, ended, cut = self._simulator.step(self._raw[self._offers[state][0][row]])
        self._paid += paid
        weights, level, share = self._payoffs[column]
        if ended:
            return END, (sum(map(mul, weights, paid), -level), 0.0), True
        return self._state(observation), (sum(map(mul, weights, paid), -share), 0.0), cut

    def _state(self, observation: Any) -> int:
        simulator = self._simulator
        key = quick_key(observation, simulator.info)
        if (state := self._met.get(key)) is None:
            label, offered = as_label(observation), simulator.allowed() or tuple(range(len(self._raw)))
            state = self._met[key] = self.index.alone(label, offered, self._columns)
        return state

    def extremes(self) -> Floats:
        """(2, J) the least and the most that a step has paid, and 0."""
        paid = np.vstack([self._extremes, np.reshape(self._paid, (-1, self._extremes.shape[1]))])
        self._paid, self._extremes = [], np.array([paid.min(axis=0), paid.max(axis=0)])
        return self._extremes
