"""What every verdict claims in the same way, whatever kind of model it is checked on."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from saddlepoint.checks.requirements import Requirement, require, steps_counted
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.goal import TargetKey
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Certificate, Result, Status

NOT_REFUTED = "the certificate does not prove that the targets cannot be met"


class Claims(ABC):
    """All that one result says. Values are (J,), by `names`, in the user's units."""

    def __init__(self, result: Result, names: Sequence[str], criterion: Criterion) -> None:
        self.result, self.goal, self.names = result, result.goal, names
        self.exact, self.tol = result.confidence is None, 1e-6 if result.tol is None else result.tol
        self.steps = steps_counted(criterion, self.goal.per_step)
        self.side = 1 if self.goal.maximize else -1
        self.targets = [Requirement.of(target, names) for target in self.goal.targets]
        self.ratios = [text for text in self.goal.quantities if parts_of(text, names)[1]]
        require(0 < self.tol <= 0.5, "the tolerance is not one that solve takes")
        if result.status == Status.MET:
            require(not result.conflict and not result.relaxed, "targets that are met have no conflict")
        else:
            require(not result.prices, "targets that cannot be met have no prices")

    @abstractmethod
    def check(self) -> None:
        """Raises `InputError` with the first claim that fails."""

    def _weights_in(self, certificate: Certificate | None) -> list[float]:
        stated = certificate.weights if certificate else {}
        weights = [float(stated.get(each.target.key, 0.0)) for each in self.targets]
        require(all(0 <= each < np.inf for each in weights), "the certificate has a negative weight")
        return weights

    def _weighted(self, weights: Iterable[float]) -> set[TargetKey]:
        return {each.target.key for each, weight in zip(self.targets, weights, strict=True) if weight}

    def _relaxed(self) -> list[Requirement]:
        """The targets at the numbers that the closest policy is said to reach."""
        stated, eased = self.result.relaxed or {}, []
        for each in self.targets:
            number = stated.get(each.target.kind, {}).get(each.target.name, each.target.number)
            eased.append(replace(each, target=replace(each.target, number=number)))
        return eased

    def _check_relaxed(self, low: Floats, high: Floats, collected: Floats) -> None:
        """Each target is judged at the worse end of the closest policy's values, `low` or `high`."""
        if self.result.relaxed is None:
            excused = not self.exact or not all(each.per(low) > 0 for each in self.targets)
            require(excused, "the relaxed targets are missing")
            return
        for each, eased in zip(self.targets, self._relaxed(), strict=True):
            values = low if each.side > 0 else high
            require(eased.holds(values, collected, self.tol), "the closest policy misses the relaxed targets")
            needed = eased == each or eased.share(values, collected) <= self.tol
            require(needed or not self.exact, f"{each.target} is relaxed further than it must be")

    def _check_conflict(self, needed: set[TargetKey], spare: Iterable[TargetKey] = ()) -> None:
        """It names the targets that the proof needs, and at most those that it may."""
        named = needed <= set(self.result.conflict) <= needed.union(spare)
        require(named, "the conflict is not the one that the certificate proves")

    def _check_ratios(self, model: MDP) -> None:
        values = self.result.values
        for text in self.ratios:
            above, below = (str(part) for part in parts_of(text, self.names))
            least = model.pairs.extreme_rewards[self.names.index(below), 0]
            require(least >= 0, f"the denominator of {quoted(text)} can be negative")
            quotient = float(np.divide(values[above], values[below]))
            fits = np.isclose(values.get(text, quotient), quotient, rtol=1e-9, atol=0, equal_nan=True)
            require(fits, f"the stated {text} is not that of its parts")

    def _check_margin(self, margin: float) -> None:
        stated = np.nan if self.result.margin is None else self.result.margin
        close = abs(margin - stated) <= self.tol * max(1, abs(margin))
        require(close, f"the margin is {margin:.9g}, not {stated:.9g}")

    def _check_prices(self, weights: Sequence[float], values: Floats, collected: Floats, per: float) -> None:
        """`per` is what the objective is divided by. A target with room to spare may cost nothing."""
        spare = {
            each.target.key
            for each in self.targets
            if self.result.prices.get(each.target.key) == 0 and each.share(values, collected) > self.tol / 2
        }
        self._check_slopes(np.divide(weights, per), values, self.tol, spare)

    def _check_slopes(
        self, weights: Iterable[float], values: Floats, tol: float, excused: Container[TargetKey] = ()
    ) -> None:
        """The prices are the slopes of the bound that the certificate proves."""
        prices = self.result.prices
        require(
            prices.keys() == {each.target.key for each in self.targets}, "the prices are not the targets'"
        )
        for each, weight in zip(self.targets, weights, strict=True):
            key, slope = each.target.key, -self.side * each.side * weight * each.per(values)
            fits = key in excused or abs(prices[key] - slope) <= tol * abs(slope)
            require(fits, f"the price of {each.target.name} is not the certificate's")
