"""States as columns of numbers and categories."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.labels import Labels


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
        text = text.str.strip_chars().replace("", None)
        read = _read(text)
    # Digits that a float cannot hold are a name.
    if read is None or (read.cast(pl.Float64).fill_nan(None).abs() > 2**53).any():
        return text.fill_null("")
    return read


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
