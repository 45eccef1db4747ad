"""Refuses an option that takes one value and is given twice, of which Typer would keep the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from saddlepoint.problems.errors import InputError


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                advice = "Give it once."
                if parameter.name in ("maximize", "minimize"):
                    advice = (
                        "Make the others targets with --at-least or --at-most, or use: saddlepoint frontier"
                    )
                raise InputError(f"{parameter.opts[0]} is given {count} times, and takes one value. {advice}")
        return super().parse_args(ctx, args)
