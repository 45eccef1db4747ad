"""The checked terms on which a log is judged: discount, start, confidence and the ranges of rewards."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.criterion import Criterion, UnderCriterion
from saddlepoint.problems.errors import InputError, confidence_level, unknown, whole_number
from saddlepoint.problems.labels import matching
from saddlepoint.sources.assumptions import EXACT_PROPENSITIES, MARKOV, OBSERVED_RANGES, assumed
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.extremes import Extremes
from saddlepoint.sources.log.rounding import rounding_errors
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.ranges import Ranges

# Fewer ended episodes say too little of how long episodes are.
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
    episode_limit: int | None  # totals run to this many steps


@dataclass(frozen=True, eq=False)
class Setting(UnderCriterion):
    log: LogSummary
    criterion: Criterion
    start: Floats  # (S,) as given, or else that of the logged episodes
    known_start: bool
    confidence: float
    seed: int
    ranges: Ranges
    markov: bool = False  # the user vouches for the state of a log that has propensities
    least_propensity: float = 0.0  # of every action in every state, as stated
    exact_propensities: bool = False  # the user vouches that they were not rounded

    @classmethod
    def of(cls, log: LogSummary, terms: LogTerms) -> "Setting":
        for stray in terms.keys() - LogTerms.__annotations__.keys():
            raise InputError(f"For a log: {unknown('keyword', stray, LogTerms.__annotations__)}")
        discount, limit = terms.get("discount"), terms.get("episode_limit")
        criterion = Criterion.checked(1 if discount is None and log.one_step else discount)
        if limit is not None:
            criterion = Criterion.checked(criterion.discount, whole_number(limit, "episode_limit"))
        criterion = criterion.until(1 if log.one_step else None)
        if criterion.kind == "total" and ENDED not in log.counts.successor:
            raise InputError(
                "At discount 1 totals run until the episode ends, but no episode in this log is terminated. "
                "Use a discount below 1 or an episode_limit, or mark the rows that end an episode in a "
                "column `terminated`."
            )
        confidence = confidence_level(terms.get("confidence", 0.95))
        where = "a log, whose state columns are always taken to hold all that matters, and never its noise"
        vouched = assumed(
            terms.get("assume"),
            [OBSERVED_RANGES, *[MARKOV, EXACT_PROPENSITIES] * bool(log.propensity_column)],
            where,
        )
        stated, least = _least_propensity(log, terms.get("ranges"))
        ranges = Ranges.given(
            log.objectives, stated, terms.get("total_ranges"), None, OBSERVED_RANGES in vouched
        )
        ranges, given = ranges.widened(log.extremes), log.given_start(terms.get("start"))
        ranges = replace(ranges, endless=criterion.kind == "total")
        if np.isfinite(ranges.totals).any():
            ranges.check_totals(_logged_totals(log, criterion))
        start = log.starts / log.starts.sum() if given is None else given
        seed = whole_number(terms.get("seed") or 0, "seed", 0)
        word = MARKOV in vouched, least, EXACT_PROPENSITIES in vouched
        return cls(log, criterion, start, given is not None, confidence, seed, ranges, *word)

    @cached_property
    def rounding(self) -> Floats:
        """For each row of the sample, how far its true propensity may be from the one that was written."""
        if (chance := self.log.sample.propensity) is None or self.exact_propensities:
            return np.zeros(len(self.log.sample))
        return rounding_errors(chance, self.log.counts.action[self.log.sample.outcome], len(self.log.actions))

    def fixed_propensities(self, rows: int) -> Floats | None:
        """(pairs,) those of the sample's first `rows` and 0 for other pairs, if each has one exact one."""
        log, chance, counts = self.log, self.log.sample.propensity, self.log.counts
        if chance is None or len(chance) < log.rows or not log.unconfounded or self.rounding.any():
            return None
        # A row that was cut off is replaced by one of its queue, which must then have the same action.
        if counts.count @ (counts.successor == UNRECORDED) > 1:
            return None
        pair, (every, first) = counts.pair[log.sample.outcome], np.zeros((2, len(counts.heads)))
        every[pair], first[pair[:rows]] = chance, chance[:rows]
        # A sum above 1 shows that the actions were not all on offer at once.
        return first if np.bincount(counts.state[counts.heads], every).max() <= 1 + 1e-6 else None

    @property
    def weighted(self) -> bool:
        """Whether episodes are weighed by their propensities, and not replayed."""
        log = self.log
        if not log.listed or not log.propensity_column:
            return not log.listed or (log.one_step and log.measured)
        return not self.markov and not self.known_start

    @property
    def open_ended(self) -> bool:
        """Whether neither a discount nor a limit bounds how many steps count."""
        return self.criterion.kind == "total"

    @cached_property
    def vouched(self) -> Ranges:
        """The ranges that may bound an action that was never tried."""
        return replace(self.ranges, trusting=False)

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (
            "the state holds all that matters for what follows, including all that the logged choices "
            "rested on, and the system has not changed.",
            *["episodes begin as the logged ones did, independently of each other."] * (not self.known_start),
            self.log.on_learning,
            self.ranges.describe(),
        )

    def assumed(self, limit: int | None) -> tuple[str, ...]:
        """What the user vouched for, as a verdict's first line says it. Bounds may lean on a `limit`."""
        return (
            *["the observed ranges hold"]
            * bool(self.ranges.trusting and np.isinf(self.ranges.vouched).any()),
            *["the propensities are exact"] * self.exact_propensities,
            *([f"episodes end within {limit:,} step{'s' * (limit > 1)}"] if limit else []),
        )

    def worst(self, rows: Floats, limit: int) -> Floats:
        """The least that `rows @ totals` can be, with observed ranges for missing ones, to steer a search."""
        known, guessed = (
            Extremes(each, self.criterion, limit).totals for each in (self.ranges, self.ranges.guessed)
        )
        return spanned(rows, np.where(np.isfinite(known), known, guessed))[0]

    @cached_property
    def longest_episode(self) -> int:
        """The steps in the longest logged episode, or at least 100 if few of them ended."""
        first, counts = self.log.sample.first, self.log.counts
        least = 1 if counts.count @ (counts.successor == ENDED) >= _MANY_ENDS else 100
        return int(np.diff(np.flatnonzero(first), prepend=0, append=len(first)).max(initial=least))

    def discounted_steps(self, rows: int) -> int:
        """How far to replay: longer episodes leave less of the total unknown, but there are fewer of them."""
        return int(self.criterion.steps_until(min(0.2, 20 / (1 - self.discount) / max(rows, 1))))


