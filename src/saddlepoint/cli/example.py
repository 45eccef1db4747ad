"""The `example` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from saddlepoint.cli.options import option
from saddlepoint.cli.output import show, writable
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.problems.goal import GoalArguments


def run_example(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="An example, with any sizes: soccer,rows=6.")
    ] = None,
    out: Annotated[
        Path | None, option("FILE", "Write it: .csv, .xlsx, .parquet, .drn, .umb, .nfg.", callback=writable)
    ] = None,
) -> None:
    """List, describe or export the ready-made problems."""
    import saddlepoint as sd
    from saddlepoint.examples.catalogue import EXAMPLES, find_example, parse_example

    if name is None:
        if out is not None:
            raise InputError(
                "Say which example to write, as in: saddlepoint example coin-flip --out coin.csv"
            )
        width = max(map(len, EXAMPLES))
        show(
            "\n".join(f"{key:<{width}}  {each.description.splitlines()[0]}" for key, each in EXAMPLES.items())
        )
        show("\nFor more about one: saddlepoint example NAME")
        return
    key, size = parse_example(name)
    entry, problem = find_example(key), sd.example(key, **size)
    verb = "solve" if entry.goal or isinstance(problem, sd.MDP | sd.Fleet) else "equilibrium"
    if out is not None:
        sd.write(problem, out)
        arguments = [str(out), *_model_options(problem), *_goal_options(entry.goal)]
        show(f"Wrote {out}. Edit it, then run:\n  saddlepoint {verb} {shlex.join(arguments)}")
        return
    show(f"{entry.description}\n\n{problem!r}")
    if sizes := entry.sizes | size:
        show("Settings: " + ",".join(f"{setting}={str(value).lower()}" for setting, value in sizes.items()))
    if entry.goal:
        show(f"Goal: {shlex.join(_goal_options(entry.goal))}")
    show(f"Run: saddlepoint {verb} example:{name.removeprefix('example:')}")


def _model_options(problem: Any) -> list[str]:
    """What a file does not hold."""
    if getattr(problem, "average", False):
        return ["--average"]
    values = {name: getattr(problem, name, None) for name in ("discount", "horizon")}
    return [
        part for name, value in values.items() if value is not None for part in (f"--{name}", f"{value:.15g}")
    ]


def _goal_options(goal: "GoalArguments") -> list[str]:
    parts = []
    for keyword, value in goal.items():
        flag = "--" + keyword.replace("_", "-")
        if isinstance(value, dict):
            parts += [part for name, number in value.items() for part in (flag, f"{name}={number!r}")]
        elif value:
            parts += [flag] if value is True else [flag, str(value)]
    return parts
