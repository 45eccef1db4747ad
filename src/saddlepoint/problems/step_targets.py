"""Targets at each step. "spend each step" stands for "spend at step 0", "spend at step 1" and so on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.labels import matching
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.quantities import Total, parse

IN_STEPS = " in steps"
_EACH = re.compile(r"\s*(.{1,2000}?\S|\S)\s+each\s+step\s*", re.I | re.S)
_AT = re.compile(r"(.*\S) at step (0|[1-9][0-9]{0,8})", re.S)


def step_name(text: str, step: int) -> str:
    return f"{text} at step {step}"


def in_steps(text: str, objectives: Sequence[str]) -> str:
    """What the steps themselves pay of `text`: an objective of its own, if final rewards blur that."""
    return text + IN_STEPS if text + IN_STEPS in objectives else text


def each_step(name: Any, objectives: Sequence[str] = ()) -> str | None:
    """The "spend" of "spend each step". An objective's own name wins."""
    found = _EACH.fullmatch(name) if isinstance(name, str) else None
    return found[1] if found and matching(name, objectives) is None else None


def at_step(name: Any, objectives: Sequence[str] = ()) -> tuple[str, int] | None:
    """The "spend" and the 3 of "spend at step 3"."""
    found = _AT.fullmatch(name) if isinstance(name, str) else None
    return (found[1], int(found[2])) if found and matching(name, objectives) is None else None


def names_steps(names: Iterable[Any], objectives: Sequence[str]) -> bool:
    return any(each_step(name, objectives) or at_step(name, objectives) for name in names)


def by_units_or_steps(arguments: Mapping[str, Any], objectives: Sequence[str]) -> bool:
    """Whether a goal's keywords, which are not yet checked, ask for a capacity or name steps."""
    targets = (arguments.get(kind) for kind in ("at_least", "at_most"))
    named = [name for each in targets if isinstance(each, Mapping) for name in each]
    return arguments.get("capacity") is not None or names_steps(
        [arguments.get("maximize"), arguments.get("minimize"), *named], objectives
    )


def series_of(by_name: Mapping[str, Any]) -> dict[str, dict[int, Any]]:
    """The entries for single steps, by quantity and step."""
    series: dict[str, dict[int, Any]] = {}
    for name, entry in by_name.items():
        if found := at_step(name):
            series.setdefault(found[0], {})[found[1]] = entry
    return series


def by_step(by_name: Mapping[str, float], name: Any, steps: int | None = None) -> Floats | None:
    """(T,) for a `name` such as "spend each step", with 0 for a step that has no entry."""
    series, text = series_of(by_name), each_step(name)
    if text is None or (text := matching(text, series)) is None:
        return None
    return np.array([series[text].get(step, 0.0) for step in range(steps or max(series[text]) + 1)])


def spelled_out(arguments: Mapping[str, Any], objectives: Sequence[str], criterion: Criterion) -> Any:
    """A goal's keywords with a target for each step that has a number. Of two, the stricter stays."""
    spelled = dict(arguments)
    for verb in ("maximize", "minimize"):
        if each_step(arguments.get(verb), objectives):
            raise InputError(
                f"{quoted(arguments[verb])} is a number for each step, so it can only be a target. For the "
                "least limit that every step can keep, use least_budget."
            )
    for kind, stricter in (("at_least", max), ("at_most", min)):
        if not isinstance(given := arguments.get(kind), Mapping):
            continue
        spelled[kind] = {}
        for name, numbers in given.items():
            text = each_step(name, objectives)
            own = {name: numbers} if text is None else _each(name, text, numbers, criterion)
            for target in Goal.parse({kind: own}).targets:  # type: ignore[misc]
                spelled[kind][target.name] = stricter(
                    target.number, spelled[kind].get(target.name, target.number)
                )
    return spelled


def _horizon(name: str, criterion: Criterion) -> int:
    if criterion.horizon is None:
        raise InputError(
            f"{quoted(name)} needs a horizon. Give the model one, or limit the total, which with "
            "per_step=True is the mean over steps."
        )
    within_limit("steps with a target at each", criterion.horizon)
    return criterion.horizon


def _each(name: str, text: str, numbers: Any, criterion: Criterion) -> dict[str, Any]:
    steps = _horizon(name, criterion)
    several = isinstance(numbers, Iterable) and not isinstance(numbers, str | Mapping)
    if not several or getattr(numbers, "ndim", None) == 0:
        return dict.fromkeys((step_name(text, step) for step in range(steps)), numbers)
    if len(listed := list(numbers)) != steps:
        raise InputError(
            f"The target {quoted(name)} has {len(listed):,} numbers for {steps:,} steps. Give one number, "
            "or one for each step with None for no limit."
        )
    return {step_name(text, step): number for step, number in enumerate(listed) if number is not None}


@dataclass(frozen=True, eq=False)
class StepColumns:
    """A model's J objectives, followed by T columns for each quantity that is limited by step.

    Amounts `paid` are (..., T + 1, J): undiscounted at each step, and last the discounted final rewards.
    """

    objectives: tuple[str, ...]
    texts: tuple[str, ...]
    rows: Floats  # (quantities, J) divided by the goal's unit, since a step's amount is no total
    fading: Floats  # (T + 1,) what each row of amounts counts in a total

    @classmethod
    def of(
        cls,
        names: Iterable[str],
        objectives: tuple[str, ...],
        criterion: Criterion,
        unit: float,
        simulated: int = 0,
    ) -> "StepColumns":
        """`simulated` steps stand in for a horizon, where there is none. An average is of their last half."""
        rows: dict[str, Floats] = {}
        for name in names:
            if (found := at_step(name, objectives)) is None:
                continue
            if found[1] >= (steps := _horizon(name, criterion)):
                raise InputError(f"{quoted(name)} is past the horizon: steps run from 0 to {steps - 1:,}.")
            if not isinstance(total := parse(in_steps(found[0], objectives), objectives), Total):
                raise InputError(f"Only a sum of objectives can be limited by step, not {quoted(found[0])}.")
            rows[found[0]] = total.row(objectives) / unit
        fading = np.append(criterion.discount ** np.arange(criterion.horizon or simulated), 1.0)
        if criterion.average:
            fading[:-1] = (np.arange(simulated) >= simulated // 2) / max(simulated - simulated // 2, 1)
        return cls(objectives, tuple(rows), np.reshape(list(rows.values()), (-1, len(objectives))), fading)

    @property
    def steps(self) -> int:
        return len(self.fading) - 1

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (
            *self.objectives,
            *(step_name(text, step) for text in self.texts for step in range(self.steps)),
        )

    def weights(self, on_columns: Floats) -> Floats:
        """(T + 1, J) the same weights, on amounts."""
        count = len(self.objectives)
        weights = np.outer(self.fading, on_columns[:count])
        weights[:-1] += on_columns[count:].reshape(len(self.texts), self.steps).T @ self.rows
        return weights

    def totals(self, paid: Floats, absolute: bool = False) -> Floats:
        """(..., columns)."""
        by_step = (np.abs(self.rows) if absolute else self.rows) @ paid[..., :-1, :].swapaxes(-1, -2)
        return np.concatenate(
            [self.fading @ paid, by_step.reshape(*paid.shape[:-2], len(self.texts) * self.steps)], axis=-1
        )
