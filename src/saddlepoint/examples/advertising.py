"""Bidding for impressions over a campaign with a fixed budget. The numbers are illustrative."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from saddlepoint.examples.tabulation import in_words, rounding_up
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
    parts = {
        "budget": range(whole_number(budget, "budget") + 1),
        "reached": range(whole_number(audience, "audience") + 1),
        "busy": range(2),
    }
    impressions, spend = _auctions(np.arange(2))

    def expected(state: Any, bid: np.ndarray) -> tuple[Floats, Floats]:
        """The parts of the budget that a day spends, and of the audience that it adds."""
        newcomers = (audience - state.reached) * -np.expm1(-impressions[state.busy, bid] / AUDIENCE)
        return spend[state.busy, bid] * budget / BUDGET, newcomers

    def noise(state: Any, bid: np.ndarray) -> dict[str, Any]:
        spent, gained = map(rounding_up, expected(state, bid))
        return {"spent": spent, "gained": gained, "busy": {each: MARKET[state.busy, each] for each in (0, 1)}}

    def step(state: Any, bid: np.ndarray, drawn: Any) -> tuple[Any, dict[str, Any]]:
        # Whole parts are booked, so that no campaign overspends or reaches more than everyone.
        spent, gained = (each.astype(int) for each in expected(state, bid))
        spent, gained = spent + drawn.spent, gained + drawn.gained
        reach = gained * AUDIENCE / audience
        revenue = (FIRST_VIEW - LATER_VIEW) * reach + LATER_VIEW * impressions[state.busy, bid]
        paid = {"reach": reach, "cost": spent * BUDGET / budget, "revenue": revenue}
        return (state.budget - spent, state.reached + gained, drawn.busy), paid

    model = MDP.from_dynamics(
        step,
        state=parts,
        actions=range(len(BIDS)),
        noise=noise,
        allowed=lambda state, bid: spend[state.busy, bid] <= state.budget * BUDGET / budget,
        horizon=whole_number(days, "days"),
    )
    return in_words(model, ACTIONS, start=f"budget {budget}, reached 0, busy 0")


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
