"""A batch of episodes: a pure function of a policy and a seed, which any worker can run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from saddlepoint.environments.action_masks import Allowed
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.simulator.experience import Counts


@dataclass(frozen=True, eq=False)
class Batch:
    policy: Any
    seed: int
    steps: int  # no episode begins after this many
    allowance: int  # no step is taken after this many
    length: int  # the most steps in an episode
    exploring: bool  # an unknown state gets a random action, and an episode may be cut short to fit


@dataclass(frozen=True, eq=False)
class Summary:
    """What a worker sends back."""

    totals: Floats  # (episodes, J) discounted
    lengths: np.ndarray  # (episodes,)
    ended: np.ndarray  # (episodes,)
    extremes: Floats  # (2, J)
    # From a model, in its own numbers. From an environment, states are positions in `states`, and a pair is
    # state * actions + action.
    counts: Counts | None = None
    states: list[tuple[Any, Allowed]] = field(default_factory=list)
    error: InputError | None = None  # what stopped the batch early
    detours: int = 0  # steps that were taken to rejoin a cut-off episode, and are no part of any total
    cut_offs: Sequence[int] = ()  # the lengths of the episodes that the environment cut off

    @property
    def steps(self) -> int:
        return int(self.lengths.sum()) + self.detours

    @classmethod
    def of(
        cls,
        paid: Floats,
        lengths: np.ndarray,
        ended: np.ndarray,
        discount: float,
        detours: Sequence[int] = (),
        **rest: Any,
    ) -> "Summary":
        """From the rewards (J, steps) of consecutive episodes, with the steps `detours` in between."""
        extremes = np.array([paid.min(axis=1, initial=0), paid.max(axis=1, initial=0)])
        episode = np.repeat(np.arange(len(lengths)), lengths)
        step = np.arange(len(episode)) - (np.cumsum(lengths) - lengths)[episode]
        weights = (discount ** np.arange(lengths.max(initial=0)))[step]
        counted = np.delete(paid, detours, axis=1) if detours else paid
        totals = np.array([sums_by(episode, weights * row, len(lengths)) for row in counted]).T
        return cls(totals, lengths, ended, extremes, detours=len(detours), **rest)
