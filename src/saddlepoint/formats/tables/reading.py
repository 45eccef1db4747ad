"""The one reader of tables: CSV, TSV, xlsx, Parquet, and Polars and pandas frames."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import polars as pl

from saddlepoint.formats.opening import TABLE_SUFFIXES, existing_file, reading
from saddlepoint.formats.tables.cells import is_pattern, name_in
from saddlepoint.formats.tables.grids import CellGrid, text_grid
from saddlepoint.formats.tables.naming import encode
from saddlepoint.formats.tables.parquet_pages import check_pages
from saddlepoint.formats.tables.rows import POLARS_FAULTS, ROW, SPILL, Table
from saddlepoint.formats.tables.workbooks import workbook_grid
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import name_key
from saddlepoint.runtime.extras import install_hint

__all__ = ["ROW", "TABLE_SUFFIXES", "Table", "encode", "is_frame", "open_table"]

_MIXED = ("mixed", "mixed-integer", "interval", "period")  # as pandas names what a column holds


def is_frame(source: Any) -> bool:
    pandas = any(kind.__module__.startswith("pandas") for kind in type(source).__mro__)
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (pandas and hasattr(source, "columns"))


def open_table(source: Any, expected: Collection[str] = (), *, has_header: bool = True) -> Table:
    """A file or frame as a `Table`, having read no more than its header where the format allows.

    The `expected` headers tell the header row from a title above it, and the right sheet from others.
    Without `has_header`, a file's columns are "1", "2" and so on, and only a title is passed over.
    """
    if is_frame(source):
        frame = source.lazy() if isinstance(source, pl.DataFrame | pl.LazyFrame) else _from_pandas(source)
        return _typed_table("the frame", frame, first_row=0)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a file's path, or a Polars or pandas frame, not {type(source).__name__}.")
    path = existing_file(source)
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a table: the name must end in .csv, .tsv, .xlsx or .parquet.")
    if suffix == ".parquet":
        check_pages(path)
        return _typed_table(str(path), pl.scan_parquet(path.absolute(), glob=False), first_row=1)
    with reading(path, *POLARS_FAULTS):
        grid = (workbook_grid if suffix.startswith(".xls") else text_grid)(path, expected, has_header)
        return _text_table(str(path), grid, expected, has_header)


def _text_table(name: str, grid: CellGrid, expected: Collection[str], has_header: bool) -> Table:
    positions = grid.cells.collect_schema().names()
    headers = [name_in(cell or "") for cell in grid.header] if has_header else positions
    last = max((at for at, header in enumerate(headers, 1) if header), default=0)
    named = list(zip(_filled_in(headers[:last]), positions, strict=False))
    # Without an expected header this may be a row of payoffs, where repeats are no fault.
    if not expected or set(map(name_key, expected)) & {name_key(header) for header, _ in named}:
        _check_headers(name, (header for header, _ in named))
    position_of = dict(named)
    selected = [pl.col(position).alias(header) for header, position in position_of.items()]
    if named and (spill := positions[int(named[-1][1]) :]):
        selected.append(pl.concat_str(spill, ignore_nulls=True).alias(SPILL))

    def rows(floats: Collection[str]) -> pl.LazyFrame:
        scan = grid.with_floats
        cells = scan({position_of[header] for header in floats}) if scan and floats else grid.cells
        return cells.select(selected).with_row_index(ROW, grid.first_row)

    digits = {str(at) for row in grid.sample for at, cell in enumerate(row, 1) if cell and cell[0].isdigit()}
    numeric = {header for header, position in named if position in digits}
    return Table(name, tuple(position_of), rows(()), numeric, grid, rows if grid.with_floats else None)


def _typed_table(name: str, frame: pl.LazyFrame, first_row: int) -> Table:
    with reading(name, *POLARS_FAULTS):
        schema = frame.collect_schema()
    headers = dict(zip(schema, _filled_in([header.strip() for header in schema]), strict=True))
    _check_headers(name, headers.values())
    rows = frame.rename(headers).with_row_index(ROW, first_row)
    return Table(name, tuple(headers.values()), rows, ())


def _filled_in(headers: Sequence[str | None]) -> list[str]:
    """A column without a header is named as pandas names it, so that a reader has to account for it."""
    taken = set(headers)
    spare = (f"Unnamed: {at}" for at in range(len(headers)))
    return [header or name + ".0" * (name in taken) for header, name in zip(headers, spare, strict=True)]


def _check_headers(name: str, headers: Iterable[str]) -> None:
    seen: set[str] = set()
    for header in headers:
        if header in seen:
            raise InputError(f"{name}: two columns are named {quoted(header)}. Rename or delete one.")
        if is_pattern(header):
            raise InputError(f"{name}: a column cannot be named {quoted(header)}. Rename it.")
        seen.add(header)


def _from_pandas(frame: Any) -> pl.LazyFrame:
    from pandas.api.types import infer_dtype

    if any(name not in (None, *frame.columns) for name in frame.index.names):
        frame = frame.reset_index()
    elif frame.index.name is None and infer_dtype(frame.index) == "string" and "" not in frame.columns:
        frame = frame.reset_index(names="")  # In a grid of payoffs, these are the first player's actions.
    _check_headers("the frame", map(str, frame.columns))
    # A Polars column has one type, so names such as 1 and "end" become text, as they would in a file.
    values = {name: each.cat.categories if each.dtype == "category" else each for name, each in frame.items()}
    mixed = {name: "string" for name, each in values.items() if infer_dtype(each) in _MIXED}
    # Polars has no times in whole seconds, and no sparse columns.
    for name, kind in frame.dtypes.items():
        if str(kind).startswith(("datetime64[s", "timedelta64[s")):
            mixed[name] = str(kind).replace("[s", "[ms")
        elif str(kind).startswith("Sparse["):
            mixed[name] = kind.subtype
    try:
        return pl.from_pandas(frame.astype(mixed)).lazy()
    except ImportError:
        raise InputError(
            f"Polars needs PyArrow to read this pandas frame. {install_hint('pandas')}"
        ) from None
    except (ValueError, TypeError, OverflowError, NotImplementedError, *POLARS_FAULTS) as error:
        raise InputError(f"Cannot read the frame: {error}. Give each column plain numbers or text.") from None
