"""The checked terms on which a log is judged: discount, start, confidence and the ranges of rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, confidence_level, quoted, unknown, whole_number
from saddlepoint.problems.limits import within_limit
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.ranges import Ranges

# With this many episodes, their number no longer limits the bounds much.
_MANY_STARTS = 5_000
# Fewer ended episodes say too little of how long episodes are, and of what is paid only as they end.
_MANY_ENDS = 30


class LogTerms(TypedDict, total=False):
    """The keywords that `learn` and `evaluate` take for a log."""

    discount: float | None
    start: Any
    seed: int | None  # of the policy's draws in the replay; without one, the same on every run
    confidence: float
    ranges: Mapping[str, tuple[float, float]] | None
    total_ranges: Mapping[str, tuple[float, float]] | None
    assume: Any
    episode_limit: int | None  # at discount 1, totals run to this many steps


@dataclass(frozen=True, eq=False)
class Setting(UnderCriterion):
    log: LogSummary
    criterion: Criterion
    start: Floats  # (S,) as given, or else that of the logged episodes
    known_start: bool
    few_starts: bool  # the start is not known, and the episodes are too few and long to replay their starts
    confidence: float
    seed: int
    ranges: Ranges
    final: Mask  # (J,) objectives that are paid only as an episode ends
    episode_limit: int | None  # as the user gave it
    assumptions: tuple[str, ...]

    @classmethod
    def of(cls, log: LogSummary, terms: LogTerms) -> "Setting":
        for stray in terms.keys() - LogTerms.__annotations__.keys():
            raise InputError(f"For a log: {unknown('keyword', stray, LogTerms.__annotations__)}")
        discount, counts = Criterion.checked(terms.get("discount")).discount, log.counts
        ended = counts.successor == ENDED
        if discount == 1 and not ended.any():
            raise InputError(
                "At discount 1 totals run until the episode ends, but no episode in this log is terminated. "
                "Use a discount below 1, or mark the rows that end an episode in a column `terminated`."
            )
        confidence = confidence_level(terms.get("confidence", 0.95))
        limit = terms.get("episode_limit")
        if limit is not None:
            if discount < 1:
                raise InputError("For a log, episode_limit applies at discount 1 only. Leave it out.")
            within_limit("steps in a horizon", limit := whole_number(limit, "episode_limit"))
        ranges = Ranges.given(log.objectives, terms.get("ranges"), trusting=True).widened(log.extremes)
        paid = log.extremes.any(axis=0)
        final = (
            paid
            & (counts.count @ ended >= _MANY_ENDS)
            & (np.abs(counts.sums) @ ~ended + counts.squares @ ~ended == 0)
        )
        start, known, few, origin = _start(log, terms.get("start"), discount)
        assumptions = (
            "the state holds all that matters for what follows, including all that the logged choices "
            "rested on, and the system has not changed.",
            *origin,
            ranges.describe(),
        )
        seed = whole_number(terms.get("seed") or 0, "seed", 0)
        return cls(
            log, Criterion(discount), start, known, few, confidence, seed, ranges, final, limit, assumptions
        )

    @property
    def replays_starts(self) -> bool:
        return not self.known_start and not self.few_starts

    def reach(self, steps: Any, limit: int) -> Floats:
        """(..., J) how many times its range each objective can still pay, after `steps` of an episode."""
        steps = np.asarray(steps)[..., None]
        if self.discount == 1:
            return np.where(self.final, steps < limit, self.criterion.until(limit).remaining(steps))
        return np.where(self.final, self.discount**steps, self.criterion.remaining(steps))

    def extremes(self, rows: Floats, limit: int) -> tuple[Floats, Floats]:
        """The least and the greatest that `rows @ totals` can be."""
        return spanned(rows, self.ranges.ends * self.reach(0, limit))

    @cached_property
    def longest_episode(self) -> int:
        """The steps in the longest logged episode, or at least 100 if few of them ended."""
        first, counts = self.log.sample.first, self.log.counts
        least = 1 if counts.count @ (counts.successor == ENDED) >= _MANY_ENDS else 100
        return int(np.diff(np.flatnonzero(first), prepend=0, append=len(first)).max(initial=least))

    def discounted_steps(self, rows: int) -> int:
        """How far to replay: longer episodes leave less of the total unknown, but there are fewer of them."""
        return int(self.criterion.steps_until(min(0.2, 20 / (1 - self.discount) / max(rows, 1))))


def _start(log: LogSummary, given: Any, discount: float) -> tuple[Floats, bool, bool, tuple[str, ...]]:
    """The start, whether it is known, whether it rests on few episodes, and what that assumes."""
    if (start := log.given_start(given)) is not None:
        return start, True, False, ()
    used, episodes = np.flatnonzero(log.starts), log.starts.sum()
    few = bool(episodes < min(_MANY_STARTS, log.rows * (1 - discount) / 10))
    if len(used) == 1:
        assumption = f"episodes begin in state {quoted(log.states[used[0]])}, as every logged one does."
    elif few:
        assumption = (
            f"episodes begin as the {episodes:,.0f} logged ones did. With so few, the allowance for their "
            "mix rests on the estimated values of the log's states; give `start` to do without it."
        )
    else:
        assumption = "episodes begin as the logged ones did, independently of each other."
    return log.starts / episodes, len(used) == 1, few and len(used) > 1, (assumption,)
