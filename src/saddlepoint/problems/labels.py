"""Users' own names for states and actions, and the numbers that stand for them inside."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.grid_states import GridStates

if TYPE_CHECKING:
    import polars as pl

TRUTHS = {"true": True, "false": False}
# Not "007", which is a code, nor "1,200", which may be either of two numbers.
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?")


def as_label(value: Any) -> Hashable:
    """A raw observation as a hashable value: arrays and lists become tuples, a dict its sorted items."""
    if type(value) in (int, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list) or type(value) is tuple:
        return tuple(map(as_label, value))
    if isinstance(value, Mapping):
        return tuple((key, as_label(value[key])) for key in sorted(value, key=str))
    return value


def as_meant(names: list[Any]) -> list[Any]:
    """Whole numbers in place of their text, because an environment needs action 2, not "2"."""
    numbers = all(isinstance(name, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return list(map(int if numbers else as_label, names))


def in_numeric_order(names: list[Any], columns: list[np.ndarray]) -> tuple[list[Any], list[np.ndarray]]:
    """Sorts names that are all whole numbers, so that row 3 of an array belongs to state 3."""
    try:
        order = np.argsort(np.fromiter(names, np.int64), kind="stable")
    except (TypeError, ValueError, OverflowError):
        return names, columns
    if np.all(order[1:] > order[:-1]):
        return names, columns
    position = np.argsort(order).astype(np.int32)
    return [names[each] for each in order.tolist()], [position[column] for column in columns]


def name_key(name: str) -> str:
    """What a header or objective is matched by: "Next State" and "next_state" are the same."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def look_alikes(names: Iterable[Any]) -> Iterator[tuple[int, int]]:
    """The positions of two names that differ only as a slip would: in case, width or a full stop."""

    def plain(part: Any) -> Any:
        return unicodedata.normalize("NFKC", part).casefold().rstrip(".") if isinstance(part, str) else part

    seen: dict[Any, int] = {}
    for position, name in enumerate(names):
        if isinstance(name, str | tuple):
            other = seen.setdefault(
                plain(name) if isinstance(name, str) else tuple(map(plain, name)), position
            )
            if other != position:
                yield other, position


