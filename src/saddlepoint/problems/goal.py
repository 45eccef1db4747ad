"""What a user asks for, in their own units and as linear inequalities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypedDict

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.combinations import (
    interval,
    is_combination,
    measure,
    mentioned,
    parts_of,
    rows_of,
    weighed,
)
from saddlepoint.problems.errors import InputError, finite_number, quoted, unknown
from saddlepoint.problems.labels import matching

Kind = Literal["at_least", "at_most"]
TargetKey = tuple[str, Kind]

# A size is at least this share of the absolute rewards that the policy collects, so that a target of 0 works.
SMALLEST_SIZE = 1e-3
# Stands in for an objective's size of 0, as something to divide by.
NO_SIZE = 1e-200


class GoalArguments(TypedDict, total=False):
    """The keywords that state a goal, the same for every verb."""

    maximize: str | None
    minimize: str | None
    at_least: Mapping[str, float] | None
    at_most: Mapping[str, float] | None
    per_step: bool


def objective_named(name: str, objectives: Sequence[str]) -> str:
    """The objective that a user means, whatever their letter case and spacing."""
    found = matching(name, objectives)
    if found is None:
        raise unknown("objective", name, objectives)
    return found


@dataclass(frozen=True)
class Target:
    """A limit on one objective, on a sum such as "gain - 2 * wear", or on a ratio: "revenue / cost"."""

    name: str
    kind: Kind
    number: float

    @property
    def key(self) -> TargetKey:
        return self.name, self.kind

    @property
    def sign(self) -> float:
        return 1.0 if self.kind == "at_least" else -1.0

    def parts(self, objectives: Sequence[str]) -> tuple[str, str | None]:
        """The objective or sum, and the one it is divided by if this is a ratio."""
        return parts_of(self.name, objectives)

    def measure(self, values: Mapping[str, float]) -> float:
        """The figure that this target limits, from values by objective."""
        return measure(self.name, values)

    def interval(self, intervals: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
        """The same from intervals by objective."""
        return interval(self.name, intervals)

    def __str__(self) -> str:
        return f"{self.name} {self.kind.replace('_', ' ')} {self.number:.7g}"


@dataclass(frozen=True)
class Goal:
    """An optional objective and any number of targets."""

    objective: str | None = None
    maximize: bool = True
    targets: tuple[Target, ...] = ()
    per_step: bool = False

    @classmethod
    def parse(cls, arguments: GoalArguments) -> "Goal":
        if stray := arguments.keys() - GoalArguments.__annotations__.keys():
            raise unknown("keyword", stray.pop(), GoalArguments.__annotations__)
        maximize, minimize = arguments.get("maximize"), arguments.get("minimize")
        if maximize is not None and minimize is not None:
            raise InputError("Give maximize or minimize, not both. State the other as a target.")
        objective = minimize if maximize is None else maximize
        if objective is not None and not isinstance(objective, str):
            raise InputError(f"The objective must be one name, not {objective!r}. State others as targets.")
        targets = _targets("at_least", arguments.get("at_least")) + _targets(
            "at_most", arguments.get("at_most")
        )
        return cls(objective, minimize is None, targets, bool(arguments.get("per_step")))

    @property
    def quantities(self) -> list[str]:
        """The objective and what the targets limit, as they were written."""
        texts = [self.objective, *(target.name for target in self.targets)]
        return list(dict.fromkeys(text for text in texts if text is not None))

    @property
    def names(self) -> list[str]:
        """Every name that the goal may mean as an objective."""
        return list(dict.fromkeys(name for text in self.quantities for name in mentioned(text)))

    def listed(self, objectives: Sequence[str]) -> list[str]:
        """The quantities that values list. A target's ratio is only looked up there."""
        known = (text for text in self.quantities if is_combination(text, objectives))
        return [text for text in known if text == self.objective or parts_of(text, objectives)[1] is None]

    def complete(self, objectives: Sequence[str]) -> "Goal":
        """This goal, or if it is empty, to maximise the only objective."""
        if self.objective is not None or self.targets:
            return self
        if len(objectives) > 1:
            raise InputError(
                f"There are several objectives ({', '.join(objectives)}): "
                "say which to maximize or minimize, or give targets."
            )
        return replace(self, objective=objectives[0])

    def check_ratios(self, objectives: Sequence[str], rewards: Floats) -> None:
        """Refuse a ratio whose denominator can be negative. `rewards` has a row for each objective."""
        for text in self.quantities:
            if (below := rows_of(text, objectives)[1]) is None:
                continue
            if spanned(below, np.array([rewards.min(axis=1), rewards.max(axis=1)]))[0] < 0:
                raise InputError(
                    f"The ratio {quoted(text)} needs rewards {quoted(parts_of(text, objectives)[1])} "
                    "of at least 0."
                )

    def relaxed_to(self, intervals: Mapping[str, tuple[float, float]]) -> dict[str, dict[str, float]] | None:
        """The targets as keywords, each moved as far as it must be to hold within `intervals`, if it can."""
        relaxed: dict[str, dict[str, float]] = {"at_least": {}, "at_most": {}}
        for target in self.targets:
            reached = target.interval(intervals)[target.sign < 0]
            if not np.isfinite(reached):
                return None
            missed = target.sign * (target.number - reached) > 1e-9 * abs(target.number)
            relaxed[target.kind][target.name] = reached if missed else target.number
        return relaxed

    def prices(self, objectives: Sequence[str], weights: Floats, values: Floats) -> dict[TargetKey, float]:
        """The change in the objective for each unit that a target's number is raised, from its weight."""
        sign, prices = 1 if self.maximize else -1, {}

        def divisor(text: str | None) -> float:
            below = None if text is None else rows_of(text, objectives)[1]
            return 1.0 if below is None else float(weighed(below, values))

        for target, weight in zip(self.targets, weights, strict=True):
            per_unit = divisor(target.name) / (divisor(self.objective) or np.inf)
            prices[target.key] = float(-sign * target.sign * weight * per_unit) + 0.0
        return prices

    def linear(
        self,
        objectives: Sequence[str],
        largest_rewards: Floats,
        unit: float = 1.0,
        near: Floats | None = None,
    ) -> "LinearGoal":
        """The goal as inequalities on the totals of `objectives`, sized for sampled values.

        Sizes then only rank slacks. A ratio's is for a denominator as in the totals `near`.
        """
        goal = self.exactly(objectives, unit)
        assert goal.yardstick is not None
        numbers = goal.yardstick.sizes(0 * largest_rewards if near is None else np.abs(near))
        sizes = np.maximum(numbers, SMALLEST_SIZE * np.abs(goal.rows) @ largest_rewards)
        least_size = SMALLEST_SIZE * float(np.abs(goal.direction) @ largest_rewards)
        goal = replace(
            goal, sizes=np.where(sizes > 0, sizes, 1.0), least_size=least_size or 1.0, yardstick=None
        )
        return goal if near is None else goal.at_ratio_of(near)

    def exactly(self, objectives: Sequence[str], unit: float = 1.0) -> "LinearGoal":
        """The same for exact values. Sizes are the user's numbers, or 1, until it is `sized_for` a policy."""
        direction, ratio = np.zeros(len(objectives)), None
        if self.objective is not None:
            above, below = rows_of(self.objective, objectives)
            direction = (above if self.maximize else -above) + 0.0
            if not direction.any():
                raise InputError(f"{quoted(self.objective)} is 0 whatever is done. Choose another objective.")
            ratio = None if below is None else Quotient(self.objective, direction, below)
        rows, levels = np.zeros((len(self.targets), len(objectives))), np.zeros(len(self.targets))
        numerators, denominators = np.zeros((2, *rows.shape))
        for row, target in enumerate(self.targets):
            above, below = rows_of(target.name, objectives)
            rows[row], numerators[row] = target.sign * above + 0.0, np.abs(above)
            if below is None:
                levels[row] = target.sign * target.number / unit
            else:
                rows[row] -= target.sign * target.number * below
                denominators[row] = below
        numbers = np.where(denominators.any(axis=1), [each.number for each in self.targets], levels)
        yardstick = Yardstick(np.abs(numbers), numerators, denominators, np.zeros(len(levels), np.bool_))
        sizes, least_size = np.where(levels != 0, np.abs(levels), 1.0), NO_SIZE if direction.any() else 1.0
        return LinearGoal(direction, rows, levels, sizes, least_size, yardstick, ratio)


