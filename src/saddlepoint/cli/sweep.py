"""The `sweep` command."""

from typing import Annotated, Any

import typer

from saddlepoint.cli import options
from saddlepoint.cli.output import finish_trade_off
from saddlepoint.cli.sources import open_model
from saddlepoint.problems.errors import InputError

Count = Annotated[
    int,
    typer.Option(min=2, max=10_000, metavar="NUMBER", help="How many evenly spaced numbers to solve for."),
]


def sweep(
    source: options.Source,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    at_least: options.AtLeast = None,
    at_most: options.AtMost = None,
    count: Count = 11,
    per_step: options.PerStep = False,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    tol: options.Tol = 1e-6,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
    out: options.Out = None,
    report: options.Report = None,
) -> None:
    """Solve again and again as one target moves over a range.

    Give that target as NAME=FROM..TO, such as --at-least volume=30..50.
    """
    import numpy as np

    import saddlepoint as sd

    first, last = (
        options.goal_from(maximize, minimize, _ends(at_least, end), _ends(at_most, end), per_step)
        for end in (0, -1)
    )
    goal: dict[str, Any] = dict(first)
    moving = [
        (kind, name, np.linspace(number, ends[name], count))
        for kind, ends in (("at_least", last["at_least"] or {}), ("at_most", last["at_most"] or {}))
        for name, number in goal[kind].items()
        if number != ends[name]
    ]
    if len(moving) != 1:
        raise InputError("Give exactly one target a range, such as --at-least volume=30..50.")
    [(kind, name, numbers)] = moving
    goal[kind][name] = numbers
    with sd.show_progress():
        model = open_model(source, discount, start, terminal, horizon, average)
        swept = sd.sweep(model, **goal, tol=tol, time_limit=time_limit)
    fields = {"name": swept.target[0], "kind": kind, "rows": swept.rows()} if as_json else None
    finish_trade_off(swept, fields, out, report, source)


def _ends(targets: list[str] | None, end: int) -> list[str]:
    """The targets with each range replaced by one of its ends."""
    parts = (target.rpartition("=") for target in targets or ())
    return [name + equals + numbers.split("..", 1)[end] for name, equals, numbers in parts]
