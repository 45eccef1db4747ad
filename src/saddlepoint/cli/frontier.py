"""The `frontier` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from saddlepoint.cli import options
from saddlepoint.cli.output import Exit, show, show_json, write_page
from saddlepoint.cli.sources import open_model

if TYPE_CHECKING:
    from saddlepoint.models.frontier import Frontier

Maximize = Annotated[
    list[str] | None,
    Option(
        "--maximize", metavar="NAME", help="An objective to make largest. Repeatable. Default: all others."
    ),
]
Minimize = Annotated[
    list[str] | None, Option("--minimize", metavar="NAME", help="An objective to make smallest. Repeatable.")
]
Tol = Annotated[float | None, Option(metavar="NUMBER", help="The gap to reach, as a share of each span.")]


def frontier(
    source: options.Source,
    maximize: Maximize = None,
    minimize: Minimize = None,
    at_least: options.AtLeast = None,
    at_most: options.AtMost = None,
    per_step: options.PerStep = False,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    tol: Tol = None,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
    out: options.Out = None,
    report: options.Report = None,
) -> None:
    """Show the achievable trade-off between two or more objectives."""
    import saddlepoint as sd

    with sd.show_progress():
        front = sd.frontier(
            open_model(source, discount, start, terminal, horizon, average),
            [*maximize, *(minimize or ())] if maximize else None,
            minimize=minimize or (),
            at_least=options.named_numbers("--at-least", at_least),
            at_most=options.named_numbers("--at-most", at_most),
            per_step=per_step,
            tol=tol,
            time_limit=time_limit,
        )
    if out is not None:
        sd.save(front, out)
    if as_json:
        show_json(_fields(front))
    else:
        show(front)
    write_page(report, front, source)
    raise typer.Exit(Exit[front.status.name])


def _fields(front: "Frontier") -> dict[str, Any]:
    """All but the policies, which are as large as the model: --out saves those."""
    return {name: value for name, value in vars(front).items() if name not in ("policies", "found")}
