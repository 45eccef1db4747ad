"""How single episodes vary around a policy's expected values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import number_between
from saddlepoint.problems.goal import Goal, Target, TargetKey
from saddlepoint.problems.wording import number
from saddlepoint.report.text.markup import for_notebook
from saddlepoint.report.text.result import aligned, wrapped

if TYPE_CHECKING:
    import polars as pl

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)

# An episode that earns its target exactly, but for the solver's accuracy, does not miss it.
_TOLERANCE = 2e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Spread:
    """What `spread` returns. Numbers are in the user's units; print it to read the quantiles."""

    outcomes: dict[str, Floats]  # by objective, (episodes,) what each episode earned
    goal: Goal
    length: int | None = None  # for long-run averages, the steps that each outcome is the mean of
    cut_off: int = 0  # episodes that were stopped before they ended

    @property
    def episodes(self) -> int:
        return len(next(iter(self.outcomes.values())))

    @property
    def figures(self) -> dict[str, Floats]:
        """The outcomes, and each ratio in the goal, for the episodes whose denominator is not 0."""
        figures = dict(self.outcomes)
        for target in self.goal.targets:
            above, below = target.parts(list(self.outcomes))
            if below is not None and (defined := self.outcomes[below] != 0).any():
                figures[target.name] = self.outcomes[above][defined] / self.outcomes[below][defined]
        return figures

    def targets_on(self, figure: str) -> list[Target]:
        """The targets that limit a key of `figures`."""
        names = list(self.outcomes)
        return [
            each for each in self.goal.targets if each.name == figure or each.parts(names) == (figure, None)
        ]

    def quantiles(self, levels: Sequence[float] = LEVELS) -> dict[str, Floats]:
        """For each of `figures`, the least outcome that each share in `levels` of episodes do not exceed."""
        shares = [number_between(level, "A quantile's level", 0, 1) for level in np.atleast_1d(levels)]
        return {name: np.quantile(each, shares, method="inverted_cdf") for name, each in self.figures.items()}

    @property
    def missed(self) -> dict[TargetKey, float]:
        """By target, the share of episodes that miss it."""
        return {target.key: float(self._misses(target).mean()) for target in self.goal.targets}

    @property
    def missed_any(self) -> float:
        """The share of episodes that miss at least one target."""
        return float(np.any([self._misses(target) for target in self.goal.targets], axis=0).mean())

    def _misses(self, target: Target) -> Mask:
        above, below = target.parts(list(self.outcomes))
        earned, asked = self.outcomes[above], target.number * (1 if below is None else self.outcomes[below])
        return target.sign * (earned - asked) < -_TOLERANCE * np.abs(asked)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each episode, and a column for each objective."""
        import polars as pl

        return pl.DataFrame(self.outcomes)

    def headline(self) -> str:
        what = "episodes" if self.length is None else f"stretches of {self.length:,} steps"
        if not self.goal.targets:
            return f"The spread over {self.episodes:,} simulated {what}."
        return f"Of {self.episodes:,} simulated {what}, {_percent(self.missed_any)} miss a target."

    def table(self) -> list[list[str]]:
        """A header, then a row for each of `figures`. A ratio's mean is the ratio of the means."""
        means = {name: float(each.mean()) for name, each in self.outcomes.items()}
        rows, missed = (
            [["objective", "mean", *(f"{100 * level:g} %" for level in LEVELS), "misses"]],
            self.missed,
        )
        for name, quantiles in self.quantiles().items():
            mean = Target(name, "at_least", 0).measure(means)
            misses = (
                f"{_percent(missed[each.key])} {'below' if each.sign > 0 else 'above'} {number(each.number)}"
                for each in self.targets_on(name)
            )
            rows.append([name, *(number(each, 4) for each in (mean, *quantiles)), ", ".join(misses)])
        return rows if missed else [row[:-1] for row in rows]

    def notes(self) -> list[str]:
        notes = ["Targets are on expected values, and promise nothing about a single outcome."]
        notes *= self.missed_any > 0
        if self.cut_off:
            notes.append(
                f"Warning: {self.cut_off:,} episodes had not ended when they were stopped and counted."
            )
        return notes

    def __repr__(self) -> str:
        blocks = (wrapped([self.headline()]), aligned(self.table()), wrapped(self.notes()))
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def _repr_html_(self) -> str:
        return for_notebook(self.headline(), [self.table()], self.notes())


def _percent(share: float) -> str:
    """Only all or none is printed as 100 or 0."""
    return "over 99.9 %" if 0.999 < share < 1 else f"{100 * share:.3g} %"
