"""The arguments that commands share. Importing this must stay instant, so heavy imports wait."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from saddlepoint.problems.errors import InputError, finite_number, quoted

if TYPE_CHECKING:
    from saddlepoint.problems.goal import GoalArguments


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


def writable_table(context: Context, path: Path | None) -> Path | None:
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


# Eager, so that `writable` can see it.
Source = Annotated[str, Argument(metavar="SOURCE", is_eager=True, help="A file, example:NAME or gym:ID.")]

Maximize = Annotated[str | None, Option("--maximize", metavar="NAME", help="The objective to make largest.")]
Minimize = Annotated[str | None, Option("--minimize", metavar="NAME", help="The objective to make smallest.")]
AtLeast = Annotated[
    list[str] | None,
    Option(metavar="NAME=NUMBER", help='A target, such as volume=40 or "revenue / cost=3". Repeatable.'),
]
AtMost = Annotated[
    list[str] | None, Option(metavar="NAME=NUMBER", help="A limit, such as late=2. Repeatable.")
]
PerStep = Annotated[bool, Option("--per-step", help="Targets and values are per step, not totals.")]

Discount = Annotated[
    float | None, Option(metavar="NUMBER", help="Below 1, or 1 for totals until the episode ends.")
]
Start = Annotated[str | None, Option(metavar="STATE", help="Where episodes begin.")]
Terminal = Annotated[
    list[str] | None, Option(metavar="STATE", help="A state or label that ends an episode. Repeatable.")
]
Horizon = Annotated[int | None, Option(metavar="STEPS", help="Values are totals over this many steps.")]
Average = Annotated[bool, Option("--average", help="Values are long-run averages.")]

Tol = Annotated[float, Option(metavar="NUMBER", help="The relative accuracy of the answer.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="Stop then, with the best found so far.")]
Seed = Annotated[int | None, Option(metavar="NUMBER", help="Makes sampling repeatable.")]
Confidence = Annotated[float, Option(metavar="NUMBER", help="How sure sampled bounds are.")]

Json = Annotated[bool, Option("--json", help="Print the fields as JSON.")]
Out = Annotated[Path | None, Option(metavar="FILE", callback=_json_file, help="Save the result as JSON.")]
Report = Annotated[
    Path | None, Option(metavar="FILE", callback=_html_file, help="Write a self-contained HTML page.")
]
PolicyFile = Annotated[
    Path | None,
    Option(
        "--policy", metavar="FILE", callback=writable_table, help="Write the policy: .csv, .xlsx, .parquet."
    ),
]


def goal_from(
    maximize: str | None,
    minimize: str | None,
    at_least: list[str] | None,
    at_most: list[str] | None,
    per_step: bool,
    source: str = "",
) -> "GoalArguments":
    """The keywords for a verb. An example brings its own goal, unless the options state one."""
    goal: GoalArguments = {
        "maximize": maximize,
        "minimize": minimize,
        "at_least": named_numbers("--at-least", at_least),
        "at_most": named_numbers("--at-most", at_most),
    }
    if source.startswith("example:") and not any(goal.values()):
        from saddlepoint.examples.catalogue import find_example, parse_example

        if own := find_example(parse_example(source)[0]).goal:
            if per_step and not own.get("per_step") and (own.get("at_least") or own.get("at_most")):
                raise InputError("The example's own targets are totals: with --per-step, state a goal.")
            goal = own.copy()
    goal["per_step"] = per_step or goal.get("per_step", False)
    return goal


def named_numbers(option: str, items: list[str] | None) -> dict[str, float]:
    """Numbers by name from texts such as "volume=40", "late=2%" and "share=1/3"."""
    numbers: dict[str, float] = {}
    for item in items or ():
        name, _, text = (part.strip() for part in item.rpartition("="))
        if not name:
            raise InputError(f"{option} takes NAME=NUMBER, such as volume=40, not {quoted(item)}.")
        if name in numbers:
            raise InputError(f"{option} is given twice for {quoted(name)}.")
        numbers[name] = finite_number(_number(text), f"{option} {name}")
    return numbers


def _number(text: str) -> Any:
    """The number that `text` spells, as it would in a table's cell, or else the text."""
    try:
        return float(text)
    except ValueError:
        import polars as pl

        from saddlepoint.formats.tables.cells import numbers_in

        number = numbers_in(pl.Series([text]))[0]
        return text if number is None else number
