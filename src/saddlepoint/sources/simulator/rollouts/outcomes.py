"""The totals of single episodes, for showing how they vary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.runtime.progress import report
from saddlepoint.sources.simulator.rollouts.batches import Batch, Rollout
from saddlepoint.sources.simulator.rollouts.scheduler import Scheduler
from saddlepoint.sources.simulator.rollouts.workers import Workers

NEGLIGIBLE = 1e-8  # a discounted episode is followed until a reward counts this little
_FIRST_STEPS, _SHORTEST_BATCH = 100, 100_000


@dataclass(frozen=True)
class Effort:
    """Run `episodes`, but once `fewest` are done, begin no more after `steps`."""

    episodes: int
    steps: float
    fewest: int = 1


def run_episodes(
    runs: Callable[[Batch], Rollout], policy: object, length: int, effort: Effort, rng: np.random.Generator
) -> tuple[Floats, np.ndarray, Mask]:
    """Each episode's totals (n, J), its number of steps, which is at most `length`, and whether it ended."""
    scheduler, done = Scheduler(Workers(), 2**62, rng, _SHORTEST_BATCH), 0
    batches: list[Rollout] = []
    while done < effort.episodes and (done < effort.fewest or scheduler.used < effort.steps):
        report("simulating episodes", done, effort.episodes)
        each = scheduler.used / max(done, 1)
        allowed = max(effort.steps - scheduler.used, (effort.fewest - done) * each)
        steps = min((effort.episodes - done) * each if done else _FIRST_STEPS, allowed)
        batches += scheduler.wave(runs, [policy], math.ceil(steps), length, exploring=False)
        done = sum(len(batch.lengths) for batch in batches)
    totals, lengths, ended = Rollout.episodes_of(batches)
    return totals[: effort.episodes], lengths[: effort.episodes], ended[: effort.episodes]
