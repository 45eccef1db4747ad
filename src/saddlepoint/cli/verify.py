"""The `verify` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import SourceArgument
from saddlepoint.cli.output import Exit, Json, show, show_json
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.problems.errors import InputError


@flattened()
def run_verify(
    source: SourceArgument,
    saved: Annotated[Path, Argument(metavar="RESULT", help="A result that solve --out saved.")],
    terms: SourceOptions,
    as_json: Json = False,
) -> None:
    """Check a saved verdict without the solver.

    The discount or horizon is the result's own, unless one is given.
    """
    import saddlepoint as sd
    from saddlepoint.checks.verify import objection

    result = sd.load(saved)
    if not isinstance(result, sd.Result):
        raise InputError(f"{saved} holds no verdict to verify: its type is {type(result).__name__}.")
    with sd.show_progress():
        fault = objection(open_model(source, terms.as_in(result)), result)
    if as_json:
        show_json({"verified": fault is None, "status": result.status, "objection": fault})
    elif fault is None:
        within = f" The tolerance is {result.tol:g}." if result.tol else ""
        show(f'Verified: the verdict "{result.status}" holds on {source}.{within}')
    else:
        show(f"Not verified: {fault}")
    raise typer.Exit(Exit.MET if fault is None else Exit.FAILED)
