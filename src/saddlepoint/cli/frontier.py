"""The `frontier` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from saddlepoint.cli import log_options, options, simulator_options
from saddlepoint.cli.output import finish_trade_off
from saddlepoint.cli.sources import open_source

if TYPE_CHECKING:
    from saddlepoint.results.frontier import Frontier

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
    steps: simulator_options.Steps = None,
    seed: options.Seed = None,
    confidence: options.Confidence = 0.95,
    objectives: simulator_options.Objectives = None,
    ranges: simulator_options.Ranges = None,
    episode_limit: simulator_options.EpisodeLimit = None,
    jobs: simulator_options.Jobs = 1,
    actions: log_options.Actions = None,
    state_column: log_options.StateColumns = None,
    action_column: log_options.ActionColumn = None,
    next_state_column: log_options.NextStateColumns = None,
    episode_column: log_options.EpisodeColumn = None,
    terminated_column: log_options.TerminatedColumn = None,
    time_column: log_options.TimeColumn = None,
    objective_column: log_options.ObjectiveColumns = None,
    as_json: options.Json = False,
    out: options.Out = None,
    report: options.Report = None,
) -> None:
    """Show the achievable trade-off between two or more objectives.

    SOURCE is a model, a log, or gym:ID, which is used as a simulator.
    """
    import saddlepoint as sd

    terms = simulator_options.terms_from(objectives, ranges, episode_limit, jobs, None)
    terms |= {"reward_names": terms.pop("objectives", None), "steps": steps, "seed": seed}
    columns = log_options.Columns(
        state_column,
        action_column,
        next_state_column,
        episode_column,
        terminated_column,
        time_column,
        objective_column,
    )
    with sd.show_progress():
        opened, own = open_source(source, discount, start, terminal, horizon, average, actions, columns)
        front = sd.frontier(
            opened,
            [*maximize, *(minimize or ())] if maximize else None,
            minimize=minimize or (),
            at_least=options.named_numbers("--at-least", at_least),
            at_most=options.named_numbers("--at-most", at_most),
            per_step=per_step,
            tol=tol,
            time_limit=time_limit,
            confidence=confidence,
            **terms | own,
        )
    finish_trade_off(front, _fields(front) if as_json else None, out, report, source)


def _fields(front: "Frontier") -> dict[str, Any]:
    """All but the policies, which are as large as the model: --out saves those."""
    return {name: value for name, value in vars(front).items() if name not in ("policies", "found")}
