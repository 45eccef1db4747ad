"""The goal's options, and others that commands share. Importing this must stay instant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from saddlepoint.problems.errors import InputError, finite_number, quoted

# Eager, so that `writable` can see it.
SourceArgument = Annotated[
    str, Argument(metavar="SOURCE", is_eager=True, help="A file, example:NAME or gym:ID.")
]
PolicyArgument = Annotated[Path, Argument(metavar="POLICY", help="A policy's table, or a saved result.")]

PerStep = Annotated[bool, Option("--per-step", help="Targets and values are per step, not totals.")]
Tol = Annotated[float, Option(metavar="NUMBER", help="The relative accuracy of the answer.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="Stop then, with the best found so far.")]
FormName = Annotated[str | None, Option("--form", metavar="FORM", help="deterministic, or tree:LEAVES.")]
Seed = Annotated[int | None, Option(metavar="NUMBER", help="Makes sampling repeatable.")]


def option(metavar: str, meaning: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=meaning, **settings)


@dataclass(frozen=True)
class GoalOptions:
    maximize: Annotated[str | None, option("NAME", "The objective to make largest.")] = None
    minimize: Annotated[str | None, option("NAME", "The objective to make smallest.")] = None
    at_least: Annotated[
        list[str] | None,
        option("NAME=NUMBER", 'A target, such as volume=40 or "revenue / cost=3". Repeatable.'),
    ] = None
    at_most: Annotated[list[str] | None, option("NAME=NUMBER", "A limit, such as late=2. Repeatable.")] = None
    per_step: PerStep = False

    def targets(self) -> dict[str, Any]:
        return {
            "at_least": named_numbers("--at-least", self.at_least),
            "at_most": named_numbers("--at-most", self.at_most),
        }

    def keywords(self, source: str = "") -> dict[str, Any]:
        """The keywords for a verb. An example brings its own goal, unless the options state one."""
        goal = {"maximize": self.maximize, "minimize": self.minimize, **self.targets()}
        if source.startswith("example:") and not any(goal.values()):
            from saddlepoint.examples.catalogue import find_example, parse_example

            if own := find_example(parse_example(source)[0]).goal:
                if self.per_step and not own.get("per_step") and (own.get("at_least") or own.get("at_most")):
                    raise InputError("The example's own targets are totals: with --per-step, state a goal.")
                goal = dict(own)
        return goal | {"per_step": self.per_step or goal.get("per_step", False)}


def form_named(text: str | None) -> Any:
    if text is None or text == "deterministic":
        return text
    kind, colon, leaves = text.partition(":")
    if kind != "tree" or (colon and not leaves.isdecimal()):
        raise InputError(
            f"--form takes deterministic, tree or such as tree:4, not {quoted(text)}. A rule needs Python."
        )
    from saddlepoint.forms.kinds import Tree

    return Tree(int(leaves[:9])) if colon else Tree()


def named_numbers(flag: str, items: list[str] | None) -> dict[str, float]:
    """Numbers by name from texts such as "volume=40", "late=2%" and "share=1/3"."""
    numbers: dict[str, float] = {}
    for item in items or ():
        name, _, text = (part.strip() for part in item.rpartition("="))
        if not name:
            raise InputError(f"{flag} takes NAME=NUMBER, such as volume=40, not {quoted(item)}.")
        if name in numbers:
            raise InputError(f"{flag} is given twice for {quoted(name)}.")
        numbers[name] = finite_number(_number(text), f"{flag} {name}")
    return numbers


def _number(text: str) -> Any:
    """The number that `text` spells, as it would in a table's cell, or else the text."""
    try:
        return float(text)
    except ValueError:
        import polars as pl

        from saddlepoint.formats.tables.cells import numbers_in

        number = numbers_in(pl.Series([text]))[0]
        return text if number is None else number
