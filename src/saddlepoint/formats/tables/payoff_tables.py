"""Matrix games in tables: a row for each pair of actions, or a grid laid out as in a textbook."""

import re
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.nfg import payoff_texts
from saddlepoint.formats.tables.cells import has_decimal_commas, name_in, numbers_in
from saddlepoint.formats.tables.naming import encode
from saddlepoint.formats.tables.other_columns import is_saved_index, is_unnamed, names_rows, payoff_columns
from saddlepoint.formats.tables.reading import ROW, Table, open_table
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.matrix_game import MatrixGame

_ACTIONS = ("action_1", "action_2")
_PAIR = r"^[(\[]?\s*([^,;|()]+?)\s*[,;|]\s*([^,;|()]+?)\s*[)\]]?$"
# These fit a pair too: a number with one group of thousands, and one such as 1,05 that no pair is typed as.
_THOUSANDS = r"^[+-]?\d{1,3}(,\d{3}(\.\d+)?|\.\d{3},\d+)$"
_PADDED = r"^[+-]?[\d.]+,0\d[\d.]*$|^-0,\d+$"
_RATIO = r"^[+-]?[0-9]{1,400}/[0-9]{1,400}$"
_LAYOUT = "Name both the rows and the columns and leave the corner empty, or name neither"
_TOTAL = re.compile(
    r"(?i)((grand|sub|row|col|column)\W*)?(totals?|sums?|totale|totaal|summe|gesamt|somme|suma|合计|合計|итого):?"
)
# These may also be the names of actions, so their numbers must bear them out.
_SUMMARIES = {"all": np.sum, "mean": np.mean, "average": np.mean, "avg": np.mean}
_SUMMARIES |= {"min": np.min, "minimum": np.min, "max": np.max, "maximum": np.max}

Names = list[Any] | None
Parts = tuple[list[np.ndarray], tuple[Names, Names]]  # one or two matrices, and the actions' names


def read_payoff_table(source: Any) -> MatrixGame:
    """The game in a file or frame. One payoff for each pair of actions makes it zero-sum."""
    table = open_table(source, _ACTIONS)
    if any(map(table.find, _ACTIONS)):
        payoffs, names = _from_rows(table)
    else:
        payoffs, names = _from_grid(table if table.grid is None else open_table(source, has_header=False))
    try:
        return MatrixGame(*payoffs, action_names=names)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None


def payoff_frame(game: MatrixGame) -> pl.DataFrame:
    """A row for each pair of actions. A column of payoffs is text if floats would lose some."""
    rows, columns = np.indices(game.shape).reshape(2, -1)
    names = [pl.Series([str(action) for action in actions]) for actions in game.actions]
    frame = {"action_1": names[0].gather(rows), "action_2": names[1].gather(columns)}
    for player, payoffs in enumerate(game.given, 1):
        if payoffs is not None:
            cells = payoff_texts(payoffs) if payoffs.dtype == object else payoffs.ravel() + 0
            frame[f"payoff_{player}"] = pl.Series(cells)
    return pl.DataFrame(frame)


def _from_rows(table: Table) -> Parts:
    actions = [table.column(name) for name in _ACTIONS]
    paid = payoff_columns(table, [name for name in table.columns if name not in actions])
    if table.grid is not None:  # An apostrophe keeps a spreadsheet from running "-1/3" as a formula.
        table.rows = table.rows.with_columns(pl.col(name).str.strip_prefix("'") for name in paid)
    frame, typed = table.read(names=actions, numbers=paid), table.read(raw=paid)
    if frame.is_empty():
        raise InputError(f"{table.name} holds no payoffs.")
    typed = typed.filter(pl.col(ROW).is_in(frame[ROW].implode()))
    (rows, (row,)), (columns, (column,)) = (encode(frame[name]) for name in actions)
    pair = row.astype(np.int64) * len(columns) + column
    listed, order, counts = np.unique(pair, return_index=True, return_counts=True)

    def named(number: int) -> str:
        return f"{quoted(rows[number // len(columns)])} against {quoted(columns[number % len(columns)])}"

    if len(listed) < len(pair):
        twice = listed[np.argmax(counts > 1)]
        raise InputError(
            f"{table.place(frame[ROW].to_numpy()[pair == twice])}: {named(twice)} is listed twice."
        )
    if len(listed) < len(rows) * len(columns):
        missing = int(np.count_nonzero(listed == np.arange(len(listed))))
        raise InputError(f"{table.name} has no row for {named(missing)}. List every pair of actions.")
    payoffs = [_exact(frame[name], typed[name])[order].reshape(len(rows), len(columns)) for name in paid]
    return payoffs, (rows, columns)


