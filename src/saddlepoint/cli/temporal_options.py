"""The options of Q-learning, minimax-Q and Nash-Q, which `learn` and `learn-equilibrium` share."""

from dataclasses import dataclass
from typing import Annotated, Any

from saddlepoint.cli.options import named_numbers, option

_RULE = "a constant, or parts of initial / (1 + n / delay) ** power, as in delay=1,power=0.8."


@dataclass(frozen=True)
class TemporalOptions:
    step_size: Annotated[str | None, option("RULE", f"For the Q methods: {_RULE}")] = None
    exploration: Annotated[
        float | None, option("NUMBER", "For the Q methods: the chance of a random action (0.5).")
    ] = None

    def keywords(self) -> dict[str, Any]:
        if (text := self.step_size) is None:
            return dict(vars(self))
        parts = named_numbers("--step-size", text.split(",") if "=" in text else [f"constant={text}"])
        return vars(self) | {"step_size": parts if "=" in text else parts["constant"]}
