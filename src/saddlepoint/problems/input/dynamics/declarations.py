"""Checks the declared parts of the state, and the lists of actions and of values of the noise."""

import itertools
import keyword
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.grid_states import GridStates, named_tuple
from saddlepoint.problems.labels import as_label
from saddlepoint.problems.limits import within_limit


def declared_grid(state: Any) -> GridStates:
    """A grid with no states on it yet."""
    if not isinstance(state, Mapping) or not state:
        raise InputError(
            f'state must be a dict of values by name, such as {{"stock": range(41)}}, not {quoted(state)}.'
        )
    values = {name: _part(name, each) for name, each in named(state, "state").items()}
    within_limit("states", math.prod(map(len, values.values())), "The declared parts of the state")
    return GridStates(values, np.zeros(0, np.int32))


def named(parts: Mapping[Any, Any], what: str) -> Mapping[str, Any]:
    for name in parts:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
            raise InputError(f"{quoted(name)} cannot name a part of the {what}: use a word such as in_stock.")
    return parts


def _part(name: str, given: Any) -> Sequence[Any]:
    values = declared_values(given, f"state[{quoted(name)}]", "states")
    if isinstance(values, range) or all(isinstance(each, str) for each in values):
        return values
    if not all(isinstance(each, int | float) and abs(each) < 2**62 for each in values):
        raise InputError(f"The values of state[{quoted(name)}] must be all finite numbers or all text.")
    return tuple(np.array(values).tolist())


def declared_values(given: Any, what: str, limit: str) -> Sequence[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Collection):
        raise InputError(f"{what} must be a range or a list of values, not {quoted(given)}.")
    huge = isinstance(given, range) and max(abs(given.start), abs(given.stop)) >= 2**62
    within_limit(limit, 2**62 if huge else len(given), what)
    values = given if isinstance(given, range) else tuple(map(as_label, given))
    if not values:
        raise InputError(f"{what} is empty.")
    if not isinstance(values, range) and len(set(values)) < len(values):
        raise InputError(f"{what} lists a value twice.")
    return values


def declared_actions(actions: Any) -> Sequence[Any]:
    """A list, or from a dict of lists by name, every combination as a named tuple."""
    if callable(actions):
        raise InputError("actions must list every action. Say which of them a state offers in `allowed`.")
    if not isinstance(actions, Mapping) or not actions:
        return declared_values(actions, "actions", "actions")
    parts = [
        declared_values(each, f"actions[{quoted(name)}]", "actions")
        for name, each in named(actions, "action").items()
    ]
    within_limit("actions", math.prod(map(len, parts)))
    return tuple(map(named_tuple("Action", tuple(actions))._make, itertools.product(*parts)))


def along(values: Sequence[Any], axis: int) -> Any:
    """The values as an array along one of three axes, or if they are tuples, as a tuple of such arrays."""
    first = values[0]
    if all(isinstance(each, tuple) and len(each) == len(first) for each in values):
        columns = [along(column, axis) for column in zip(*values, strict=True)]
        return first._make(columns) if hasattr(first, "_make") else tuple(columns)
    plain = all(isinstance(each, str) for each in values) or all(
        isinstance(each, int | float) for each in values
    )
    array = np.array(values) if plain else np.fromiter(values, object)
    array.flags.writeable = False
    return array.reshape([-1 if each == axis else 1 for each in range(3)])


def picked(arrays: Any, positions: np.ndarray) -> Any:
    """From what `along` gave, the values at `positions`, in their shape."""
    return _mapped(lambda each: each.ravel()[positions], arrays)


def in_floats(arrays: Any) -> Any:
    return _mapped(lambda each: each.astype(np.float64) if each.dtype.kind == "i" else each, arrays)


def _mapped(change: Callable[[np.ndarray], np.ndarray], arrays: Any) -> Any:
    """For an array, or each in nested tuples."""
    if not isinstance(arrays, tuple):
        return change(arrays)
    columns = [_mapped(change, each) for each in arrays]
    return arrays._make(columns) if hasattr(arrays, "_make") else tuple(columns)


def digits(given: np.ndarray, values: Sequence[Any], declared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `given` stands among a part's values, and a mask of those that do not."""
    if given.dtype.kind in "iub" and isinstance(values, range) and values.step == 1:
        position = given.astype(np.int64, copy=False)
        position = position - values.start if values.start else position
        return position, position.view(np.uint64) >= len(values)  # So is a negative number.
    if given.dtype == object:
        given = np.array(given.tolist())
    if (declared.dtype.kind == "U") != (given.dtype.kind == "U") or given.dtype.kind not in "iubfU":
        return np.zeros(given.shape, np.int32), np.ones(given.shape, np.bool_)
    if declared.dtype.kind == "U":
        order = np.argsort(declared)
        position = order.take(np.searchsorted(declared[order], given), mode="clip")
        return position, declared[position] != given
    # A sum such as 0.1 + 0.2 misses its value by rounding.
    if isinstance(values, range):
        steps = (given.astype(np.float64) - values.start) / values.step
        position = np.rint(steps)
        fits = (np.abs(steps - position) <= 1e-9) & (position >= 0) & (position < len(values))
        return position, ~fits
    order = np.argsort(declared)
    rising = declared[order].astype(np.float64)
    position = order[np.searchsorted((rising[1:] + rising[:-1]) / 2, given)]
    slack = 1e-9 * (np.diff(rising).min() if len(rising) > 1 else abs(rising[0]))
    return position, ~(np.abs(declared[position] - given.astype(np.float64)) <= slack)
