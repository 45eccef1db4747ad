"""The forms that a user can ask for."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from saddlepoint.problems.errors import InputError, finite_number, quoted, whole_number

MOST_LEAVES = 64
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Tree:
    """A decision tree of at most so many leaves, on the parts of the state and under a horizon, the step.

    It may split on `sums` and differences of parts. If the actions are numbers, leaves may be `formulas`.
    """

    leaves: int = 8
    sums: bool = True
    formulas: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "leaves", whole_number(self.leaves, "A tree's leaves"))
        if self.leaves > MOST_LEAVES:
            raise InputError(
                f"{self.leaves:,} leaves are past the limit of {MOST_LEAVES}. Ask for fewer, or for "
                'form="deterministic".'
            )


class Rule:
    """The family `function(state, **parameters)`, which returns an action.

    Each parameter is a list or range of values, or a tuple `(low, high)` for any real number between.
    Under a horizon, a function with an argument `step` is told the step, counted from 0.
    """

    def __init__(self, function: Callable[..., Any], /, **parameters: Any) -> None:
        if not callable(function):
            raise InputError(f"A Rule needs a function of the state and parameters, not {quoted(function)}.")
        self.function, self.names = function, tuple(parameters)
        self.name = str(getattr(function, "__name__", "rule")).replace("<lambda>", "rule")
        self.listed: dict[str, list[Any]] = {}
        self.spans: dict[str, tuple[float, float]] = {}
        for name, values in parameters.items():
            if isinstance(values, tuple):
                self.spans[name] = _span(name, values)
            else:
                self.listed[name] = _listed(name, values)

    def __repr__(self) -> str:
        return f"Rule({', '.join([self.name, *self.names])})"


def _span(name: str, values: tuple[Any, ...]) -> tuple[float, float]:
    what = f"In the rule's parameter {quoted(name)}, a tuple is (low, high), and choices go in a list"
    if len(values) != 2:
        raise InputError(f"{what}. It has {len(values)} entries.")
    low, high = (finite_number(each, f"{what}. Each end") for each in values)
    if low > high:
        raise InputError(f"{what}. But {low:g} is above {high:g}.")
    return low, high


def _listed(name: str, values: Any) -> list[Any]:
    what = f"The rule's parameter {quoted(name)}"
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, a range or (low, high), not {quoted(values)}.")
    listed = [
        each.item() if isinstance(each, np.generic) else each
        for each, _ in zip(values, range(_MOST_VALUES + 1), strict=False)
    ]
    if not 0 < len(listed) <= _MOST_VALUES:
        raise InputError(
            f"{what} must have from 1 to {_MOST_VALUES:,} values. For any number, give (low, high)."
        )
    return listed


Form = Literal["deterministic"] | Tree | Rule


def checked_form(form: Any) -> Form:
    if isinstance(form, Tree | Rule) or (isinstance(form, str) and form == "deterministic"):
        return form  # type: ignore[return-value]
    hint = " For a function of the state, give Rule(function)." * inspect.isfunction(form)
    raise InputError(
        f'form must be "deterministic", Tree(leaves=...) or Rule(...), not {quoted(form)}.{hint}'
    )
