"""Reads a fleet from a model's table with a column `unit`, and the units' current states from another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.model_columns import HEADERS
from saddlepoint.formats.tables.model_rows import ModelRows
from saddlepoint.formats.tables.model_tables import timed_columns
from saddlepoint.formats.tables.reading import ROW, Table, open_table
from saddlepoint.formats.tables.state_columns import model_states, policy_states
from saddlepoint.formats.tables.unit_rows import UnitRows
from saddlepoint.problems.arrays import Indices
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.errors import InputError, quoted, unknown, whole_number
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.units import Units


@dataclass(eq=False)
class _TableOfUnits(Table):
    unit: str = ""

    def place(self, rows: Any) -> str:
        """With the unit, where the rows have one."""
        own = self.rows.filter(pl.col(ROW).is_in(np.unique(rows)[:1].tolist())).collect()[self.unit]
        unit = "".join(f", unit {quoted(name)}" for name in self.as_names(own).drop_nulls())
        return self.name + unit + super().place(rows).removeprefix(self.name)


def read_fleet_table(table: Table, prior: Any = None, first_player: bool = False, **options: Any) -> Fleet:
    """Each unit's rows are a model. A column `count` or `units` says how many there are of it."""
    unit, count = table.column("unit"), table.find("units") or table.find("count")
    if table.find("action_1"):
        raise InputError(
            f"{table.name} has units and two players. A fleet's units each have one action column."
        )
    table = _TableOfUnits(
        table.name, table.columns, table.rows, table.numeric, table.grid, table.with_floats, unit
    )
    table = model_states(
        replace(table, columns=tuple(each for each in table.columns if each not in (unit, count)))
    )
    clock, columns = timed_columns(table, first_player)
    if columns.uncertain:
        raise InputError(
            f"{table.name} has units and uncertain probabilities. In a fleet, give each outcome "
            "one probability."
        )
    if prior is not None:
        raise InputError(f"{table.name} is a fleet, so leave out prior.")
    rows = ModelRows(table, columns, unit, count)
    rows.refuse_stray_states(options.get("start"))
    counts = _counts(rows, unit, count)
    units = UnitRows(rows, options | ({"rates": True} if columns.has_rates else {}), timed=bool(clock))
    if clock:
        times = rows.times(clock)
        models = [units.model(number, times) for number in range(len(counts))]
    else:
        fleet = units.fleet(counts)
        if not fleet.horizon or not any(map(TimedStates.of, units.states.labels)):
            return fleet
        models = [model.with_clock() for model in fleet.models]
    return Fleet(dict(zip(rows.units, zip(models, counts.tolist(), strict=True), strict=True)))


def _counts(rows: ModelRows, unit: str, count: str | None) -> Indices:
    counts = np.ones(len(rows.units))
    if count is not None:
        given = rows.whole.drop_nulls(count).unique([unit, count], keep="first", maintain_order=True)
        if len(twice := given.filter(pl.col(unit).is_duplicated())):
            own = twice.filter(pl.col(unit) == twice[unit][0])
            raise InputError(
                f"{rows.table.place(own[ROW])}: the unit has more than one {quoted(count)}. "
                "Give the number of such units once, or the same in every row."
            )
        for row, number in (
            given.filter((given[count] < 1) | (given[count] % 1 != 0))[ROW, count].head(1).rows()
        ):
            whole_number(number, f"{rows.table.place(row)}: the count")
        counts[given[unit].to_numpy()] = given[count].to_numpy()
    within_limit("units in a fleet", int(min(counts.sum(), 1e18)), rows.table.name)
    return counts.astype(np.int32)


def read_states(source: Any, units: Units) -> tuple[list[Any], np.ndarray]:
    """The states in the fleet's order, from a row for each unit, and which row each came from."""
    table = policy_states(open_table(source, ("unit", *HEADERS)))
    unit, state = table.column("unit"), table.column("state")
    frame = table.read([unit, state])
    kinds = [units.names.find(name) for name in frame[unit].to_list()]
    if None in kinds:
        row = kinds.index(None)
        raise InputError(f"{table.place(frame[ROW][row])}: {unknown('unit', frame[unit][row], units.names)}")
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
