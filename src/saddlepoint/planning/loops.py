"""Loops that an episode at discount 1 can stay in."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Loop:
    """Pairs that lead only to each other's states, and the long-run share of each."""

    pairs: Indices
    flow: Floats

    def response(self, pairs: Pairs) -> "LoopResponse":
        paid = pairs.rewards[:, self.pairs]
        # What rounding leaves of rewards that cancel would add up over enough steps.
        earned = paid @ self.flow
        earned[np.abs(earned) <= 1e-14 * (np.abs(paid) @ self.flow)] = 0
        return LoopResponse(self.pairs, earned, ray=True, loop=self)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopResponse(Response[Indices]):
    """A ray, whose policy is the pairs of its `loop`."""

    loop: Loop


class PayingLoop(Exception):
    """A reward has no bound, because `loop` pays."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


def unbounded(model: MDP, found: PayingLoop, objective: str | None, where: str = "") -> InputError:
    return InputError(
        f"At discount 1, {quoted(objective)} is unbounded{where}: a policy can gain without end from "
        f"{name_loop(model, found.loop.pairs)}. Limit that loop with a target, or use a discount below 1, "
        "a horizon or averages."
    )


def name_loop(model: MDP, pairs: np.ndarray) -> str:
    """A loop's states and actions, for a message."""
    steps = [
        f"state {quoted(model.states[model.pairs.state[pair]])}, "
        f"action {quoted(model.actions[model.pairs.action[pair]])}"
        for pair in pairs[:4]
    ]
    return f"the loop through {'; '.join(steps)}" + (
        f" and {len(pairs) - 4:,} more" if len(pairs) > 4 else ""
    )
