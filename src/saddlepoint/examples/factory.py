"""A make-to-stock line whose machine wears out. The numbers are illustrative."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.examples.tabulation import grid, names, rounded_by_lot, tabulated
from saddlepoint.problems.coordinates import coordinates
from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.mdp import MDP

ACTIONS = ("idle", "run", "overtime", "service", "repair")
OUTPUT = np.array([0, 4, 6, 0, 0])  # pallets a shift
AGEING = np.array([0, 1 / 30, 1 / 15, 0, 0])  # the share of the machine's life that a shift uses
SHIFT_COST = np.array([100, 300, 620, 700, 900])
RENEWAL = np.array([0, 0, 0, 1, 0.4])  # the chance that the shift ends with the machine as new

ORDERS = np.array([1, 2, 3, 4, 6])  # pallets a shift, with these chances
ORDER_CHANCES = np.array([0.15, 0.2, 0.3, 0.2, 0.15])
PRICE, MATERIAL, HOLDING, LATE_FEE = 400, 120, 12, 15  # for a pallet; the last two for each shift


def factory(stock: int = 30, backlog: int = 10, wear: int = 10) -> MDP:
    """A production line: each shift, run, work overtime, stand idle or service the wearing machine.

    The store holds `stock` pallets. Up to `backlog` orders wait, as negative stock, and more are lost.
    At level `wear` the machine has broken down. Values are long-run averages per shift.
    The numbers are illustrative.
    """
    positions = whole_number(stock, "stock", least=max(OUTPUT)) + backlog + 1
    position, worn = grid(positions, whole_number(wear, "wear", least=2) + 1)
    labels = names(stock=position - backlog, wear=worn)

    # The axes are the state, the action, what becomes of the machine, and the shift's orders.
    level, worn = (position - backlog)[:, None, None, None], worn[:, None, None, None]
    output, ageing, shift_cost, renewal = (
        each[:, None, None] for each in (OUTPUT, AGEING, SHIFT_COST, RENEWAL)
    )
    repairing = (np.array(ACTIONS) == "repair")[:, None, None]
    available = ((worn == wear) == repairing) & (level + output <= stock)

    # The machine ages by one of two amounts, fails suddenly, or is renewed.
    ages, age_chances = (each[:, :, None] for each in rounded_by_lot(AGEING * wear))
    failure = 6 * ageing * (worn / wear) ** 2
    next_wear = _side_by_side(np.minimum(worn + ages, wear), np.array(wear), np.array(0))
    wear_chances = _side_by_side((1 - failure - renewal) * age_chances, failure, renewal)

    next_level = np.maximum(level + output - ORDERS, -backlog)
    shipped = np.maximum(level, 0) + output - np.maximum(next_level, 0)
    cost = shift_cost + MATERIAL * output + np.where(next_level > 0, HOLDING, -LATE_FEE) * next_level
    rewards = {
        "profit": PRICE * shipped - cost,
        "cost": cost,
        "volume": shipped,
        "on_time": np.clip(level + output, 0, ORDERS),
        "orders": ORDERS,
    }
    successor = (next_level + backlog) * (wear + 1) + next_wear
    return tabulated(
        ACTIONS,
        available,
        successor,
        wear_chances * ORDER_CHANCES,
        rewards,
        average=True,
        start="stock 0, wear 0",
        state_names=labels,
    )


def _side_by_side(aged: np.ndarray, failed: np.ndarray, renewed: np.ndarray) -> np.ndarray:
    """(S, A, 4, 1) from (S, A, 2, 1) and two arrays that broadcast to (S, A, 1, 1)."""
    others = (np.broadcast_to(each, aged[:, :, :1].shape) for each in (failed, renewed))
    return np.concatenate([aged, *others], axis=2)


def rules_of_thumb(model: MDP) -> Iterator[tuple[str, list[str]]]:
    """Base stock with a wear limit, at several settings: each one's description and action in each state."""
    stock, wear = coordinates(model.states).values()
    for base in range(4, min(21, stock.max() - max(OUTPUT) + 1), 2):
        for limit in np.unique(np.ceil(np.array([0.3, 0.4, 0.5, 0.7]) * wear.max()).astype(int)):
            cases = [wear == wear.max(), wear >= limit, stock <= 0, stock < base]
            actions = np.select(cases, ["repair", "service", "overtime", "run"], "idle")
            yield f"base stock {base}, service at wear {limit}", actions.tolist()
