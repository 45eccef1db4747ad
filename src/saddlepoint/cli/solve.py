"""The `solve` command."""

from pathlib import Path
from typing import Annotated

from saddlepoint.cli.fleet_options import FleetOptions
from saddlepoint.cli.log_options import LogOptions
from saddlepoint.cli.option_groups import flattened
from saddlepoint.cli.options import FormName, GoalOptions, SourceArgument, TimeLimit, Tol, form_named, option
from saddlepoint.cli.output import OutputOptions
from saddlepoint.cli.sources import SourceOptions, open_model
from saddlepoint.cli.uncertain_options import UncertainOptions
from saddlepoint.problems.errors import InputError


@flattened(without=("propensity_column",))
def run_solve(
    source: SourceArgument,
    goal: GoalOptions,
    terms: SourceOptions,
    uncertain: UncertainOptions,
    columns: LogOptions,
    output: OutputOptions,
    fleet: FleetOptions,
    form: FormName = None,
    baseline: Annotated[
        Path | None, option("FILE", "Today's policy, for the report to compare with.")
    ] = None,
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
) -> None:
    """Find the best policy that meets targets on a model."""
    import saddlepoint as sd
    from saddlepoint.formats.saved.fields import result_fields

    if baseline is not None and output.report is None:
        raise InputError("--baseline is shown in the report. Add --report FILE, or use the evaluate command.")
    today = None if baseline is None else sd.load(baseline)
    asked = goal.keywords(source)
    with sd.show_progress():
        model = open_model(source, terms, uncertain=uncertain.keywords(source, columns), columns=columns)
        result = sd.solve(
            model, **asked, **fleet.keywords(), form=form_named(form), tol=tol, time_limit=time_limit
        )
    recorded = uncertain.recorded_in(terms.recorded_in(result), columns)
    output.deliver(recorded, result_fields, _with_view(source, result))
    output.finish(result, source, model, baseline=today)


def _with_view(source: str, result: object) -> str | None:
    """The result with an example's own look at the policy, if it has one."""
    if not source.startswith("example:"):
        return None
    from saddlepoint.examples.catalogue import find_example, parse_example

    entry = find_example(parse_example(source)[0])
    return f"{result}\n\n{entry.function(entry.view)(result)}" if entry.view else None
