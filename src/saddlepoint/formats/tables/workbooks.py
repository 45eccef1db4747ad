"""Finds the table in an xlsx workbook, and reads its cells as they were typed."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from saddlepoint.formats.opening import check_unpacked_size, reading
from saddlepoint.formats.tables.grids import CELLS_IN_A_SHEET, HEADER_WITHIN, CellGrid, header_row
from saddlepoint.problems.errors import InputError, quoted

# A formula, an error such as #N/A, or a whole number with more digits than a float holds.
_UNUSUAL = re.compile(rb"""[<:]f[\s>/]|t=["']e["']|v>-?\d{16,}<""")


def workbook_grid(path: Path, expected: Collection[str], has_header: bool) -> CellGrid:
    """The visible sheet with the most of the `expected` headers."""
    import fastexcel

    damaged = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, LookupError, SyntaxError)
    with reading(path, *damaged, fastexcel.FastExcelError, kind="an xlsx workbook"):
        _check_size(path)
        book = fastexcel.read_excel(path.read_bytes() if path.suffix != ".xlsx" else path)
        loaded = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        )
        shown = {sheet.name: sheet for sheet in loaded if sheet.visible == "visible" and sheet.height}
        if not shown:
            raise InputError(f"{path} is empty, or its table is on a hidden sheet.")
        texts = {name: sheet.to_polars() for name, sheet in shown.items()}
        name, at = _chosen(path, texts, expected)
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        columns = {
            place.absolute_index + 1: _unrounded(text, number)
            for place, text, number in zip(shown[name].selected_columns, texts[name], numbers, strict=True)
        }
        for row, column, cell in _misread_cells(path, name, at + 1):
            if column in columns and row <= len(numbers):
                columns[column].scatter(row - 1, cell)
    cells = pl.DataFrame({str(position): each for position, each in enumerate(columns.values(), 1)})
    return CellGrid(cells.row(at), cells.slice(at + has_header).lazy(), at + has_header + 1)


def _chosen(path: Path, sheets: dict[str, pl.DataFrame], expected: Collection[str]) -> tuple[str, int]:
    """The sheet and its header's row. Without expected headers, the table is the one that holds numbers."""
    found = {name: header_row(text.head(HEADER_WITHIN).rows(), expected) for name, text in sheets.items()}
    merits = {
        name: found[name][0] if expected else min(2, sum(map(_has_numbers, text)))
        for name, text in sheets.items()
    }
    best = max(merits, key=merits.__getitem__)
    for name, text in sheets.items():
        if merits[name] == merits[best] >= 2 and not text.equals(sheets[best]):
            raise InputError(
                f"{path}: the sheets {quoted(best)} and {quoted(name)} both hold such a table. "
                "Hide or delete all but one."
            )
    return best, found[best][1]


def _has_numbers(cells: pl.Series) -> bool:
    return cells.str.contains(r"^\W*\d").any()


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, the library rounds a number to nine decimals."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _misread_cells(path: Path, sheet: str, first_row: int) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of the errors that the library drops, and the long numbers that it rounds."""
    with zipfile.ZipFile(path) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        listed = {each.get("name"): each.attrib for each in book.iterfind("{*}sheets/{*}sheet")}[sheet]
        link = [value for key, value in listed.items() if key.endswith("}id")][0]  # noqa: RUF015
        target = {each.get("Id"): each.get("Target", "") for each in links}[link]
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    # A program that cannot calculate stores nothing or 0, and asks the spreadsheet to do so on opening.
    pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    for cell in ElementTree.fromstring(content).iterfind(".//{*}c") if _UNUSUAL.search(content) else ():
        place, kind, value = cell.get("r", ""), cell.get("t", "n"), cell.findtext("{*}v", "")
        letters = place.rstrip("0123456789")
        if (row := int(place[len(letters) :] or first_row)) < first_row:
            continue
        missing = (not value and kind not in ("str", "inlineStr")) or (pending and value in ("", "0"))
        if missing and cell.find("{*}f") is not None:
            raise InputError(
                f"{path}, cell {place}: the formula was never calculated. Open the workbook in a "
                "spreadsheet, recalculate it and save it, or write numbers in place of formulas."
            )
        if kind == "e" or (kind == "n" and re.fullmatch(r"-?\d{16,}", value)):
            yield row, _column_number(letters.encode()), value


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _check_size(path: Path) -> None:
    """The library holds a sheet as a full rectangle, so one far cell in a tiny file could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
        cells = 0
        for member in archive.infolist():
            content = archive.read(member)
            columns = set(re.findall(rb"""r=["']([A-Za-z]{1,9})\d""", content))
            rows = set(re.findall(rb"""r=["'][A-Za-z]*(\d{1,18})""", content))
            if columns and b"sheetData" in content:
                cells += max(map(_column_number, columns)) * max(map(int, rows))
    if cells > CELLS_IN_A_SHEET:
        raise InputError(
            f"{path} spans {cells:,} cells, past the limit of {CELLS_IN_A_SHEET:,}. "
            "Delete stray cells far from the table, or save it as CSV."
        )