def _least_propensity(log: LogSummary, ranges: Any) -> tuple[Any, float]:
    """The ranges of rewards, and the low end of the one that is given for the column of propensities."""
    column, chances = log.propensity_column, log.sample.propensity
    if chances is None or column is None or not isinstance(ranges, Mapping):
        return ranges, 0.0
    own = {name: ends for name, ends in ranges.items() if matching(str(name), [column])}
    least, most = Ranges.given((column,), own).stated[:, 0]
    if (
        chances.min() < least * (1 - 1e-6)
        or chances.max() > most * (1 + 1e-6)
        or least * len(log.actions) > 1.001
    ):
        raise InputError(
            f"The propensities of {len(log.actions):,} actions go from {chances.min():g} to "
            f"{chances.max():g}, "
            f"so their range cannot be {least:g} to {most:g}. Widen it."
        )
    return {name: ends for name, ends in ranges.items() if name not in own}, max(0.0, float(least))


def _logged_totals(log: LogSummary, criterion: Criterion) -> Floats:
    """(n, J) the totals of the sample's whole episodes."""
    sample, horizon = log.sample, criterion.horizon or len(log.sample) + 1
    if not log.starts.any() or not len(begins := np.flatnonzero(sample.first)):
        return sample.rewards[:0]
    lengths = np.diff(begins, append=len(sample))
    step = np.arange(begins[0], len(sample)) - begins.repeat(lengths)
    paid = sample.rewards[begins[0] :] * (criterion.discount**step * (step < horizon))[:, None]
    ended = log.counts.successor[sample.outcome[begins + lengths - 1]] == ENDED
    return np.add.reduceat(paid, begins - begins[0])[ended | (lengths >= horizon)]
