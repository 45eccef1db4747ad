"""The one writer of tables. Names stay text in a spreadsheet, and read back unchanged."""

import os
from pathlib import Path

import polars as pl

from saddlepoint.formats.atomic import replacing
from saddlepoint.formats.tables.cells import UNUSUAL_NAME, cell_for
from saddlepoint.problems.errors import InputError

WRITTEN_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def table_suffix(path: str | os.PathLike[str]) -> str:
    """The extension of a table that can be written."""
    if (suffix := Path(path).suffix.lower()) not in WRITTEN_TABLES:
        raise InputError(f"Cannot write a table to {path}: the name must end in {', '.join(WRITTEN_TABLES)}.")
    return suffix


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, whole or not at all, in the format that the extension of `path` names."""
    suffix = table_suffix(path)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            frame.write_parquet(scratch)
        elif suffix == ".xlsx":
            _write_workbook(_as_cells(frame, typed=True), scratch, str(path))
        else:
            cells = _as_cells(frame, typed=False)
            # Without the mark, Excel misreads accents. A spreadsheet may split at any of the separators.
            text = [pl.Series(cells.columns), *cells.select(pl.col(pl.String))]
            accents, marks = (
                any(each.str.contains(kind).any() for each in text) for kind in ("[^\0-~]", "[,;\t]")
            )
            cells.write_csv(
                scratch,
                separator="\t" if suffix == ".tsv" else ",",
                include_bom=accents,
                quote_style="non_numeric" if marks else "necessary",
            )


def _as_cells(frame: pl.DataFrame, typed: bool) -> pl.DataFrame:
    def protect(column: pl.Series) -> pl.Series:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            unusual = column.filter(column.str.contains(UNUSUAL_NAME)).unique()
            if len(unusual):
                column = column.replace({name: cell_for(name, typed=typed) for name in unusual})
        return column.alias(cell_for(column.name, typed=typed))

    return pl.DataFrame([protect(column) for column in frame])


def _write_workbook(frame: pl.DataFrame, scratch: Path, name: str) -> None:
    import xlsxwriter

    too_long = any(
        (column.str.len_chars() > _CELL_LENGTH).any() for column in frame.select(pl.col(pl.String))
    )
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or too_long:
        raise InputError(f"Cannot write {name}: the table does not fit in a sheet. Use .csv or .parquet.")
    with xlsxwriter.Workbook(scratch, {"nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for position, column in enumerate(frame):
            sheet.write_string(0, position, column.name)
            if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 1e15).any():
                column = column.cast(pl.String)  # A spreadsheet keeps 15 digits of a number.
            write = sheet.write_string if column.dtype == pl.String else sheet.write
            for row, cell in enumerate(column, 1):
                if cell is not None:
                    write(row, position, cell)
