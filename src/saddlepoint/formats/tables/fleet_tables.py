"""Reads a fleet from a model's table with a column `unit`, and the units' current states from another."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.model_columns import HEADERS
from saddlepoint.formats.tables.model_tables import read_model_table, timed_columns
from saddlepoint.formats.tables.reading import ROW, Table, open_table
from saddlepoint.formats.tables.state_columns import model_states
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.units import Units


def read_fleet_table(table: Table, **options: Any) -> Fleet:
    """Each unit's rows are a model. A column `count` or `units` says how many there are of it."""
    unit, count = table.column("unit"), table.find("units") or table.find("count")
    frame, names = table.numbered(
        table.read(raw=[unit], numbers=[count] if count else [], optional=[count or ""]), unit
    )
    table.require(frame, [unit])
    rest = replace(table, columns=tuple(each for each in table.columns if each not in (unit, count)))
    if table.find("action_1"):
        raise InputError(
            f"{table.name} has units and two players. A fleet's units each have one action column."
        )
    key = "\0unit"
    rows = _with_numbers(rest).join(frame.select(ROW, pl.col(unit).alias(key)), on=ROW, maintain_order="left")
    counts = _counts(table, frame, unit, count, names)
    units = {}
    for (number,), own in rows.partition_by(key, as_dict=True, include_key=False).items():
        name = names[number]
        part = replace(rest, name=f"{table.name}, unit {quoted(name)}", rows=own.lazy(), with_floats=None)
        try:
            model = read_model_table(part, **options)
        except InputError as error:
            raise error if str(error).startswith(part.name) else InputError(f"{part.name}: {error}") from None
        if not isinstance(model, MDP):
            raise InputError(
                f"{table.name} has units and uncertain probabilities. In a fleet, give each outcome "
                "one probability."
            )
        units[name] = model.with_clock(), counts.get(number, 1)
    return Fleet(units)


def _with_numbers(table: Table) -> pl.DataFrame:
    """The rows, with numbers read once for all units: one unit's cells may show what another's marks mean."""
    columns = timed_columns(model_states(table))[1]
    numbers = [columns.probability, *(each for each in columns.objectives if each not in columns.end_flags)]
    read = table.read(numbers=numbers, optional=numbers)
    return table.rows.drop(numbers).collect().join(read, on=ROW, how="left", maintain_order="left")


def _counts(
    table: Table, frame: pl.DataFrame, unit: str, count: str | None, names: list[Any]
) -> dict[int, float]:
    if count is None:
        return {}
    given = frame.drop_nulls(count).unique([unit, count], keep="first", maintain_order=True)
    if len(twice := given.filter(pl.col(unit).is_duplicated())):
        own = twice.filter(pl.col(unit) == twice[unit][0])
        raise InputError(
            f"{table.place(own[ROW])}: unit {quoted(names[own[unit][0]])} has more than one {quoted(count)}. "
            "Give the number of such units once, or the same in every row."
        )
    return dict(zip(given[unit].to_list(), given[count].to_list(), strict=True))


def read_states(source: Any, units: Units) -> tuple[list[Any], np.ndarray]:
    """The states in the fleet's order, from a row for each unit, and which row each came from."""
    table = open_table(source, ("unit", *HEADERS))
    unit, state = table.column("unit"), table.column("state")
    frame = table.read([unit, state])
    kinds = [units.names.find(name) for name in frame[unit].to_list()]
    if None in kinds:
        row = kinds.index(None)
        raise InputError(f"{table.place(frame[ROW][row])}: the fleet has no unit {quoted(frame[unit][row])}.")
    numbers = np.array(kinds, int)
    listed = np.bincount(numbers, minlength=len(units.counts))
    for kind in np.flatnonzero(listed != units.counts):
        raise InputError(
            f"{table.name} has {listed[kind]:,} rows for unit {quoted(units.names[kind])}, of which "
            "the fleet has "
            f"{units.counts[kind]:,}. Give a row for each unit."
        )
    order = np.argsort(numbers, kind="stable")
    return frame[state].gather(order).to_list(), frame[ROW].to_numpy()[order]


def fleet_frame(fleet: Fleet) -> pl.DataFrame:
    from saddlepoint.formats.tables.model_frames import model_frame

    kinds = zip(fleet.units.names.column(), fleet.units.counts.tolist(), fleet.models, strict=True)
    return pl.concat(
        (
            model_frame(model).select(pl.lit(name).alias("unit"), pl.lit(count).alias("units"), pl.all())
            for name, count, model in kinds
        ),
        how="diagonal_relaxed",
    )
