"""Turns a command's SOURCE, which is a file, example:NAME or gym:ID, into a problem."""

from typing import TYPE_CHECKING, Any

from saddlepoint.cli.log_options import Columns, is_log, open_log
from saddlepoint.cli.simulator_options import grid_from
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.problems.mdp import MDP

_USUAL_COLUMNS = Columns()


def open_problem(
    source: str,
    discount: float | None = None,
    start: str | None = None,
    terminal: list[str] | None = None,
    horizon: int | None = None,
    average: bool = False,
) -> Any:
    """The model or game in a file, an example, or the dynamics that an environment publishes."""
    given = {"discount": discount, "start": start, "terminal": terminal or None, "horizon": horizon}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if average:
        options["average"] = True
    if source.startswith("example:"):
        from saddlepoint.examples.catalogue import example, parse_example

        name, size = parse_example(source)
        return example(name, **(size | options))
    if source.startswith("gym:"):
        from saddlepoint.environments.dynamics import from_gymnasium

        return from_gymnasium(source.removeprefix("gym:"), **options)
    from saddlepoint.formats.reading import read

    return read(source, **options)


def open_model(source: str, *options: Any, **named: Any) -> "MDP":
    """Like `open_problem`, for a command that cannot take a game."""
    return _model(open_problem(source, *options, **named), source, "equilibrium")


def open_source(
    source: str,
    discount: float | None,
    start: str | None,
    terminal: list[str] | None,
    horizon: int | None,
    average: bool,
    actions: str | None,
    columns: Columns = _USUAL_COLUMNS,
    *,
    simulated: bool = True,
    for_markov_games: str = "equilibrium",
) -> tuple[Any, dict[str, Any]]:
    """An environment's ID, a log or a model, and the options that are left for the verb to apply.

    Unless it is `simulated`, gym:ID is the model that it publishes.
    `for_markov_games` is the command to advise for one of those.
    """
    for_models = {"horizon": horizon, "average": average, "terminal": terminal}
    if is_log(source):
        refuse("a log", **for_models)
        return open_log(source, actions, start, columns), {"discount": discount}
    for_logs = {f"{name.removesuffix('s')}_column": given for name, given in columns._asdict().items()}
    if simulated and source.startswith("gym:"):
        refuse("a sampled environment", **for_models, **for_logs, start=start)
        return source.removeprefix("gym:"), {"discount": discount, "actions": grid_from(actions)}
    refuse("a model", **for_logs, actions=actions)
    problem = open_problem(source, discount, start, terminal, horizon, average)
    return _model(problem, source, for_markov_games), {}


def refuse(kind: str, **given: Any) -> None:
    """An option that would have no effect is an error, so that nobody believes it had one."""
    for name, value in given.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")


def _model(problem: Any, source: str, for_markov_games: str) -> "MDP":
    from saddlepoint.problems.mdp import MDP

    if isinstance(problem, MDP):
        return problem
    command = {"MarkovGame": for_markov_games, "MatrixGame": "equilibrium"}.get(
        type(problem).__name__, "learn"
    )
    raise InputError(f"{source} is not a model of one decision maker. Use: saddlepoint {command} {source}")
