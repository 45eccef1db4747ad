"""What a step and an episode can pay, which every sampled bound needs to know."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.combinations import parts_of, rows_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.goal import Goal, LinearGoal, objective_named
from saddlepoint.problems.limits import LARGEST_REWARD
from saddlepoint.problems.wording import number
from saddlepoint.targets.risk import needed_ends

EPISODE_LIMIT = 1_000  # at discount 1, where neither the user nor the environment has one

_OUTWARDS = np.array([[-1.0], [1.0]])
_OPEN = np.inf * _OUTWARDS


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each array is (2, J), low ends and high ends. An end that is not known is infinite."""

    objectives: tuple[str, ...]
    stated: Floats  # of one step, by the user
    declared: Floats  # of one step, by the source
    totals: Floats  # of an episode's total, by the user
    observed: Floats  # the least and the most that a step has paid
    trusting: bool = False  # the observed ends stand in for missing ones
    endless: bool = (
        False  # nothing limits an episode's steps, so a step's range bounds a total only where it is 0
    )

    @classmethod
    def given(
        cls,
        objectives: tuple[str, ...],
        ranges: Any = None,
        total_ranges: Any = None,
        declared: Floats | None = None,
        trusting: bool = False,
    ) -> "Ranges":
        """From a user's keywords. `declared` is NaN where the source says nothing."""
        stated, totals = (
            _parsed(ranges, objectives, "ranges"),
            _parsed(total_ranges, objectives, "total_ranges"),
        )
        declared = (
            np.where(np.isnan(declared), _OPEN, declared)
            if declared is not None
            else _parsed(None, objectives, "")
        )
        return cls(objectives, stated, declared, totals, np.zeros(stated.shape), trusting)

    def widened(self, observed: Floats) -> "Ranges":
        """With rewards seen from `observed[0]` to `observed[1]`. A stated range has to hold them."""
        # An ended episode pays 0, whatever the range.
        self._refuse(_past(observed, self.stated) & (observed != 0), observed, self.stated, "A reward")
        return replace(self, observed=observed)

    def check_totals(self, totals: Floats) -> None:
        """Refuse whole episodes (n, J) whose totals lie outside their stated ranges."""
        if len(totals):
            seen = np.array([totals.min(axis=0), totals.max(axis=0)])
            self._refuse(_past(seen, self.totals), seen, self.totals, "An episode's total")

    def _refuse(self, past: Mask, seen: Floats, stated: Floats, what: str) -> None:
        for side, column in np.argwhere(past):
            raise InputError(
                f"{what} {quoted(self.objectives[column])} of {seen[side, column]:g} is outside its stated "
                f"range of {stated[0, column]:g} to {stated[1, column]:g}. Widen the range."
            )

    @cached_property
    def vouched(self) -> Floats:
        """A step's ends as stated, else as declared. A declared end that a reward has passed is void."""
        declared = np.where(_past(self.observed, self.declared) & (self.observed != 0), _OPEN, self.declared)
        return np.where(np.isfinite(self.stated), self.stated, declared)

    @cached_property
    def ends(self) -> Floats:
        """What bounds may rest on, with 0 between the ends, which is what an ended episode pays."""
        ends = np.where(np.isinf(self.vouched) & self.trusting, self.observed, self.vouched)
        return _OUTWARDS * np.maximum(_OUTWARDS * ends, _OUTWARDS * self.observed).clip(0) + 0.0

    @cached_property
    def lasting(self) -> Floats:
        """Those `ends` that bound a total too."""
        return np.where((self.endless and not self.trusting) & (self.ends != 0), _OPEN, self.ends)

    @cached_property
    def guessed(self) -> "Ranges":
        """With observed ends for missing ones. These steer a search, and no bound rests on them."""
        return replace(self, trusting=True)

    @property
    def largest(self) -> Floats:
        """(J,) about how large each reward is."""
        return np.abs(self.guessed.ends).max(axis=0)

    def linear(self, goal: Goal, criterion: Criterion, near: Floats | None = None) -> LinearGoal:
        """A goal on rewards in these ranges, as inequalities."""
        goal.check_ratios(self.objectives, self.guessed.ends.T)
        for target in () if self.trusting else goal.targets:
            self._check_denominator(target.name)
        return goal.linear(self.objectives, self.largest, criterion.unit(goal.per_step), near)

    def _check_denominator(self, text: str) -> None:
        """With one end known, a target on the ratio could be shown while its denominator is negative."""
        if (below := rows_of(text, self.objectives)[1]) is None:
            return
        ends = np.array([spanned(below, each) for each in (self.vouched, self.totals)])
        if np.isfinite(ends).any() and ends[:, 0].max() < 0:
            raise InputError(
                f"The ratio {quoted(text)} needs rewards {quoted(parts_of(text, self.objectives)[1])} "
                "of at least 0. If they are, let their range begin there."
            )

    def span(self, rows: Floats) -> tuple[Floats, Floats]:
        """The least and the most that one step can pay of `rows @ rewards`."""
        return spanned(rows, self.ends)

    def unvouched(self, rows: Floats, totals_will_do: bool = True) -> Mask:
        """The ends that threaten some of `rows @ totals` from below, and were neither stated nor declared."""
        threatening = needed_ends(rows)
        # A bound takes the better of both kinds of range, so it may rest on an observed one beside a total's.
        by_total = np.isfinite(self.totals) & (totals_will_do and not self.trusting)
        return (
            threatening & (np.isinf(self.vouched) | self.endless & (_OUTWARDS * self.vouched > 0)) & ~by_total
        )

    def advice(self, rows: Floats, totals_will_do: bool = True, seen: bool = True) -> str | None:
        """The line to add, if lower bounds on `rows @ totals` lack a range. Its numbers are those `seen`."""
        missing = self.unvouched(rows, totals_will_do) & (not self.trusting)
        if not missing.any():
            return None
        length = (
            "Nothing says how long an episode can last, so a rare long one could overturn any estimate. Add "
            f"episode_limit={EPISODE_LIMIT} (--episode-limit {EPISODE_LIMIT}) or less, for totals "
            "that end there, "
            "or total_ranges (--total-range)."
        ) * (self.endless and bool((missing & (self.guessed.ends != 0)).any()))
        if not len(columns := np.flatnonzero((missing & np.isinf(self.vouched)).any(axis=0))):
            return length
        ends = [
            [
                f"{end:.17g}" if float(f"{end:g}") != end else f"{end:g}"
                for end in self.guessed.ends[:, column]
            ]
            if seen
            else ["LOW", "HIGH"]
            for column in columns
        ]
        names = [self.objectives[column] for column in columns]
        keyword = ", ".join(
            f"{quoted(name)}: ({low}, {high})" for name, (low, high) in zip(names, ends, strict=True)
        )
        option = " ".join(
            f"--range {shlex.quote(f'{name}={low}:{high}')}"
            for name, (low, high) in zip(names, ends, strict=True)
        )
        return (
            f"No range says how far one step's {' or '.join(map(quoted, names))} can go, so a rare extreme "
            f"could overturn any estimate. Add ranges={{{keyword}}} ({option})"
            + ", which is what was seen: widen it to all that can happen." * seen
            + "." * (not seen)
            + f" {length}" * bool(length)
        )

    def describe(self) -> str:
        """As an assumption."""
        origins = np.select(
            [np.isfinite(self.stated), np.isfinite(self.vouched)], ["stated", "declared"], "observed"
        )
        steps = [
            f"{name} {_between(*ends)} (as {' and '.join(dict.fromkeys(origin[np.isfinite(ends)]))})"
            for name, ends, origin in zip(self.objectives, self.ends.T, origins.T, strict=True)
            if np.isfinite(ends).any()
        ]
        totals = [
            f"{name} {_between(*ends)} (as stated)"
            for name, ends in zip(self.objectives, self.totals.T, strict=True)
            if np.isfinite(ends).any()
        ]
        parts = [
            f"{what} pays {'; '.join(each)}"
            for what, each in (("a step", steps), ("an episode", totals))
            if each
        ]
        return f"{', and '.join(parts) or 'no range is known for any reward'}."


