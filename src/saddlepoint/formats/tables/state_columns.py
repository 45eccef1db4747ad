"""Reads states that have a column for each named part, beside the column `state` or in place of it."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.other_columns import is_unnamed
from saddlepoint.formats.tables.rows import ROW, Table
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.grid_states import named_tuple
from saddlepoint.problems.labels import name_key

_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"-?[0-9][0-9.e+-]{{0,30}}|True|False|None|{_TEXT}"
_NAMED = re.compile(r"([A-Za-z]\w*)\((\w+=.*)\)", re.DOTALL)
_TIMED = re.compile(rf"\((0|[1-9][0-9]{{0,8}}), ({_NAMED.pattern})\)", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def as_named(names: list[Any]) -> list[Any]:
    """Named tuples in place of their text, such as "State(stock=3, due=0)", also behind a step."""
    if any(map(_timed, names[:3])):
        timed = list(map(_timed, names))
        inner = iter(as_named([each[2] for each in timed if each]))
        labels = [each and (int(each[1]), next(inner)) for each in timed]
        return [
            own if own and isinstance(own[1], tuple) else name
            for own, name in zip(labels, names, strict=True)
        ]
    first = next(filter(None, (_NAMED.fullmatch(each) for each in names[:3] if isinstance(each, str))), None)
    if first is None:
        return names
    fields = _fields(first[0])
    pattern = re.compile(rf"{first[1]}\({', '.join(f'{field}=({_VALUE})' for field in fields)}\)")
    try:
        kind = named_tuple(first[1], fields)
    except ValueError:  # Its name is a keyword.
        return names

    @cache
    def value(text: str) -> Any:
        if repr(meant := ast.literal_eval(text)) != text:
            raise ValueError(text)
        return meant

    def label(name: Any) -> Any:
        if isinstance(name, str) and (found := pattern.fullmatch(name)):
            with suppress(SyntaxError, ValueError):
                return kind._make(map(value, found.groups()))
        return name

    return list(map(label, names)) if kind._fields == fields else names


def _timed(text: Any) -> re.Match[str] | None:
    return _TIMED.fullmatch(text) if isinstance(text, str) else None


def _untimed(text: Any) -> Any:
    return timed[2] if (timed := _timed(text)) else text


def _fields(text: Any) -> tuple[str, ...]:
    named = _NAMED.fullmatch(_untimed(text)) if isinstance(text, str) else None
    return tuple(re.findall(r"(?:^|, )(\w+)=", re.sub(_TEXT, "", named[2]))) if named else ()


def twin_columns(table: Table) -> dict[str, str]:
    """Each header such as "stock" that has a twin such as "next_stock", and that twin."""
    twins = {header: table.find(f"next_{header}") for header in table.columns if name_key(header) != "state"}
    return {header: twin for header, twin in twins.items() if twin and twin != header}


def model_states(table: Table) -> Table:
    """A model's table with `state` and `next_state`, and without the columns of their parts."""
    twins = twin_columns(table)
    if table.find("state") and twins:
        twins = {header: twin for header, twin in twins.items() if _is_part(table, header)}
    return _joined(table, {"state": list(twins), "next_state": list(twins.values())})


def policy_states(table: Table) -> Table:
    """Likewise. Without `state`, its parts are the columns to the left of `action`."""
    if table.find("state"):
        fields = _listed_fields(table)
        own = [table.find(name) for name in ("state", "action", "probability", "step")]
        return _joined(
            table, {"state": [each for each in table.columns if _field(each) in fields and each not in own]}
        )
    action = table.find("action")
    left = table.columns[: table.columns.index(action)] if action else ()
    others = ("step", "probability", "member", "share")
    parts = [each for each in left if name_key(each) not in others and not is_unnamed(each)]
    # One column may as well be `state` mistyped.
    return (
        table
        if len(parts) == 1 and name_key(parts[0]).startswith("stat")
        else _joined(table, {"state": parts})
    )


def _is_part(table: Table, header: str) -> bool:
    """In a fleet, a part may be filled in only for some units."""
    if _field(header) in _listed_fields(table):
        return True
    frame = table.read(names := [table.column("state"), header], optional=names).drop_nulls()
    return any(_field(header) in _fields(cell) for cell in frame[names[0]].head(1))


