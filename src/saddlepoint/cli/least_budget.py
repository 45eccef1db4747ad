"""The `least-budget` command."""

from typing import Annotated

from typer import Argument

from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import GoalOptions, SourceArgument, option
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.cli.sweep import sweep_fields


@flattened(without=("policy",))
def run_least_budget(
    source: SourceArgument,
    name: Annotated[str, Argument(metavar="LIMIT", help='What to limit, such as "spend each step".')],
    goal: GoalOptions,
    terms: SourceOptions,
    output: OutputOptions,
    tol: Annotated[float, option("NUMBER", "The relative accuracy of the limit.")] = 1e-4,
) -> None:
    """Find the least limit at each step that lets the other targets hold."""
    import saddlepoint as sd

    with sd.show_progress():
        least = sd.least_budget(open_model(source, terms), name, tol=tol, **goal.keywords())
    output.deliver(least, sweep_fields)
    output.finish(least, source)
