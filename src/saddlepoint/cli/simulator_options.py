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
    total_ranges: Annotated[
        list[str] | None,
        option("NAME=LOW:HIGH", "What an episode can pay in all. Repeatable.", "--total-range"),
    ] = None
    assume: Annotated[
        list[str] | None,
        option("NAME", "observed-ranges, markov, noiseless or exact-propensities. Repeatable."),
    ] = None
    episode_limit: Annotated[int | None, option("STEPS", "The most steps in an episode.")] = None
    jobs: Annotated[
        int, option("NUMBER", "Processes to sample on; -1 for every core.", "--jobs", "--n-jobs")
    ] = 1
    scheduler: Annotated[str | None, option("ADDRESS", "Sample on this Dask cluster.")] = None
    actions: Annotated[str | None, option("A,B,...", "Every action that was available.")] = None

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as they were typed."""
        defaults = vars(SimulatorOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def keywords(self) -> dict[str, Any]:
        """The keywords for those options that were given. `open_source` takes the actions."""
        terms = {
            "steps": self.steps,
            "seed": self.seed,
            "objectives": self.objectives and [name.strip() for name in self.objectives.split(",")],
            "ranges": _ranges("--range", self.ranges),
            "total_ranges": _ranges("--total-range", self.total_ranges),
            "assume": self.assume and [name.strip() for each in self.assume for name in each.split(",")],
            "episode_limit": self.episode_limit,
            "n_jobs": None if self.jobs == 1 else self.jobs,
            "scheduler": self.scheduler,
        }
        return {name: value for name, value in terms.items() if value is not None}


def _ranges(flag: str, texts: list[str] | None) -> dict[str, list[float | None]] | None:
    """An end may be left out, or be inf."""
    ranges: dict[str, list[float | None]] = {}
    for text in texts or ():
        name, _, ends = (part.strip() for part in text.rpartition("="))
        if not name or ends.count(":") != 1:
            raise InputError(f'{flag} takes NAME=LOW:HIGH, such as cost=0:10, not "{text}".')
        if name in ranges:
            raise InputError(f'{flag} names "{name}" twice.')
        sides = zip(ends.split(":"), ("-inf", "inf"), strict=True)
        ranges[name] = [None if end.strip() in ("", far) else _number(flag, end) for end, far in sides]
    return ranges or None


def grid_from(actions: str | None) -> list[list[float]] | list[float] | None:
    """Actions such as 0,10,20, or with several parts each, 0:0,0:1,1:0."""
    if actions is None:
        return None
    grid = [[_number("--actions", part) for part in each.split(":")] for each in actions.split(",")]
    return grid if ":" in actions else [each[0] for each in grid]


def _number(flag: str, text: str) -> float:
    return named_numbers(flag, [f"value={text}"])["value"]
