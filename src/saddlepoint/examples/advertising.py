"""Bidding for impressions over a campaign with a fixed budget. The numbers are illustrative."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.examples.tabulation import grid, names, rounded_by_lot, tabulated
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.coordinates import coordinates
from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.mdp import MDP

BIDS = np.array([0, 2, 4, 6, 9])  # for a thousand impressions
ACTIONS = ("pause", *(f"bid {bid}" for bid in BIDS[1:]))
BUDGET, AUDIENCE = 6_000, 1_000_000
AUCTIONS = 200_000  # a day
RIVAL_BID = np.array([5.0, 10.0])  # the mean of the highest rival bid, in a quiet and in a busy market
MARKET = np.array([[0.8, 0.2], [0.3, 0.7]])  # the chances of tomorrow's market, by today's
FIRST_VIEW, LATER_VIEW = 0.0105, 0.002  # expected revenue


def advertising(days: int = 28, budget: int = 40, audience: int = 20) -> MDP:
    """An advertising campaign: each day, set the bid in second-price auctions, within a fixed budget.

    A state counts the money left in `budget` equal parts, the people reached in `audience` equal parts,
    and whether the market is busy. Values are totals over `days`. The numbers are illustrative.
    """
    left, reached, busy = grid(whole_number(budget, "budget") + 1, whole_number(audience, "audience") + 1, 2)
    labels = names(budget=left, reached=reached, busy=busy)
    impressions, spend = _auctions(busy)
    affordable = spend <= left[:, None] * BUDGET / budget
    unreached = (audience - reached[:, None]) * AUDIENCE / audience
    newcomers = unreached * -np.expm1(-impressions / AUDIENCE)

    # The axes are the state, the action, the parts spent, the parts reached, and tomorrow's market.
    spent, spent_chances = (each[..., None, None] for each in rounded_by_lot(spend * budget / BUDGET))
    gained, gained_chances = (
        each[:, :, None, :, None] for each in rounded_by_lot(newcomers * audience / AUDIENCE)
    )
    left, reached = left.reshape(-1, 1, 1, 1, 1), reached.reshape(-1, 1, 1, 1, 1)
    # Whole parts are booked, so that no campaign overspends or reaches more than everyone.
    reach, cost = gained * AUDIENCE / audience, spent * BUDGET / budget
    revenue = (FIRST_VIEW - LATER_VIEW) * reach + LATER_VIEW * impressions[..., None, None, None]
    return tabulated(
        ACTIONS,
        affordable[..., None, None, None],
        ((left - spent) * (audience + 1) + reached + gained) * 2 + np.arange(2, dtype=np.int32),
        spent_chances * gained_chances * MARKET[busy][:, None, None, None],
        {"reach": reach, "cost": cost, "revenue": revenue},
        horizon=whole_number(days, "days"),
        start=f"budget {budget}, reached 0, busy 0",
        state_names=labels,
    )


def _auctions(busy: np.ndarray) -> tuple[Floats, Floats]:
    """(S, A) a day's impressions and spend. The highest rival bid is exponential, and is the price paid."""
    mean = RIVAL_BID[busy][:, None]
    lost = np.exp(-BIDS / mean)
    return AUCTIONS * (1 - lost), AUCTIONS / 1000 * (mean - (mean + BIDS) * lost)


def rules_of_thumb(model: MDP) -> Iterator[tuple[str, Floats]]:
    """Even pacing of all or part of the budget: each part's description and probabilities (T, S, A)."""
    left, _, busy = coordinates(model.states).values()
    money, spend = left * BUDGET / left.max(), _auctions(busy)[1]
    days_left = np.arange(model.horizon or 1, 0, -1)[:, None]
    for percent in range(50, 105, 5):
        pace = (money - BUDGET * (1 - percent / 100)) / days_left
        distance = np.where(spend <= money[:, None], np.abs(spend - pace[:, :, None]), np.inf)
        yield f"even pacing of {percent} % of the budget", np.eye(len(BIDS))[distance.argmin(axis=2)]
