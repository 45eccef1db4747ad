"""The `verify` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import SourceArgument
from saddlepoint.cli.output import Exit, Json, show, show_json
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.cli.uncertain_options import UncertainOptions
from saddlepoint.problems.errors import InputError


@flattened(without=("propensity_column",))
def run_verify(
    source: SourceArgument,
    saved: Annotated[Path, Argument(metavar="RESULT", help="A result that solve --out saved.")],
    terms: SourceOptions,
    uncertain: UncertainOptions,
    columns: LogOptions,
    as_json: Json = False,
) -> None:
    """Check a saved verdict without the solver.

    The discount or horizon is the result's own unless one is given, and so are --start, --terminal and
    --final-reward.
    """
    import saddlepoint as sd
    from saddlepoint.checks.verify import objection

    result = sd.load(saved)
    if not isinstance(result, sd.Result):
        raise InputError(f"{saved} holds no verdict to verify: its type is {type(result).__name__}.")
    terms = terms.as_in(result).as_recorded(result)
    with sd.show_progress():
        keywords = uncertain.keywords(source, columns, result)
        fault = objection(open_model(source, terms, uncertain=keywords, columns=columns), result)
    # A saved option changes what is being verified, so the reader must see it.
    used = terms.changes()
    flags = [
        part
        for name, texts in used.items()
        for text in texts
        for part in (f"--{name.replace('_', '-')}", text)
    ]
    flags += ["--only-seen"] * bool(keywords.get("possible"))
    model = f"{source} with {shlex.join(flags)}" if flags else source
    if as_json:
        show_json({"verified": fault is None, "status": result.status, "objection": fault} | used)
    elif fault is None:
        within = f" The tolerance is {result.tol:g}." if result.tol else ""
        show(f'Verified: the verdict "{result.status}" holds on {model}.{within}')
    else:
        show(f"Not verified: {fault}")
    raise typer.Exit(Exit.MET if fault is None else Exit.FAILED)
