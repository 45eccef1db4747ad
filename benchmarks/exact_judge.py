"""Holds each claim of a result against the model in exact fractions."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf, isfinite
from typing import Any

import saddlepoint as sd
from benchmarks.exact_lp import ExactModel, Weights


@dataclass(frozen=True)
class Limit:
    """A target on a total, or on a ratio of two."""

    name: str
    kind: str
    number: Fraction  # a total is not per step

    @property
    def parts(self) -> list[str]:
        return self.name.split(" / ")

    @property
    def inequality(self) -> tuple[Weights, Fraction]:
        sign, (above, *below) = 1 if self.kind == "at_least" else -1, self.parts
        if below:
            return {above: sign, below[0]: -sign * self.number}, Fraction(0)
        return {above: sign}, sign * self.number

    def slack(self, totals: dict) -> Fraction:
        weights, level = self.inequality
        return sum(weight * totals[name] for name, weight in weights.items()) - level

    def size(self, totals: dict, collected: dict) -> Fraction:
        above, *below = self.parts
        return _size(self.number * (totals[below[0]] if below else 1), collected[above])


def _size(value: Fraction, collected: Fraction) -> Fraction:
    return max(abs(value), collected / 1000)


class Judge:
    """`goal` holds the keywords of `solve`."""

    def __init__(self, model: sd.MDP, goal: dict[str, Any], tol: float = 1e-6) -> None:
        self.tol, self.aim = Fraction(tol), goal.get("maximize") or goal.get("minimize")
        self.objective = {self.aim: 1 if "maximize" in goal else -1} if self.aim else {}
        self.unit = Fraction(model.criterion.unit(goal.get("per_step", False)))
        self.limits = self._limits(goal)
        self.named = {*self.objective, *(part for limit in self.limits for part in limit.parts)}
        self.exact = ExactModel(model, self.named)

    def _limits(self, keywords: dict[str, Any]) -> list[Limit]:
        return [
            Limit(name, kind, Fraction(number) / (1 if " / " in name else self.unit))
            for kind in ("at_least", "at_most")
            for name, number in keywords.get(kind, {}).items()
        ]

    def _best(self, objective: Weights, limits: Iterable[Limit]) -> Fraction | float:
        return self.exact.best(objective, [limit.inequality for limit in limits])

    def feasible(self, limits: list[Limit]) -> bool:
        """Policies mix, so every denominator can be positive at once if each can."""
        denominators = {name for limit in limits for name in limit.parts[1:]}
        if denominators:
            return all(self._best({name: 1}, limits) > 0 for name in denominators)
        return self._best({}, limits) == 0

    def has_no_answer(self) -> bool:
        """Whether the objective is unbounded, or no policy is sure to end."""
        if self.exact.start is None:
            return any(abs(self._best_from(state)) == inf for state in range(self.exact.size))
        return self._best(self.objective, self.limits) == inf or not self.feasible([])

    def needs_a_sink(self) -> bool:
        """Whether the targets can be met, but only by a policy that may never end."""
        lenient = copy(self)
        lenient.exact = ExactModel(self.exact.model, self.named, may_rest=True)
        return not self.feasible(self.limits) and lenient.feasible(self.limits)

    def _best_from(self, state: int) -> Fraction | float:
        return self.exact.best(self.objective, start={state: Fraction(1)})

    def fault(self, result: sd.Result) -> str | None:
        """The first claim that is wrong. An undecided result still claims its values."""
        return next(self._faults(result), None)

    def _misstated(self, stated: float, total: Fraction | None, collected: Fraction) -> bool:
        if total is None or not isfinite(stated):
            return isfinite(stated) or total is not None
        return abs(Fraction(stated) / self.unit - total) > self.tol * _size(total, collected)

    def _faults(self, result: sd.Result) -> Iterator[str]:
        if self.exact.start is not None:
            totals, collected = self.exact.values(result.closest)
            for name, total in totals.items():
                if self._misstated(result.values[name], total, collected[name]):
                    yield f"{name} is {total and float(total * self.unit)}, not {result.values[name]}"
            if any(totals[name] is None for name in self.named):
                yield "the policy may never end"
            if result.status == "met":
                yield from self._met(result, totals, collected)
            if result.status == "infeasible":
                yield from self._infeasible(result, totals, collected)
            sizes = [limit.size(totals, collected) for limit in self.limits]
            if sizes and all(sizes):
                margin = min(each.slack(totals) / size for each, size in zip(self.limits, sizes, strict=True))
                if not abs(result.margin - margin) <= self.tol * max(1, abs(margin)):
                    yield f"the margin is {float(margin)}, not {result.margin}"
        if self.aim and result.status != "undecided":
            yield from self._states(result)

    def _missed(self, limits: list[Limit], totals: dict, collected: dict) -> Iterator[str]:
        for limit in limits:
            if limit.slack(totals) < -self.tol * limit.size(totals, collected):
                yield f"{limit.name} {limit.kind} {float(limit.number)} by {float(-limit.slack(totals)):.3g}"
            if not all(totals[name] > 0 for name in limit.parts[1:]):
                yield f"{limit.name}, whose denominator is 0"

    def _met(self, result: sd.Result, totals: dict, collected: dict) -> Iterator[str]:
        yield from (
            f"met, but the policy misses {each}" for each in self._missed(self.limits, totals, collected)
        )
        if self.aim:
            sign, best = self.objective[self.aim], self._best(self.objective, self.limits)
            if best - sign * totals[self.aim] > self.tol * _size(totals[self.aim], collected[self.aim]):
                yield f"the best {self.aim} is {float(sign * best)}, not {float(totals[self.aim])}"

    def _infeasible(self, result: sd.Result, totals: dict, collected: dict) -> Iterator[str]:
        conflict = [limit for limit in self.limits if (limit.name, limit.kind) in result.conflict]
        if self.feasible(conflict):
            yield "infeasible, but a policy meets the " + (
                "targets" if self.feasible(self.limits) else "conflict"
            )
        for spared in conflict if len(conflict) > 1 else ():
            rest = [
                replace(
                    each, number=each.number + self.tol * abs(each.number) * (each.kind == "at_most" or -1)
                )
                for each in conflict
                if each != spared
            ]
            if not self.feasible(rest):
                yield f"the conflict does not need {spared.name}"
        for each in self._missed(self._limits(result.relaxed or {}), totals, collected):
            yield f"the closest policy misses the relaxed {each}"

    def _states(self, result: sd.Result) -> Iterator[str]:
        column, sign = self.exact.names.index(self.aim), self.objective[self.aim]
        for state, row in enumerate(self.exact.state_values(result.closest)):
            total, collected = row[column], row[len(self.exact.names) + column]
            stated = None if result.state_values is None else result.state_values[state]
            if stated is not None and self._misstated(stated, total, collected):
                yield f"state {state} is worth {total and float(total * self.unit)}, not {stated}"
            best = self._best_from(state) if self.exact.start is None else -inf
            if best > -inf and (total is None or best - sign * total > self.tol * _size(total, collected)):
                yield f"the best in state {state} is {float(sign * best)}, not {total and float(total)}"
