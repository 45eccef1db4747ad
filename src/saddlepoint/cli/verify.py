"""The `verify` command."""

from pathlib import Path
from typing import Annotated

import typer

from saddlepoint.cli import options
from saddlepoint.cli.output import Exit, show, show_json
from saddlepoint.cli.sources import open_model
from saddlepoint.problems.errors import InputError

Saved = Annotated[Path, typer.Argument(metavar="RESULT", help="A result that solve --out saved.")]


def verify(
    source: options.Source,
    saved: Saved,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    average: options.Average = False,
    start: options.Start = None,
    terminal: options.Terminal = None,
    as_json: options.Json = False,
) -> None:
    """Check a saved verdict without the solver.

    The discount or horizon is the result's own, unless one is given.
    """
    import saddlepoint as sd
    from saddlepoint.checks.verify import objection

    result = sd.load(saved)
    if not isinstance(result, sd.Result):
        raise InputError(f"{saved} holds no verdict to verify: its type is {type(result).__name__}.")
    if discount is None and horizon is None and not average:
        discount, horizon, average = result.discount, result.horizon, result.average
    with sd.show_progress():
        fault = objection(open_model(source, discount, start, terminal, horizon, average), result)
    if as_json:
        show_json({"verified": fault is None, "status": result.status, "objection": fault})
    elif fault is None:
        within = f" The tolerance is {result.tol:g}." if result.tol else ""
        show(f'Verified: the verdict "{result.status}" holds on {source}.{within}')
    else:
        show(f"Not verified: {fault}")
    raise typer.Exit(Exit.MET if fault is None else Exit.FAILED)
