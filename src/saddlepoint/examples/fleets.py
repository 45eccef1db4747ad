"""Fleets: road sections that share a budget, and users who share channels."""

import numpy as np

from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP

_CONDITIONS = ("new", "very good", "good", "fair", "poor", "very poor", "failed")
# The cost for each kilometre, and by how many grades the condition improves.
_TREATMENTS = {"nothing": (0, 0), "seal": (1, 1), "overlay": (3, 3), "rebuild": (7, 6)}


def roads(sections: int = 500, years: int = 20, seed: int = 0) -> Fleet:
    """A road network whose sections share a yearly budget.

    Sections differ in length, traffic, wear and present condition. Each year a section is left, sealed,
    overlaid or rebuilt, which is paid from "spend", and drivers bear a "user_cost" that grows as it wears.
    """
    rng, grades = np.random.default_rng(seed), np.arange(len(_CONDITIONS))
    costs, gains = np.array(list(_TREATMENTS.values())).T
    treated = (grades[:, None] - gains).clip(0)
    units = {}
    for section in range(sections):
        length, traffic, wear = rng.integers(1, 4), rng.uniform(0.5, 2), rng.uniform(0.15, 0.45)
        moves = np.eye(len(grades))
        transitions = sum(
            chance * moves[(treated + fall).clip(max=grades[-1])]
            for fall, chance in enumerate((1 - wear, 0.8 * wear, 0.2 * wear))
        )
        rewards = {
            "user_cost": length * traffic * (1 + 0.25 * treated**2),
            "spend": np.broadcast_to(length * costs, treated.shape),
            "poor_km": length * (treated >= _CONDITIONS.index("poor")),
        }
        start = _CONDITIONS[rng.integers(5)]
        units[f"section {section + 1}"] = MDP(
            transitions,
            rewards,
            horizon=years,
            start=start,
            state_names=_CONDITIONS,
            action_names=list(_TREATMENTS),
        )
    return Fleet(units)


def channels(users: int = 300, slots: int = 50, buffer: int = 4, average: bool = False) -> Fleet:
    """Users of a cell who share its channels.

    Near, middle and far users each have a queue, and a link that fades and recovers. In each slot a user
    who is served takes one of the "channels", and may get a packet through. A full queue drops arrivals.
    With `average`, values are long-run averages for each slot, and not totals over `slots`.
    """
    if users < 3:
        raise InputError("channels needs at least 3 users, one of each kind.")

    def user(clear: float) -> MDP:
        def step(state: tuple[int, str], action: str):  # type: ignore[no-untyped-def]
            queue, link = state
            served = action == "serve"
            through = (clear if link == "clear" else clear / 3) * (served and queue > 0)
            for sent, sending in ((1, through), (0, 1 - through)):
                for arrived, arriving in ((1, 0.2), (0, 0.8)):
                    waiting = queue - sent + arrived
                    paid = {"delay": queue, "dropped": max(waiting - buffer, 0), "channels": int(served)}
                    for after in ("clear", "faded") if sending else ():
                        chance = sending * arriving * (0.8 if after == link else 0.2)
                        yield chance, (min(waiting, buffer), after), paid

        return MDP.from_function(
            step,
            actions=["wait", "serve"],
            start=(min(1, buffer), "clear"),
            horizon=None if average else slots,
            average=average,
        )

    kinds = {"near": 0.95, "middle": 0.8, "far": 0.6}
    return Fleet(
        {name: (user(clear), (users + 2 - at) // 3) for at, (name, clear) in enumerate(kinds.items())}
    )
