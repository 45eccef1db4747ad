"""States with named parts, kept as positions on a grid and made into named tuples only when asked for."""

import math
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

_BATCH = 65_536


@cache
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """A class whose members can go to worker processes, though no module defines it."""
    kind: Any = namedtuple(name, fields, rename=True)  # type: ignore[misc]

    def reduced(label: Any) -> Any:
        return _rebuilt, (name, fields, tuple(label))

    kind.__reduce__ = reduced  # type: ignore[method-assign, assignment]
    return kind


def _rebuilt(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return named_tuple(name, fields)(*values)


class GridStates(Sequence[Any]):
    """`codes` are rising positions in the product of the parts' `values`, with the last part fastest."""

    def __init__(self, values: Mapping[str, Sequence[Any]], codes: np.ndarray) -> None:
        self.values, self.codes = dict(values), codes
        self.shape = tuple(map(len, self.values.values()))
        self.places = [math.prod(self.shape[part + 1 :]) for part in range(len(self.shape))]

    @property
    def kind(self) -> Any:
        return named_tuple("State", tuple(self.values))

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """Each part's declared values."""
        return [
            np.arange(each.start, each.stop, each.step) if isinstance(each, range) else np.array(each)
            for each in self.values.values()
        ]

    @cached_property
    def _digits(self) -> list[Any]:
        return [
            each if isinstance(each, range) else {value: digit for digit, value in enumerate(each)}
            for each in self.values.values()
        ]

    def parts(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        digits = np.unravel_index(codes, self.shape)
        return {name: each[at] for name, each, at in zip(self.values, self.arrays, digits, strict=True)}

    def at(self, code: int) -> Any:
        """The state at any position on the grid."""
        parts = zip(self.values.values(), self.places, strict=True)
        return self.kind._make(each[code // place % len(each)] for each, place in parts)

    def code(self, state: Any) -> int | None:
        """The position on the grid of a tuple, a dict by part, or the value of the only part."""
        if isinstance(state, Mapping):
            state = tuple(state[name] for name in self.values) if state.keys() == self.values.keys() else ()
        state = state if isinstance(state, tuple) else (state,)
        if len(state) != len(self.shape):
            return None
        code = 0
        for value, digits, place in zip(state, self._digits, self.places, strict=True):
            value = value.item() if isinstance(value, np.generic) else value
            try:
                code += place * (digits.index(value) if isinstance(digits, range) else digits[value])
            except (KeyError, TypeError, ValueError):
                return None
        return code

    def find(self, state: Any) -> int | None:
        if (code := self.code(state)) is None:
            return None
        position = int(self.codes.searchsorted(self.codes.dtype.type(code)))
        return position if position < len(self.codes) and self.codes[position] == code else None

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            columns = (each.tolist() for each in self.parts(self.codes[position]).values())
            return tuple(map(self.kind._make, zip(*columns, strict=True)))
        return self.at(int(self.codes[position]))

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), _BATCH):
            yield from self[first : first + _BATCH]

    def __len__(self) -> int:
        return len(self.codes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GridStates) or list(self.values) != list(other.values):
            return False
        return all(map(np.array_equal, [*self.arrays, self.codes], [*other.arrays, other.codes]))
