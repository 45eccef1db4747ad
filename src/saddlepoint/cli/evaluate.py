"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from saddlepoint.cli import options
from saddlepoint.cli.output import show, show_json
from saddlepoint.cli.sources import open_model

if TYPE_CHECKING:
    from saddlepoint.models.result import Values

Given = Annotated[Path, Argument(metavar="POLICY", help="A policy's table, or a saved result.")]


def evaluate(
    source: options.Source,
    policy: Given,
    per_step: options.PerStep = False,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    as_json: options.Json = False,
) -> None:
    """Find what a given policy earns."""
    import saddlepoint as sd

    given = sd.load(policy)
    if isinstance(given, sd.Result) and discount is None and horizon is None and not average:
        discount, horizon, average = given.discount, given.horizon, given.average
    with sd.show_progress():
        model = open_model(source, discount, start, terminal, horizon, average)
        values = sd.evaluate(model.including(terminal or ()), given, per_step=per_step)
    if as_json:
        show_json({"values": values, **vars(values)})
    else:
        show(_table(values))


def _table(values: "Values") -> str:
    from saddlepoint.models.summary import aligned, number

    return "\n".join(
        aligned([["objective", "value"], *([name, number(value)] for name, value in values.items())])
    )
