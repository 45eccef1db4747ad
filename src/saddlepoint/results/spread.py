"""How single episodes vary around a policy's expected values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import number_between
from saddlepoint.problems.goal import Goal, Target, TargetKey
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
