"""The `learn` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from saddlepoint.cli import log_options, options, simulator_options, temporal_options
from saddlepoint.cli.output import finish, show, write_page
from saddlepoint.cli.sources import open_source

Method = Annotated[str, Option(metavar="NAME", help="auto, model-based, fitted, q-learning or minimax-q.")]
Resume = Annotated[Path | None, Option(metavar="FILE", help="Go on from a saved result or experience.")]


def learn(
    source: options.Source,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    at_least: options.AtLeast = None,
    at_most: options.AtMost = None,
    per_step: options.PerStep = False,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    start: options.Start = None,
    terminal: options.Terminal = None,
    steps: simulator_options.Steps = None,
    seed: options.Seed = None,
    confidence: options.Confidence = 0.95,
    method: Method = "auto",
    objectives: simulator_options.Objectives = None,
    ranges: simulator_options.Ranges = None,
    episode_limit: simulator_options.EpisodeLimit = None,
    resume: Resume = None,
    jobs: simulator_options.Jobs = 1,
    scheduler: simulator_options.Scheduler = None,
    step_size: temporal_options.StepSize = None,
    exploration: temporal_options.Exploration = None,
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
    policy: options.PolicyFile = None,
    report: options.Report = None,
) -> None:
    """Learn a policy that meets targets from a simulator or a log.

    SOURCE is gym:ID, a log, or a model that is used only as a simulator. For continuous actions, --actions
    gives the values to choose among. If the run fails or is stopped, its experience is saved.
    """
    import saddlepoint as sd

    goal = options.goal_from(maximize, minimize, at_least, at_most, per_step, source)
    terms = simulator_options.terms_from(objectives, ranges, episode_limit, jobs, scheduler)
    terms |= {"discount": discount, "steps": steps, "seed": seed, "confidence": confidence}
    terms |= {"step_size": temporal_options.step_size_from(step_size), "exploration": exploration}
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
        opened, own = open_source(
            source,
            discount,
            start,
            terminal,
            horizon,
            False,
            actions,
            columns,
            for_markov_games="learn-equilibrium",
        )
        terms |= own
        try:
            result = sd.learn(opened, **goal, **terms, method=method, resume=resume)
        except BaseException as error:
            if hasattr(error, "experience"):
                _keep(error.experience, out)
            raise
    page = partial(_write_page, report, result, source, opened, terms) if report else None
    finish(result, as_json, out, policy, page=page)


def _write_page(path: Path, result: Any, source: str, opened: Any, terms: dict[str, Any]) -> None:
    """A simulator's page shows the spread of fresh episodes, for a tenth as many steps again."""
    import saddlepoint as sd
    from saddlepoint.sources.log.summary import LogSummary

    spread = None
    if not isinstance(opened, LogSummary):
        own = {name: terms.get(name) for name in ("actions", "episode_limit") if isinstance(opened, str)}
        with sd.show_progress():
            spread = sd.spread(opened, result, steps=max(1, result.steps // 10), seed=terms["seed"], **own)
    write_page(path, result, source, spread=spread)


def _keep(experience: Any, out: Path | None) -> None:
    """Under a name of its own, so that an earlier result is not replaced."""
    import saddlepoint as sd

    stem = (out or Path("saddlepoint.json")).with_suffix("")
    names = (Path(f"{stem}.experience{number or ''}.json") for number in range(10**6))
    path = next(name for name in names if not name.exists())
    sd.save(experience, path)
    show(f"The experience so far is in {path}. Go on with: --resume {path}", error=True)
