"""Newton's method from near an equilibrium: probability * advantage = 0, and no advantage is positive."""

import numpy as np

from saddlepoint.games.markov.linearisation import Linearisation
from saddlepoint.games.markov.stages import StrategyProfile
from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats

_STEPS = 60
_PATIENCE = 4  # steps that may pass without progress


@np.errstate(all="ignore")
def polish(system: Linearisation, strategies: Floats, values: Floats) -> tuple[StrategyProfile, float]:
    """The best point met on the way, and the most that a player gains there in one step."""
    best, least, stalled = (strategies, values), np.inf, 0
    for _ in range(_STEPS):
        advantages = system.linearise(strategies, values)
        error = max(advantages.max(), np.add.reduceat(strategies * np.abs(advantages), system.begins).max())
        stalled = 0 if error < 0.8 * least else stalled + 1
        if error < least:
            best, least = (strategies, values), error
        if stalled >= _PATIENCE or not EPSILON < error < np.inf:
            break
        # The added slack keeps the equations regular where equilibria are not isolated.
        if not system.factorise(np.abs(advantages) + max(error / 10, 1e-13)):
            break
        changes, value_changes = system.solve(advantages)
        strategies = normalised(system, strategies * np.maximum(1 + changes, min(0.1, error**0.5)))
        values = values + value_changes
    strategies = normalised(system, np.where(best[0] > 1e-14, best[0], 0.0))
    return StrategyProfile(strategies[: system.split], strategies[system.split :], best[1]), least


def normalised(system: Linearisation, weights: Floats) -> Floats:
    return weights / np.add.reduceat(weights, system.begins)[system.owner]
