"""Turns a command's SOURCE, which is a file, example:NAME or gym:ID, into a problem."""

from typing import TYPE_CHECKING, Any

from saddlepoint.models.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.models.mdp import MDP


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
    from saddlepoint.models.mdp import MDP

    problem = open_problem(source, *options, **named)
    if not isinstance(problem, MDP):
        command = "equilibrium" if type(problem).__name__.endswith("Game") else "learn"
        raise InputError(
            f"{source} is not a model of one decision maker. Use: saddlepoint {command} {source}"
        )
    return problem
