"""Every ready-made problem by name, with the goal that it is meant to be solved for."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, finite_number, quoted, unknown, whole_number
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import GoalArguments
from saddlepoint.problems.input.starts_and_ends import start_distribution
from saddlepoint.problems.mdp import MDP


@dataclass(frozen=True)
class Example:
    """Functions in a module of this package, which is imported only when the example is used."""

    module: str
    builder: str  # its keywords are the example's sizes, and its docstring is the description
    goal: GoalArguments = field(default_factory=GoalArguments)
    view: str | None = None  # turns a result into a few lines about its policy

    def function(self, name: str) -> Callable[..., Any]:
        return getattr(import_module(f"saddlepoint.examples.{self.module}"), name)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function(self.builder)) or ""

    @property
    def sizes(self) -> dict[str, Any]:
        """The default of each size."""
        parameters = inspect.signature(self.function(self.builder)).parameters
        return {name: parameter.default for name, parameter in parameters.items()}


EXAMPLES = {
    "icu-sepsis": Example(
        "icu_sepsis",
        "icu_sepsis",
        # The limits are the clinicians' own total doses.
        {"maximize": "survival", "at_most": {"fluids": 17.010893, "vasopressors": 3.235949}},
        "doses_given",
    ),
    "factory": Example(
        "factory", "factory", {"maximize": "profit", "at_least": {"volume": 3.1, "on_time / orders": 0.95}}
    ),
    "radio": Example(
        "radio",
        "radio",
        {"maximize": "bit_rate", "at_least": {"satisfied / users": 0.95, "admitted / requests": 0.95}},
    ),
    "advertising": Example(
        "advertising", "advertising", {"maximize": "reach", "at_least": {"revenue / cost": 3}}
    ),
    "platelets": Example(
        "platelets",
        "platelets",
        {"minimize": "cost", "at_least": {"filled / demand": 0.97}, "at_most": {"wasted / ordered": 0.05}},
    ),
    "call-centre": Example(
        "call_centre", "call_centre", {"maximize": "margin", "at_most": {"lost / calls": 0.05}}
    ),
    "roads": Example("fleets", "roads", {"minimize": "user_cost", "at_most": {"spend each step": 250}}),
    "channels": Example("fleets", "channels", {"minimize": "delay", "at_most": {"channels each step": 90}}),
    "screening": Example("uncertain", "screening", {"maximize": "healthy_years", "at_most": {"cost": 8000}}),
    "patrol": Example("uncertain", "patrol", {"minimize": "smuggled", "at_most": {"fuel": 7}}),
    "savings": Example(
        "savings", "savings", {"maximize": "spent", "at_most": {"P(reach broke)": 0.01, "P(spent < 30)": 0.1}}
    ),
    "three-targets": Example(
        "targets", "three_targets", {"at_least": dict.fromkeys(("first", "second", "third"), 1 / 3)}
    ),
    "head-start": Example("targets", "head_start", {"at_least": {"first": 1, "second": 0.9}}),
    "coin-flip": Example("targets", "coin_flip", {"at_least": {"first": 0.4, "second": 0.4}}),
    "dominance": Example("matrix_games", "dominance"),
    "battle-of-the-sexes": Example("matrix_games", "battle_of_the_sexes"),
    "prisoners-dilemma": Example("matrix_games", "prisoners_dilemma"),
    "soccer": Example("markov_games", "soccer"),
    "grid-game-1": Example("markov_games", "grid_game_1"),
    "grid-game-2": Example("markov_games", "grid_game_2"),
    "nosde": Example("markov_games", "nosde"),
    "van-der-wal": Example("markov_games", "van_der_wal"),
}


def example(name: str, **size: Any) -> Any:
    """The problem called `name`, at its default sizes unless keywords change them.

    A model also takes `discount`, `horizon`, `average` and `start`.
    """
    entry = find_example(name)
    sizes = entry.sizes
    own = {key: _like(sizes[key], size.pop(key), key) for key in sizes if key in size}
    problem = entry.function(entry.builder)(**own)
    allowed = [*sizes, *(("discount", "horizon", "average", "start") if isinstance(problem, MDP) else ())]
    allowed += ("discount", "horizon", "average") if isinstance(problem, Fleet) else ()
    for key in size.keys() - allowed:
        raise (
            unknown(f"setting of {name} called", key, allowed)
            if allowed
            else InputError(f"{name} takes no {key}.")
        )
    if size.keys() - {"start"}:
        criterion = Criterion.checked(size.get("discount"), size.get("horizon"), size.get("average"))
        problem = (
            problem.under(criterion) if isinstance(problem, Fleet) else problem.changed(criterion=criterion)
        )
    if "start" in size:
        problem = problem.changed(start=start_distribution(size["start"], problem.states))
    return problem


def find_example(name: str) -> Example:
    key = str(name).removeprefix("example:").lower().replace("_", "-")
    if key not in EXAMPLES:
        raise unknown("example", name, EXAMPLES)
    return EXAMPLES[key]


def parse_example(source: str) -> tuple[str, dict[str, Any]]:
    """The name and sizes in a command's "example:soccer,rows=6,columns=9"."""
    name, *settings = source.removeprefix("example:").split(",")
    size = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        try:
            size[key.strip().replace("-", "_")] = json.loads(value.lower())
        except ValueError:
            raise InputError(
                f"After {name}, write NAME=NUMBER or NAME=true, not {quoted(setting)}."
            ) from None
    return name, size


def _like(default: Any, value: Any, name: str) -> Any:
    """`value`, checked to be the same kind of number as `default`."""
    if type(default) is int:
        return whole_number(value, name, least=0)
    return finite_number(value, name) if type(default) is float else value
