"""Admission control and scheduling in a radio cell with fading channels. The numbers are illustrative."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.examples.tabulation import grid, names, tabulated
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
    clear, faded = grid(whole_number(users, "users") + 1, users + 1)
    fits = clear + faded <= users
    number = (np.cumsum(fits, dtype=np.int32) - 1).reshape(users + 1, users + 1)
    clear, faded = clear[fits], faded[fits]
    labels = names(clear=clear, faded=faded)
    bit_rate, satisfied = (np.tile(each, 2)[:, :, None] for each in _schedules(clear, faded, users))

    # The axes are the state, the action and the event.
    clear, faded = clear[:, None, None], faded[:, None, None]
    admits = np.char.startswith(ACTIONS, "admit")[:, None]
    admitted, faded_share = REQUESTS * users * admits, FADE / (FADE + RECOVER)
    events = {  # the rate of each change in the numbers of clear and faded users
        (1, 0): admitted * (1 - faded_share),
        (0, 1): admitted * faded_share,
        (-1, 0): HANG_UP * clear,
        (0, -1): HANG_UP * faded,
        (-1, 1): FADE * clear,
        (1, -1): RECOVER * faded,
    }
    ticks = users * (REQUESTS + HANG_UP + max(FADE, RECOVER))  # a minute: no state's events are faster
    events[0, 0] = ticks - sum(events.values())
    more_clear, more_faded = np.array(list(events)).T
    successor = number[np.clip(clear + more_clear, 0, users), np.clip(faded + more_faded, 0, users)]
    rewards = {
        "bit_rate": bit_rate,
        "users": clear + faded,
        "satisfied": satisfied,
        "admitted": admitted,
        "requests": REQUESTS * users,
    }
    return tabulated(
        ACTIONS,
        ~admits | (clear + faded < users),
        successor,
        np.concatenate(np.broadcast_arrays(*events.values()), axis=2) / ticks,
        rewards,
        average=True,
        start="clear 0, faded 0",
        state_names=labels,
    )


def _schedules(clear: np.ndarray, faded: np.ndarray, users: int) -> tuple[Floats, Floats]:
    """(S, 3) for each scheduler, the cell's bit rate and the users who get their guaranteed rate."""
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
    return (to_clear + to_faded).T, satisfied.T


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
