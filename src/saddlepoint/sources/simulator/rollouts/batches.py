"""A batch of episodes: a pure function of a policy and a seed, which any worker can run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from saddlepoint.environments.action_masks import Allowed
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.counts import Counts


@dataclass(frozen=True, eq=False)
class Batch:
    policy: Any
    seed: int
    steps: int  # no episode begins after this many
    allowance: int  # no step is taken after this many
    length: int  # the most steps in an episode
    exploring: bool  # an unknown state gets a random action, and an episode may be cut short to fit
    survival: float = 1.0  # the chance of letting an episode go on after each step


@dataclass(frozen=True, eq=False)
class Rollout:
    """What a worker sends back."""

    totals: Floats  # (episodes, J) discounted
    lengths: np.ndarray  # (episodes,)
    ended: np.ndarray  # (episodes,)
    extremes: Floats  # (2, J)
    # States are a model's own numbers, or from an environment, positions in `states`.
    counts: Counts | None = None
    starts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    states: list[tuple[Any, Allowed]] = field(default_factory=list)
    planned: np.ndarray | None = None  # (episodes,) where they are thinned, the steps that each was granted
    error: InputError | None = None  # what stopped the batch early
    detours: int = 0  # steps that were taken to rejoin a cut-off episode, and are no part of any total
    cut_offs: Sequence[int] = ()  # the lengths of the episodes that the environment cut off

    @property
    def steps(self) -> int:
        return int(self.lengths.sum()) + self.detours

    @staticmethod
    def episodes_of(rollouts: Sequence["Rollout"]) -> tuple[Floats, np.ndarray, np.ndarray]:
        """All their totals, lengths and ends."""
        parts = zip(*((each.totals, each.lengths, each.ended) for each in rollouts), strict=True)
        totals, lengths, ended = map(np.concatenate, parts)
        return totals, lengths, ended

    @classmethod
    def of(
        cls,
        paid: Floats,
        lengths: np.ndarray,
        ended: np.ndarray,
        discount: float,
        detours: Sequence[int] = (),
        **rest: Any,
    ) -> Self:
        """From the rewards (J, steps) of consecutive episodes, with the steps `detours` in between."""
        extremes = np.array([paid.min(axis=1, initial=0), paid.max(axis=1, initial=0)])
        episode = np.repeat(np.arange(len(lengths)), lengths)
        step = np.arange(len(episode)) - (np.cumsum(lengths) - lengths)[episode]
        weights = (discount ** np.arange(lengths.max(initial=0)))[step]
        counted = np.delete(paid, detours, axis=1) if detours else paid
        totals = np.array([sums_by(episode, weights * row, len(lengths)) for row in counted]).T
        return cls(totals, lengths, ended, extremes, detours=len(detours), **rest)
