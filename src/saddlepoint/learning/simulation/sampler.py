"""What every learner draws on: a simulator, how its rewards add up, a budget of steps, seeds and workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from saddlepoint.environments.ranges import Ranges
from saddlepoint.environments.simulator import Simulator
from saddlepoint.learning.workers import Workers
from saddlepoint.models.episodes import criterion
from saddlepoint.models.errors import InputError, finite_number, whole_number
from saddlepoint.models.goal import Goal, LinearGoal
from saddlepoint.models.limits import within_limit

Answer = TypeVar("Answer")

DEFAULT_EPISODE_LIMIT = 1000


@dataclass(frozen=True)
class Totals:
    """What is added up: rewards times `discount ** step`, for at most `limit` steps."""

    discount: float
    limit: int | None  # a horizon, or at discount 1 the episode limit
    longest: int  # sampled episodes are cut off here, where what is left hardly counts

    def left_after(self, steps: Any) -> Any:
        """The weight of all the steps that follow the first `steps`."""
        if self.discount == 1:
            return self.limit - steps
        beyond = 0.0 if self.limit is None else self.discount**self.limit
        return (self.discount**steps - beyond) / (1 - self.discount)


class Sampler:
    """Counts the steps used out of `steps`. `stream` keeps apart the seeds of a run and its continuation."""

    def __init__(
        self,
        simulator: Simulator,
        *,
        steps: int,
        discount: float | None = None,
        episode_limit: int | None = None,
        ranges: Any = None,
        confidence: float = 0.95,
        seed: Any = None,
        stream: int = 0,
        workers: Workers | None = None,
    ) -> None:
        self.simulator, self.workers = simulator, workers or Workers()
        self.steps, self.used = whole_number(steps, "steps"), simulator.trial_steps
        self.confidence = finite_number(confidence, "confidence")
        if not 0 < self.confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}.")
        self.ranges = Ranges(simulator.objectives, ranges, simulator.declared)
        if isinstance(seed, np.random.Generator):
            seed = int(seed.integers(2**63))
        entropy = None if seed is None else whole_number(seed, "seed", least=0)
        self.rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(stream,)))
        model = simulator.model
        if model is not None and model.average:
            raise InputError("Long-run averages cannot be bounded from samples: give a discount or a horizon.")
        if model is not None and discount is None:
            discount = model.discount
        self.discount, self.horizon, _ = criterion(discount, model and model.horizon, False)
        self.totals = self._totals(episode_limit)
        # Nobody chose the default limit, so a total that runs into it is unknown rather than complete.
        self.limit_is_default = self.discount == 1 and not (
            self.horizon or episode_limit or simulator.time_limit
        )

    def _totals(self, episode_limit: int | None) -> Totals:
        limit = self.horizon
        if self.discount == 1 and limit is None:
            stated = None if episode_limit is None else whole_number(episode_limit, "episode_limit")
            limit = min(filter(None, (stated, self.simulator.time_limit)), default=DEFAULT_EPISODE_LIMIT)
            within_limit("steps in a horizon", limit)
        elif episode_limit is not None:
            raise InputError("episode_limit is for totals at discount 1 without a horizon: leave it out.")
        if limit is not None:
            return Totals(self.discount, limit, limit)
        # The part that is cut off stays well below the width of an interval from this many episodes.
        episodes = max(self.steps * (1 - self.discount) / 7, 20)
        negligible = max(1 / episodes, 0.03 / math.sqrt(episodes))
        longest = math.log(negligible) / math.log(self.discount) if self.discount else 1
        return Totals(self.discount, None, math.ceil(longest))

    @property
    def remaining(self) -> int:
        return max(self.steps - self.used, 0)

    def seed(self) -> int:
        """A seed for one batch."""
        return int(self.rng.integers(2**62))

    def map(self, function: Callable[[Simulator, Any], Answer], batches: Sequence[Any]) -> Iterator[Answer]:
        """`function(simulator, batch)` for each batch, on the workers. The caller adds to `used`."""
        return self.workers.map(function, self.simulator, batches)

    def unit(self, goal: Goal) -> float:
        """What a total is multiplied by to be in the user's units."""
        return goal.unit(self.discount, self.horizon)

    def linear(self, goal: Goal) -> LinearGoal:
        """The goal as inequalities on totals, with sizes from the ranges known so far."""
        ends = self.ranges.ends
        largest = np.abs(np.where(np.isfinite(ends), ends, 0)).max(axis=0)
        return goal.linear(self.simulator.objectives, largest, self.unit(goal))
