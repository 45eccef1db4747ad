"""Between a table's columns of names and the numbers that stand for them."""

import re
from typing import Any, cast

import numpy as np
import polars as pl

from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.problems.labels import as_label
from saddlepoint.runtime.compiling import at, inner_kernel, kernel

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
    if _are_counts(joined):
        names, position = _number_counts(joined)
        return names, np.split(position, cuts)
    # Text is known by a 128-bit hash, which is several times faster than comparing it.
    if joined.dtype.is_integer() and joined.dtype != pl.Int128 and not joined.has_nulls():
        key = check = joined.to_numpy().astype(np.int64, copy=False).view(np.uint64)
    else:
        hashes = joined.to_frame().select(key=pl.first().hash(1), check=pl.first().hash(2))
        key, check = (column.to_numpy() for column in hashes)
    position, first_use = _number(frozen(key), frozen(check))
    names = joined.gather(first_use)
    if names.has_nulls():
        null = names.is_null().arg_true()[0]
        names, position = names.drop_nulls(), np.where(position == null, -1, position - (position > null))
    return names, np.split(position, cuts)


def _are_counts(names: pl.Series) -> bool:
    """Whether these are whole numbers small enough to index an array."""
    if not names.dtype.is_integer() or names.has_nulls() or names.is_empty():
        return False
    return cast(int, names.max()) < len(names) and cast(int, names.min()) >= 0


def _number_counts(names: pl.Series) -> tuple[pl.Series, Indices]:
    """The distinct names by first use, and each row's number. Chunk by chunk, so nothing is copied."""
    numbers = np.full(cast(int, names.max()) + 1, -1, dtype=np.int32)
    position, row, count = np.empty(len(names), dtype=np.int32), 0, 0
    for chunk in names.cast(pl.Int64).get_chunks():
        count = _look_up(frozen(chunk.to_numpy()), numbers, count, position[row:])
        row += len(chunk)
    return pl.Series("name", np.argsort(numbers)[len(numbers) - count :], names.dtype), position


@kernel
def _look_up(names: np.ndarray, numbers: Indices, count: int, position: Indices) -> int:
    """Gives each new name the next of the `numbers`, of which `count` are taken. Returns the new count."""
    for row in range(len(names)):
        if numbers[names[row]] < 0:
            numbers[names[row]] = count
            count += 1
        position[row] = numbers[names[row]]
    return count


@kernel
def _number(key: np.ndarray, check: np.ndarray) -> tuple[Indices, Indices]:
    """Numbers the distinct pairs (key, check) by first use. Returns each row's number, and the first uses."""
    position, first_use = np.empty(len(key), np.int32), np.empty(len(key), np.int32)
    known = np.empty((len(key), 2), np.uint64)
    count, row, bits = 0, 0, 10
    while row < len(key):
        # An open-addressed table, which is built again four times as large whenever it is a quarter full.
        bits += 2
        slots = np.empty(1 << bits, np.int32)
        for free in range(len(slots)):
            slots[free] = -1
        for number in range(count):
            slot = np.int64(slot_of(known[number, 0], len(slots)))
            while slots[slot] >= 0:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = number
        while row < len(key) and 4 * count < len(slots):
            if row and key[row] == key[row - 1] and check[row] == check[row - 1]:
                position[row] = position[row - 1]
                row += 1
                continue
            slot = np.int64(slot_of(key[row], len(slots)))
            number = slots[slot]
            while number >= 0 and (known[number, 0] != key[row] or known[number, 1] != check[row]):
                slot = (slot + 1) & (len(slots) - 1)
                number = slots[slot]
            if number < 0:
                number = slots[slot] = count
                known[count, 0], known[count, 1], first_use[count] = key[row], check[row], row
                count += 1
            position[row] = number
            row += 1
    return position, first_use[:count]


@inner_kernel
def slot_of(key: Any, slots: int) -> Any:
    """Fibonacci hashing: the top bits of the key times 2**64 over the golden ratio, scaled to the `slots`."""
    return ((key * at(0x9E3779B97F4A7C15)) >> at(32)) * at(slots) >> at(32)


def as_meant(names: list[Any]) -> list[Any]:
    """Whole numbers in place of their text, because an environment needs action 2, not "2"."""
    numbers = all(isinstance(name, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return list(map(int if numbers else as_label, names))


def in_numeric_order(names: list[Any], columns: list[np.ndarray]) -> Encoded:
    """Sorts names that are all whole numbers, so that row 3 of an array belongs to state 3."""
    try:
        order = np.argsort(np.fromiter(names, np.int64), kind="stable")
    except (TypeError, ValueError, OverflowError):
        return names, columns
    if np.all(order[1:] > order[:-1]):
        return names, columns
    position = np.argsort(order).astype(np.int32)
    return [names[each] for each in order.tolist()], [position[column] for column in columns]
