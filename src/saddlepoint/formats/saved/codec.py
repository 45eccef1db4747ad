"""Results and their parts as strict JSON, and back. Only the types listed here are ever built from a file.

What JSON lacks is an object with one key that begins with "$", such as {"$tuple": [1, 2]}.
"""

import base64
import dataclasses
import datetime
import enum
import math
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from saddlepoint.formats.saved.conformance import built
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.results.result import Status

# Each dataclass that may be saved, and its module. The names are part of the file format.
SAVED_TYPES = {
    "Result": "results.result",
    "Certificate": "results.result",
    "CurvePoint": "results.result",
    "Criterion": "problems.criterion",
    "Goal": "problems.goal",
    "Target": "problems.goal",
    "TablePolicy": "policies.policy",
    "Equilibrium": "results.equilibrium",
    "MixturePolicy": "policies.mixture",
    "GridPolicy": "policies.continuous",
    "TreePolicy": "policies.continuous",
    "Signature": "policies.continuous",
    "Grid": "policies.grid",
    "Transitions": "sources.fitted.transitions",
    "Frontier": "results.frontier",
    "Sweep": "results.sweep",
    "StateActionIndex": "problems.state_action_index",
    "Experience": "sources.simulator.experience",
    "Counts": "sources.simulator.experience",
    "QTables": "td.q_tables",
    "Tally": "multiagent.learned_equilibrium",
    "GameExperience": "multiagent.learned_equilibrium",
    "LearnedEquilibrium": "multiagent.learned_equilibrium",
}
_NEVER_SAVED = {"found"}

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
_COLLECTIONS = {"$tuple": tuple, "$frozenset": frozenset, "$list": list}
_ARRAY_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}
_LONGEST_LISTED = 10_000  # A longer array is kept as bytes, which is tens of times faster.


class Encoder:
    """`labels` collects each set of names once, however many policies share it."""

    def __init__(self) -> None:
        self.labels: list[Any] = []
        self._seen: list[Labels] = []

    def encode(self, value: Any, in_label: bool = False) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if isinstance(value, Status):
            return value.value
        if isinstance(value, enum.Enum):
            plain = value.value if isinstance(value, int | str) else str(value)
            return {"$enum": [type(value).__module__, type(value).__qualname__, value.name, plain]}
        if isinstance(value, np.generic):
            return self.encode(value.item(), in_label)
        if isinstance(value, float) and math.isfinite(value):
            return value
        for tag, (kind, spell, _) in _SPELLED.items():
            if isinstance(value, kind):
                return {tag: spell(value)}
        if isinstance(value, list):
            return [self.encode(each, in_label) for each in value]
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                return {tag: [self.encode(each, in_label) for each in value]}
        return _text_of(value) if in_label else self._encode_part(value)

    def _encode_part(self, value: Any) -> Any:
        name = type(value).__name__
        if isinstance(value, np.ndarray) and value.dtype.name in _ARRAY_TYPES:
            return {"$array": _encode_array(value)}
        if isinstance(value, Labels):
            return {"$labels": self._position(value)}
        if isinstance(value, np.ndarray) and value.dtype == object:  # Exact strategies hold fractions.
            return {"$objects": self.encode(value.tolist())}
        if isinstance(value, Mapping):
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: self.encode(each) for key, each in value.items()}
            return {"$dict": [[self.encode(key, True), self.encode(each)] for key, each in value.items()]}
        if type(value).__module__ != f"saddlepoint.{SAVED_TYPES.get(name)}":
            raise InputError(
                f"A {name} cannot be saved: a file holds only data. "
                "If it comes from your own learner, save its models with that learner's library."
            )
        fields = (each.name for each in dataclasses.fields(value) if each.init)
        saved = {field: self.encode(getattr(value, field)) for field in fields if field not in _NEVER_SAVED}
        return {"$type": name, **saved}

    def _position(self, labels: Labels) -> int:
        for position, seen in enumerate(self._seen):
            if seen is labels:
                return position
        items = labels.items
        if isinstance(items, range):
            names: dict[str, Any] = {"range": [items.start, items.stop, items.step]}
        else:
            names = {"names": [self.encode(each, True) for each in items]}
            texts = [each for each in names["names"] if isinstance(each, str)]
            if len(set(texts)) < len(texts):
                raise InputError(f"Two {labels.what}s print alike, and so could not be told apart in a file.")
        self._seen.append(labels)
        self.labels.append({"of": labels.what, **names})
        return len(self._seen) - 1


