"""Between a table's columns of names and the numbers that stand for them."""

from typing import Any, cast

import numpy as np
import polars as pl

from saddlepoint.formats.tables.key_numbers import KeyNumbers
from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.problems.labels import as_label
from saddlepoint.runtime.compiling import at, kernel

Encoded = tuple[list[Any], list[np.ndarray]]


def encode(*columns: pl.Series) -> Encoded:
    """The distinct names in `columns`, in order of first use, and each column as positions in that list.

    A null has position -1.
    """
    names, positions = distinct(*columns)
    if names.dtype.is_float() and (names == names.floor()).all() and (names.abs() < 2**53).all():
        names = names.cast(pl.Int64)  # pandas turns whole numbers into floats beside a missing value.
    return list(map(as_label, names.to_list())) if names.dtype.is_nested() else names.to_list(), positions


def distinct(*columns: pl.Series) -> tuple[pl.Series, list[np.ndarray]]:
    """Like `encode`, with the names as a column."""
    if len({column.dtype for column in columns}) > 1:
        kinds = [column.dtype for column in columns]
        number = pl.Int128 if all(kind.is_integer() for kind in kinds) else pl.Float64
        common = number if all(kind.is_numeric() for kind in kinds) else pl.String
        columns = tuple(column.cast(common) for column in columns)
    joined = pl.concat([column.alias("name") for column in columns], rechunk=False)
    cuts = np.cumsum([len(column) for column in columns])[:-1]
    if (size := _count_past(joined)) is not None:
        names, position = _number_counts(joined, size)
        return names, np.split(position, cuts)
    if joined.dtype.is_integer() and joined.dtype != pl.Int128 and not joined.has_nulls():
        key = check = as_array(joined).astype(np.int64, copy=False)
    else:  # Text is known by a 128-bit hash, which is several times faster than comparing it.
        key, check = (as_array(joined.hash(seed)) for seed in (1, 2))
    table, position = KeyNumbers(), np.empty(len(joined), np.int32)
    table.number(key, check, position)
    names = joined.gather(table.first_use)
    if names.has_nulls():
        null = names.is_null().arg_true()[0]
        names, position = names.drop_nulls(), np.where(position == null, -1, position - (position > null))
    return names, np.split(position, cuts)


def as_array(column: pl.Series) -> np.ndarray:
    """NumPy joins chunks faster than Polars, as it asks for its memory in huge pages."""
    if not 1 < column.n_chunks() < len(column) // 10_000:
        return column.to_numpy()
    return np.concatenate([chunk.to_numpy() for chunk in column.get_chunks()])


def _count_past(names: pl.Series) -> int | None:
    """One more than the largest, if these are whole numbers small enough to index an array."""
    if not names.dtype.is_integer() or names.has_nulls() or names.is_empty():
        return None
    size = cast(int, names.max()) + 1
    return size if size <= len(names) and cast(int, names.min()) >= 0 else None


def _number_counts(names: pl.Series, size: int) -> tuple[pl.Series, Indices]:
    """The distinct names by first use, and each row's number. Chunk by chunk, so nothing is copied."""
    numbers = np.full(size, -1, dtype=np.int32)
    position, row, count = np.empty(len(names), dtype=np.int32), 0, 0
    for chunk in names.cast(pl.Int64).get_chunks():
        count = _look_up(frozen(chunk.to_numpy()), numbers, count, position[row:])
        row += len(chunk)
    return pl.Series("name", np.argsort(numbers)[len(numbers) - count :], names.dtype), position


@kernel
def _look_up(names: np.ndarray, numbers: Indices, count: int, position: Indices) -> int:
    """Gives each new name the next of the `numbers`, of which `count` are taken. Returns the new count."""
    for row in range(len(names)):
        name = at(names[row])
        if numbers[name] < 0:
            numbers[name] = count
            count += 1
        position[row] = numbers[name]
    return count
