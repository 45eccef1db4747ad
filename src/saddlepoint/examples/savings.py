"""Drawing down savings whose return is uncertain."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from saddlepoint.problems.mdp import MDP

_RETURNS = {"bonds": ((1.0, 0.01),), "shares": ((0.2, -0.25), (0.45, 0.05), (0.35, 0.25))}
_SPENDING = (1, 2, 3, 4)


def savings(years: int = 15, capital: int = 30) -> MDP:
    """Each year, spend 1 to 4 units of the savings, and keep the rest in bonds or in shares."""
    actions = {f"spend {amount}, {asset}": (amount, asset) for amount, asset in product(_SPENDING, _RETURNS)}

    def step(held: int, action: str) -> Iterator[tuple[float, int, dict[str, float]]]:
        amount, asset = actions[action]
        spent = min(amount, held)
        for chance, change in _RETURNS[asset]:
            # Savings are whole units, so a fraction is a chance of one more.
            whole, fraction = divmod(min((held - spent) * (1 + change), 3 * capital), 1)
            yield chance * (1 - fraction), int(whole), {"spent": spent}
            if fraction:
                yield chance * fraction, int(whole) + 1, {"spent": spent}

    model = MDP.from_function(step, actions=list(actions), start=capital, horizon=years)
    return model.changed(groups={"broke": np.flatnonzero([held == 0 for held in model.states])})
