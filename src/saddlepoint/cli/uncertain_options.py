"""The options of the commands that take uncertain models and games with objectives."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from saddlepoint.cli.log_options import LogOptions, is_log
from saddlepoint.cli.options import option
from saddlepoint.problems.errors import InputError

if TYPE_CHECKING:
    from saddlepoint.results.result import Result

_REPEATABLE = ("state_column", "next_state_column", "objective_column")


@dataclass(frozen=True)
class UncertainOptions:
    prior: Annotated[
        float | None,
        option("NUMBER", "Added to each count that a table lists (0.5). With it, a log is counted."),
    ] = None
    only_seen: Annotated[
        bool, Option("--only-seen", help="In a counted log, an outcome that was never seen is impossible.")
    ] = False
    first_player: Annotated[
        bool, Option("--first-player", help="A game's reward columns are all objectives of player 1.")
    ] = False

    def keywords(self, source: str, columns: LogOptions, saved: Any = None) -> dict[str, Any]:
        """For `open_problem`. A `saved` result brings its own."""
        cases = None if source.startswith(("example:", "gym:")) else getattr(saved, "cases", None)
        # A policy that was found on counts can be tried on any other model.
        counted = cases and cases.prior is not None and is_log(source, rates=False)
        prior = cases.prior if cases and counted and self.prior is None else self.prior
        opposed = self.first_player or (cases and cases.kind == "game")
        own = ({} if prior is None else {"prior": prior}) | ({"first_player": True} if opposed else {})
        if prior is None or not is_log(source, rates=False, counts=not columns.named):
            if self.only_seen:
                raise InputError("--only-seen applies to a log that is counted. Give a log, and --prior.")
            return own
        kept = getattr(saved, "model_options", None) or {}
        named: dict[str, Any] = {
            name: list(kept[name]) if name in _REPEATABLE else name == "one_step" or kept[name][0]
            for name, given in vars(columns).items()
            if name in kept and not given
        }
        seen = self.only_seen or "only_seen" in kept
        return own | {"log": replace(columns, **named), "possible": "seen" if seen else None}

    def recorded_in(self, result: "Result", columns: LogOptions) -> "Result":
        """`result` with the options that say how its log was counted."""
        options: dict[str, Any] = vars(columns) | {"only_seen": self.only_seen}
        given = {name: each for name, each in options.items() if each}
        texts = {name: tuple(each) if name in _REPEATABLE else (str(each),) for name, each in given.items()}
        return result.changed(model_options=(result.model_options or {}) | texts) if texts else result
