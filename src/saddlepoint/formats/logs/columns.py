"""Which column of a log means what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

import polars as pl

from saddlepoint.formats.tables.reading import Table
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.limits import within_limit

HEADERS = ("episode", "state", "action", "next_state", "terminated", "truncated")
BATCH_ROWS = 500_000


class ColumnNames(TypedDict, total=False):
    """The user's own names for the columns of a log."""

    state: str | Sequence[str] | None  # several columns make a state that is a tuple
    action: str | None
    next_state: str | Sequence[str] | None  # without one, it is the state of the episode's next row
    episode: str | None
    terminated: str | None
    time: str | None  # orders the rows of each episode
    objectives: str | Sequence[str] | None  # by default, every other column of numbers


@dataclass(frozen=True)
class Columns:
    """The headers of an open table, by their meaning."""

    table: Table
    state: list[str]
    action: str
    next_state: list[str]
    episode: str | None
    terminated: str | None
    truncated: str | None
    time: str | None
    objectives: list[str]

    @classmethod
    def of(cls, table: Table, names: ColumnNames) -> "Columns":
        def several(role: str, default: Sequence[str | None]) -> list[str]:
            given = listed(names.get(role))
            return [table.column(name) for name in given] or [header for header in default if header]

        def one(role: str) -> str | None:
            headers = several(role, [table.find(role)] * (role != "time"))
            if len(headers) > 1:
                raise InputError(f"{role} must be the name of one column, not of {len(headers)}.")
            return headers[0] if headers else None

        state, action = several("state", [table.find("state")]), one("action")
        if not state or not action:
            role = "action" if state else "state"
            raise InputError(
                f"{table.name}: {unknown('column', role, table.columns)} Say which holds the {role} with "
                f"{role}=, or in the command, --{role}-column."
            )
        following = several("next_state", [table.find(f"next_{name}") for name in state])
        if not following and len(state) == 1:
            following = several("next_state", [table.find("next_state")])
        if following and len(following) != len(state):
            raise InputError(
                f"{table.name}: the state has {len(state)} columns, but the next state has {len(following)}. "
                "Name as many in next_state."
            )
        others = [one(role) for role in ("episode", "terminated", "truncated", "time")]
        used = [*state, action, *following, *filter(None, others)]
        objectives = several("objectives", ()) or _numeric(table, used)
        within_limit("objectives", len(objectives), table.name)
        for header in {header for header in used + objectives if (used + objectives).count(header) > 1}:
            raise InputError(f"{table.name}: the column {quoted(header)} is given two meanings.")
        episode, terminated, truncated, time = others
        return cls(table, state, action, following, episode, terminated, truncated, time, objectives)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The checked rows, in the order of the file. Only a next state may be empty."""
        names = [*self.state, self.action, *self.next_state, *filter(None, [self.episode, self.time])]
        flags = list(filter(None, [self.terminated, self.truncated]))
        size = min(BATCH_ROWS, 32 * BATCH_ROWS // len(names + self.objectives))
        return self.table.batches(names, self.objectives, flags, optional=self.next_state, size=size)


def listed(names: object) -> list[str]:
    """No name, one or several, as a list."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    if isinstance(names, Sequence) and all(isinstance(name, str) for name in names):
        return list(names)
    raise InputError(f"A column is named by text, or by a list of texts, not by {quoted(names)}.")


def _numeric(table: Table, used: Sequence[str]) -> list[str]:
    """The other columns, but for remarks and dates."""
    if table.find("probability") and not any(map(table.find, ("episode", "terminated"))):
        raise InputError(
            f'{table.name} has a column "probability" and no episodes, so it looks like a model: use read, '
            "or saddlepoint solve. If it is a log, name its objectives."
        )
    others = [header for header in table.columns if header not in used]
    schema = table.rows.collect_schema()
    if not all(schema[name].is_numeric() for name in others):
        top = table.rows.head(20).collect()
        others = [name for name in others if not _dated(top[name].drop_nulls())]
    remarks = table.remarks(others)
    if not (objectives := [name for name in others if name not in remarks]):
        raise InputError(
            f"{table.name} has no column of rewards. Add a column of numbers for each objective."
        )
    return objectives


def _dated(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return len(cells) > 0 and cells.str.contains(r"^\s*\d+([-./]\d+){2}|^\s*\d+:\d\d").all()
    return cells.dtype.is_temporal()
