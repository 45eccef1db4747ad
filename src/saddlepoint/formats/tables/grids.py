"""Finds the table in a text file: its separator, and its header under any title."""

import csv
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path

import polars as pl

from saddlepoint.formats.opening import reading
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import name_key

HEADER_WITHIN = 100  # rows
COLUMNS = 16_384
CELLS_IN_A_SHEET = 30_000_000
_SAMPLE = 1 << 20  # characters

Row = Sequence[str | None]


@dataclass(frozen=True)
class CellGrid:
    """Cells as text, in columns named "1", "2" and so on."""

    header: Row
    cells: pl.LazyFrame  # the rows below the header, empty ones included
    first_row: int  # the number that a spreadsheet shows beside the first of those
    sample: Sequence[Row] = ()  # the first few of those, if reading them again would be slow
    separator: str | None = None
    # The same rows with some columns parsed as floats: twice as fast, but it fails on anything like "25%".
    with_floats: Callable[[Collection[str]], pl.LazyFrame] | None = None


def text_grid(path: Path, expected: Collection[str], has_header: bool) -> CellGrid:
    with reading(path, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        sample = file.read(_SAMPLE)
        lines = [line[0] for line in islice(re.finditer(r"[^\r\n]*(\r\n|\n|\r|.$)", sample), HEADER_WITHIN)]
        readings = {mark: _rows(lines, mark) for mark in _separators(lines)}
    separator = max(readings, key=lambda mark: header_row(readings[mark][0], expected)[0])
    rows, lines_before = readings[separator]
    if not any(map(_filled, rows)):
        raise InputError(f"{path} is empty.")
    at = header_row(rows, expected)[1]
    # Excel may pad each row with thousands of separators. One spare column shows a row that has slipped.
    widest = max(map(len, rows[at:]))
    used = max(len(row) - _trailing_blanks(row) for row in rows[at:])
    if (width := min(widest, used + 1)) > COLUMNS:
        raise InputError(f"{path}: {used:,} columns are past the limit of {COLUMNS:,}.")
    first = at + has_header

    def scan(floats: Collection[str]) -> pl.LazyFrame:
        positions = map(str, range(1, width + 1))
        return pl.scan_csv(
            path.absolute(),
            has_header=False,
            separator=separator,
            eol_char="\n" if "\n" in sample else "\r",
            skip_lines=lines_before[first],
            schema={position: pl.Float64 if position in floats else pl.String for position in positions},
            missing_columns="insert",
            truncate_ragged_lines=width < widest,
            extra_columns="ignore" if width < widest else "raise",
            raise_if_empty=False,
            glob=False,
        )

    # A short row takes the memory of a full one, so a small file of wide, empty rows could exhaust it.
    if width > 20:
        cells = width * scan(()).select(pl.len()).collect().item()
        if cells > max(CELLS_IN_A_SHEET, 20 * path.stat().st_size):
            raise InputError(f"{path} spans {cells:,} cells, nearly all missing. Delete its empty rows.")
    return CellGrid(rows[at], scan(()), first + 1, rows[first : first + 20], separator, scan)


def _rows(lines: Sequence[str], separator: str) -> tuple[list[Row], list[int]]:
    """The rows, and how many lines come before each: a quoted cell may span several."""
    reader = csv.reader(lines, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    return [row for row, _ in rows], [0, *(line for _, line in rows)]


def _separators(lines: Sequence[str]) -> list[str]:
    """Tab, semicolon and comma, the one on most lines first. A comma loses a tie: it may be a decimal one."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    return sorted("\t;,", key=lambda mark: -sum(mark in line for line in unquoted))


def malformed_row(path: Path, separator: str, width: int) -> InputError | None:
    """What is wrong with a text file that Polars refused, since Polars does not say in which row."""
    number, stray = 0, 0
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        lines, copies = tee(file)
        reader, line = csv.reader(lines, delimiter=separator, strict=True), 0
        try:
            for number, row in enumerate(reader, 1):
                if len(row) > width:
                    return too_many_cells(f"{path}, row {number}")
                # Python takes the mark in 5" pipe as it stands, and Polars as the opening of a quotation.
                if "".join(islice(copies, reader.line_num - line)).count('"') % 2 and any(row[1:]):
                    stray = stray or number
                line = reader.line_num
        except csv.Error:
            stray = number + 1
    advice = 'a quotation mark is stray or never closed. Write a name such as 5" pipe as "5"" pipe".'
    return InputError(f"{path}, row {stray}: {advice}") if stray else None


def too_many_cells(place: str) -> InputError:
    return InputError(
        f"{place}: there are more cells than headers. Put quotes around a cell that holds the separator, "
        "such as a number with a decimal comma."
    )


def header_row(rows: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """How many `expected` headers the best row has, and where it is. A title loses a tie."""
    keys = set(map(name_key, expected))

    best, found = (0, False), 0
    for at, row in enumerate(rows):
        merit = len(keys & {name_key(cell or "") for cell in row}), _is_content(row)
        if merit > best:
            best, found = merit, at
        if best[0] > 2:
            break
    return best[0], found


def _is_content(row: Row) -> bool:
    """Neither empty, nor a title: words in the first cell and nothing else."""
    titled = bool(row) and any(map(str.isalpha, row[0] or ""))
    return _filled(row) > titled


def _filled(row: Row) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def _trailing_blanks(row: Row) -> int:
    return next((count for count, cell in enumerate(reversed(row)) if cell and cell.strip()), len(row))
