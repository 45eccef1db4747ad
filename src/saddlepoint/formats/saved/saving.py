"""Saves a result as JSON, and opens it again. Opening a file never runs code from it."""

import json
import os
from pathlib import Path
from typing import Any

from saddlepoint.formats.atomic import write_text
from saddlepoint.formats.opening import DAMAGE, TABLE_SUFFIXES, existing_file, reading
from saddlepoint.formats.saved.codec import SAVED_TYPES, Decoder, Encoder
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.errors import InputError, quoted

FORMAT_VERSION = 1


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Save a `Result`, `Equilibrium`, `Frontier`, `Policy` or list of them as JSON, whole or not at all.

    A `Policy` may also be saved as a plain table, by a name that ends in .csv, .tsv, .xlsx or .parquet.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save takes a result and then a path, not {type(path).__name__}.")
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        from saddlepoint.formats.tables.writing import write_table

        if not isinstance(result, Policy):
            raise InputError(
                f"Only a policy can be saved as a table. Save result.policy, or use .json for {path}."
            )
        return write_table(result.to_frame(), path)
    for each in result if isinstance(result, list) else [result]:
        if type(each).__name__ not in SAVED_TYPES and not isinstance(each, Policy):
            raise InputError(
                f"save takes a result, not {type(each).__name__}. For a model or game, use write."
            )
    encoder = Encoder()
    saved = encoder.encode(result)
    content = {"$list": saved} if isinstance(saved, list) else saved
    fields = {"format": "saddlepoint", "format_version": FORMAT_VERSION, **content, "labels": encoder.labels}
    # A line for each field, so that a person can find the verdict.
    lines = (f"{json.dumps(name)}: {json.dumps(value, allow_nan=False)}" for name, value in fields.items())
    return write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote to `path`."""
    file = existing_file(path)
    if file.suffix.lower() in TABLE_SUFFIXES:
        from saddlepoint.formats.tables.policy_tables import read_policy

        return read_policy(file)
    with reading(file, *DAMAGE, kind="JSON"):
        fields = json.loads(file.read_text("utf-8-sig"))
    if not isinstance(fields, dict) or fields.pop("format", None) != "saddlepoint":
        raise InputError(f"{file} is not a saved result. One is written by save, or by --out (not --json).")
    if (version := fields.pop("format_version", None)) != FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {quoted(version)}, and this saddlepoint reads version "
            f"{FORMAT_VERSION}. If the file is newer, upgrade saddlepoint."
        )
    try:
        if not fields.keys() & {"$type", "$list"}:
            raise KeyError("$type")
        return Decoder(fields.pop("labels")).decode(fields)
    except DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300].rstrip(".")
        raise InputError(f"{file} is damaged: {cause}.") from None
