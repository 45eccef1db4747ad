"""Turns a command's SOURCE, which is a file, example:NAME or gym:ID, into a problem."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from typer import Option

from saddlepoint.cli.log_options import LogOptions, is_log, open_log
from saddlepoint.cli.options import named_numbers, option
from saddlepoint.cli.simulator_options import SimulatorOptions, grid_from
from saddlepoint.problems.errors import InputError, quoted

if TYPE_CHECKING:
    from saddlepoint.results.result import Result


@dataclass(frozen=True)
class SourceOptions:
    discount: Annotated[
        float | None, option("NUMBER", "Below 1, or 1 for totals until the episode ends.")
    ] = None
    horizon: Annotated[int | None, option("STEPS", "Values are totals over this many steps.")] = None
    average: Annotated[bool, Option("--average", help="Values are long-run averages.")] = False
    duration: Annotated[
        str | None,
        option(
            "NAME", "The objective that is each step's length. Averages and the discount are per unit of it."
        ),
    ] = None
    start: Annotated[str | None, option("STATE", "Where episodes begin.")] = None
    terminal: Annotated[
        list[str] | None, option("STATE", "A state or label that ends an episode. Repeatable.")
    ] = None
    final_reward: Annotated[
        list[str] | None,
        option("NAME@STATE=NUMBER", "Paid if the episode is over in that state. Repeatable."),
    ] = None

    def changes(self) -> dict[str, tuple[str, ...]]:
        """The options that make the model differ from its source, as typed."""
        start = None if self.start is None else [self.start]
        given = {"start": start, "terminal": self.terminal, "final_reward": self.final_reward}
        given["duration"] = None if self.duration is None else [self.duration]
        return {name: tuple(texts) for name, texts in given.items() if texts}

    def recorded_in(self, result: "Result") -> "Result":
        """`result` with those `changes`, for `verify` to find in its file."""
        return result.changed(model_options=self.changes()) if self.changes() else result

    def as_recorded(self, result: "Result") -> Self:
        """With the options that `recorded_in` kept, in place of those that are not given."""
        kept = result.model_options or {}
        return replace(
            self,
            start=next(iter(kept.get("start", ())), None) if self.start is None else self.start,
            terminal=self.terminal or list(kept.get("terminal", ())),
            final_reward=self.final_reward or list(kept.get("final_reward", ())),
        )

    def as_in(self, saved: Any, sampled: bool = False) -> Self:
        """With the discount or horizon of what was `saved`, if it is a result and the options state none.

        A source that is `sampled` takes its limit from the result itself.
        """
        from saddlepoint.results.result import Result

        if not isinstance(saved, Result):
            return self
        own = replace(
            self, duration=self.duration or next(iter((saved.model_options or {}).get("duration", ())), None)
        )
        if self.average or (self.discount, self.horizon) != (None, None):
            return own
        return replace(
            own, discount=saved.discount, horizon=None if sampled else saved.horizon, average=saved.average
        )


def open_problem(source: str, given: SourceOptions, **uncertain: Any) -> Any:
    """The model or game in a file, an example, or the dynamics that an environment publishes."""
    stated = vars(given) | {"average": given.average or None, "terminal": given.terminal or None}
    stated |= {"final_reward": None, "final_rewards": _final_rewards(given.final_reward)}
    options: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    options |= uncertain
    if (columns := options.pop("log", None)) is not None:
        from saddlepoint.problems.mdp import MDP

        refuse_options("a log", terminal=given.terminal, first_player=options.get("first_player"))
        return MDP.from_counts(open_log(source, None, options.pop("start", None), columns), **options)
    if source.startswith("example:"):
        from saddlepoint.examples.catalogue import example, parse_example

        name, size = parse_example(source)
        for setting in size.keys() & options.keys():
            raise InputError(f"{setting} is given twice: in {source}, and as --{setting}.")
        return example(name, **(size | options))
    if source.startswith("gym:"):
        from saddlepoint.environments.dynamics import from_gymnasium

        refuse_options("an environment", **uncertain)
        return from_gymnasium(source.removeprefix("gym:"), **options)
    from saddlepoint.formats.reading import read

    return read(source, **options)


def _final_rewards(texts: list[str] | None) -> dict[str, dict[str, float]] | None:
    rewards: dict[str, dict[str, float]] = {}
    for text in texts or ():
        if "@" not in text.rpartition("=")[0]:
            raise InputError(
                f"--final-reward takes NAME@STATE=NUMBER, such as profit@sold=10, not {quoted(text)}."
            )
    for key, amount in named_numbers("--final-reward", texts).items():
        name, _, state = (part.strip() for part in key.partition("@"))
        rewards.setdefault(name, {})[state] = amount
    return rewards or None


def open_model(
    source: str,
    given: SourceOptions,
    for_markov_games: str = "equilibrium",
    uncertain: dict[str, Any] | None = None,
    columns: LogOptions | None = None,
) -> Any:
    """Like `open_problem`, for a command that cannot take a game, and advises one that can.

    One that takes `uncertain` models, and games with objectives, gives their keywords, and a log's `columns`.
    """
    from saddlepoint.problems.fleet import Fleet
    from saddlepoint.problems.mdp import MDP
    from saddlepoint.problems.uncertain.models import as_set

    if columns is not None and "log" not in (uncertain or {}):
        refuse_options("a model. To count a log, give --prior", **vars(columns))
    if isinstance(problem := open_problem(source, given, **uncertain or {}), MDP | Fleet):
        return problem
    if as_set(problem) is not None:
        if uncertain is not None:
            return problem
        raise InputError(
            f"{source} is uncertain, or has an opponent. Use solve, evaluate, verify or influence."
        )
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
    rates: bool | None = None,
    for_markov_games: str = "equilibrium",
    uncertain: dict[str, Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """An environment's ID, a log or a model, and the options that are left for the verb to apply.

    Unless it is `simulated`, gym:ID is the model that it publishes. A verb that takes only a log or only a
    model says whether a column "rate" holds `rates`; for the others, the options say it.
    """
    for_models = {
        name: getattr(given, name) for name in ("horizon", "average", "duration", "terminal", "final_reward")
    }
    if rates is None and (actions or columns.named or any(for_models.values())):
        rates = any(for_models.values())
    if not uncertain and is_log(source, rates, counts=uncertain is not None and not columns.named):
        refuse_options("a log", **for_models)
        return open_log(source, actions, given.start, columns), {"discount": given.discount}
    if simulated and source.startswith("gym:"):
        refuse_options("a sampled environment", **for_models, **vars(columns), start=given.start)
        return source.removeprefix("gym:"), {"discount": given.discount, "actions": grid_from(actions)}
    refuse_options("a model", **{} if "log" in (uncertain or {}) else vars(columns), actions=actions)
    return open_model(source, given, for_markov_games, uncertain), {}


def refuse_unsampled(opened: Any, sampling: SimulatorOptions, *, exact: bool = True) -> None:
    """Refuses the options of sampling that a log has no use for, or a model if it is treated as `exact`."""
    from saddlepoint.problems.mdp import MDP
    from saddlepoint.sources.log.summary import LogSummary

    given = sampling.given()
    if isinstance(opened, LogSummary):
        driving = ("steps", "objectives", "jobs", "scheduler")
        refuse_options("a log", **{name: given.get(name) for name in driving})
    elif exact and isinstance(opened, MDP):
        flags = {name.replace("ranges", "range"): value for name, value in given.items()}
        refuse_options("a model, which is evaluated exactly", **flags)


def refuse_options(kind: str, **given: Any) -> None:
    """An option that would have no effect is an error, so that nobody believes it had one."""
    for name, value in given.items():
        if value is not None and value is not False and value not in ([], ()):
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}.")