def _text_of(label: Any) -> str:
    """A label of a user's own class is kept as its text, by which a policy still knows it."""
    if type(label).__repr__ is object.__repr__ and type(label).__str__ is object.__str__:
        raise InputError(
            f"The label {quoted(label)} cannot be saved. Give its class a __repr__, or use tuples."
        )
    return str(label)


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    saved: dict[str, Any] = {"type": array.dtype.name, "shape": array.shape}
    if array.size > _LONGEST_LISTED:
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        return saved | {"base64": base64.b64encode(data).decode()}
    return saved | {
        "values": [each if math.isfinite(each) else repr(each) for each in array.ravel().tolist()]
    }


class Decoder:
    """Undoes `Encoder`. On a damaged file it raises whichever built-in error comes first."""

    def __init__(self, labels: list[Any]) -> None:
        self._labels: dict[int, Labels] = {}
        for saved in labels:
            what = str(saved["of"])
            if "range" in saved:
                numbers = range(*saved["range"])
                within_limit("states", len(numbers))
                self._labels[len(self._labels)] = Labels(numbers, what)
            else:
                names = saved["names"]
                self._labels[len(self._labels)] = Labels.checked(map(self.decode, names), len(names), what)

    def decode(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return list(map(self.decode, saved))
        if not isinstance(saved, dict):
            return saved
        if "$type" in saved:
            if (name := saved["$type"]) not in SAVED_TYPES:
                raise ValueError(f"{quoted(name)} is not a type that saddlepoint saves")
            kind = getattr(import_module(f"saddlepoint.{SAVED_TYPES[name]}"), name)
            fields = saved.keys() - {"$type", *_NEVER_SAVED}
            return built(kind, {field: self.decode(saved[field]) for field in fields})
        if not any(key.startswith("$") for key in saved):
            return {key: self.decode(each) for key, each in saved.items()}
        [(tag, content)] = saved.items()
        if tag in _SPELLED:
            return _SPELLED[tag][2](content)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.decode, content))
        match tag:
            case "$array":
                return _decode_array(content)
            case "$objects":
                return np.array(self.decode(content), dtype=object)
            case "$labels":
                return self._labels[content]
            case "$dict":
                return {self.decode(key): self.decode(each) for key, each in content}
            case "$enum":
                return _member(*content)
        raise ValueError(f"{quoted(tag)} is not part of the format")


def _decode_array(saved: dict[str, Any]) -> np.ndarray:
    if saved["type"] not in _ARRAY_TYPES:
        raise ValueError(f"an array cannot hold {quoted(saved['type'])}")
    kind = np.dtype(saved["type"])
    if "base64" in saved:
        data = base64.b64decode(saved["base64"], validate=True)
        return np.frombuffer(data, kind.newbyteorder("<")).astype(kind).reshape(saved["shape"])
    with np.errstate(over="raise"):
        return np.fromiter(saved["values"], kind).reshape(saved["shape"])


def _member(module: str, qualified_name: str, name: str, plain: Any) -> Any:
    """A member of an enum that the program has already defined, else its plain value. Nothing is imported."""
    parts = qualified_name.split(".")
    kind = reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part), parts, sys.modules.get(module)
    )
    return kind.__members__.get(name, plain) if isinstance(kind, enum.EnumType) else plain
