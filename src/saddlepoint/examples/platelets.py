"""Ordering platelets, which spoil within days, for a hospital's blood bank. The numbers are illustrative."""

from typing import Any

import numpy as np

from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.mdp import MDP

MOST = 20  # units in an order, and in a day's demand
UNIT_COST, ORDER_COST, HOLDING = 500, 150, 10  # the last for a unit kept overnight


def platelets(life: int = 3, limit: int = 60) -> MDP:
    """A blood bank: each day, order platelets that arrive tomorrow and keep for `life` days.

    A state is the stock by days left. The oldest is used first, and is wasted at the end of the day.
    An order and all but the oldest stock may not pass `limit`. Values are long-run averages per day.
    The numbers are illustrative.
    """
    from scipy.stats import nbinom

    def step(stock: Any, order: np.ndarray, demand: np.ndarray) -> tuple[Any, dict[str, Any]]:
        unmet, left = demand, []
        for units in stock:
            used = np.minimum(units, unmet)
            left.append(units - used)
            unmet = unmet - used
        cost = UNIT_COST * order + ORDER_COST * (order > 0) + HOLDING * sum(left[1:], 0.0)
        paid = {"cost": cost, "filled": demand - unmet, "demand": demand, "wasted": left[0], "ordered": order}
        return (*left[1:], order), paid

    demand = nbinom(6, 6 / 13)
    return MDP.from_dynamics(
        step,
        state={f"days_{day + 1}": range(MOST + 1) for day in range(whole_number(life, "life"))},
        actions=range(MOST + 1),
        noise=dict(enumerate([*demand.pmf(range(MOST)), demand.sf(MOST - 1)])),
        allowed=lambda stock, order: sum(stock[1:]) + order <= limit,
        start=(0,) * life,
        average=True,
    )
