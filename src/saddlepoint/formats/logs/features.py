"""Reads states that are too many to list, for the rows of the sample alone."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from saddlepoint.formats.tables.cells import are_numerals
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.sources.log.features import Features, are_many, without_blanks


def can_be_listed(table: Table, state: Sequence[str]) -> bool:
    """Whether the states of the first rows are complete, and mostly occur more than once."""
    if not state:
        return False
    first = pl.DataFrame([table.first_rows[name] for name in state])
    filled = {len(table.first_cells(name)) for name in state}
    return min(filled) >= table.first_filled() and first.is_unique().sum() < max(20, len(first) / 4)


def read_features(table: Table, state: Sequence[str], action: str, rows: np.ndarray) -> Features:
    """The states in these `rows` of the file, in that order."""
    if not state:
        return Features(pl.DataFrame())
    place = np.full(int(rows.max()) + 2, -1, np.int32)
    place[rows] = np.arange(len(rows))
    wanted = ROW, action, *state
    columns = pl.nth([at for at, name in enumerate(table.rows.collect_schema()) if name in wanted])
    parts, places = [], []
    for frame in table.rows.select(columns).collect_batches(chunk_size=500_000):
        _require_action(table, frame, state, action)
        found = place.take(frame[ROW].to_numpy(), mode="clip")
        kept = np.flatnonzero(found >= 0)
        parts.append(frame[kept])
        places.append(found[kept])
    order = np.empty(len(rows), np.int64)
    order[np.concatenate(places)] = np.arange(len(rows))
    whole = pl.concat(parts)
    meant = pl.DataFrame([_meant(table, whole[name]) for name in state])
    return Features.of(meant, [whole[name] for name in state]).rows(order)


def _require_action(table: Table, frame: pl.DataFrame, state: Sequence[str], action: str) -> None:
    """A row with nothing but a state looked empty to the first reading, which leaves the states out."""
    if (actions := table.as_names(frame[action])).has_nulls():
        bare = frame.with_columns(actions).filter(actions.is_null())
        stated = np.any([table.as_names(bare[name]).is_not_null() for name in state], axis=0)
        table.require(bare.filter(stated), [action])


def _meant(table: Table, cells: pl.Series) -> pl.Series:
    """A column of a text file, with numbers however they are written, and a blank for R's "NA" among them."""
    if table.grid is None:
        return cells
    if cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return table.respelled(cells)
    given = without_blanks(cells.str.strip_chars())
    return (
        table.respelled(given)
        if given.count() and are_numerals(given) and _apart(cells)
        else table.as_names(cells)
    )


def _apart(cells: pl.Series) -> bool:
    """Whether reading them as numbers keeps a few codes, such as "01" and "1", from becoming one."""
    if are_many(cells):
        return True
    return cells.str.strip_chars().unique().cast(pl.Float64, strict=False).drop_nulls().is_unique().all()