def _targets(kind: Kind, numbers: Any) -> tuple[Target, ...]:
    if numbers is None:
        return ()
    if not isinstance(numbers, Mapping):
        raise InputError(f'{kind} must be a dict such as {{"volume": 40}}, not {numbers!r}.')
    return tuple(
        Target(str(name), kind, finite_number(number, f"The target {kind} {quoted(name)}"))
        for name, number in numbers.items()
    )


@dataclass(frozen=True, eq=False)
class Yardstick:
    """How the size of each target follows from the user's number and a policy's own totals."""

    numbers: Floats  # (m,) in magnitude
    numerators: Floats  # (m, J) the weights of each target's objective or sum, in magnitude
    denominators: Floats  # (m, J) and the one that a ratio divides it by
    never_gains: Mask  # (m,) no step adds to the target's slack

    def sizes(self, totals: Floats, collected: Floats | None = None) -> Floats:
        numbers = self.numbers * np.where(
            self.denominators.any(axis=1), _picked(self.denominators, totals), 1
        )
        least = 0 if collected is None else SMALLEST_SIZE * _picked(self.numerators, collected)
        return np.maximum(numbers, least)


def _picked(marks: Floats, totals: Floats) -> Floats:
    """Unlike a product, this is not spoiled by an infinite total that is not marked."""
    return (marks * np.where(marks != 0, totals, 0)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Quotient:
    """An objective that is a ratio of totals, to be maximised."""

    name: str
    above: Floats  # (J,) negated if the user minimises
    below: Floats  # (J,)

    def of(self, totals: Floats) -> float:
        """Minus infinity where it divides by 0, which never counts as an answer."""
        below = float(self.below @ totals)
        return float(self.above @ totals) / below if below > 0 else -np.inf


@dataclass(frozen=True, eq=False)
class LinearGoal:
    """Maximise `direction @ totals` subject to `rows @ totals >= levels`, for totals (J,) from the start."""

    direction: Floats  # (J,) all zero where there is no objective
    rows: Floats  # (m, J)
    levels: Floats  # (m,)
    sizes: Floats  # (m,) what each target's slack is a share of
    least_size: float  # the objective's size is its value, or this if that is smaller
    yardstick: Yardstick | None = None  # where values are exact
    ratio: Quotient | None = None  # if that is the objective, `direction` is `above - level * below`

    def at_level(self, level: float) -> "LinearGoal":
        """With an objective that is positive where the ratio passes `level`."""
        assert self.ratio is not None
        direction = self.ratio.above - level * self.ratio.below
        # Where the two parts are in proportion, every policy that divides by more than 0 is as good.
        return replace(
            self, direction=direction if direction.any() else 1e-12 * abs(level) * self.ratio.below
        )

    def at_ratio_of(self, totals: Floats) -> "LinearGoal":
        """At the level of these totals, if the objective is a ratio and they have one."""
        level = -np.inf if self.ratio is None else self.ratio.of(totals)
        return self.at_level(level) if np.isfinite(level) else self

    @cached_property
    def has_objective(self) -> bool:
        return bool(self.direction.any())

    @cached_property
    def exact(self) -> Mask:
        """(m,) the targets of 0 that no step makes up for, which have no tolerance."""
        return (self.levels == 0) & (self.yardstick is not None and self.yardstick.never_gains)

    @cached_property
    def ratios(self) -> Mask:
        """(m,) the targets on a ratio, where values are exact."""
        return (
            np.asarray(self.yardstick.denominators.any(axis=1))
            if self.yardstick
            else np.zeros(len(self.levels), np.bool_)
        )

    def over_zero(self, totals: Floats) -> Mask:
        """(m,) those of them that divide by 0 at these totals."""
        if self.yardstick is None:
            return self.ratios
        return self.ratios & ~(_picked(self.yardstick.denominators, totals) > 0)

    def sized_for(self, totals: Floats, collected: Floats | None) -> "LinearGoal":
        """For a policy with these totals of rewards and of absolute rewards. A size of 0 stays as it was."""
        assert self.yardstick is not None and collected is not None
        sizes = self.yardstick.sizes(totals, collected) if len(self.levels) else self.sizes
        least_size = SMALLEST_SIZE * float(_picked(np.abs(self.direction), collected)) or NO_SIZE
        return replace(
            self,
            sizes=np.where(sizes > 0, sizes, self.sizes),
            least_size=least_size if self.has_objective else 1.0,
        )

    def slacks(self, totals: Floats) -> Floats:
        """(m,) by how much each target is met, as a share of its size."""
        return (self.rows @ totals - self.levels) / self.sizes

    def margin(self, totals: Floats) -> float:
        """The smallest slack; infinite without targets."""
        return float(self.slacks(totals).min(initial=np.inf))

    def objective_size(self, totals: Floats, collected: Floats | None = None) -> float:
        least = self.least_size
        if collected is not None and self.yardstick is not None and self.has_objective:
            least = SMALLEST_SIZE * float(np.abs(self.direction) @ collected) or NO_SIZE
        return max(abs(float(self.direction @ totals)), least)

    def loss(self, totals: Floats, instead_of: Floats) -> float:
        """By what share `totals` fall behind other totals, in margin or in the objective."""
        if self.ratio is not None and self.ratio.below @ totals <= 0 < self.ratio.below @ instead_of:
            return np.inf
        if self.yardstick is not None:  # Some things hold exactly or not at all.
            spoiled = self.exact & (self.rows @ totals < 0) & (self.rows @ instead_of >= 0)
            if (spoiled | (self.over_zero(totals) & ~self.over_zero(instead_of))).any():
                return np.inf
        margin = self.margin(instead_of)
        kept = min(margin, 0.0) if self.has_objective else margin
        behind = self.direction @ (instead_of - totals) / self.objective_size(instead_of)
        slacks = self.slacks(totals)
        if self.yardstick is not None and self.ratios.any():  # A ratio's size shrinks with its denominator.
            own, other = (_picked(self.yardstick.denominators, each) for each in (totals, instead_of))
            slacks = np.divide(
                slacks * other, own, out=slacks, where=(slacks < 0) & (own > 0) & (own < other)
            )
        return max(float(behind), (kept - float(slacks.min(initial=np.inf))) / max(1.0, abs(kept)))

    def without_objective(self) -> "LinearGoal":
        return self.only(range(len(self.levels)))

    def only(self, targets: Sequence[int]) -> "LinearGoal":
        """Some of the targets, without the objective."""
        kept = list(targets)
        yardstick = self.yardstick and Yardstick(*(each[kept] for each in vars(self.yardstick).values()))
        return LinearGoal(
            0 * self.direction, self.rows[kept], self.levels[kept], self.sizes[kept], 1.0, yardstick
        )
