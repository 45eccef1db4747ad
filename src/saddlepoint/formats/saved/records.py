"""What the schema is made of, and the way from objects to records and back."""

import fractions
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np

from saddlepoint.formats.saved.invariants import checked
from saddlepoint.problems import labels
from saddlepoint.problems.errors import InputError

Whole = Annotated[int, msgspec.Meta(ge=0)]
Unbounded = Literal["inf", "-inf", "nan"]

_LONGEST_LISTED = 10_000  # A longer array is kept as bytes, which is tens of times faster.
_RECORDS: dict[type, type["Record"]] = {}


class Record(msgspec.Struct, tag=True, forbid_unknown_fields=True, omit_defaults=True):
    """A JSON object whose "type" is the name of its class here.

    Each field is read from the attribute of that name, and passed back as that keyword. Where the class
    that it `holds` differs from the file, a record overrides `fields_of` and `build`.
    """

    holds: ClassVar[type]

    def __init_subclass__(cls) -> None:
        if "holds" in vars(cls):
            _RECORDS[cls.holds] = cls

    @classmethod
    def fields_of(cls, value: Any) -> dict[str, Any]:
        return {name: getattr(value, name) for name in cls.__struct_fields__}

    def build(self, **fields: Any) -> Any:
        """The object, from fields that are already built. It raises if they do not fit each other."""
        return self.holds(**fields)


class Labels(Record):
    position: Whole  # in the file's "labels", where each set of names is kept once


class NonFinite(Record):
    text: Unbounded

    def build(self, **fields: Any) -> float:
        return float(self.text)


class Fraction(Record):
    holds = fractions.Fraction
    numerator: int
    denominator: int


Number = float | NonFinite


class Array(Record):
    """Its "type" is NumPy's. It has `values`, or little-endian bytes in `base64`, both in C order."""

    shape: tuple[Whole, ...]
    values: list[Any] = []
    base64: bytes | None = None

    def array(self) -> np.ndarray:
        kind = np.dtype(str(self.__struct_config__.tag))
        if self.base64 is not None:
            return np.frombuffer(self.base64, kind.newbyteorder("<")).astype(kind).reshape(self.shape)
        return np.fromiter(self.values, kind).reshape(self.shape)


class Floats(Array, tag="float64"):
    values: list[float | Unbounded] = []


class Indices(Array, tag="int32"):
    values: list[int] = []


class Integers(Array, tag="int64"):
    values: list[int] = []


class Mask(Array, tag="bool"):
    values: list[bool] = []


class Fractions(Record):
    values: list[int | Fraction]

    def build(self, **fields: Any) -> np.ndarray:
        return np.array(fields["values"], dtype=object)


_ARRAYS: dict[Any, type[Array]] = {
    kind.__struct_config__.tag: kind for kind in (Floats, Indices, Integers, Mask)
}


def recorded(value: Any, names: list[labels.Labels]) -> Any:
    """`value` as records, lists, dicts and plain values. Each set of names is added to `names` once."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return NonFinite(repr(value))  # type: ignore[arg-type]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, labels.Labels):
        position = next((at for at, each in enumerate(names) if each is value), len(names))
        names[position : position + 1] = [value]
        return Labels(position)
    if isinstance(value, list | tuple):
        return [recorded(each, names) for each in value]
    if isinstance(value, Mapping):
        return {key: recorded(each, names) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return Fractions(recorded(value.tolist(), names))
    if isinstance(value, np.ndarray) and (array := _ARRAYS.get(value.dtype.name)):
        if value.size > _LONGEST_LISTED:
            return array(
                value.shape, base64=value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
            )
        return array(value.shape, [x if math.isfinite(x) else repr(x) for x in value.ravel().tolist()])
    if (record := _RECORDS.get(type(value))) is None:
        raise InputError(
            f"A {type(value).__name__} cannot be saved: a file holds only data. "
            "If it comes from your own learner, save its models with that learner's library."
        )
    return record(**recorded(record.fields_of(value), names))


def built(saved: Any, names: list[labels.Labels]) -> Any:
    """Undoes `recorded`. Only a class that some record `holds` is ever built."""
    if isinstance(saved, Array):
        return saved.array()
    if isinstance(saved, Labels):
        return names[saved.position]
    if isinstance(saved, Record):
        return checked(saved.build(**built(msgspec.structs.asdict(saved), names)))
    if isinstance(saved, list | tuple):
        return type(saved)(built(each, names) for each in saved)
    if isinstance(saved, dict):
        return {key: built(each, names) for key, each in saved.items()}
    return saved
