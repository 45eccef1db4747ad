"""A make-to-stock line whose machine wears out. The numbers are illustrative."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from saddlepoint.examples.tabulation import in_words, rounding_up
from saddlepoint.problems.coordinates import coordinates
from saddlepoint.problems.errors import whole_number
from saddlepoint.problems.mdp import MDP

ACTIONS = ("idle", "run", "overtime", "service", "repair")
OUTPUT = np.array([0, 4, 6, 0, 0])  # pallets a shift
AGEING = np.array([0, 1 / 30, 1 / 15, 0, 0])  # the share of the machine's life that a shift uses
SHIFT_COST = np.array([100, 300, 620, 700, 900])
RENEWAL = np.array([0, 0, 0, 1, 0.4])  # the chance that the shift ends with the machine as new
FAILS, RENEWED = 2, 3  # what may become of the machine, besides ageing

ORDERS = {1: 0.15, 2: 0.2, 3: 0.3, 4: 0.2, 6: 0.15}  # pallets a shift, and their chances
PRICE, MATERIAL, HOLDING, LATE_FEE = 400, 120, 12, 15  # for a pallet; the last two for each shift


def factory(stock: int = 30, backlog: int = 10, wear: int = 10) -> MDP:
    """A production line: each shift, run, work overtime, stand idle or service the wearing machine.

    The store holds `stock` pallets. Up to `backlog` orders wait, as negative stock, and more are lost.
    At level `wear` the machine has broken down. Values are long-run averages per shift.
    The numbers are illustrative.
    """
    whole_number(stock, "stock", least=max(OUTPUT))
    whole_number(wear, "wear", least=2)

    def noise(state: Any, action: np.ndarray) -> dict[str, Any]:
        """The machine ages by one of two amounts, fails suddenly, or is renewed."""
        failure, renewal = 6 * AGEING[action] * (state.wear / wear) ** 2, RENEWAL[action]
        ages = {up: (1 - failure - renewal) * each for up, each in rounding_up(AGEING[action] * wear).items()}
        return {"machine": {**ages, FAILS: failure, RENEWED: renewal}, "orders": ORDERS}

    def step(state: Any, action: np.ndarray, drawn: Any) -> tuple[Any, dict[str, Any]]:
        aged = np.minimum(state.wear + (AGEING[action] * wear).astype(int) + drawn.machine, wear)
        worn = np.where(drawn.machine == FAILS, wear, aged) * (drawn.machine != RENEWED)
        output = OUTPUT[action]
        level = np.maximum(state.stock + output - drawn.orders, -backlog)
        shipped = np.maximum(state.stock, 0) + output - np.maximum(level, 0)
        cost = SHIFT_COST[action] + MATERIAL * output + np.where(level > 0, HOLDING, -LATE_FEE) * level
        on_time = np.clip(state.stock + output, 0, drawn.orders)
        paid = {"profit": PRICE * shipped - cost, "cost": cost, "volume": shipped}
        return (level, worn), paid | {"on_time": on_time, "orders": drawn.orders}

    def allowed(state: Any, action: np.ndarray) -> np.ndarray:
        return ((state.wear == wear) == (action == ACTIONS.index("repair"))) & (
            state.stock + OUTPUT[action] <= stock
        )

    parts = {"stock": range(-backlog, stock + 1), "wear": range(wear + 1)}
    model = MDP.from_dynamics(step, state=parts, actions=range(5), noise=noise, allowed=allowed, average=True)
    return in_words(model, ACTIONS, start="stock 0, wear 0")


def rules_of_thumb(model: MDP) -> Iterator[tuple[str, list[str]]]:
    """Base stock with a wear limit, at several settings: each one's description and action in each state."""
    stock, wear = coordinates(model.states).values()
    for base in range(4, min(21, stock.max() - max(OUTPUT) + 1), 2):
        for limit in np.unique(np.ceil(np.array([0.3, 0.4, 0.5, 0.7]) * wear.max()).astype(int)):
            cases = [wear == wear.max(), wear >= limit, stock <= 0, stock < base]
            actions = np.select(cases, ["repair", "service", "overtime", "run"], "idle")
            yield f"base stock {base}, service at wear {limit}", actions.tolist()
