"""Turns a command's SOURCE, which is a file, example:NAME or gym:ID, into a problem."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from typer import Option

from saddlepoint.cli.log_options import LogOptions, is_log, open_log
from saddlepoint.cli.options import option
from saddlepoint.cli.simulator_options import grid_from
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.problems.mdp import MDP


@dataclass(frozen=True)
class SourceOptions:
    discount: Annotated[
        float | None, option("NUMBER", "Below 1, or 1 for totals until the episode ends.")
    ] = None
    horizon: Annotated[int | None, option("STEPS", "Values are totals over this many steps.")] = None
    average: Annotated[bool, Option("--average", help="Values are long-run averages.")] = False
    start: Annotated[str | None, option("STATE", "Where episodes begin.")] = None
    terminal: Annotated[
        list[str] | None, option("STATE", "A state or label that ends an episode. Repeatable.")
    ] = None

    def as_in(self, saved: Any, sampled: bool = False) -> Self:
        """With the discount or horizon of what was `saved`, if it is a result and the options state none.

        A source that is `sampled` takes its limit from the result itself.
        """
        from saddlepoint.results.result import Result

        if not isinstance(saved, Result) or self.average or (self.discount, self.horizon) != (None, None):
            return self
        return replace(
            self, discount=saved.discount, horizon=None if sampled else saved.horizon, average=saved.average
        )


def open_problem(source: str, given: SourceOptions) -> Any:
    """The model or game in a file, an example, or the dynamics that an environment publishes."""
    stated = vars(given) | {"average": given.average or None, "terminal": given.terminal or None}
    options: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    if source.startswith("example:"):
        from saddlepoint.examples.catalogue import example, parse_example

        name, size = parse_example(source)
        return example(name, **(size | options))
    if source.startswith("gym:"):
        from saddlepoint.environments.dynamics import from_gymnasium

        return from_gymnasium(source.removeprefix("gym:"), **options)
    from saddlepoint.formats.reading import read

    return read(source, **options)


def open_model(source: str, given: SourceOptions, for_markov_games: str = "equilibrium") -> "MDP":
    """Like `open_problem`, for a command that cannot take a game, and advises one that can."""
    from saddlepoint.problems.mdp import MDP

    if isinstance(problem := open_problem(source, given), MDP):
        return problem
    command = {"MarkovGame": for_markov_games, "MatrixGame": "equilibrium"}.get(
        type(problem).__name__, "learn"
    )
    raise InputError(f"{source} is not a model of one decision maker. Use: saddlepoint {command} {source}")


def open_source(
    source: str,
    given: SourceOptions,
    actions: str | None,
    columns: LogOptions,
    *,
    simulated: bool = True,
    for_markov_games: str = "equilibrium",
) -> tuple[Any, dict[str, Any]]:
    """An environment's ID, a log or a model, and the options that are left for the verb to apply.

    Unless it is `simulated`, gym:ID is the model that it publishes.
    """
    for_models = {"horizon": given.horizon, "average": given.average, "terminal": given.terminal}
    if is_log(source):
        refuse_options("a log", **for_models)
        return open_log(source, actions, given.start, columns), {"discount": given.discount}
    if simulated and source.startswith("gym:"):
        refuse_options("a sampled environment", **for_models, **vars(columns), start=given.start)
        return source.removeprefix("gym:"), {"discount": given.discount, "actions": grid_from(actions)}
    refuse_options("a model", **vars(columns), actions=actions)
    return open_model(source, given, for_markov_games), {}


def refuse_options(kind: str, **given: Any) -> None:
    """An option that would have no effect is an error, so that nobody believes it had one."""
    for name, value in given.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")
