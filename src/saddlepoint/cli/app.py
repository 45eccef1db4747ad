"""The `saddlepoint` command: its subcommands, and how each way of ending becomes an exit status."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from saddlepoint.cli.equilibrium import run_equilibrium
from saddlepoint.cli.evaluate import run_evaluate
from saddlepoint.cli.example import run_example
from saddlepoint.cli.frontier import run_frontier
from saddlepoint.cli.influence import run_influence
from saddlepoint.cli.learn import run_learn
from saddlepoint.cli.learn_equilibrium import run_learn_equilibrium
from saddlepoint.cli.least_budget import run_least_budget
from saddlepoint.cli.output import Exit, show
from saddlepoint.cli.single_options import StrictCommand
from saddlepoint.cli.solve import run_solve
from saddlepoint.cli.spread import run_spread
from saddlepoint.cli.sweep import run_sweep
from saddlepoint.cli.verify import run_verify
from saddlepoint.cli.work_list import run_work_list
from saddlepoint.problems.errors import InputError, NoPolicyError, SolverError

# Plain help, because importing Rich to draw it would take longer than all the rest.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run_solve,
    run_learn,
    run_evaluate,
    run_spread,
    run_influence,
    run_verify,
    run_frontier,
    run_sweep,
    run_least_budget,
    run_equilibrium,
    run_learn_equilibrium,
    run_work_list,
    run_example,
):
    app.command(command.__name__.removeprefix("run_").replace("_", "-"), cls=StrictCommand)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"saddlepoint {version('saddlepoint')}")
        raise typer.Exit


@app.callback()
def _saddlepoint(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sequential decisions with several goals, and games: a policy, and a verdict you can check.

    Try: saddlepoint solve example:icu-sepsis

    Exit status: 0 met, 1 not verified, 2 bad input, 3 infeasible, 4 undecided.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    if arguments is None:
        # Imports make many objects and no garbage. Sifting them, then and at exit, slows a small job.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="saddlepoint")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except (InputError, ModuleNotFoundError) as error:
        return _fail(str(error), Exit.BAD_INPUT)
    except MemoryError:
        return _fail("There is not enough memory for this problem.", Exit.BAD_INPUT)
    except (SolverError, NoPolicyError) as error:
        return _fail(str(error), Exit.UNDECIDED)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        return _fail(f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where.)", Exit.FAILED)
    return Exit.MET


def _fail(message: str, status: Exit) -> int:
    show(f"Error: {message}", error=True)
    return status
