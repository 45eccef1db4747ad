"""Loops that an episode at discount 1 can stay in."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracle import Response
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.mdp import MDP


@dataclass(frozen=True, eq=False)
class Loop:
    """Pairs that lead only to each other's states, and the long-run share of each."""

    pairs: Indices
    flow: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopResponse(Response[Indices]):
    """A ray, whose policy is the pairs of its `loop`."""

    loop: Loop


class PayingLoop(Exception):
    """A reward has no bound, because `loop` pays."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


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
