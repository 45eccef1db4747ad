"""The options of the commands that take uncertain models and games with objectives."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from saddlepoint.cli.options import option


@dataclass(frozen=True)
class UncertainOptions:
    prior: Annotated[float | None, option("NUMBER", "Added to each count that a table lists (0.5).")] = None
    first_player: Annotated[
        bool, Option("--first-player", help="A game's reward columns are all objectives of player 1.")
    ] = False

    def keywords(self, source: str, saved: Any = None) -> dict[str, Any]:
        """For `read`. A `saved` result brings its own."""
        cases = None if source.startswith(("example:", "gym:")) else getattr(saved, "cases", None)
        prior = cases.prior if cases and self.prior is None else self.prior
        opposed = self.first_player or (cases and cases.kind == "game")
        return ({} if prior is None else {"prior": prior}) | ({"first_player": True} if opposed else {})
