"""How single episodes vary around a policy's expected values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.combinations import is_combination, parts_of, rows_of, weighed
from saddlepoint.problems.errors import number_between
from saddlepoint.problems.goal import Goal, Target, TargetKey
from saddlepoint.problems.quantities import CVaR, Tail, Total, parse
from saddlepoint.results.displayed import Displayed

if TYPE_CHECKING:
    import polars as pl

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)

# An episode that earns its target exactly, but for the solver's accuracy, does not miss it.
_TOLERANCE = 2e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Spread(Displayed):
    """What `spread` returns. Numbers are in the user's units; print it to read the quantiles."""

    outcomes: dict[str, Floats]  # by objective, (episodes,) what each episode earned
    goal: Goal
    length: float | None = None  # for long-run averages, the steps that each outcome is the mean of
    duration: str | None = None  # or if this objective is each step's length, the units of it
    cut_off: int = 0  # episodes that were stopped before they ended
    # By objective, where the model allows it: every total in rising order, and its exact chance.
    distributions: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    risks: dict[str, float] = field(default_factory=dict)  # the chances and CVaRs that the goal names

    @property
    def episodes(self) -> int:
        return len(next(iter(self.outcomes.values())))

    @property
    def figures(self) -> dict[str, Floats]:
        """The outcomes, and each sum and ratio in the goal, for the episodes whose denominator is not 0."""
        figures = dict(self.outcomes)
        names = list(self.outcomes)
        for text in self.goal.quantities:
            if not is_combination(text, names) or parts_of(text, names) in [(name, None) for name in names]:
                continue
            above, below = self._parts(text)
            if (defined := below != 0).any():
                figures[text] = above[defined] / below[defined]
        return figures

    def _parts(self, text: str) -> tuple[Floats, Floats]:
        """Each episode's total, and what it is divided by."""
        (above, below), totals = rows_of(text, list(self.outcomes)), np.array(list(self.outcomes.values()))
        return weighed(above, totals), np.ones(self.episodes) if below is None else weighed(below, totals)

    def targets_on(self, figure: str) -> list[Target]:
        """The targets that limit a key of `figures`."""
        names = list(self.outcomes)
        return [
            each for each in self.goal.targets if each.name == figure or each.parts(names) == (figure, None)
        ]

    def tails_on(self, figure: str) -> list[tuple[float, bool]]:
        """Where each tail of a key of `figures` that `risks` names begins, and whether it is the upper."""
        tails = []
        for text in self.risks:
            match parse(text, list(self.outcomes)):
                case Tail(Total(((name, 1.0),)), comparison, threshold) if name == figure:
                    tails.append((threshold, comparison[0] == ">"))
                case CVaR(Total(((name, 1.0),)), high, share) if name == figure:
                    tails.append((float(self.quantiles([1 - share if high else share])[name][0]), high))
        return tails

    def quantiles(self, levels: Sequence[float] = LEVELS) -> dict[str, Floats]:
        """For each of `figures`, the least outcome that each share in `levels` of episodes do not exceed."""
        shares = [number_between(level, "A quantile's level", 0, 1) for level in np.atleast_1d(levels)]
        found = {
            name: np.quantile(each, shares, method="inverted_cdf") for name, each in self.figures.items()
        }
        for name, (totals, chances) in self.distributions.items():
            found[name] = totals.take(
                np.searchsorted(np.cumsum(chances), np.array(shares) - 1e-12), mode="clip"
            )
        return found

    @property
    def missed(self) -> dict[TargetKey, float]:
        """By target, the share of episodes that miss it."""
        return {target.key: float(self._misses(target).mean()) for target in self.goal.targets}

    @property
    def missed_any(self) -> float:
        """The share of episodes that miss at least one target."""
        return float(np.any([self._misses(target) for target in self.goal.targets], axis=0).mean())

    def _misses(self, target: Target) -> Mask:
        earned, below = self._parts(target.name)
        asked = target.number * below
        return target.sign * (earned - asked) < -_TOLERANCE * np.abs(asked)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each episode, and a column for each objective."""
        import polars as pl

        return pl.DataFrame(self.outcomes)
