"""A call centre whose agents also place sales calls, in continuous time. The numbers are illustrative."""

from collections.abc import Iterator
from typing import NamedTuple

from saddlepoint.problems.errors import InputError, whole_number
from saddlepoint.problems.mdp import MDP

ANSWER_RATE, SALES_RATE, HANG_UP_RATE = 12.0, 6.0, 20.0  # an hour, for each call
DIAL_RATE = 60.0  # an hour: how fast the dialler reaches someone while it runs
MARGIN = 14.0  # of a sales call


class Calls(NamedTuple):
    inbound: int  # being answered, or waiting
    outbound: int


def call_centre(agents: int = 10, lines: int = 25, calls: float = 70.0) -> MDP:
    """A call centre: while an agent is free, run the dialler for sales calls, or keep them for callers.

    `calls` arrive in an hour, and those who find all `lines` taken or hang up are lost. Values are
    long-run averages per hour. The numbers are illustrative.
    """
    agents, lines = whole_number(agents, "agents"), whole_number(lines, "lines")
    if not calls > 0:
        raise InputError(f"calls must be above 0, not {calls:g}.")

    def answering(state: Calls) -> int:
        return min(state.inbound, agents - state.outbound)

    def events(state: Calls, action: str) -> Iterator[tuple[float, Calls, dict[str, float]]]:
        inbound, outbound = state
        yield calls, Calls(min(inbound + 1, lines), outbound), {"calls": 1, "lost": inbound == lines}
        yield ANSWER_RATE * answering(state), Calls(inbound - 1, outbound), {}
        yield HANG_UP_RATE * (inbound - answering(state)), Calls(inbound - 1, outbound), {"lost": 1}
        yield SALES_RATE * outbound, Calls(inbound, outbound - 1), {"margin": MARGIN}
        yield DIAL_RATE * (action == "dial"), Calls(inbound, outbound + 1), {}

    return MDP.from_function(
        events,
        rates=True,
        flow=lambda state, _: {"waiting": state.inbound - answering(state)},
        actions=lambda state: ["hold", "dial"] if sum(state) < agents else ["hold"],
        start=Calls(0, 0),
        average=True,
        duration="hours",
    )
