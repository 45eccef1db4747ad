"""Fitted Q-iteration on the recorded steps, with a user's scikit-learn regressor (Ernst et al., 2005)."""

from typing import Any

import numpy as np

from saddlepoint.policies.continuous import TreePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.fitted.iteration import MOST_ROWS, Fit, FitSetting
from saddlepoint.sources.fitted.trees import DecisionTreeRegressor, StandardUnits
from saddlepoint.sources.transitions import Transitions

_MOST_LEAVES = 2_000


def check_regressor(regressor: Any) -> None:
    methods = ("fit", "predict", "get_params")
    if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in methods):
        raise InputError(
            f"regressor must be a scikit-learn regressor, such as ExtraTreesRegressor(10), not {regressor!r}."
        )


class RegressorFit(Fit):
    """One copy of the regressor for each action, over states in standard units.

    A fitted regressor can be saved only by pickle, and may take milliseconds a call. So the policy is
    a decision tree that imitates its greedy choices, and it is that tree which gets measured and checked.
    """

    def __init__(
        self, steps: Transitions, setting: FitSetting, rng: np.random.Generator, regressor: Any
    ) -> None:
        from sklearn.base import clone

        self._setting, self._seed = setting, int(rng.integers(2**31))
        self._steps = steps = steps.rows(rng.permutation(len(steps))[:MOST_ROWS])
        self._units = StandardUnits(steps.states)
        self._regressor = clone(regressor)
        parameters = self._regressor.get_params()
        unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
        self._regressor.set_params(**dict.fromkeys(unseeded, self._seed))

    def best(self, weights: Floats) -> TreePolicy:
        steps, setting = self._steps, self._setting
        states, following = self._units.standard(steps.states), self._units.standard(steps.next_states)
        rewards = steps.rewards @ weights
        rewards /= np.abs(rewards).max() or 1.0
        onward, penalties = (
            setting.planning_discount * ~steps.terminated,
            setting.penalties(steps.next_states),
        )
        # No true value lies outside these, and a regressor that extrapolates would otherwise run away.
        limits = np.array([rewards.min(initial=0), rewards.max(initial=0)]) / (1 - setting.planning_discount)
        values = np.zeros(len(steps))
        for _ in range(setting.iterations(2)):
            scores = self._scores(states, rewards + onward * values, following) + penalties
            values = scores.max(axis=0).clip(*limits)
        return self._imitation(following, scores)

    def _scores(self, states: Floats, targets: Floats, following: Floats) -> Floats:
        """(A, N) the fitted Q-values at the next states."""
        scores = np.full((self._setting.n_actions, len(states)), -np.inf)
        for action in np.unique(self._steps.action):
            rows = self._steps.action == action
            try:
                scores[action] = self._regressor.fit(states[rows], targets[rows]).predict(following).ravel()
            except ValueError as error:
                label = self._setting.signature.actions[action]
                raise InputError(
                    f"The regressor failed on the {rows.sum():,} steps of action {label}: {error}"
                ) from error
        if np.isnan(scores).any():
            raise InputError("The regressor predicted NaN. Try another, or leave it out for the default.")
        return scores

    def _imitation(self, states: Floats, scores: Floats) -> TreePolicy:
        chosen = np.eye(len(scores))[scores.argmax(axis=0)]
        imitator = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_LEAVES, min_samples_leaf=3, random_state=self._seed
        )
        tree = imitator.fit(states, chosen).tree_
        tested = np.maximum(tree.feature, 0).astype(np.int32)
        return TreePolicy(
            self._setting.signature,
            tested,
            self._units.origin[tested] + self._units.scale[tested] * tree.threshold,
            np.column_stack([tree.children_left, tree.children_right]).astype(np.int32),
            tree.value[:, :, 0].argmax(axis=1).astype(np.int32),
        )