def matching(name: str, names: Collection[str]) -> str | None:
    """`name` if it is among `names`, else the only one with its key, else None."""
    alike = [name] if name in names else [each for each in names if name_key(each) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


class Labels(Sequence[Any]):
    """Distinct labels in order. A `range` or a grid is kept as it is, so its labels take no memory."""

    def __init__(self, labels: Iterable[Hashable], what: str) -> None:
        self.what = what
        self.items: Sequence[Any] = labels if isinstance(labels, range | GridStates) else tuple(labels)

    @classmethod
    def checked(cls, names: Iterable[Any] | None, count: int, what: str) -> "Labels":
        """`count` labels from a user's names, or the numbers from 0 if there are none."""
        if names is None:
            return cls(range(count), what)
        labels = names if isinstance(names, Labels) else cls(map(as_label, names), what)
        if len(labels) != count:
            raise InputError(f"There are {count:,} {what}s but {len(labels):,} {what} names.")
        for label in () if labels is names else labels:
            if type(label) not in (int, str) and not isinstance(label, Hashable):
                raise InputError(f"The {what} name {quoted(label)} is not hashable: use text or a tuple.")
        if labels is not names and len(labels._positions) != count:
            repeated = Counter(labels.items).most_common(1)[0][0]
            raise InputError(f"The {what} name {quoted(repeated)} is given twice.")
        return labels

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self.items, range(len(self.items)), strict=True))

    @cached_property
    def _positions_by_text(self) -> dict[str, int]:
        named = {str(tuple(label)): at for at, label in enumerate(self.items) if hasattr(label, "_fields")}
        return named | {str(label): position for position, label in enumerate(self.items)}

    @cached_property
    def _fields(self) -> tuple[str, ...]:
        """The names of the parts, if the first label has any."""
        return getattr(self.items[0], "_fields", ()) if len(self.items) else ()

    def find(self, label: Any) -> int | None:
        """The position of a label or raw observation, else of the label that prints the same, else None.

        A label with parts is also found by their values, as they are typed: "3,worn", or 3 for a single part.
        A number finds a file's name for it, such as "1.50", if there is only one.
        """
        position = self._find(label)
        if position is None and isinstance(label, str | int | float) and self._example:
            parts = _typed_parts(label, self._example)
            return None if parts is None else self._find(parts)
        return position

    @cached_property
    def _example(self) -> tuple[Any, ...]:
        """A label that has parts. A start or an end may be listed before it."""
        return next((each for each in self.items[:3] if isinstance(each, tuple)), ())

    def _find(self, label: Any) -> int | None:
        if self._fields and getattr(label, "_fields", None) != self._fields:
            parts = label._asdict() if hasattr(label, "_asdict") else label
            if isinstance(parts, Mapping):  # Parts go by name, whatever their order.
                names = [matching(field, list(map(str, parts))) for field in self._fields]
                if None not in names and len(names) == len(parts):
                    label = tuple(parts[name] for name in names)
                elif isinstance(self.items, GridStates):
                    return None
        if isinstance(self.items, GridStates):
            found_at = self.items.find(as_label(label))
            if found_at is not None or not isinstance(label, str):
                return found_at
            return self._positions_by_text.get(label) if label.startswith(("(", "State(")) else None
        label = as_label(label)
        if isinstance(self.items, range):
            number = int(label) if isinstance(label, str) and _is_integer(label) else label
            found = isinstance(number, int | float) and number % 1 == 0 and int(number) in self.items
            return self.items.index(int(number)) if found else None
        position = self._positions.get(label) if isinstance(label, Hashable) else None
        if position is None:
            position = self._positions_by_text.get(str(label))
        return self._by_value(label) if position is None and isinstance(label, Hashable) else position

    def _by_value(self, label: Any) -> int | None:
        parts, key = _parts(label), _values(label)
        texts = self._has_text or any(isinstance(part, str) for part in parts)
        if not texts or not any(isinstance(each, int | float) for each in key):
            return None
        # Two texts that differ in more than a decimal comma are two names, whatever number they spell.
        found = [
            at
            for at in self._positions_by_value.get(key, ())
            if not any(
                isinstance(one, str) and isinstance(other, str) and other not in (one, one.replace(",", "."))
                for one, other in zip(parts, _parts(self.items[at]), strict=True)
            )
        ]
        return found[0] if len(found) == 1 else None

    def spelled(self) -> Iterator[tuple[Any, Any]]:
        """Each label with text that spells a number or a truth, after the value by which it is found."""
        for key, (at, *others) in self._positions_by_value.items() if self._has_text else ():
            if not others and key != _parts(label := self.items[at]):
                yield key if isinstance(label, tuple) else key[0], label

    @cached_property
    def _has_text(self) -> bool:
        return any(isinstance(part, str) for label in self.items for part in _parts(label))

    @cached_property
    def _positions_by_value(self) -> dict[tuple[Any, ...], list[int]]:
        positions: dict[tuple[Any, ...], list[int]] = {}
        for at, label in enumerate(self.items):
            positions.setdefault(_values(label), []).append(at)
        return positions

    def index(self, label: Any) -> int:  # type: ignore[override]
        """Like `find`, but a missing label is an `InputError` that suggests the nearest one."""
        position = self.find(label)
        if position is None:
            raise unknown(self.what, label, self.items)
        return position

    def positions_of(self, others: "Labels") -> np.ndarray:
        """Where each of `others` stands among these labels, or -1."""
        if others == self:
            return np.arange(len(self))
        return np.array([-1 if (found := self.find(label)) is None else found for label in others])

    def missed_by(self, others: "Labels") -> list[int]:
        """The positions that none of `others` finds."""
        return np.setdiff1d(np.arange(len(self)), self.positions_of(others)).tolist()

    def column(self) -> "pl.Series":
        """For a table: whole numbers stay numbers, and every other label becomes its text."""
        import polars as pl

        if isinstance(grid := self.items, GridStates):
            digits = zip(grid.values.items(), np.unravel_index(grid.codes, grid.shape), strict=True)
            texts = [pl.Series([f"{name}={each!r}" for each in values])[at] for (name, values), at in digits]
            return pl.select(
                pl.format("State({})", pl.concat_str(texts, separator=", ")).alias("")
            ).to_series()
        whole = isinstance(self.items, range) or all(
            type(label) is int and abs(label) < 2**63 for label in self
        )
        return pl.Series(self.items if whole else [str(label) for label in self])

    def __contains__(self, label: Any) -> bool:
        return self.find(label) is not None

    def __getitem__(self, position: Any) -> Any:
        return self.items[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and self._fields and other._fields not in ((), self._fields):
            return False
        items = other.items if isinstance(other, Labels) else other
        return isinstance(items, Sequence) and (self.items == items or tuple(self.items) == tuple(items))

    def __repr__(self) -> str:
        return f"{len(self):,} {self.what}s: " + ", ".join(map(quoted, self[:8])) + ", ..." * (len(self) > 8)


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def _values(label: Any) -> tuple[Any, ...]:
    return tuple(spelled_by(part) if isinstance(part, str) else part for part in _parts(label))


def spelled_by(text: str) -> Any:
    """The number or truth that a text plainly spells, or else the text."""
    if _NUMERAL.fullmatch(text):
        return int(text) if _is_integer(text) else float(text.replace(",", "."))
    return TRUTHS.get(text.lower(), text)


def _typed_parts(typed: str | float, example: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The values between commas, each of the kind that `example` has there."""
    if not isinstance(typed, str):
        return (typed,) if len(example) == 1 else None

    def value(text: str, like: Any) -> Any:
        if isinstance(like, bool):
            return ["false", "true"].index(text.lower()) == 1
        return text if not isinstance(like, int | float) else int(text) if _is_integer(text) else float(text)

    try:
        texts = typed.split(",") if len(example) > 1 else [typed]
        return tuple(value(text.strip(), like) for text, like in zip(texts, example, strict=True))
    except ValueError:
        return None


def _is_integer(text: str) -> bool:
    return text.isascii() and len(text) < 20 and text.removeprefix("-").isdigit() and str(int(text)) == text
