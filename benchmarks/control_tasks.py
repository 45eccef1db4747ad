"""Tasks with continuous states. Their targets were set from rules of thumb, before any learner was tuned.

Each has a limit that the best policy for its objective breaks, and a floor on that objective, so that
doing nothing does not pass. This file needs only Gymnasium and MO-Gymnasium, so a peer can import it too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium
import mo_gymnasium
import numpy as np

DISCOUNT = 0.99


@dataclass(frozen=True)
class Task:
    make: Callable[[], gymnasium.Env]
    objectives: tuple[str, ...]
    maximize: str
    at_least: dict[str, float]
    at_most: dict[str, float] = field(default_factory=dict)
    actions: tuple[float, ...] | None = None
    episode_limit: int | None = None  # totals end here; otherwise what follows a cut-off counts at its worst
    assume: tuple[str, ...] = ()

    def holds(self, totals: np.ndarray) -> bool:
        """Whether mean totals, in the order of the objectives, meet every target."""
        values = dict(zip(self.objectives, totals, strict=True))
        return all(values[name] >= number for name, number in self.at_least.items()) and all(
            values[name] <= number for name, number in self.at_most.items()
        )


class PaidOffCentre(gymnasium.Wrapper):
    """A step pays 1, or 2 with the cart over 0.5 from the centre. Staying at the centre earns 99.3."""

    reward_space = gymnasium.spaces.Box(np.array([1.0, 0.0]), np.array([2.0, 1.0]), dtype=np.float64)

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        off_centre = float(abs(observation[0]) > 0.5)
        return observation, np.array([1 + off_centre, off_centre]), terminated, truncated, info


class CountedEffort(gymnasium.Wrapper):
    """Acrobot's penalty for time, and 1 for each step in which the motor is on."""

    reward_space = gymnasium.spaces.Box(np.array([-1.0, 0.0]), np.array([0.0, 1.0]), dtype=np.float64)

    def step(self, action):
        observation, time, terminated, truncated, info = self.env.step(action)
        return observation, np.array([time, float(action != 1)]), terminated, truncated, info


TASKS = {
    "CartPole": Task(
        lambda: PaidOffCentre(gymnasium.make("CartPole-v1")),
        ("pay", "off_centre"),
        maximize="pay",
        at_least={"pay": 105},
        at_most={"off_centre": 20},
    ),
    "mountain car": Task(
        lambda: mo_gymnasium.make("mo-mountaincar-v0"),
        ("time", "reverse", "forward"),
        maximize="time",
        at_least={"time": -76, "reverse": -12},
    ),
    "water reservoir": Task(
        lambda: mo_gymnasium.make("water-reservoir-v0"),
        ("flooding", "supply"),
        maximize="supply",
        at_least={"supply": -720, "flooding": -90},
        actions=tuple(range(0, 101, 10)),
        episode_limit=100,
        assume=("observed-ranges",),  # Its inflow has no bound.
    ),
}

UNTUNED_TASKS = {
    "Acrobot": Task(
        lambda: CountedEffort(gymnasium.make("Acrobot-v1")),
        ("time", "effort"),
        maximize="time",
        at_least={"time": -72},
        at_most={"effort": 40},
    ),
}
