"""The options of every command that samples a simulator. Importing this must stay instant."""

from dataclasses import dataclass
from typing import Annotated, Any

from saddlepoint.cli.options import Seed, named_numbers, option
from saddlepoint.problems.errors import InputError


@dataclass(frozen=True)
class SimulatorOptions:
    steps: Annotated[int | None, option("NUMBER", "The most steps to take in a simulator.")] = None
    seed: Seed = None
    confidence: Annotated[float, option("NUMBER", "How sure sampled bounds are.")] = 0.95
    objectives: Annotated[str | None, option("A,B,...", "Names for the entries of a vector reward.")] = None
    ranges: Annotated[
        list[str] | None, option("NAME=LOW:HIGH", "What one step can pay. Repeatable.", "--range")
    ] = None
    episode_limit: Annotated[int | None, option("STEPS", "The most steps in an episode.")] = None
    jobs: Annotated[
        int, option("NUMBER", "Processes to sample on; -1 for every core.", "--jobs", "--n-jobs")
    ] = 1
    scheduler: Annotated[str | None, option("ADDRESS", "Sample on this Dask cluster.")] = None
    actions: Annotated[str | None, option("A,B,...", "Every action that was available.")] = None

    def keywords(self) -> dict[str, Any]:
        """The keywords for those options that were given. `open_source` takes the actions."""
        terms = {
            "steps": self.steps,
            "seed": self.seed,
            "objectives": self.objectives and [name.strip() for name in self.objectives.split(",")],
            "ranges": dict(map(_range, self.ranges)) if self.ranges else None,
            "episode_limit": self.episode_limit,
            "n_jobs": None if self.jobs == 1 else self.jobs,
            "scheduler": self.scheduler,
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


def _number(flag: str, text: str) -> float:
    return named_numbers(flag, [f"value={text}"])["value"]
