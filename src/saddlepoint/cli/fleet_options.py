"""The options of `solve` and `sweep` that concern fleets."""

from dataclasses import dataclass
from typing import Annotated, Any

from saddlepoint.cli.options import Seed, named_numbers, option


@dataclass(frozen=True)
class FleetOptions:
    capacity: Annotated[
        list[str] | None, option("NAME=NUMBER", "A fleet's limit that no step ever passes. Repeatable.")
    ] = None
    confidence: Annotated[
        float | None,
        option(
            "NUMBER",
            "For counts, the share of the posterior. Or of values simulated under a capacity (0.95).",
        ),
    ] = None
    episodes: Annotated[int | None, option("NUMBER", "How many to simulate under a capacity.")] = None
    seed: Seed = None
    jobs: Annotated[int | None, option("NUMBER", "Worker processes for a fleet.")] = None
    scheduler: Annotated[str | None, option("ADDRESS", "A Dask cluster for a fleet.")] = None

    def keywords(self) -> dict[str, Any]:
        given = vars(self) | {"capacity": named_numbers("--capacity", self.capacity) or None}
        given["n_jobs"] = given.pop("jobs")
        return {name: value for name, value in given.items() if value is not None}