def _listed_fields(table: Table) -> tuple[str, ...]:
    cells = table.first_cells(table.column("state")).unique(maintain_order=True).head(3)
    return next(filter(None, map(_fields, cells)), ())


def _field(header: str) -> str:
    """A part whose name is taken by another column is written as "state.name"."""
    return re.sub(r"\W+", "_", header.removeprefix("state.")).strip("_")


def _joined(table: Table, parts: Mapping[str, Sequence[str]]) -> Table:
    if not (fields := [_field(header) for header in parts["state"]]):
        return table
    for field, kept in zip(fields, named_tuple("State", tuple(fields))._fields, strict=True):
        if field != kept:
            raise InputError(
                f"{table.name}: {quoted(field)} cannot name a part of the state. Rename the column."
            )
    headers = [header for each in parts.values() for header in each]
    given = {role: header for role in parts if (header := table.find(role))}
    wanted = [*headers, *given.values()]
    frame = table.read(wanted, optional=wanted)
    for field, *own in zip(fields, *parts.values(), strict=True):
        frame = frame.with_columns(
            _spelled(field, [frame[header] for header in own], None if given else table)
        )
    rows, columns = table.rows, [each for each in table.columns if each not in headers]
    for role, own_headers in parts.items():
        cells = frame.select(pl.nth([frame.columns.index(header) for header in own_headers]))
        filled = frame.filter(cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
        if role in given:
            _check_agreement(table, filled, given[role], dict(zip(own_headers, fields, strict=True)))
            continue
        table.require(filled, own_headers)
        text = cells.select(pl.format("State({})", pl.concat_str(pl.all(), separator=", ")).alias(role))
        rows = rows.join(text.with_columns(frame[ROW]).lazy(), on=ROW, how="left", maintain_order="left")
        columns.insert(0, role)
    return replace(table, columns=tuple(columns), rows=rows, with_floats=None)


def _spelled(field: str, columns: list[pl.Series], table: Table | None) -> list[pl.Series]:
    """Each cell as "field=value". A part holds numbers if all its cells are, as `table` writes them."""
    texts = [column.cast(pl.String) for column in columns]
    cells = pl.concat([each.alias(texts[0].name) for each in texts]).drop_nulls().unique()
    used = cells.to_list()
    values: list[Any] = used
    if all(map(_NUMBER.fullmatch, plain := table.respelled(cells).to_list() if table else used)):
        values = [int(each) if each.lstrip("-").isdigit() else float(each) for each in plain]
        whole = all(each % 1 == 0 for each in values)
        values = list(map(int if whole else float, values))
    elif all(each.lower() in ("true", "false") for each in used):
        values = [each.lower() == "true" for each in used]
    spelled = {cell: f"{field}={value!r}" for cell, value in zip(used, values, strict=True)}
    return [each.replace(spelled) if spelled else each for each in texts]


def _check_agreement(table: Table, frame: pl.DataFrame, state: str, headers: Mapping[str, str]) -> None:
    """A part that was edited without its state would otherwise be passed over."""
    frame = frame.unique([state, *headers], keep="first", maintain_order=True)
    labels = as_named(list(map(_untimed, frame[state])))
    for header, field in headers.items():
        meant = {
            cell: ast.literal_eval(cell.partition("=")[2]) for cell in frame[header].drop_nulls().unique()
        }
        for row, (label, cell) in enumerate(zip(labels, frame[header], strict=True)):
            if cell is None:
                if field in getattr(label, "_fields", ()):
                    table.require(frame.slice(row, 1), [header])
                continue
            value = meant[cell]
            own = getattr(label, field, value) if isinstance(label, tuple) else value
            if (
                own != value
                and str(own).strip().lower() != str(value).lower()
                and not _same_number(own, value)
            ):
                raise InputError(
                    f"{table.place(frame[ROW][row])}: {quoted(header)} is {quoted(value)}, but "
                    f"{quoted(state)} is "
                    f"{label}. Make them agree, or delete the column {quoted(state)}."
                )


def _same_number(one: Any, other: Any) -> bool:
    """A spreadsheet keeps 15 digits, and a part may be text that reads as a number."""
    try:
        return bool(np.isclose(float(one), float(str(other).replace(",", ".")), rtol=1e-14, atol=0))
    except (TypeError, ValueError):
        return False
