"""The rows of an open table, checked and converted as they are read."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.opening import reading
from saddlepoint.formats.tables import cells
from saddlepoint.formats.tables.grids import CellGrid, malformed_row, too_many_cells
from saddlepoint.formats.tables.naming import distinct, encode
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import matching

ROW = "\0row"  # The column of row numbers, named so that no header can clash with it.
SPILL = "\0spill"  # Whatever stands to the right of the last header.
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_FIRST_ROWS = 20_000


@dataclass(eq=False)
class Table:
    """Rows that are read when asked for, whole or in batches."""

    name: str
    columns: tuple[str, ...]  # the headers as typed, trimmed
    rows: pl.LazyFrame  # unchecked, with `ROW`
    numeric: Collection[str]  # columns of text already seen to hold a number
    grid: CellGrid | None = None  # None where the cells have types, and names are to be taken exactly
    with_floats: Callable[[Collection[str]], pl.LazyFrame] | None = None  # `rows`, as `CellGrid` explains
    _marks: set[str] = field(default_factory=set, init=False)  # those that some cell shows to be decimal

    def find(self, name: str) -> str | None:
        """The header that means `name`, whatever its letter case, spaces and hyphens."""
        return matching(name, self.columns)

    def column(self, name: str) -> str:
        """Like `find`, but a missing column is an error that suggests the nearest one."""
        if (header := self.find(name)) is None:
            raise InputError(f"{self.name}: {unknown('column', name, self.columns)}")
        return header

    def place(self, rows: Any) -> str:
        """The opening of an error about one or several values of `ROW`: "plant.csv, rows 14-16"."""
        numbers = np.unique(rows).tolist()
        if not numbers:
            return self.name
        if len(numbers) == 1:
            return f"{self.name}, row {numbers[0]}"
        if numbers[-1] - numbers[0] == len(numbers) - 1:
            return f"{self.name}, rows {numbers[0]}-{numbers[-1]}"
        return f"{self.name}, rows {', '.join(map(str, numbers[:6]))}" + ", ..." * (len(numbers) > 6)

    def require_steps(self, rows: pl.Series, steps: np.ndarray, also_wrong: bool = False) -> None:
        """Refuse the `steps` of these `rows` unless they can be times."""
        if (wrong := (steps < 0) | (steps % 1 != 0) | (steps >= len(steps))).any() or also_wrong:
            place = self.place(rows[int(wrong.argmax())])
            raise InputError(f"{place}: steps must be whole numbers that count from 0.")

    def in_memory(self) -> "Table":
        """For a reader that needs every row: typed columns are then decoded once, however often it looks."""
        with self._reading():
            return self if self.grid else replace(self, rows=self.rows.collect().lazy())

    def read(
        self,
        names: Sequence[str] = (),
        numbers: Sequence[str] = (),
        flags: Sequence[str] = (),
        raw: Sequence[str] = (),
        optional: Collection[str] = (),
    ) -> pl.DataFrame:
        """These columns and `ROW`, without empty rows. An empty cell is an error, or null if `optional`.

        `names` keep their type, or are text as typed; `numbers` are finite floats; `flags` are Booleans.
        """
        wanted, frame = (*names, *numbers, *flags, *raw), None
        with self._reading():
            if self.with_floats is not None and numbers and not self._semicolons:
                with suppress(pl.exceptions.ComputeError):
                    plain = _selected(self.with_floats(numbers), wanted).collect()
                    frame = plain if all(math.isfinite(plain[name].sum()) for name in numbers) else None
            frame = _selected(self.rows, wanted).collect() if frame is None else frame
            return self._checked(frame, names, numbers, flags, optional)

    def batches(
        self,
        names: Sequence[str] = (),
        numbers: Sequence[str] = (),
        flags: Sequence[str] = (),
        optional: Collection[str] = (),
        size: int = 1_000_000,
    ) -> Iterator[pl.DataFrame]:
        """The same as `read`, in order and at most `size` rows at a time, for a file larger than memory."""
        with self._reading():
            for frame in _selected(self.rows, (*names, *numbers, *flags)).collect_batches(chunk_size=size):
                yield from _by_chunks(self._checked(frame, names, numbers, flags, optional))

    def numbered(self, frame: pl.DataFrame, *columns: str) -> tuple[pl.DataFrame, list[Any]]:
        """`frame` with the `raw` names in `columns` replaced by their positions in a list, and that list.

        It comes to the same as reading them as `names` and calling `encode`, but passes over them once.
        """
        with self._reading():
            cells_used, positions = distinct(*(frame[name] for name in columns))
            names, (meant,) = encode(self.as_names(cells_used))
        numbers = [pl.Series(name, each) for name, each in zip(columns, positions, strict=True)]
        if len(names) < len(meant):
            numbers = [
                pl.Series(each.name, np.append(meant, -1)[each.to_numpy()], pl.Int32) for each in numbers
            ]
        return frame.with_columns(
            each.replace(-1, None) if (each < 0).any() else each for each in numbers
        ), names

    def respelled(self, names: pl.Series) -> pl.Series:
        """Parts of states, with "0,5" as "0.5" and "1 200" as "1200", if all of them are numbers."""
        if self.grid is None or names.dtype != pl.String:
            return names
        plain, scratch = names.cast(pl.Float64, strict=False), replace(self)
        if not (_lost_some(plain, names) or "." in self._unclear_marks()) or not cells.are_numerals(names):
            return names
        if self.grid.separator == "," and "," not in self._marks and cells.proves_decimal(names, ","):
            return names  # Here "0,1" is more likely a place on a grid.
        scratch._marks |= self._marks
        (numbers,) = scratch._numbers([names])
        if len(unread := names.filter(numbers.is_null()).drop_nulls()):
            if not cells.ambiguous(unread, scratch._unclear_marks()).all():
                return names
            raise InputError(
                f"{self.name}: a cell under {quoted(names.name)} {scratch._fault(unread[0], False)}."
            )
        return names.zip_with(plain.eq_missing(numbers), numbers.cast(pl.String).str.strip_suffix(".0"))

    def require(self, frame: pl.DataFrame, columns: Sequence[str]) -> None:
        """Refuse an empty cell in `columns` of some rows that were read with those columns `optional`."""
        for name in columns:
            if frame[name].has_nulls():
                row = frame[ROW].filter(frame[name].is_null())[0]
                raise InputError(f"{self.place(row)}: the cell under {quoted(name)} is empty.")

    def first_cells(self, column: str) -> pl.Series:
        """The first cells of a column that are not empty: enough to tell what kind of column it is."""
        cells = self.first_rows[column]
        return cells.filter(~_blank(cells))

    def first_filled(self) -> int:
        """How many of `first_rows` are not empty."""
        blank = pl.DataFrame([_blank(column) for column in self.first_rows.drop(ROW)])
        return int((~blank.select(pl.all_horizontal(pl.all())).to_series()).sum())

    @cached_property
    def first_rows(self) -> pl.DataFrame:
        with self._reading():
            return self.rows.head(min(_FIRST_ROWS, 50 * _FIRST_ROWS // (len(self.columns) + 1))).collect()

    def remarks(self, columns: Sequence[str]) -> list[str]:
        """Those of `columns` that hold nothing like a number: words, or nothing at all."""
        doubtful = [name for name in columns if name not in self.numeric]
        with self._reading():
            top = _selected(self.rows, doubtful).head(1).collect() if doubtful else pl.DataFrame()
            doubtful = [name for name in doubtful if not cells.any_number(top[name])]
            for frame in _selected(self.rows, doubtful).collect_batches() if doubtful else ():
                doubtful = [name for name in doubtful if not cells.any_number(frame[name])]
                if not doubtful:
                    break
        return doubtful if len(top) else []

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with reading(self.name, *POLARS_FAULTS):
            try:
                yield
            except pl.exceptions.PolarsError as error:
                if self.grid is None or self.grid.separator is None:
                    raise
                width = len(self.grid.cells.collect_schema())
                raise malformed_row(Path(self.name), self.grid.separator, width) or error from None

    def _checked(
        self,
        frame: pl.DataFrame,
        names: Sequence[str],
        numbers: Sequence[str],
        flags: Sequence[str],
        optional: Collection[str],
    ) -> pl.DataFrame:
        if SPILL in frame.columns:
            if len(spilled := frame.filter(~_blank(frame[SPILL]))):
                raise too_many_cells(self.place(spilled[ROW][0]))
            frame = frame.drop(SPILL)
        read = frame.with_columns(
            *(self.as_names(frame[name]) for name in names),
            *self._numbers([frame[name] for name in numbers]),
            *(cells.flags_in(frame[name]) for name in flags),
        )
        if not any(column.has_nulls() for column in read):
            return read
        blank = pl.DataFrame([_blank(column) for column in frame.drop(ROW)])
        filled = ~blank.select(pl.all_horizontal(pl.all())).to_series()
        for name in (*names, *numbers, *flags):
            bad = read[name].is_null() & filled & ~(blank[name] & (name in optional))
            if bad.any():
                at = bad.arg_true()[0]
                cause = "is empty" if blank[name][at] else self._fault(frame[name][at], name in flags)
                raise InputError(f"{self.place(frame[ROW][at])}: the cell under {quoted(name)} {cause}.")
        return read.filter(filled)

    def _fault(self, cell: Any, is_flag: bool) -> str:
        if is_flag:
            return f"holds {quoted(cell)}, not true or false"
        if cells.ambiguous(pl.Series([str(cell)]), self._unclear_marks())[0]:
            digits = str(cell).strip(" %")
            whole = digits.replace(".", "").replace(",", "")
            return f"holds {quoted(cell)}, whose mark may group thousands or not. Write {whole} or {digits}0"
        return f"holds {quoted(cell)}, not a finite number"

    @property
    def _semicolons(self) -> bool:
        return self.grid is not None and self.grid.separator == ";"

    def _unclear_marks(self) -> str:
        """The marks that may group thousands here. Semicolons are used where commas are decimal."""
        comma = self._marks != {","}
        point = "," in self._marks or (self._semicolons and not self._marks)
        return "," * comma + "." * point

    def as_names(self, column: pl.Series) -> pl.Series:
        """What the cells of a column of `rows` mean as names, with null for an empty one."""
        if self.grid is None:
            if column.dtype == pl.String and (empty := column == "").any():
                return column.set(empty.fill_null(False), None)
            return column.fill_nan(None) if column.dtype.is_float() else column
        used = column.unique()
        unusual = used.filter(used.str.contains(cells.UNUSUAL_NAME))
        changed = {cell: name for cell in unusual if (name := cells.name_in(cell)) != cell}
        return column.replace(changed) if changed else column

    def _numbers(self, columns: Sequence[pl.Series]) -> Iterator[pl.Series]:
        given = [each if each.dtype.is_numeric() else _text_or_flag(each) for each in columns]
        plain = [each.cast(pl.Float64, strict=False) for each in given]
        if self._semicolons or "," in self._marks or any(map(_lost_some, plain, given)):
            for mark in {",", "."} - self._marks:
                texts = (text for text in given if text.dtype == pl.String)
                self._marks |= {mark} if any(cells.proves_decimal(text, mark) for text in texts) else set()
        unclear = self._unclear_marks()
        for text, number in zip(given, plain, strict=True):
            if text.dtype == pl.String and ("." in unclear or _lost_some(number, text)):
                number = cells.numbers_in(text, "," not in unclear, truths=True)
                number = number.set(cells.ambiguous(text, unclear), None)
            yield number if math.isfinite(number.sum()) else number.set(~number.is_finite(), None)


def _by_chunks(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Cut where long chunks meet, so that NumPy can see the cells without a copy."""
    begin = 0
    for end in accumulate(frame.to_series(-1).chunk_lengths()):
        if end - begin >= _FIRST_ROWS or end == len(frame):
            yield frame.slice(begin, end - begin)
            begin = end


def _selected(rows: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """By position, because Polars takes a name such as "^a$" or "*" for a pattern."""
    wanted = {ROW, SPILL, *columns}
    return rows.select(pl.nth([at for at, name in enumerate(rows.collect_schema()) if name in wanted]))


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars() == "").fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def _lost_some(numbers: pl.Series, given: pl.Series) -> bool:
    return numbers.null_count() > given.null_count()


def _text_or_flag(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.Boolean else column.cast(pl.String)
