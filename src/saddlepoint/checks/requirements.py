"""A goal's targets as a user would check them by hand, apart from the solver's own form of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Target, TargetKey


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def size_of(value: Floats | float, collected: Floats | float) -> Floats:
    """What a tolerance is a share of: a number, or a thousandth of the absolute rewards behind it."""
    return np.maximum(np.abs(value), np.divide(collected, 1000))


def steps_counted(criterion: Criterion, per_step: bool) -> float:
    """What a total is divided by to be in the user's units."""
    if not per_step or criterion.average:
        return 1.0
    if criterion.horizon is not None:
        return float(np.sum(criterion.discount ** np.arange(criterion.horizon)))
    if criterion.discount == 1:
        raise InputError("episodes that vary in length have no rate per step")
    return 1 / (1 - criterion.discount)


@dataclass(frozen=True)
class Requirement:
    """One target. Values and collected rewards are (J,), in the user's units."""

    target: Target
    above: int
    below: int | None  # the denominator of a ratio

    @classmethod
    def of(cls, target: Target, objectives: Sequence[str]) -> "Requirement":
        above, below = target.parts(objectives)
        return cls(target, objectives.index(above), None if below is None else objectives.index(below))

    @property
    def side(self) -> int:
        """1 if more is better, and -1 if less is."""
        return {"at_least": 1, "at_most": -1}[self.target.kind]

    def per(self, values: Floats) -> float:
        """What the target's number is multiplied by to limit the objective `above`."""
        return 1.0 if self.below is None else float(values[self.below])

    def slack(self, values: Floats) -> float:
        return self.side * float(values[self.above] - self.target.number * self.per(values))

    def size(self, values: Floats, collected: Floats) -> float:
        return float(size_of(self.target.number * self.per(values), collected[self.above]))

    def share(self, values: Floats, collected: Floats) -> float:
        """The slack as a share of the size. A size of 0 leaves a slack of 0."""
        slack = self.slack(values)
        return slack and slack / self.size(values, collected)

    def holds(self, values: Floats, collected: Floats, tol: float) -> bool:
        return self.per(values) > 0 and self.share(values, collected) >= -tol

    def priced(self, weight: float, weights: Floats) -> float:
        """Adds `weight` times the slack to `weights` (J,) on values, but for a constant that it returns."""
        weights[self.above] += self.side * weight
        if self.below is None:
            return self.side * weight * self.target.number
        weights[self.below] -= self.side * weight * self.target.number
        return 0.0


def bounded_denominator(
    name: str, objectives: Sequence[str], targets: Sequence[Requirement], prices: Sequence[float]
) -> Floats:
    """(J,) weights whose total is above 0 under any policy that meets the targets and has some of `name`."""
    require(name in objectives, "the certificate's denominator is not an objective")
    weights = np.eye(len(objectives))[objectives.index(name)]
    levels = [each.priced(price, weights) for each, price in zip(targets, prices, strict=True)]
    require(not any(levels), "only ratios and targets of 0 can hold a denominator at 0")
    return weights


def dividing_by(
    names: Iterable[str | None],
    objectives: Sequence[str],
    targets: Sequence[Requirement],
    conflict: Sequence[TargetKey],
) -> set[TargetKey]:
    """The ratios of the `conflict` that fail because these denominators are 0. Each needs one."""
    found: set[TargetKey] = set()
    for name in filter(None, names):
        own = {each.target.key for each in targets if each.below == objectives.index(name)} & set(conflict)
        require(own, "no target of the conflict divides by the certificate's denominator")
        found |= own
    return found
