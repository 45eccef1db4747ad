"""Spends a budget of steps in seeded batches, which give the same episodes on any number of workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.rollouts.workers import Workers

_MOST_BATCHES, _LONGEST_BATCH = 16, 100_000

R = TypeVar("R", bound=Rollout)


class Scheduler:
    def __init__(self, workers: Workers, budget: int, rng: np.random.Generator, shortest_batch: int) -> None:
        self.workers, self.budget, self.rng, self._shortest_batch = workers, budget, rng, shortest_batch
        self.used = 0
        self.typical = 20.0  # the mean length of the latest episodes

    @property
    def left(self) -> int:
        return self.budget - self.used

    def run(
        self,
        runs: Callable[[Batch], R],
        policies: Sequence[object],
        steps: int,
        length: int,
        exploring: bool,
        survival: float = 1.0,
    ) -> Iterator[R]:
        """About `steps` steps, shared among the policies, in episodes of at most `length`.

        Unless `exploring`, an episode begins only if the budget can see it through.
        """
        goal = self.used + min(steps, self.left)
        while self.used < goal and self.left >= (1 if exploring else length):
            yield from self.wave(runs, policies, goal - self.used, length, exploring, survival)
            if goal - self.used < min(self.typical, 0.02 * steps):
                break

    def wave(
        self,
        runs: Callable[[Batch], R],
        policies: Sequence[object],
        steps: int,
        length: int,
        exploring: bool,
        survival: float = 1.0,
    ) -> Iterator[R]:
        """One set of batches towards that, which run side by side."""
        steps, spare = min(steps, _MOST_BATCHES * _LONGEST_BATCH), 0 if exploring else length - 1
        fitting = steps / max(min(self.typical, length), self._shortest_batch)
        # The batches do not depend on the workers. A power of 2 divides evenly among most.
        count = 2 ** int(math.log2(max(min(fitting, self.left / (2 * spare + 1), _MOST_BATCHES), 1)))
        each = max(1, min(steps // count, self.left // count - spare))
        seeds, turn = self.rng.integers(2**63, size=count).tolist(), int(self.rng.integers(len(policies)))
        batches = [
            Batch(policies[(turn + k) % len(policies)], seed, each, each + spare, length, exploring, survival)
            for k, seed in enumerate(seeds)
        ]
        before, episodes = self.used, 0
        for rollout in self.workers.map(_run_batch, runs, batches):
            # An episode that has ended before it begins still uses up a step.
            self.used += max(rollout.steps, len(rollout.lengths))
            episodes += len(rollout.lengths)
            yield rollout
            if rollout.error:
                raise rollout.error
        self.typical = (self.used - before) / episodes


def _run_batch(runs: Callable[[Batch], R], batch: Batch) -> R:
    return runs(batch)
