"""The options of every command that samples a simulator. Importing this must stay instant."""

from typing import Annotated, Any

from typer import Option

from saddlepoint.cli.options import named_numbers
from saddlepoint.problems.errors import InputError

Steps = Annotated[int | None, Option(metavar="NUMBER", help="The most steps to take in a simulator.")]
Objectives = Annotated[
    str | None, Option(metavar="A,B,...", help="Names for the entries of a vector reward.")
]
Ranges = Annotated[
    list[str] | None, Option("--range", metavar="NAME=LOW:HIGH", help="What one step can pay. Repeatable.")
]
EpisodeLimit = Annotated[int | None, Option(metavar="STEPS", help="The most steps in an episode.")]
Jobs = Annotated[
    int, Option("--jobs", "--n-jobs", metavar="NUMBER", help="Processes to sample on; -1 for every core.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Sample on this Dask cluster.")]


def terms_from(
    objectives: str | None,
    ranges: list[str] | None,
    episode_limit: int | None,
    jobs: int,
    scheduler: str | None,
) -> dict[str, Any]:
    """The keywords for those options that were given."""
    terms = {
        "objectives": objectives and [name.strip() for name in objectives.split(",")],
        "ranges": dict(map(_range, ranges)) if ranges else None,
        "episode_limit": episode_limit,
        "n_jobs": None if jobs == 1 else jobs,
        "scheduler": scheduler,
    }
    return {name: value for name, value in terms.items() if value is not None}


def _range(text: str) -> tuple[str, list[float]]:
    name, _, ends = text.rpartition("=")
    if not name or ends.count(":") != 1:
        raise InputError(f'--range takes NAME=LOW:HIGH, such as cost=0:10, not "{text}".')
    return name.strip(), [_number("--range", end) for end in ends.split(":")]


def grid_from(actions: str | None) -> list[list[float]] | list[float] | None:
    """Actions such as 0,10,20, or with several parts each, 0:0,0:1,1:0."""
    if actions is None:
        return None
    grid = [[_number("--actions", part) for part in each.split(":")] for each in actions.split(",")]
    return grid if ":" in actions else [each[0] for each in grid]


def _number(option: str, text: str) -> float:
    return named_numbers(option, [f"value={text}"])["value"]
