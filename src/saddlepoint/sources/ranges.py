"""What one step can pay, which every sampled bound needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.goal import Goal, LinearGoal, objective_named
from saddlepoint.problems.limits import LARGEST_REWARD
from saddlepoint.problems.wording import number


@dataclass(frozen=True, eq=False)
class Ranges:
    """As the user stated them, else as the source declares them, else as observed."""

    objectives: tuple[str, ...]
    known: Floats  # (2, J) stated or declared, else NaN
    stated: Mask  # (J,)
    observed: Floats  # (2, J)

    @classmethod
    def given(cls, given: Any, objectives: tuple[str, ...], declared: Floats | None = None) -> "Ranges":
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f'ranges must be a dict such as {{"cost": (0, 10)}}, not {quoted(given)}.')
        known = np.full((2, len(objectives)), np.nan) if declared is None else np.array(declared)
        stated = np.zeros(len(objectives), dtype=np.bool_)
        for name, ends in (given or {}).items():
            column = objectives.index(objective_named(str(name), objectives))
            if np.shape(ends) != (2,):
                raise InputError(f"The range of {quoted(name)} must be (low, high), not {quoted(ends)}.")
            low, high = (finite_number(end, f"Each end of the range of {quoted(name)}") for end in ends)
            if not -LARGEST_REWARD <= low <= high <= LARGEST_REWARD:
                raise InputError(
                    f"The range of {quoted(name)} must go up, within the limit of {LARGEST_REWARD:g}."
                )
            known[:, column], stated[column] = (low, high), True
        return cls(objectives, known, stated, np.zeros_like(known))

    def widened(self, observed: Floats) -> "Ranges":
        """With rewards seen from `observed[0]` to `observed[1]`. A stated range has to hold them."""
        ranges = replace(self, observed=observed)
        # Single precision may round a reward past the range that was meant. An ended episode pays 0.
        past = np.array([[-1], [1]]) * (observed - self.known) > 1e-6 * np.abs(self.known)
        for side, column in np.argwhere(past & self.stated & (observed != 0)):
            seen = observed[side, column]
            raise InputError(
                f"A reward {quoted(self.objectives[column])} of {seen:g} is outside its stated range of "
                f"{self.known[0, column]:g} to {self.known[1, column]:g}. Widen the range."
            )
        return ranges

    @property
    def ends(self) -> Floats:
        """(2, J) with 0 between them, which is what an ended episode pays."""
        return np.array(
            [
                np.fmin(self.known[0], self.observed[0]).clip(max=0),
                np.fmax(self.known[1], self.observed[1]).clip(min=0),
            ]
        )

    @property
    def largest(self) -> Floats:
        return np.abs(self.ends).max(axis=0)

    @property
    def silent(self) -> Mask:
        """(J,) objectives that have only ever paid 0, and of which no more is known."""
        return np.isnan(self.known[0] + self.known[1]) & (self.observed[0] == 0) & (self.observed[1] == 0)

    def linear(self, goal: Goal, criterion: Criterion, near: Floats | None = None) -> LinearGoal:
        """A goal on rewards in these ranges, as inequalities."""
        goal.check_ratios(self.objectives, self.ends[0])
        return goal.linear(self.objectives, self.largest, criterion.unit(goal.per_step), near)

    def span(self, rows: Floats) -> tuple[Floats, Floats]:
        """The least and the most that one step can pay of `rows @ rewards`."""
        return spanned(rows, self.ends)

    def describe(self, final: Mask | None = None) -> str:
        """An assumption. `final` marks objectives that are taken to be paid only as an episode ends."""
        held = (self.ends == [self.known[0].clip(max=0), self.known[1].clip(min=0)]).all(axis=0)
        parts = [
            f"{name} from {number(low, 4)} to {number(high, 4)}"
            + ", only as an episode ends" * bool(final is not None and final[j])
            + f" (as {'stated' if self.stated[j] else 'declared' if held[j] else 'observed'})"
            for j, (name, low, high) in enumerate(zip(self.objectives, *self.ends, strict=True))
        ]
        return f"a step pays {'; '.join(parts)}."