def _from_grid(table: Table) -> Parts:
    frame = table.read(raw=table.columns)
    if any(kind.is_nested() or kind in (pl.Object, pl.Binary, pl.Duration) for kind in frame.dtypes):
        raise InputError(f"{table.name}: a payoff must be a number, or text such as (3, 2).")
    frame = frame.with_columns(pl.exclude(ROW).cast(pl.String).str.strip_chars().replace("", None))
    if frame.width > 1:
        frame = frame.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
    columns = [column for column in frame.drop(ROW) if column.null_count() < len(column)]
    if not columns:
        raise InputError(f"{table.name} holds no payoffs.")
    cells = pl.concat(columns)
    grid = np.arange(len(cells)).reshape(len(columns), len(frame)).T  # each cell's place in `cells`
    payoffs, kinds = _payoffs(cells, grid, table)

    def names(places: np.ndarray) -> list[str]:
        return [name_in(cell or "") or "" for cell in cells.gather(places)]

    top, left = _named_sides(table, cells, grid, kinds)
    body = grid[top:, left:]
    if not body.size:
        raise InputError(f"{table.name} holds no payoffs.")
    if np.any(faults := (kinds[body] == 0) | (kinds[body] != kinds[body[0, 0]])):
        row, column = np.argwhere(faults)[0].tolist()
        cell, header = cells[int(body[row, column])], columns[column + left].name
        first = cells[int(body[0, 0])]
        wanted = {0: "a number or a pair such as (3, 2)", 1: "a number", 2: f"a pair like {quoted(first)}"}
        raise InputError(
            f"{table.place(frame[ROW][row + top])}, column {header}: expected {wanted[kinds[body[0, 0]]]}, "
            f"but the cell {'is empty' if cell is None else f'holds {quoted(cell)}'}."
        )
    headers = [column.name for column in columns[left:]] if table.grid is None else None
    actions = names(grid[top:, 0]) if left else None, names(grid[0, left:]) if top else headers
    matrices = [each[body] for each in payoffs[: kinds[body[0, 0]]]]
    _refuse_summaries(table, "row", actions[0], matrices[0])
    _refuse_summaries(table, "column", actions[1], matrices[0].T)
    return matrices, actions


def _refuse_summaries(table: Table, side: str, names: Names, lines: np.ndarray) -> None:
    """A spreadsheet's line of totals or averages is no action."""
    for at, name in enumerate(names or ()):
        summary: Any = _SUMMARIES.get(re.sub(r"^(row|col|column)\W*", "", name.casefold()))
        if summary is not None and len(lines) > 2:
            numbers = lines.astype(float)
            summary = np.allclose(summary(np.delete(numbers, at, 0), axis=0), numbers[at], 1e-2, 0) or None
        if _TOTAL.fullmatch(name) or summary is True:
            raise InputError(
                f"{table.name}: the {side} {quoted(name)} seems to sum up the others. "
                "Delete it, or rename it if it is an action."
            )


