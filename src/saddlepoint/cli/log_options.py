"""The options that say how to read a log. Importing this must stay instant."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

if TYPE_CHECKING:
    from saddlepoint.formats.logs.reading import Log


def _option(name: str, meaning: str, metavar: str = "COLUMN") -> Any:
    return Option(name, metavar=metavar, help=meaning, rich_help_panel="Logs")


Actions = Annotated[str | None, _option("--actions", "Every action that was available.", "A,B,...")]
StateColumns = Annotated[list[str] | None, _option("--state-column", "The state, or a part. Repeatable.")]
ActionColumn = Annotated[str | None, _option("--action-column", "The action taken.")]
NextStateColumns = Annotated[
    list[str] | None, _option("--next-state-column", "The next state, or a part. Repeatable.")
]
EpisodeColumn = Annotated[str | None, _option("--episode-column", "The episode's name.")]
TerminatedColumn = Annotated[str | None, _option("--terminated-column", "Whether the episode ended.")]
TimeColumn = Annotated[str | None, _option("--time-column", "Orders the rows of each episode.")]
ObjectiveColumns = Annotated[
    list[str] | None, _option("--objective-column", "An objective; by default all numbers. Repeatable.")
]


class Columns(NamedTuple):
    """The columns that the options name, by the keywords of `read_log`."""

    state: list[str] | None = None
    action: str | None = None
    next_state: list[str] | None = None
    episode: str | None = None
    terminated: str | None = None
    time: str | None = None
    objectives: list[str] | None = None


def is_log(source: str) -> bool:
    """Whether a command's SOURCE is a table, and not that of a model."""
    from saddlepoint.formats.opening import TABLE_SUFFIXES

    if source.startswith(("example:", "gym:")) or not source.lower().endswith(tuple(TABLE_SUFFIXES)):
        return False
    from saddlepoint.formats.logs.columns import HEADERS
    from saddlepoint.formats.tables.reading import open_table

    table = open_table(source, (*HEADERS, "probability"))
    return not table.find("probability") or any(map(table.find, ("episode", "terminated")))


def open_log(source: str, actions: str | None, start: str | None, columns: Columns) -> "Log":
    """A start of several columns is written with commas between its parts."""
    from saddlepoint.formats.logs.reading import read_log

    available = None if actions is None else [name.strip() for name in actions.split(",")]
    return read_log(source, available, start=start, **columns._asdict())
