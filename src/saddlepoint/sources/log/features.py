"""States as columns of numbers and categories."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.policies.segments import BLANKS, number_in
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.labels import Labels

_EXACT = 2**53  # the whole numbers up to which a float holds each
_MANY_NUMBERS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """N states. A column holds numbers, with NaN for a missing one, or text."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Features":
        return cls(pl.DataFrame([_typed(column) for column in frame]))

    @classmethod
    def of_labels(cls, states: Labels, names: tuple[str, ...]) -> "Features":
        parts = zip(*states, strict=True) if len(names) > 1 else [states] * len(names)
        columns = (pl.Series(name, list(map(str, part))) for name, part in zip(names, parts, strict=True))
        return cls.of(pl.DataFrame(list(columns)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    @property
    def has_decimals(self) -> bool:
        return any(kind.is_float() for kind in self.frame.dtypes)

    def is_text(self, column: int) -> bool:
        return self.frame.dtypes[column] == pl.String

    def numbers(self, column: int) -> Floats:
        return self.frame.to_series(column).cast(pl.Float64).to_numpy()

    def are(self, column: int, rows: np.ndarray, category: str) -> Mask:
        """Which `rows` hold a category, which may come from a log in which this column was text."""
        cells = self.frame.to_series(column).gather(rows)
        if self.is_text(column) or (number := number_in(category)) is None or abs(number) > _EXACT:
            return (cells.cast(pl.String) == category).fill_null(False).to_numpy()
        return np.isclose(cells.cast(pl.Float64).to_numpy(), number, rtol=0, atol=0, equal_nan=True)

    @cached_property
    def spoiled(self) -> tuple[str, ...]:
        """A sentence for each column that a few stray cells keep from being numbers."""
        return tuple(
            f"The column {quoted(cells.name)} holds numbers, but also {quoted(stray)}, so its cells count as "
            "categories and are never compared with a threshold. If it is a measurement, correct or empty "
            "such cells."
            for cells in self.frame
            if cells.dtype == pl.String and (stray := _stray(cells))
        )

    def states(self) -> Iterator[Any]:
        """As a policy is given them: a tuple, or the value of the only column."""
        return iter(self.frame.to_series()) if self.frame.width == 1 else self.frame.iter_rows()


def _typed(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64) if cells.dtype.is_decimal() else cells
    if cells.dtype.is_nested() or cells.dtype.is_temporal():
        cells = pl.Series(
            cells.name, [None if each is None else str(each) for each in cells.to_list()], pl.String
        )
    text = cells.cast(pl.String)
    read = _read(text)
    if read is None:
        text = text.str.strip_chars()
        given = without_blanks(text)
        read = _read(given) if given.count() else None
    # Digits that a float cannot hold are a name.
    if read is None or text.filter(read.cast(pl.Float64).abs() > _EXACT).str.contains(r"^[+-]?\d+$").any():
        return text.fill_null("")
    return read


def without_blanks(text: pl.Series) -> pl.Series:
    return text.set(text.is_in(BLANKS).fill_null(False), None)


def _stray(text: pl.Series) -> str | None:
    """The first cell that is no number, if there are many numbers and few such cells."""
    if not _numeric(text.gather_every(len(text) // 1000 + 1)).any():
        return None
    used = without_blanks(text.unique(maintain_order=True)).drop_nulls()
    strays = used.filter(~_numeric(used))
    return strays[0] if 0 < len(strays) <= (len(used) - _MANY_NUMBERS) / 5 else None


def _numeric(text: pl.Series) -> pl.Series:
    return text.str.contains(r"^[+-]?\d*[.,]?\d+([eE][+-]?\d+)?$")


def _read(text: pl.Series) -> pl.Series | None:
    """As whole numbers, numbers or truths, if every cell is one. The first few mostly show if not."""
    readings: tuple[Callable[[pl.Series], pl.Series], ...] = (
        lambda rows: rows.cast(pl.Int64, strict=False),
        lambda rows: rows.cast(pl.Float64, strict=False),
        lambda rows: rows.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None),
    )
    for reading in readings:
        if reading(text.head(100)).null_count() == text.head(100).null_count():
            read = reading(text)
            if read.null_count() == text.null_count():
                return read
    return None
