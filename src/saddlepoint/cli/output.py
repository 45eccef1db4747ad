"""What a command prints and saves, and the status it ends with."""

import io
import re
import sys
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any

import typer


class Exit(IntEnum):
    MET = 0
    FAILED = 1
    BAD_INPUT = 2
    INFEASIBLE = 3
    UNDECIDED = 4
    INTERRUPTED = 130


def show(text: Any, *, error: bool = False) -> None:
    """Print text in which users' names may stand, so that a control character cannot steer the terminal."""
    stream = sys.stderr if error else sys.stdout
    plain = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    print(plain, file=stream, flush=True)


def show_json(fields: Any) -> None:
    """Print strict JSON: arrays become lists, and an infinity or NaN becomes null."""
    from saddlepoint.formats.saved.fields import as_json

    print(as_json(fields), flush=True)


def write_page(path: Path | None, result: Any, source: str, model: Any = None, spread: Any = None) -> None:
    """Write the page that --report asks for, if it does."""
    import saddlepoint as sd

    if path is not None:
        with sd.show_progress():
            sd.write_report(result, path, model, spread=spread, title=Path(source).name)


def finish(
    result: Any,
    as_json: bool,
    out: Path | None,
    policy: Path | None,
    text: str | None = None,
    page: Callable[[], None] | None = None,
) -> None:
    """Save and print a `Result`, and exit with its verdict. `text` is printed in place of the result.

    `page` writes a report. It comes last, so that the answer does not wait for it.
    """
    import saddlepoint as sd
    from saddlepoint.formats.saved.fields import result_fields

    try:
        if out is not None:
            sd.save(result, out)
        if policy is not None and result.status == "met":
            sd.save(result.policy, policy)
    finally:  # A file that cannot be written must not cost the answer.
        if as_json:
            show_json(result_fields(result))
        else:
            show(text or result)
    if policy is not None and result.status != "met":
        show(
            f"{policy} was not written: the targets are not met. --out saves the closest policy.", error=True
        )
    if page is not None:
        page()
    raise typer.Exit(Exit[result.status.name])


def finish_trade_off(found: Any, fields: Any, out: Path | None, report: Path | None, source: str) -> None:
    """Like `finish`, for a `Frontier` or a `Sweep`. `fields` are printed as JSON in its place, if given."""
    import saddlepoint as sd

    try:
        if out is not None:
            sd.save(found, out)
    finally:
        if fields is None:
            show(found)
        else:
            show_json(fields)
    write_page(report, found, source)
    raise typer.Exit(Exit[found.status.name])
