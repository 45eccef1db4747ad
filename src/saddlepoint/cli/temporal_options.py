"""The options of Q-learning, minimax-Q and Nash-Q, which `learn` and `learn-equilibrium` share."""

from typing import Annotated

from typer import Option

from saddlepoint.cli.options import named_numbers

StepSize = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="For the Q methods: a constant, or parts of initial / (1 + n / delay) ** power, "
        "as in delay=1,power=0.8.",
    ),
]
Exploration = Annotated[
    float | None, Option(metavar="NUMBER", help="For the Q methods: the chance of a random action (0.5).")
]


def step_size_from(text: str | None) -> float | dict[str, float] | None:
    if text is None:
        return None
    if "=" in text:
        return named_numbers("--step-size", text.split(","))
    return named_numbers("--step-size", [f"constant={text}"])["constant"]
