"""What the text in a table's cell means: a name, a number, or yes or no."""

import re
import unicodedata

import polars as pl

# A leading apostrophe marks a name as literal, where a spreadsheet would run it or we would trim it.
_FORMULA = re.compile(r"[=+\-@]")
_FRAGILE = re.compile(r"^'+[=+\-@]|^'*(\s|$)|\s$")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?", re.ASCII)
# Only names that this matches can differ from their cell. The rest skip Python.
UNUSUAL_NAME = r"^['=+\-@ ]| $|^$|[^ -~]"

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0"), False
)

_OTHER_SIGNS = {"\N{MINUS SIGN}": "-"} | {
    chr(ord(each) + 0xFEE0): each for each in "0123456789.+-%"
}  # full-width

_DECIMAL_POINT = r"^[^.]*\.\d+([eE][+-]?\d+)?\s*%?$"
_DECIMAL_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}([.\s']\d{3})+),\d+([eE][+-]?\d+)?\s*%?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?\s*%?$|^[+-]?[1-9]\d{0,2}([\s']\d{3})+(\.\d*)?\s*%?$"


def _is_fragile(name: str) -> bool:
    return bool(_FRAGILE.search(name)) or not unicodedata.is_normalized("NFC", name)


def cell_for(name: str, *, typed: bool = False) -> str:
    """The cell that holds `name`. In a `typed` format, such as xlsx, text is never taken for a formula."""
    runs = not typed and _FORMULA.match(name) and not _SIGNED_NUMBER.fullmatch(name)
    return "'" + name if runs or _is_fragile(name) else name


def name_in(cell: str) -> str | None:
    """The name that a cell holds, or None if it is blank. Undoes `cell_for`."""
    if cell.startswith("'") and (_FORMULA.match(cell, 1) or _is_fragile(cell[1:])):
        return cell[1:]
    return unicodedata.normalize("NFC", cell.strip()) or None


def is_pattern(header: str) -> bool:
    """Whether Polars would take a column's name for a pattern that selects others."""
    return header == "*" or (header.startswith("^") and header.endswith("$"))


def in_player_order(headers: list[str]) -> list[str]:
    """Two columns of payoffs stand in the players' order, unless they are numbered 2 and 1."""
    numbers = [re.findall(r"\d+", header) for header in headers]
    return headers[::-1] if numbers == [["2"], ["1"]] else headers


def flags_in(cells: pl.Series) -> pl.Series:
    """True or false for each cell, and null for one that says neither."""
    if cells.dtype == pl.Boolean:
        return cells
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).replace_strict({0.0: False, 1.0: True}, default=None)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(cells), dtype=pl.Boolean, eager=True).alias(cells.name)
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def any_number(cells: pl.Series) -> bool:
    """Whether some cell was meant as a number, even if it is none, such as "$5", "n/a" or "#DIV/0!"."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).null_count() < len(cells)
    textual = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    return (
        textual and cells.cast(pl.String).str.contains(r"(?i)^\W*(\d|(nan|inf|n/?a|true|false)\s*$)|^#").any()
    )


def are_numerals(cells: pl.Series) -> bool:
    """Whether every cell has only digits, a sign, an exponent and marks between digits."""
    return all(
        _trimmed(each).str.contains(r"^[+-]?[0-9]+([.,'\s][0-9]+)*([eE][+-]?[0-9]+)?$").all()
        for each in (cells.head(100), cells)
    )


def proves_decimal(cells: pl.Series, mark: str) -> bool:
    """Whether some cell, such as "0,5" or "0.5", can only be read with `mark` as its decimal mark."""
    text = _trimmed(cells)
    return (
        text.str.contains(_DECIMAL_COMMA if mark == "," else _DECIMAL_POINT) & ~ambiguous(text, mark)
    ).any()


def has_decimal_commas(cells: pl.Series) -> bool:
    return proves_decimal(cells, ",") and not proves_decimal(cells, ".")


def ambiguous(cells: pl.Series, marks: str) -> pl.Series:
    """The cells, such as "1,234", in which one of `marks` may or may not group thousands."""
    return _trimmed(cells).str.contains(rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}\s*%?$").fill_null(False)


def numbers_in(cells: pl.Series, decimal_comma: bool = False, truths: bool = False) -> pl.Series:
    """Text such as "0.25", "25%", "1/4", "0,25" or "1,234.5" as floats; null if it is none or ambiguous.

    With `truths`, "TRUE" is 1 and "FALSE" 0, as in a frame.
    """
    text = pl.col("text")
    plain = (
        pl.when(text.str.contains(_DECIMAL_COMMA))
        .then(text.str.replace_all(r"[.\s']", "").str.replace(",", ".", literal=True))
        .when(text.str.contains(_GROUPED))
        .then(text.str.replace_all(r"[,\s']", ""))
        .otherwise(text)
    )
    above, below = (
        text.str.splitn("/", 2).struct[part].str.strip_chars().cast(pl.Float64, strict=False)
        for part in (0, 1)
    )
    number = (
        pl.when(pl.lit(ambiguous(cells, "." if decimal_comma else ",")))
        .then(None)
        .when(text.str.contains("(?i)^(true|false)$") & truths)
        .then(text.str.to_lowercase() == "true")
        .when(text.str.ends_with("%"))
        .then(text.str.strip_suffix("%").str.strip_chars().cast(pl.Float64, strict=False) / 100)
        .when(text.str.contains("/", literal=True))
        .then(above / below)
        .otherwise(above)
    )
    return _trimmed(cells).to_frame("text").select(text=plain).select(number.alias(cells.name)).to_series()


def _trimmed(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars().str.replace_many(_OTHER_SIGNS)
    # Accountants write (5) or 5- for -5. With a comma, brackets hold a pair.
    return text.str.replace(r"^\(([0-9.]+%?)\)$|^([0-9.,]+)-$", "-${1}${2}")
