"""The `sweep` command."""

from dataclasses import replace
from typing import Annotated, Any

from saddlepoint.cli.fleet_options import FleetOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import (
    GoalOptions,
    SourceArgument,
    TimeLimit,
    Tol,
    option,
)
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.problems.errors import InputError


@flattened(without=("policy",))
def run_sweep(
    source: SourceArgument,
    goal: GoalOptions,
    terms: SourceOptions,
    output: OutputOptions,
    fleet: FleetOptions,
    count: Annotated[
        int, option("NUMBER", "How many evenly spaced numbers to solve for.", min=2, max=10_000)
    ] = 11,
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
) -> None:
    """Solve again and again as one target moves over a range.

    Give that target, or a fleet's capacity, as NAME=FROM..TO, such as --at-least volume=30..50.
    """
    import numpy as np

    import saddlepoint as sd

    asked, last = (
        replace(goal, at_least=_ends(goal.at_least, end), at_most=_ends(goal.at_most, end)).keywords()
        | replace(fleet, capacity=_ends(fleet.capacity, end)).keywords()
        for end in (0, -1)
    )
    moving = [
        (kind, name, np.linspace(number, last[kind][name], count))
        for kind in ("at_least", "at_most", "capacity")
        for name, number in asked.get(kind, {}).items()
        if number != last[kind][name]
    ]
    if len(moving) != 1:
        raise InputError("Give exactly one target a range, such as --at-least volume=30..50.")
    [(kind, name, numbers)] = moving
    asked[kind][name] = numbers
    with sd.show_progress():
        swept = sd.sweep(open_model(source, terms), **asked, tol=tol, time_limit=time_limit)
    output.deliver(swept, sweep_fields)
    output.finish(swept, source)


def sweep_fields(swept: Any) -> dict[str, Any]:
    return {"name": swept.target[0], "kind": swept.target[1], "rows": swept.rows()}


def _ends(targets: list[str] | None, end: int) -> list[str]:
    """The targets with each range replaced by one of its ends."""
    parts = (target.rpartition("=") for target in targets or ())
    return [name + equals + numbers.split("..", 1)[end] for name, equals, numbers in parts]
