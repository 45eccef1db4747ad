"""What a user may give as a source."""

import os
from pathlib import Path
from typing import Any

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.uncertain.models import as_set


def opened(source: Any) -> Any:
    """A table or its file is a log."""
    if isinstance(source, Fleet):
        raise InputError("A fleet is for solve, sweep, evaluate and spread. For a trade-off, sweep a target.")
    if as_set(source) is not None:
        raise InputError(
            "An uncertain model, or a game with objectives, is for solve, evaluate, verify and "
            "influence. For anything else, give one plain model, such as its `nominal`."
        )
    is_file = isinstance(source, os.PathLike) or (
        isinstance(source, str) and Path(source).suffix[1:].isalpha()
    )
    if is_file or type(source).__name__ in ("DataFrame", "LazyFrame"):
        from saddlepoint.formats.logs.reading import read_log

        return read_log(source)
    return source.removeprefix("gym:") if isinstance(source, str) else source


def refuse(where: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{name} does not apply to {where}.")