def _between(low: float, high: float) -> str:
    if np.isfinite(low) and np.isfinite(high):
        return f"from {number(low, 4)} to {number(high, 4)}"
    return f"at least {number(low, 4)}" if np.isfinite(low) else f"at most {number(high, 4)}"


def _past(seen: Floats, ends: Floats) -> Mask:
    """Single precision may round a reward past the range that was meant."""
    return _OUTWARDS * (seen - ends) > 1e-6 * np.abs(ends)


def _parsed(given: Any, objectives: tuple[str, ...], keyword: str) -> Floats:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f'{keyword} must be a dict such as {{"cost": (0, 10)}}, not {quoted(given)}.')
    parsed = np.repeat(_OPEN, len(objectives), axis=1)
    for name, ends in (given or {}).items():
        column = objectives.index(objective_named(str(name), objectives))
        if isinstance(ends, str | Mapping) or not np.iterable(ends) or len(ends := list(ends)) != 2:
            raise InputError(f"The range of {quoted(name)} must be (low, high), not {quoted(ends)}.")
        for side, end in enumerate(ends):
            if end is not None and not (np.ndim(end) == 0 and end == _OPEN[side, 0]):
                parsed[side, column] = finite_number(
                    end, f"An end of the range of {quoted(name)}, unless open,"
                )
        low, high = parsed[:, column]
        if low > high or any(LARGEST_REWARD < abs(end) < np.inf for end in (low, high)):
            raise InputError(
                f"The range of {quoted(name)} must go up, within the limit of {LARGEST_REWARD:g}."
            )
    return parsed
