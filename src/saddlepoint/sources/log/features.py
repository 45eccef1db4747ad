"""States as columns of numbers and categories."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.policies.segments import BLANKS, is_category
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import TRUTHS, Labels

_EXACT = 2**53  # the whole numbers up to which a float holds each
_MANY_NUMBERS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """N states. A column holds numbers, with NaN for a missing one, or text."""

    frame: pl.DataFrame
    # The text of the columns that were read as numbers. A policy from another log may know it as names.
    written: dict[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pl.DataFrame, written: Iterable[pl.Series]) -> "Features":
        typed = pl.DataFrame([_typed(column) for column in frame])
        return cls(
            typed,
            {
                cells.name: cells
                for cells in written
                if cells.dtype in (pl.String, pl.Categorical, pl.Enum)
                and typed[cells.name].dtype != pl.String
            },
        )

    def rows(self, taken: np.ndarray) -> "Features":
        if not self.names:
            return self
        return Features(
            self.frame[taken], {name: cells.gather(taken) for name, cells in self.written.items()}
        )

    def columns(self, names: Sequence[str]) -> "Features":
        return Features(self.frame[list(names)], self.written) if names else self

    def as_written(self) -> "Features":
        own = (cells.replace("", None) if cells.dtype == pl.String else cells for cells in self.frame)
        return Features(pl.DataFrame([self.written.get(cells.name, cells) for cells in own]))

    @classmethod
    def of_labels(cls, states: Labels, names: tuple[str, ...]) -> "Features":
        parts = zip(*states, strict=True) if len(names) > 1 else [states] * len(names)
        columns = dict(zip(names, parts, strict=True))
        frame = pl.DataFrame([pl.Series(name, list(map(str, part))) for name, part in columns.items()])
        return cls.of(frame, [frame[name] for name, part in columns.items() if isinstance(part[0], str)])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    @property
    def has_decimals(self) -> bool:
        return any(kind.is_float() for kind in self.frame.dtypes)

    @property
    def has_blanks(self) -> bool:
        return any(cells.has_nulls() for cells in self.frame)

    def is_text(self, column: int) -> bool:
        return self.frame.dtypes[column] == pl.String

    def numbers(self, column: int) -> Floats:
        """For a column of text, if its cells are numbers but for blanks."""
        cells = self.frame.to_series(column)
        read = _read(without_blanks(cells)) if self.is_text(column) else cells
        if read is None:
            raise InputError(f"The policy needs numbers under {quoted(cells.name)}, not text.")
        return read.cast(pl.Float64).to_numpy()

    def are(self, column: int, rows: np.ndarray, category: str) -> Mask:
        """Which `rows` a policy would take for this category, even if they all look like numbers here."""
        cells = self.frame.to_series(column)
        if self.is_text(column):
            return (cells.gather(rows) == category).fill_null(False).to_numpy()
        cells = self.written.get(cells.name, cells).gather(rows)
        used = cells.unique()
        alike = used.filter([is_category(each, category) for each in used])
        return cells.is_in(alike.implode(), nulls_equal=True).to_numpy()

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
    read, marked = _read(text), False
    if read is None:
        text = text.str.strip_chars().replace("", None)
        given = without_blanks(text)
        read, marked = _read(given), given.null_count() > text.null_count()
    if read is None:
        return text.fill_null("")
    huge = text.filter(read.cast(pl.Float64).fill_nan(None).abs() > _EXACT)
    # Among a few values, "NA" and "12E45" may be codes. Digits that a float cannot hold are a name.
    if ((marked or len(huge)) and not are_many(read)) or huge.str.contains(r"^[+-]?\d+$").any():
        return text.str.strip_chars().fill_null("")
    return read


def are_many(cells: pl.Series) -> bool:
    """Whether there are too many different ones to be likely codes."""
    return cells.head(1000).n_unique() > _MANY_NUMBERS or cells.n_unique() > _MANY_NUMBERS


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
        lambda rows: rows.str.to_lowercase().replace_strict(TRUTHS, default=None),
    )
    for reading in readings:
        if reading(text.head(100)).null_count() == text.head(100).null_count():
            read = reading(text)
            if read.null_count() == text.null_count():
                return read
    return None
