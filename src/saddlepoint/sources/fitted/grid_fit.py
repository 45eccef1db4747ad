"""Fitted Q-iteration with linear interpolation on a grid as its regressor: the default.

Interpolation is an average with fixed weights. So it is worked out once for all iterations and all weights
on the objectives, an iteration is one sparse product, and the iteration is a contraction.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from saddlepoint.policies.continuous import GridPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.fitted.dynamics import FittedDynamics
from saddlepoint.sources.fitted.iteration import Fit, FitSetting, thinned
from saddlepoint.sources.fitted.placement import grid_over, relevant, shear
from saddlepoint.sources.transitions import Transitions

_PAIRS = 32_000  # of a point and an action
_SUCCESSORS = 100_000  # drawn for all pairs together


class GridFit(Fit):
    def __init__(
        self, steps: Transitions, setting: FitSetting, rng: np.random.Generator, wide: bool = False
    ) -> None:
        self._setting, n_actions = setting, setting.n_actions
        kept, typical = relevant(steps, rng), np.median(steps.states, axis=0)
        steps = replace(steps, states=steps.states[:, kept], next_states=steps.next_states[:, kept])
        axes = shear(steps)
        self._axes = np.eye(len(typical))[:, kept] @ axes
        places = np.vstack([steps.states, steps.next_states]) @ axes
        self._grid = grid = grid_over(places, max(_PAIRS // n_actions, 256), wide)

        points, weights = grid.around(places[: len(steps)])
        self._visits = np.bincount(points.ravel(), weights.ravel(), len(grid))
        nearest = points[np.arange(len(steps)), weights.argmax(axis=1)]
        dynamics = FittedDynamics(thinned(steps, nearest * n_actions + steps.action, rng), n_actions, rng)

        whole = np.tile(typical, (len(grid), 1))
        whole[:, kept] = grid.points() @ np.linalg.inv(axes)
        self._penalties = setting.penalties(whole)
        self._rewards, self._onward = self._backup(dynamics, whole[:, kept], axes)

    def _backup(
        self, dynamics: FittedDynamics, states: Floats, axes: Floats
    ) -> tuple[Floats, sparse.csr_array]:
        """For each action at each point, the rewards and the discounted weights of the points it leads to."""
        action = np.repeat(np.arange(self._setting.n_actions), len(states))
        states = np.tile(states, (self._setting.n_actions, 1))
        draws = int(np.clip(_SUCCESSORS // len(action), 2, 64))
        paid, columns, chances = [], [], []
        for draw in range(draws):
            following, rewards, ending = dynamics.step(states, action, draw, (draw + 0.5) / draws)
            points, weights = self._grid.around(following @ axes)
            paid.append(rewards)
            columns.append(points.astype(np.int32))
            chances.append(weights * (1 - ending[:, None]))
        width = draws * columns[0].shape[1]
        entries = (
            np.hstack(chances).ravel(),
            np.hstack(columns).ravel(),
            width * np.arange(len(action) + 1, dtype=np.int32),
        )
        onward = sparse.csr_array(entries, shape=(len(action), len(self._grid)))
        onward.sum_duplicates()
        return np.mean(paid, axis=0), onward * (self._setting.planning_discount / draws)

    def best(self, weights: Floats) -> GridPolicy:
        return self._iterate((self._rewards @ weights).reshape(-1, len(self._grid)))

    def curious(self) -> GridPolicy:
        """A policy that heads for where there is least experience."""
        return self._iterate(1 / np.sqrt(1 + self._visits))

    def _iterate(self, rewards: Floats) -> GridPolicy:
        rewards, values = rewards + self._penalties, np.zeros(len(self._grid))
        for _ in range(self._setting.iterations(3)):
            scores = rewards + (self._onward @ values).reshape(-1, len(values))
            values = scores.max(axis=0)
        scores -= values
        # An action that is not allowed must lose, yet stay finite to be interpolated.
        worst = scores.min(where=np.isfinite(scores), initial=0.0)
        scores = np.maximum(scores, 2 * worst or -1.0)
        return GridPolicy(self._setting.signature, self._axes, self._grid, np.ascontiguousarray(scores.T))
