"""The names of states and actions as strict JSON, and back. Written DRN and UMB files hold them too.

What JSON lacks is an object with one key that begins with "$", such as {"$tuple": [1, 2]}.
"""

import datetime
import enum
import math
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import msgspec
import numpy as np

from saddlepoint.policies.strategy import spans
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.grid_states import GridStates, named_tuple
from saddlepoint.problems.input.dynamics.declarations import declared_grid
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit

# Labels that are saved as text, and how each is read.
_SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "$float": (float, repr, float),
    "$complex": (complex, repr, complex),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
    "$decimal": (Decimal, str, Decimal),
    "$fraction": (Fraction, str, lambda text: Fraction(*map(int, text.split("/")))),
    "$datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "$date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
_COLLECTIONS = {"$tuple": tuple, "$frozenset": frozenset}


class _Grid(msgspec.Struct, forbid_unknown_fields=True):
    parts: dict[str, list[bool | int | float | str]]
    runs: list[int]  # where each run of positions that hold a state begins and ends


class _Names(msgspec.Struct, forbid_unknown_fields=True):
    of: str
    names: list[bool | int | float | str | dict[str, Any] | None] = []
    range: tuple[int, int, int] | None = None
    grid: _Grid | None = None


def encode_labels(labels: Labels) -> dict[str, Any]:
    if isinstance(items := labels.items, range):
        return {"of": labels.what, "range": [items.start, items.stop, items.step]}
    if isinstance(items, GridStates):
        runs = np.setxor1d(items.codes, items.codes + 1, assume_unique=True).tolist()
        return {
            "of": labels.what,
            "grid": {"parts": {name: list(each) for name, each in items.values.items()}, "runs": runs},
        }
    names = list(map(_encode, items))
    texts = [each for each in names if isinstance(each, str)]
    if len(set(texts)) < len(texts):
        raise InputError(f"Two {labels.what}s print alike, and so could not be told apart in a file.")
    return {"of": labels.what, "names": names}


def decode_labels(fields: Any) -> Labels:
    saved = msgspec.convert(fields, _Names)
    if saved.grid is not None:
        grid, runs = declared_grid(saved.grid.parts), np.array(saved.grid.runs)
        if len(runs) % 2 or np.any(np.diff(runs, prepend=-1, append=math.prod(grid.shape) + 1) <= 0):
            raise ValueError("the states are not on their grid")
        return Labels(GridStates(grid.values, spans(runs[::2], runs[1::2]).astype(np.int32)), saved.of)
    if saved.range is None:
        return Labels.checked(map(_decode, saved.names), len(saved.names), saved.of)
    within_limit("states", len(numbers := range(*saved.range)))
    return Labels(numbers, saved.of)


def _encode(label: Any) -> Any:
    if label is None or type(label) in (str, int, bool):
        return label
    if isinstance(label, enum.Enum):
        plain = label.value if isinstance(label, int | str) else str(label)
        return {"$enum": [type(label).__module__, type(label).__qualname__, label.name, plain]}
    if isinstance(label, tuple) and hasattr(label, "_fields"):
        return {"$named": [type(label).__name__, dict(zip(label._fields, map(_encode, label), strict=True))]}
    for tag, collection in _COLLECTIONS.items():
        if isinstance(label, collection):
            return {tag: list(map(_encode, label))}
    if isinstance(label, np.generic):
        return _encode(label.item())
    if isinstance(label, float) and math.isfinite(label):
        return label
    for tag, (kind, spell, _) in _SPELLED.items():
        if isinstance(label, kind):
            return {tag: spell(label)}
    if type(label).__repr__ is object.__repr__ and type(label).__str__ is object.__str__:
        raise InputError(
            f"The label {quoted(label)} cannot be saved. Give its class a __repr__, or use tuples."
        )
    return str(label)  # A policy still knows a label of a user's own class by its text.


def _decode(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    [(tag, content)] = saved.items()
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](map(_decode, content))
    if tag in _SPELLED:
        return _SPELLED[tag][2](content)
    if tag == "$named":
        name, parts = msgspec.convert(content, tuple[str, dict[str, Any]])
        return named_tuple(name, tuple(parts))._make(map(_decode, parts.values()))
    if tag == "$enum":
        return _member(*content)
    raise ValueError(f"{quoted(tag)} is not a kind of label")


def _member(module: str, qualified_name: str, name: str, plain: Any) -> Any:
    """A member of an enum that the program has already defined, else its plain value. Nothing is imported."""
    parts = qualified_name.split(".")
    kind = reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part), parts, sys.modules.get(module)
    )
    return kind.__members__.get(name, plain) if isinstance(kind, enum.EnumType) else plain
