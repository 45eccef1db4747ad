"""Checks what was loaded from a file against the annotations and invariants of its type."""

import enum
import types
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.input.rows import SUM_TOLERANCE
from saddlepoint.problems.labels import matching
from saddlepoint.results.result import Result, Values


def built(kind: type, fields: dict[str, Any]) -> Any:
    """The dataclass `kind` from `fields`, or a `ValueError` or `TypeError` that says which is wrong."""
    hints = _hints(kind)
    for name, value in fields.items():
        if name not in hints:
            raise ValueError(f"a {kind.__name__} has no field {name!r}")
        if isinstance(hints[name], enum.EnumType):
            fields[name] = value = hints[name](value)
        if not _conforms(value, hints[name]):
            raise ValueError(f"the field {name!r} of a {kind.__name__} holds the wrong kind of value")
    if kind is Result:
        fields["values"] = Values(fields["values"])
    made = kind(**fields)
    if isinstance(made, TablePolicy) and not _is_table(made):
        raise ValueError("the policy's arrays do not make a table of probabilities")
    if isinstance(made, Result) and not _is_coherent(made):
        raise ValueError("the result's fields do not belong together")
    return made


@cache
def _hints(kind: type) -> dict[str, Any]:
    deferred = dict.fromkeys(("state_values", "q_values") if kind is Result else (), Floats | None)
    return typing.get_type_hints(kind) | deferred


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if hasattr(origin, "__value__"):  # Newer NumPy makes NDArray an alias.
        origin = np.ndarray
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(value, each) for each in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if origin is np.ndarray:
        (scalar,) = get_args(arguments[-1]) or arguments[-1:]
        return isinstance(value, np.ndarray) and (scalar is Any or np.issubdtype(value.dtype, scalar))
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(all(map(_conforms, item, arguments)) for item in value.items())
    if origin is tuple and arguments[-1] is not Ellipsis:
        return (
            isinstance(value, tuple)
            and len(value) == len(arguments)
            and all(map(_conforms, value, arguments))
        )
    if origin in (tuple, list, Sequence):
        return isinstance(value, origin) and all(_conforms(each, arguments[0]) for each in value)
    if hint is float:
        return type(value) is float or (type(value) is int and abs(value) < 1e308)
    return hint is Any or isinstance(value, hint)


def _is_table(policy: TablePolicy) -> bool:
    """Compiled code trusts these, and does not check its indices."""
    first, action, probability = policy.first_entry, policy.action, policy.probability
    return bool(
        (policy.horizon is None or policy.horizon > 0)
        and policy.terminal.shape == (len(policy.states),)
        and first.shape == (len(policy.states) * (policy.horizon or 1) + 1,)
        and action.shape == probability.shape == (first[-1],)
        and first[0] == 0
        and np.all(first[1:] > first[:-1])
        and np.all((action >= 0) & (action < len(policy.actions)))
        and 0 <= (policy.unseen_action or 0) < len(policy.actions)
        and np.all((probability >= 0) & (probability <= 1 + SUM_TOLERANCE))
        and np.all(np.abs(np.add.reduceat(probability, first[:-1]) - 1) <= SUM_TOLERANCE)
    )


def _is_coherent(result: Result) -> bool:
    """Whether every target that the result speaks of is in its goal, and has a value."""
    objective = result.goal.objective
    keys = {target.key for target in result.goal.targets}
    for target in result.goal.targets:
        target.parts(list(result.values))
    return (
        keys >= {*result.prices, *result.conflict}
        and (not result.values or not objective or matching(objective, result.values) is not None)
        and (result.intervals is None or result.intervals.keys() == result.values.keys())
    )
