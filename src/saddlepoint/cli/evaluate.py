"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from saddlepoint.cli import log_options, options, simulator_options
from saddlepoint.cli.output import show, show_json
from saddlepoint.cli.sources import open_source, refuse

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
    steps: simulator_options.Steps = None,
    seed: options.Seed = None,
    confidence: options.Confidence = 0.95,
    objectives: simulator_options.Objectives = None,
    ranges: simulator_options.Ranges = None,
    episode_limit: simulator_options.EpisodeLimit = None,
    actions: log_options.Actions = None,
    state_column: log_options.StateColumns = None,
    action_column: log_options.ActionColumn = None,
    next_state_column: log_options.NextStateColumns = None,
    episode_column: log_options.EpisodeColumn = None,
    terminated_column: log_options.TerminatedColumn = None,
    time_column: log_options.TimeColumn = None,
    objective_column: log_options.ObjectiveColumns = None,
    as_json: options.Json = False,
) -> None:
    """Find what a given policy earns.

    A model gives exact values, and so does an environment that publishes one, unless --steps is given.
    Sampling or a log gives estimates with intervals. A saved result brings its own discount or horizon.
    """
    import saddlepoint as sd
    from saddlepoint.report.text.dispatch import describe

    given = sd.load(policy)
    if isinstance(given, sd.Result) and discount is None and horizon is None and not average:
        discount, horizon, average = given.discount, given.horizon, given.average
    sampling = simulator_options.terms_from(objectives, ranges, episode_limit, 1, None)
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
        simulated = source.startswith("gym:") and bool(steps or not _has_model(source))
        opened, own = open_source(
            source, discount, start, terminal, horizon, average, actions, columns, simulated=simulated
        )
        if isinstance(opened, sd.MDP):
            refuse(
                "a model, which is evaluated exactly",
                steps=steps,
                objectives=objectives,
                episode_limit=episode_limit,
            )
            values = sd.evaluate(opened.including(terminal or ()), given, per_step=per_step)
        else:
            if simulated:
                sampling["steps"] = steps
            else:
                refuse("a log", steps=steps, objectives=objectives)
            values = sd.evaluate(
                opened, given, per_step=per_step, seed=seed, confidence=confidence, **sampling | own
            )
    if as_json:
        show_json({"values": values, **vars(values)})
    else:
        show(describe(values).text())


def _has_model(source: str) -> bool:
    from saddlepoint.environments.dynamics import publishes_dynamics
    from saddlepoint.environments.registry import make

    with make(source.removeprefix("gym:")) as env:
        return publishes_dynamics(env)
