"""Saves a result as JSON, and opens it again. Opening a file never runs code from it."""

import json
import os
from pathlib import Path
from typing import Any, get_args

import msgspec

from saddlepoint.formats.atomic import write_text
from saddlepoint.formats.opening import CODE_SUFFIXES, DAMAGE, TABLE_SUFFIXES, existing_file, reading
from saddlepoint.formats.saved.labels import decode_labels, encode_labels
from saddlepoint.formats.saved.migration import MIGRATIONS
from saddlepoint.formats.saved.records import built, recorded
from saddlepoint.formats.saved.schema import List, Saved
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.labels import Labels

FORMAT_VERSION = 2

_SAVED_ALONE = (Policy, *(record.holds for record in get_args(Saved) if record is not List))


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Save a `Result`, `Equilibrium`, `Frontier`, `Policy` or list of them as JSON, whole or not at all.

    A `Policy` may also be saved as a plain table, by a name that ends in .csv, .tsv, .xlsx or .parquet; as a
    module whose `action(state)` runs it, by .py; or as a SQL expression, by .sql.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes a result and then a path, not {type(path).__name__}.")
    if (suffix := Path(path).suffix.lower()) in CODE_SUFFIXES:
        from saddlepoint.formats.export.contents import Contents
        from saddlepoint.formats.export.python_module import python_module
        from saddlepoint.formats.export.sql_expression import sql_expression

        return write_text(path, (python_module if suffix == ".py" else sql_expression)(Contents.of(result)))
    if suffix in TABLE_SUFFIXES:
        from saddlepoint.formats.tables.writing import write_table

        if not isinstance(result, Policy):
            raise InputError(
                f"Only a policy can be saved as a table. Save result.policy, or use .json for {path}."
            )
        return write_table(result.to_frame(), path)
    for each in result if isinstance(result, list) else [result]:
        if not isinstance(each, _SAVED_ALONE):
            raise InputError(
                f"save takes a result, not {type(each).__name__}. For a model or game, use write."
            )
    fields = {"format": "saddlepoint", "format_version": FORMAT_VERSION, **_fields_of(result)}
    dumps = json.JSONEncoder(allow_nan=False, default=msgspec.to_builtins).encode
    # A line for each field, so that a person can find the verdict.
    lines = (f"{dumps(name)}: {dumps(value)}" for name, value in fields.items())
    return write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _fields_of(result: Any) -> dict[str, Any]:
    names: list[Labels] = []
    saved = recorded(result, names)
    fields = msgspec.to_builtins(List(saved) if isinstance(saved, list) else saved, builtin_types=[bytes])
    try:
        msgspec.convert(fields, Saved)
    except msgspec.ValidationError as error:
        raise InputError(
            f"This {type(result).__name__} cannot be saved, as it would not load: {error}."
        ) from None
    return fields | {"labels": list(map(encode_labels, names))}


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote to `path`."""
    file = existing_file(path)
    if file.suffix.lower() in CODE_SUFFIXES:
        raise InputError(f"{file} is code, which is never run from here. Open the policy's .json or table.")
    if file.suffix.lower() in TABLE_SUFFIXES:
        from saddlepoint.formats.tables.policy_tables import read_policy

        return read_policy(file)
    with reading(file, *DAMAGE, kind="JSON"):
        fields = json.loads(file.read_text("utf-8-sig"))
    if not isinstance(fields, dict) or fields.pop("format", None) != "saddlepoint":
        raise InputError(f"{file} is not a saved result. One is written by save, or by --out (not --json).")
    if (version := fields.pop("format_version", None)) not in (*MIGRATIONS, FORMAT_VERSION):
        raise InputError(
            f"{file} has format version {quoted(version)}, and this saddlepoint reads versions up to "
            f"{FORMAT_VERSION}. If the file is newer, upgrade saddlepoint."
        )
    try:
        names = list(map(decode_labels, fields.pop("labels")))
        for older in range(version, FORMAT_VERSION):
            fields = MIGRATIONS[older](fields, names)
        return built(msgspec.convert(fields, Saved), names)
    except (*DAMAGE, msgspec.ValidationError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300].rstrip(".")
        raise InputError(f"{file} is damaged: {cause}.") from None
