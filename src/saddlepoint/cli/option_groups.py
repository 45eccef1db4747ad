"""Lets commands share options: a parameter that is a dataclass stands for all its fields."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

Command = Callable[..., None]


def flattened(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the flat parameters that Typer reads. The fields in `without` keep their defaults."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups = {
            name: [each for each in inspect.signature(kind).parameters.values() if each.name not in without]
            for name, parameter in own.items()
            if is_dataclass(kind := parameter.annotation) and isinstance(kind, type)
        }

        @wraps(command)
        def run(**given: Any) -> None:
            built = {
                name: own[name].annotation(**{each.name: given.pop(each.name) for each in fields})
                for name, fields in groups.items()
            }
            command(**given, **built)

        flat = [
            each.replace(kind=each.KEYWORD_ONLY) for name in own for each in groups.get(name, [own[name]])
        ]
        vars(run)["__signature__"] = inspect.Signature(flat)
        run.__annotations__ = {each.name: each.annotation for each in flat}
        return run

    return decorate
