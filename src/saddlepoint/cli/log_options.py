"""The options that say how to read a log. Importing this must stay instant."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from saddlepoint.cli.options import option
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.formats.logs.reading import Log


@dataclass(frozen=True)
class LogOptions:
    state_column: Annotated[list[str] | None, option("COLUMN", "The state, or a part. Repeatable.")] = None
    action_column: Annotated[str | None, option("COLUMN", "The action taken.")] = None
    next_state_column: Annotated[
        list[str] | None, option("COLUMN", "The next state, or a part. Repeatable.")
    ] = None
    episode_column: Annotated[str | None, option("COLUMN", "The episode's name.")] = None
    terminated_column: Annotated[str | None, option("COLUMN", "Whether the episode ended.")] = None
    time_column: Annotated[str | None, option("COLUMN", "Orders the rows of each episode.")] = None
    propensity_column: Annotated[str | None, option("COLUMN", "The chance that the logged action had.")] = (
        None
    )
    one_step: Annotated[bool, Option("--one-step", help="Each row is a whole episode.")] = False
    objective_column: Annotated[
        list[str] | None, option("COLUMN", "An objective; by default all numbers. Repeatable.")
    ] = None

    @property
    def named(self) -> bool:
        return any(vars(self).values())


def is_log(source: str, rates: bool | None = None, counts: bool = False) -> bool:
    """Whether a command's SOURCE is a table, and not that of a model.

    `rates` is whether a column "rate" makes it a model, or None if the user has not said.
    `counts` is whether a column "count" does.
    """
    from saddlepoint.formats.opening import TABLE_SUFFIXES

    if source.startswith(("example:", "gym:")) or not source.lower().endswith(TABLE_SUFFIXES):
        return False
    from saddlepoint.formats.logs.columns import HEADERS, is_model
    from saddlepoint.formats.tables.model_columns import may_list_counts, may_list_rates, repeats_like_a_log
    from saddlepoint.formats.tables.reading import open_table

    table = open_table(source, (*HEADERS, "probability"))
    if counts and may_list_counts(table):
        return False
    if is_model(table) or rates is False or not may_list_rates(table):
        return not is_model(table)
    if rates is None and not repeats_like_a_log(table):
        raise InputError(
            f'{source} may be a model with rates, or a log with a reward named "rate". For the model, add '
            "--duration time. For the log, list its rewards with --objective-column."
        )
    return not rates


def open_log(source: str, actions: str | None, start: str | None, columns: LogOptions) -> "Log":
    """A start of several columns is written with commas between its parts."""
    from saddlepoint.formats.logs.reading import read_log

    available = None if actions is None else [name.strip() for name in actions.split(",")]
    named = {name.removesuffix("_column"): column for name, column in vars(columns).items()}
    return read_log(source, available, start=start, objectives=named.pop("objective"), **named)
