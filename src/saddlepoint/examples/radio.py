"""Admission control and scheduling in a radio cell with fading channels. The numbers are illustrative."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from saddlepoint.examples.tabulation import in_words
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.coordinates import coordinates
from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.mdp import MDP

ACTIONS = tuple(
    f"{admission}, {scheduler}"
    for admission in ("admit", "block")
    for scheduler in ("guarantee", "round robin", "max rate")
)
GUARANTEED = 1.0  # Mbit/s that a call needs
CLEAR_RATE, FADED_RATE = 1.6, 0.42  # the most Mbit/s from the whole cell, for each user that it can hold
DIVERSITY = 0.3  # the share of those rates that comes from having many users to choose among
REQUESTS = 0.21  # calls a minute, for each user that the cell can hold
HANG_UP, FADE, RECOVER = 1 / 3, 1.0, 2.0  # for each user, a minute


def radio(users: int = 40) -> MDP:
    """A radio cell: admit or block video calls, and share the airtime among clear and faded channels.

    The cell holds `users` calls; its bandwidth and traffic grow with that. Each user's channel is a
    Gilbert-Elliott chain. A step is a tick in which at most one thing happens, and values are long-run
    averages: Mbit/s, users, and calls a minute. The numbers are illustrative.
    """
    counts = range(whole_number(users, "users") + 1)
    ticks = users * (REQUESTS + HANG_UP + max(FADE, RECOVER))  # a minute: no state's events are faster

    def admitted(action: np.ndarray) -> np.ndarray:
        return REQUESTS * users * (action < 3)

    def noise(state: Any, action: np.ndarray) -> dict[tuple[int, int], Any]:
        rates = {  # of each change in the numbers of clear and faded users
            (1, 0): admitted(action) * RECOVER / (FADE + RECOVER),
            (0, 1): admitted(action) * FADE / (FADE + RECOVER),
            (-1, 0): HANG_UP * state.clear,
            (0, -1): HANG_UP * state.faded,
            (-1, 1): FADE * state.clear,
            (1, -1): RECOVER * state.faded,
        }
        return {
            change: rate / ticks for change, rate in (rates | {(0, 0): ticks - sum(rates.values())}).items()
        }

    def step(state: Any, action: np.ndarray, change: Any) -> tuple[Any, dict[str, Any]]:
        schedules = _schedules(state.clear, state.faded, users)
        bit_rate, satisfied = (np.choose(action % 3, each) for each in schedules)
        paid = {"bit_rate": bit_rate, "users": sum(state), "satisfied": satisfied}
        paid |= {"admitted": admitted(action), "requests": REQUESTS * users}
        return (state.clear + change[0], state.faded + change[1]), paid

    model = MDP.from_dynamics(
        step,
        state={"clear": counts, "faded": counts},
        actions=range(len(ACTIONS)),
        noise=noise,
        allowed=lambda state, action: (admitted(action) == 0) | (sum(state) < users),
        start=(0, 0),
        average=True,
    )
    return in_words(model, ACTIONS, start="clear 0, faded 0")


def _schedules(clear: np.ndarray, faded: np.ndarray, users: int) -> tuple[Floats, Floats]:
    """By scheduler, on a new first axis: the bit rate, and the users who get their guaranteed rate."""
    # With more users to pick from, the scheduler finds one on a peak of fast fading more often.
    clear_rate, faded_rate = (
        rate * users * (1 + DIVERSITY * np.log((1 + count) / (1 + users)) / np.log(1 + users))
        for rate, count in ((CLEAR_RATE, clear), (FADED_RATE, faded))
    )
    # The guarantee scheduler serves as many faded users as fit beside the clear ones.
    served = np.minimum(faded, (clear_rate - GUARANTEED * clear) * faded_rate // (clear_rate * GUARANTEED))
    airtimes = [served * GUARANTEED / faded_rate, faded / np.maximum(clear + faded, 1), 0.0 * faded]
    airtime = np.where(clear > 0, airtimes, faded > 0)  # the faded users' share
    to_clear, to_faded = (1 - airtime) * clear_rate * (clear > 0), airtime * faded_rate
    satisfied = clear * (to_clear >= GUARANTEED * clear) + faded * (to_faded >= GUARANTEED * faded)
    satisfied[0] = clear + served
    return to_clear + to_faded, satisfied


def rules_of_thumb(model: MDP) -> Iterator[tuple[str, list[str]]]:
    """Guarantee every call its rate, and admit below a load: each load's description and actions."""
    clear, faded = coordinates(model.states).values()
    users = clear.max()
    load = GUARANTEED * (clear / CLEAR_RATE + faded / FADED_RATE) / users
    for percent in range(70, 135, 5):
        admit = (100 * load < percent) & (clear + faded < users)
        yield (
            f"admit below {percent} % load",
            np.where(admit, "admit, guarantee", "block, guarantee").tolist(),
        )
