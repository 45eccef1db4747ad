"""The totals of single episodes, for showing how they vary."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.runtime.progress import report
from saddlepoint.sources.simulator.rollouts.batches import Batch, Summary

_NEGLIGIBLE = 1e-8  # a discounted episode is followed until a reward counts this little
_FIRST_BATCH, _LONGEST_BATCH = 100, 500_000


@dataclass(frozen=True)
class Effort:
    """Run `episodes`, but once `fewest` are done, begin no more after `steps`."""

    episodes: int
    steps: float
    fewest: int = 1


def steps_that_count(discount: float) -> float:
    return math.inf if discount == 1 else math.ceil(math.log(_NEGLIGIBLE, discount)) if discount else 1


def run_episodes(
    runs: Callable[[Batch], Summary], policy: Any, length: int, effort: Effort, rng: np.random.Generator
) -> tuple[Floats, np.ndarray, Mask]:
    """Each episode's totals (n, J), its number of steps, which is at most `length`, and whether it ended."""
    batches: list[Summary] = []
    done = used = 0
    while done < effort.episodes and (done < effort.fewest or used < effort.steps):
        report("simulating episodes", done, effort.episodes)
        needed = (effort.episodes - done) * used / done if done else _FIRST_BATCH
        allowed = max(effort.steps - used, (effort.fewest - done) * used / max(done, 1))
        steps = max(1, math.ceil(min(needed, allowed, _LONGEST_BATCH)))
        batch = runs(Batch(policy, int(rng.integers(2**63)), steps, steps + length, length, exploring=False))
        if batch.error:
            raise batch.error
        batches.append(batch)
        done, used = done + len(batch.lengths), used + int(batch.lengths.clip(1).sum())
    totals, lengths, ended = (
        np.concatenate([getattr(batch, name) for batch in batches])[: effort.episodes]
        for name in ("totals", "lengths", "ended")
    )
    return totals, lengths, ended