def _payoffs(cells: pl.Series, grid: np.ndarray, table: Table) -> tuple[list[np.ndarray], np.ndarray]:
    """Each cell's first and second number, and how many it has."""
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count():
        return [plain.to_numpy()], plain.is_finite().fill_null(False).to_numpy().astype(int)
    # Only between semicolons or tabs can "3,2" be one number, and only if nothing else in the grid is a pair.
    may_be_decimal = table.grid is not None and table.grid.separator in (";", "\t")
    alone = numbers_in(cells, may_be_decimal and has_decimal_commas(cells)).is_finite().fill_null(False)
    parts = cells.str.extract_groups(_PAIR).struct.unnest()
    paired = (numbers_in(parts["1"]).is_finite() & numbers_in(parts["2"]).is_finite()).fill_null(False)
    # The first row and column are left out of `inner`, since they may hold names that are numbers.
    either = r"^[+-]?\d+,\d+$" if may_be_decimal else _THOUSANDS
    inner = grid[min(1, len(grid) - 1) :, min(1, grid.shape[1] - 1) :].ravel()
    unclear = cells.str.contains(either).fill_null(False)
    doubtful = cells.filter(unclear & (unclear.gather(inner).all() and not (paired & ~unclear).any()))
    if not may_be_decimal:
        doubtful.append(cells.gather(inner).filter(cells.gather(inner).str.contains(_PADDED)))
    if len(doubtful):
        raise InputError(
            f"{table.name}: {quoted(doubtful[0])} may be one number or a pair. "
            "Write a number without a comma, as 3.2 or 3200, or a pair in brackets, as (3, 2)."
        )
    if may_be_decimal and not (paired & ~alone).any():
        return [_exact(numbers_in(cells, has_decimal_commas(cells)), cells)], alone.to_numpy().astype(int)
    payoffs = [_exact(numbers_in(texts), texts) for texts in (parts["1"].zip_with(paired, cells), parts["2"])]
    return payoffs, np.where(paired.to_numpy(), 2, alone.to_numpy())


def _named_sides(table: Table, cells: pl.Series, grid: np.ndarray, kinds: np.ndarray) -> tuple[int, int]:
    """Whether the first row, and whether the first column, holds names."""
    is_name = kinds[grid] < max(kinds[grid[-1, -1]], 1)
    if table.grid is None:  # A frame's columns are named already.
        named = is_name[:, 0].all() or is_saved_index(table, table.columns[0])
        for header in filter(names_rows, table.columns[int(named) :]):
            raise InputError(f"{table.name}: the column {quoted(header)} is no action. Delete or rename it.")
        return 0, int(named)
    if kinds[0]:
        _refuse_numbering(table, cells, grid)
        return 0, 0
    top, left = is_name[0].all(), is_name[:, 0].all()
    if cells[0] is None or (top and left) or is_unnamed(cells[0]):
        return 1, 1
    # With text in the corner, a side that counts 1, 2, 3 may be names or payoffs.
    other_side = cells.gather(grid[1:, 0] if top else grid[0, 1:]).to_list()
    counting = [[str(first + step) for step in range(len(other_side))] for first in (0, 1)]
    if top == left or names_rows(cells[0]) or (len(other_side) > 1 and other_side in counting):
        raise InputError(
            f"{table.name}: it is unclear what {quoted(cells[0])} in the corner names. {_LAYOUT}."
        )
    return int(top), int(left)


def _refuse_numbering(table: Table, cells: pl.Series, grid: np.ndarray) -> None:
    """pandas saves a matrix below a header 0, 1, 2, or beside such an index. Both may also be payoffs."""
    for side, lines in (("row", grid), ("column", grid.T)):
        least = 2 if side == "row" else 3
        counting = cells.gather(lines[0]).to_list() == list(map(str, range(lines.shape[1])))
        if counting and len(lines) > 2 and lines.shape[1] >= least:
            raise InputError(
                f"{table.name}: the first {side} counts from 0, so it may be names that pandas saved, or "
                "payoffs. Name both the rows and the columns and leave the corner empty, as to_csv() does."
            )


def _exact(numbers: pl.Series, cells: pl.Series) -> np.ndarray:
    """`numbers`, with a `Fraction` wherever the cell held one."""
    if cells.dtype.is_integer():
        return cells.to_numpy()
    if cells.dtype != pl.String:
        return numbers.to_numpy()
    ratios = (cells.str.contains(_RATIO) & numbers.is_finite()).arg_true()
    payoffs = numbers.to_numpy().astype(object if len(ratios) else float)
    payoffs[ratios.to_numpy()] = [Fraction(cell) for cell in cells.gather(ratios)]
    return payoffs
