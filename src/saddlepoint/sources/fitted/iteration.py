"""Fitted Q-iteration: what its regressors have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.continuous import ContinuousPolicy, Signature
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.sources.transitions import Transitions

MOST_ROWS = 15_000  # that one fit looks at
_FARTHEST_SIGHT = 500


@dataclass(frozen=True, eq=False)
class FitSetting:
    signature: Signature
    discount: float
    horizon: int  # the longest episode
    allowed: Callable[[Floats], Mask] | None = None  # (N, A) for states (N, d); None allows every action

    @property
    def n_actions(self) -> int:
        return len(self.signature.actions)

    @property
    def planning_discount(self) -> float:
        """Below 1, so that the iteration settles. Policies are judged at the user's discount."""
        return min(self.discount, 1 - 1 / min(max(self.horizon, 100), _FARTHEST_SIGHT))

    def iterations(self, lifetimes: float) -> int:
        return math.ceil(lifetimes / (1 - self.planning_discount))

    def penalties(self, states: Floats) -> Floats | float:
        """(A, N) to add to Q-values: minus infinity where an action is not allowed."""
        return 0.0 if self.allowed is None else np.where(self.allowed(states).T, 0.0, -np.inf)


class Fit(ABC):
    """Q-iteration on one batch of experience, ready for any weights."""

    @abstractmethod
    def best(self, weights: Floats) -> ContinuousPolicy:
        """The greedy policy for the reward `weights @ rewards`."""


def thinned(steps: Transitions, cells: np.ndarray, rng: np.random.Generator) -> Transitions:
    """At most `MOST_ROWS` steps, dropped where `cells` are crowded. What a step led to plays no part."""
    crowd = np.bincount(cells)[cells]
    return steps.rows(np.argsort(rng.random(len(steps)) * crowd)[:MOST_ROWS])
