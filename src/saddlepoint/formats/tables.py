"""The one reader of tables: CSV, TSV, xlsx, Parquet, and Polars and pandas frames."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats import cells
from saddlepoint.formats.grids import Grid, malformed_row, text_grid, too_many_cells, workbook_grid
from saddlepoint.formats.opening import existing_file, reading
from saddlepoint.models.errors import InputError, quoted, unknown

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xlsm", ".parquet", ".pq")
ROW = "\0row"  # The column of row numbers, named so that no header can clash with it.
_SPILL = "\0spill"  # Whatever stands to the right of the last header.
_POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def is_frame(source: Any) -> bool:
    pandas = any(kind.__module__.startswith("pandas") for kind in type(source).__mro__)
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (pandas and hasattr(source, "columns"))


def open_table(source: Any, expected: Collection[str] = (), *, has_header: bool = True) -> "Table":
    """A file or frame as a `Table`, having read no more than its header where the format allows.

    The `expected` headers tell the header row from a title above it, and the right sheet from others.
    Without `has_header`, a file's columns are "1", "2" and so on, and only a title is passed over.
    """
    if is_frame(source):
        frame = source.lazy() if isinstance(source, pl.DataFrame | pl.LazyFrame) else _from_pandas(source)
        return _typed_table("the frame", frame, first_row=0)
    path = existing_file(source)
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a table: the name must end in .csv, .tsv, .xlsx or .parquet.")
    if suffix in (".parquet", ".pq"):
        return _typed_table(str(path), pl.scan_parquet(path.absolute(), glob=False), first_row=1)
    with reading(path, *_POLARS_FAULTS):
        grid = (workbook_grid if suffix.startswith(".xls") else text_grid)(path, expected, has_header)
        positions = grid.cells.collect_schema().names()
    headers = [cells.name_in(cell or "") for cell in grid.header] if has_header else positions
    named = {position: header for position, header in zip(positions, headers, strict=False) if header}
    _check_distinct(str(path), named.values())
    spill = positions[positions.index([*named][-1]) + 1 :] if named else []
    selected = [pl.col(position).alias(header) for position, header in named.items()]
    selected += [pl.concat_str(spill, ignore_nulls=True).alias(_SPILL)] if spill else []
    rows = grid.cells.select(selected).with_row_index(ROW, grid.first_row)
    return Table(str(path), tuple(named.values()), rows, grid)


@dataclass(eq=False)
class Table:
    """Rows that are read when asked for, whole or in batches."""

    name: str
    columns: tuple[str, ...]  # the headers as typed, trimmed
    rows: pl.LazyFrame  # unchecked, with `ROW`
    grid: Grid | None = None  # None where the cells have types, and names are to be taken exactly
    _decimal_comma: bool = field(default=False, init=False)

    def find(self, name: str) -> str | None:
        """The header that means `name`, whatever its letter case, spaces and hyphens."""
        alike = (each for each in self.columns if cells.header_key(each) == cells.header_key(name))
        return name if name in self.columns else next(alike, None)

    def column(self, name: str) -> str:
        """Like `find`, but a missing column is an error that suggests the nearest one."""
        if (header := self.find(name)) is None:
            raise InputError(f"{self.name}: {unknown('column', name, self.columns)}")
        return header

    def place(self, rows: Any) -> str:
        """The opening of an error about one or several values of `ROW`: "plant.csv, rows 14-16"."""
        numbers = np.unique(rows).tolist()
        if len(numbers) == 1:
            return f"{self.name}, row {numbers[0]}"
        if numbers[-1] - numbers[0] == len(numbers) - 1:
            return f"{self.name}, rows {numbers[0]}-{numbers[-1]}"
        return f"{self.name}, rows {', '.join(map(str, numbers[:6]))}" + ", ..." * (len(numbers) > 6)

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
        with self._reading():
            frame = self._selected(*names, *numbers, *flags, *raw).collect()
            return self._checked(frame, names, numbers, flags, optional)

    def batches(
        self,
        names: Sequence[str] = (),
        numbers: Sequence[str] = (),
        flags: Sequence[str] = (),
        raw: Sequence[str] = (),
        optional: Collection[str] = (),
        size: int = 1_000_000,
    ) -> Iterator[pl.DataFrame]:
        """The same as `read`, in order and `size` rows at a time, for a file larger than memory."""
        with self._reading():
            for frame in self._selected(*names, *numbers, *flags, *raw).collect_batches(chunk_size=size):
                yield self._checked(frame, names, numbers, flags, optional)

    def _selected(self, *columns: str) -> pl.LazyFrame:
        wanted = {ROW, _SPILL, *columns}
        present = self.rows.collect_schema().names()
        return self.rows.select(pl.nth([at for at, name in enumerate(present) if name in wanted]))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with reading(self.name, *_POLARS_FAULTS):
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
        if _SPILL in frame.columns:
            if len(spilled := frame.filter(~_blank(frame[_SPILL]))):
                raise too_many_cells(self.place(spilled[ROW][0]))
            frame = frame.drop(_SPILL)
        read = frame.with_columns(
            *(self._names(frame[name]) for name in names),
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
        if cells.ambiguous(pl.Series([str(cell)]), self._decimal_comma)[0]:
            whole, decimal = (str(cell).strip().replace(".", ",").replace(",", mark) for mark in ("", "."))
            decimal = decimal.replace(".", ",") if self._decimal_comma else decimal
            return f"holds {quoted(cell)}, which may mean {whole} or {decimal}. Write the one you mean"
        return f"holds {quoted(cell)}, not a finite number"

    def _names(self, column: pl.Series) -> pl.Series:
        if self.grid is None:
            return column.fill_nan(None) if column.dtype.is_float() else column
        distinct = column.unique()
        unusual = distinct.filter(distinct.str.contains(cells.UNUSUAL_NAME))
        changed = {cell: name for cell in unusual if (name := cells.name_in(cell)) != cell}
        return column.replace(changed) if changed else column

    def _numbers(self, columns: Sequence[pl.Series]) -> Iterator[pl.Series]:
        given = [each if each.dtype.is_numeric() else _text_or_flag(each) for each in columns]
        plain = [each.cast(pl.Float64, strict=False) for each in given]
        spelled = [each.null_count() > text.null_count() for each, text in zip(plain, given, strict=True)]
        self._decimal_comma |= any(
            cells.has_decimal_commas(text) for text, odd in zip(given, spelled, strict=True) if odd
        )
        for text, number, odd in zip(given, plain, spelled, strict=True):
            if text.dtype == pl.String and (odd or self._decimal_comma):
                number = cells.numbers_in(text, self._decimal_comma)
            yield number if np.isfinite(number.sum()) else number.set(~number.is_finite(), None)


def encode(*columns: pl.Series) -> tuple[list[Any], list[np.ndarray]]:
    """The distinct names in `columns`, in order of first use, and each column as positions in that list.

    A null has position -1.
    """
    if len({column.dtype for column in columns}) > 1:
        numeric = all(column.dtype.is_numeric() for column in columns)
        columns = tuple(column.cast(pl.Float64 if numeric else pl.String) for column in columns)
    names = pl.concat([column.unique(maintain_order=True) for column in columns])
    names = names.unique(maintain_order=True).drop_nulls()
    known = names.to_frame("name").with_row_index("position")
    positions = [
        column.to_frame("name").join(known, "name", "left", maintain_order="left")["position"]
        for column in columns
    ]
    if names.dtype.is_float() and (names == names.floor()).all() and (names.abs() < 2**53).all():
        names = names.cast(pl.Int64)  # pandas turns whole numbers into floats beside a missing value.
    return names.to_list(), [each.cast(pl.Int32).fill_null(-1).to_numpy() for each in positions]


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars() == "").fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def _text_or_flag(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.Boolean else column.cast(pl.String)


def _typed_table(name: str, frame: pl.LazyFrame, first_row: int) -> Table:
    with reading(name, *_POLARS_FAULTS):
        headers = {header: header.strip() for header in frame.collect_schema()}
    _check_distinct(name, headers.values())
    rows = frame.rename(headers).with_row_index(ROW, first_row)
    return Table(name, tuple(filter(None, headers.values())), rows)


def _check_distinct(name: str, headers: Iterable[str]) -> None:
    seen: set[str] = set()
    for header in headers:
        if header in seen:
            raise InputError(f"{name}: two columns are named {quoted(header)}. Rename or delete one.")
        seen.add(header)


def _from_pandas(frame: Any) -> pl.LazyFrame:
    """Column by column, because Polars' own conversion needs PyArrow for text."""
    frame = (
        frame.reset_index()
        if any(name not in (None, *frame.columns) for name in frame.index.names)
        else frame
    )
    _check_distinct("the frame", map(str, frame.columns))
    columns = []
    for name, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
            columns.append(pl.Series(str(name), column.to_numpy()))
            continue
        values = column.astype(object).where(column.notna(), None).tolist()
        if set(map(type, values)) - {type(None)} not in ({str}, {int}, {float}, {bool}, {int, float}):
            values = [None if value is None else str(value) for value in values]
        columns.append(pl.Series(str(name), values, strict=False))
    return pl.LazyFrame(columns)
