"""Brings each episode's rows together and in order of time, in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.logs.columns import BATCH_ROWS, Columns
from saddlepoint.formats.tables.cells import numbers_in
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.problems.errors import InputError, quoted

EPISODE = "\0episode"  # a number that stands for the episode's name
TIME = "\0time"
# A log that is out of order is sorted about this many cells at a time, and read once for each such part.
SORTED_CELLS = 80_000_000
# The name "12.0" stands for this plus 12, so that it is another episode than "12".
_POINTED, _MOST_POINTED = 2**62, 2**53

_DATES = [
    day + clock
    for day in ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y")
    for clock in (" %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", "")
]


class OutOfOrder(Exception):
    """The file's own order turned out not to do."""


def as_filed(columns: Columns) -> Iterator[pl.DataFrame]:
    """The batches in the file's order, which is the common case. May raise `OutOfOrder`, even at the end."""
    if columns.one_step and not columns.episode:  # No row follows another.
        yield from _keyed(columns)
        return
    seen: list[np.ndarray] = []
    last: tuple[Any, Any] = None, None  # the episode and time of the row before this batch
    for frame in _keyed(columns):
        episode = frame.get_column(EPISODE).to_numpy()
        begins, goes_on = beginnings(episode), episode[0] == last[0]
        time = frame[TIME].to_numpy() if columns.time else episode
        if columns.time:
            back = time[1:] < time[:-1]
            back[begins[1:] - 1] = False
            if back.any() or (goes_on and time[0] < last[1]):
                raise OutOfOrder
        begun = episode[begins[int(goes_on) :]]
        _check_distinct(begun)
        seen.append(begun)
        last = episode[-1], time[-1]
        yield frame
    if len(seen) > 1:
        _check_distinct(np.concatenate(seen))


def beginnings(names: np.ndarray) -> np.ndarray:
    """The first row of each run of equal names."""
    new = np.ones(len(names), np.bool_)
    np.not_equal(names[1:], names[:-1], out=new[1:])
    return np.flatnonzero(new)


def _check_distinct(episodes: np.ndarray) -> None:
    if not np.all(episodes[1:] > episodes[:-1]):
        ordered = np.sort(episodes)
        if np.any(ordered[1:] == ordered[:-1]):
            raise OutOfOrder


def sorted_by_episode(columns: Columns) -> Iterator[pl.DataFrame]:
    table = columns.table
    cells = table.rows.select(pl.len()).collect().item() * len(table.columns) if columns.episode else 0
    parts = cells // SORTED_CELLS + 1
    for part in range(parts):
        frame = pl.concat(each.filter(pl.col(EPISODE).hash() % parts == part) for each in _keyed(columns))
        yield from frame.sort(EPISODE, *[TIME] * bool(columns.time), ROW).iter_slices(BATCH_ROWS)


def _keyed(columns: Columns) -> Iterator[pl.DataFrame]:
    for frame in columns.batches():
        if len(frame):
            names = frame[columns.episode] if columns.episode else pl.Series(np.zeros(len(frame), np.int64))
            times = [_times(columns.table, frame, columns.time).alias(TIME)] if columns.time else []
            yield frame.hstack([_numbers(names).rechunk().alias(EPISODE), *times])


def _numbers(episodes: pl.Series) -> pl.Series:
    """A whole number stands for itself, whether it was saved as text or not; any other name is hashed."""
    if episodes.dtype.is_integer():
        return episodes.cast(pl.Int64, wrap_numerical=True)
    if episodes.dtype.is_nested() or episodes.dtype == pl.Binary:
        return episodes.hash().reinterpret(signed=True)
    text = episodes.cast(pl.String)
    numbers = _whole(text)
    if (pointed := text.str.ends_with(".0")).any():
        bare = _whole(text.str.strip_suffix(".0"))
        pointed &= bare.is_between(-_MOST_POINTED, _MOST_POINTED).fill_null(False)
        numbers = (bare + _POINTED).zip_with(pointed, numbers)
    return numbers.fill_null(text.hash().reinterpret(signed=True))


def _whole(text: pl.Series) -> pl.Series:
    """Null but for whole numbers in their plainest spelling."""
    whole = text.cast(pl.Int64, strict=False)
    return whole.set((whole.cast(pl.String) != text).fill_null(True), None)


def without_points(episodes: np.ndarray) -> np.ndarray:
    """The same numbers whether names were saved as 12 or as 12.0, so that both logs are shuffled alike."""
    pointed = (episodes >= _POINTED - _MOST_POINTED) & (episodes <= _POINTED + _MOST_POINTED)
    return episodes - _POINTED * pointed if pointed.any() else episodes


def _times(table: Table, frame: pl.DataFrame, header: str) -> pl.Series:
    cells = frame[header]
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return cells.to_physical().cast(pl.Float64 if cells.dtype.is_float() else pl.Int64, strict=False)
    text = cells.cast(pl.String).str.strip_chars().str.replace(r"(\d)T(\d)", "$1 $2")
    times = text.cast(pl.Float64, strict=False).fill_nan(None)
    for form in _DATES:
        if times.has_nulls():
            dates = text.str.to_datetime(form, time_unit="us", strict=False)
            # A year of two digits means that the parts stand in some other order.
            times = times.fill_null(dates.dt.epoch("us").cast(pl.Float64).set(dates.dt.year() < 1000, None))
    if times.has_nulls():
        times = times.fill_null(text.str.to_time("%H:%M:%S%.f", strict=False).to_physical())
        times = times.fill_null(text.str.to_time("%H:%M", strict=False).to_physical())
        times = times.fill_null(numbers_in(text.set(text.str.contains("/"), None)))
    for at in times.is_null().arg_true().head(1):
        raise InputError(
            f"{table.place(frame[ROW][at])}: the cell under {quoted(header)} holds {quoted(cells[at])}, "
            "which is not a number or a date of known form. Write dates as 2024-12-31 23:59:59."
        )
    return times
