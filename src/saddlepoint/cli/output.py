"""What a command prints and saves, and the status it ends with."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Context, Option

from saddlepoint.cli.options import option
from saddlepoint.problems.errors import InputError

Json = Annotated[bool, Option("--json", help="Print the fields as JSON.")]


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


def writable(context: Context, path: Path | None) -> Path | None:
    """A callback for an output file, so that a slip is refused before the work and not after it."""
    if path is not None:
        from saddlepoint.formats.atomic import check_writable

        check_writable(path)
        source = Path(context.params.get("source", ""))
        with suppress(OSError):
            if path.samefile(source):
                raise InputError(f"Writing {path} would overwrite the input. Choose another name.")
    return path


def policy_file(context: Context, path: Path | None) -> Path | None:
    if path is None:
        return None
    from saddlepoint.formats.opening import CODE_SUFFIXES

    return (writable if path.suffix.lower() in CODE_SUFFIXES else table_file)(context, path)


def table_file(context: Context, path: Path | None) -> Path | None:
    if path is not None:
        from saddlepoint.formats.tables.writing import table_suffix

        table_suffix(path)
    return writable(context, path)


def _json_file(context: Context, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() != ".json":
        raise InputError(f"--out writes JSON, so {path} must end in .json. For a table, use --policy.")
    return writable(context, path)


def _html_file(context: Context, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a web page, so {path} must end in .html.")
    return writable(context, path)


@dataclass(frozen=True)
class OutputOptions:
    as_json: Json = False
    out: Annotated[Path | None, option("FILE", "Save the result as JSON.", callback=_json_file)] = None
    policy: Annotated[
        Path | None, option("FILE", "Write the policy: .csv, .xlsx, .py, .sql.", callback=policy_file)
    ] = None
    report: Annotated[
        Path | None, option("FILE", "Write a self-contained HTML page.", callback=_html_file)
    ] = None

    @contextmanager
    def keeping_experience(self, preferred: Path | None = None) -> Iterator[None]:
        """Save the steps of a run that fails or is stopped, under a name that no file has."""
        import saddlepoint as sd

        try:
            yield
        except BaseException as error:
            experience = getattr(error, "experience", None)
            if experience is not None and getattr(experience, "steps", None) != 0:
                stem = (self.out or Path("saddlepoint.json")).with_suffix("")
                others = (Path(f"{stem}.experience{number or ''}.json") for number in count())
                path = next(name for name in chain([preferred], others) if name and not name.exists())
                sd.save(experience, path)
                show(f"The experience so far is in {path}. Go on with: --resume {path}", error=True)
            raise

    def deliver(self, found: Any, fields: Callable[[Any], Any], text: str | None = None) -> None:
        """Save what was `found`, and print it: as `text` if there is one, or its `fields` as JSON."""
        import saddlepoint as sd

        try:
            if self.out is not None:
                sd.save(found, self.out)
            if self.policy is not None and found.status == "met":
                sd.save(found.policy, self.policy)
        finally:  # A file that cannot be written must not cost the answer.
            if self.as_json:
                show_json(fields(found))
            else:
                show(text or found)
        if self.policy is not None and found.status != "met":
            unmet = "the targets are not met. --out saves the closest policy."
            show(f"{self.policy} was not written: {unmet}", error=True)

    def finish(
        self, found: Any, source: str, model: Any = None, spread: Any = None, baseline: Any = None
    ) -> NoReturn:
        """Write any report, which the answer has not waited for, and exit with the verdict."""
        import saddlepoint as sd

        if self.report is not None:
            with sd.show_progress():
                sd.write_report(
                    found, self.report, model, spread=spread, baseline=baseline, title=Path(source).name
                )
        raise typer.Exit(Exit[found.status.name])
