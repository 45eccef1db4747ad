"""The parts of states: the fields of tuples, or the whole numbers in names such as "stock 5, wear 2"."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from saddlepoint.problems.grid_states import GridStates
from saddlepoint.problems.labels import Labels, name_key

_NUMBER = r"-?[0-9]{1,9}"


def state_parts(states: Iterable[Any]) -> dict[str, np.ndarray]:
    """(S,) for each part, by its name, or as "state[0]" where it has none. Empty if there are no parts."""
    items = states.items if isinstance(states, Labels) else list(states)
    if isinstance(items, range):
        return {"state": np.arange(items.start, items.stop, items.step)}
    if named := named_parts(items):
        return named
    if items and all(isinstance(each, tuple) and len(each) == len(items[0]) for each in items):
        return {f"state[{part}]": _column(each) for part, each in enumerate(zip(*items, strict=True))}
    if items and all(isinstance(each, int | float) for each in items):
        return {"state": np.array(items)}
    return coordinates(items)


def named_parts(states: Any) -> dict[str, np.ndarray]:
    """(S,) for each field, if all states are named tuples with the same fields."""
    items = states.items if isinstance(states, Labels) else states
    if isinstance(items, GridStates):
        return items.parts(items.codes)
    fields = getattr(items[0], "_fields", None) if len(items) else None
    if not fields or any(getattr(each, "_fields", None) != fields for each in items):
        return {}
    return dict(zip(fields, map(_column, zip(*items, strict=True)), strict=True))


def part_columns(states: Labels, taken: Iterable[str]) -> dict[str, np.ndarray]:
    """`named_parts` by header: the part's name, or "state.name" if another column has `taken` it."""
    keys = {name_key(each) for each in ("state", "action", "probability", "step", "member", "share", *taken)}
    parts = named_parts(states)
    return {f"state.{name}" if name_key(name) in keys else name: each for name, each in parts.items()}


def _column(values: tuple[Any, ...]) -> np.ndarray:
    """Numbers stay numbers, and anything else becomes its text."""
    numbers = all(isinstance(each, int | float | np.number | np.bool_) for each in values)
    if numbers and (column := np.array(values)).dtype != object:
        return column
    return np.array([str(each) for each in values])


def coordinates(states: Iterable[Any]) -> dict[str, np.ndarray]:
    """Each number in the names, by the word before it. Empty unless the names differ in numbers alone."""
    import polars as pl

    names = pl.Series([str(state) for state in states], dtype=pl.String)
    patterns = names.str.replace_all(_NUMBER, "\0")
    if patterns.n_unique() != 1 or names.str.contains("\0|[0-9][.e0-9][0-9]{8}|[0-9][.][0-9]").any():
        return {}
    words = [part.strip(" ,;:=()[]_").rpartition("(")[2] for part in patterns[0].split("\0")[:-1]]
    if not all(words) or len(set(words)) < len(words):
        words = ["state"] if len(words) == 1 else [f"state[{part}]" for part in range(len(words))]
    numbers = names.str.extract_all(_NUMBER).cast(pl.List(pl.Int64))
    return {word: numbers.list.get(part).to_numpy() for part, word in enumerate(words)}
