"""What a user asks of `frontier`, whatever the source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import mentioned, parts_of, rows_of, underlying
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, number_between, quoted
from saddlepoint.problems.goal import Goal
from saddlepoint.runtime.budget import Budget

# Beyond this, even one point for each objective can make millions of facets.
_MOST_OBJECTIVES = 16


@dataclass(frozen=True)
class Request:
    objectives: tuple[str, ...] | None
    minimize: tuple[str, ...]
    goal: Goal  # the targets
    tol: float | None
    budget: Budget

    @classmethod
    def parse(cls, objectives: Any, minimize: Any, goal: Goal, tol: Any, time_limit: Any) -> "Request":
        return cls(
            None if objectives is None else names_in(objectives, "objectives"),
            names_in(() if minimize is None else minimize, "minimize"),
            goal,
            None if tol is None else number_between(tol, "tol", 1e-12, 0.5),
            Budget(None if time_limit is None else number_between(time_limit, "time_limit", 0, np.inf)),
        )

    @property
    def names(self) -> list[str]:
        """Every name that may be meant as an objective."""
        axes = (*(self.objectives or ()), *self.minimize)
        return [*(name for text in axes for name in mentioned(text)), *self.goal.names]

    def in_totals(self, criterion: Criterion, known: Sequence[str]) -> "Request":
        """The same with its targets on totals, not on rates per step."""
        goal, unit = self.goal, criterion.unit(self.goal.per_step)
        targets = (
            each if each.parts(known)[1] else replace(each, number=each.number / unit)
            for each in goal.targets
        )
        return replace(self, goal=replace(goal, targets=tuple(targets), per_step=False))

    def axes(self, known: Sequence[str]) -> tuple[tuple[str, ...], Floats]:
        """The frontier's objectives, and the weights of each on `known`, negated if minimised."""
        for name in (*(self.objectives or ()), *self.minimize):
            if parts_of(name, known)[1] is not None:
                raise InputError(
                    f"The ratio {quoted(name)} can be an axis only of a known model's frontier of two named "
                    "objectives. Put a target on it, or trace the frontier of its two parts."
                )
        lowered = self.lowered(known)
        if self.objectives is None:
            parts = [target.parts(known) for target in self.goal.targets]
            held = {above for above, below in parts if below is None}.difference(lowered)
            own = list(dict.fromkeys([*underlying(known), *lowered]))
            free = [name for name in own if name not in held]
            chosen = free if len(free) > 1 else own
        else:
            chosen = [parts_of(name, known)[0] for name in self.objectives]
        if len(set(chosen)) < max(2, len(chosen)):
            raise InputError(
                f"A frontier needs two or more objectives, each named once, not {quoted(chosen)}. "
                "For one, use solve or learn."
            )
        if len(chosen) > _MOST_OBJECTIVES:
            raise InputError(
                f"{len(chosen):,} objectives in a frontier are past the limit of {_MOST_OBJECTIVES}. "
                "Name fewer in `objectives`, and put targets on the others."
            )
        for name in lowered:
            if name not in chosen:
                raise InputError(
                    f"{quoted(name)} is to be minimised, so it must be among the objectives too."
                )
        signs = np.where(np.isin(chosen, lowered), -1.0, 1.0)
        return tuple(chosen), signs[:, None] * np.array([rows_of(name, known)[0] for name in chosen])

    def lowered(self, known: Sequence[str]) -> list[str]:
        """Those that are minimised, as `axes` spells them."""
        return [parts_of(name, known)[0] for name in self.minimize]


def names_in(given: Any, what: str) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f'{what} must be names such as ["profit", "late"], not {quoted(given)}.')
    return tuple(map(str, names))


def minimised(names: tuple[str, ...], axes: Floats) -> tuple[str, ...]:
    return tuple(name for name, axis in zip(names, axes, strict=True) if axis.sum() < 0)
