"""From an equilibrium under milder penalties to one under the true ones, on the same actions.

An action that one reply punishes hugely is kept in check by playing that reply very rarely. As the penalty
grows, such probabilities fall as its powers. So Newton's method follows their logarithms, and measures each
equation against its own terms.
"""

import numpy as np

from saddlepoint.games.markov.linearisation import Linearisation
from saddlepoint.games.markov.polishing import normalised
from saddlepoint.games.markov.stages import StageGames
from saddlepoint.games.markov.subgames import subgame
from saddlepoint.games.penalties import MARGIN
from saddlepoint.linalg.chain import EPSILON
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.budget import Budget

_MOST_COST = 2e9  # of a step, in entries visited
_STRIDES, _STEPS = 60, 12
_SOLVED = 1e-11


def continued(
    game: MarkovGame, mild: Floats, true: Floats, x: Floats, y: Floats, budget: Budget
) -> tuple[Floats, Floats] | None:
    """Strategies by choice for the rewards `true` (2, L), from x and y for `mild`; or None."""
    played = x > 0, y > 0
    small, pairs = subgame(game, played)
    system, mild, true = Linearisation(StageGames(small)), mild[:, pairs], true[:, pairs]
    if system.cost > _MOST_COST:
        return None
    mild, true = mild + MARGIN * np.abs(mild), true + MARGIN * np.abs(true)
    growth = np.log(np.divide(true, mild, out=np.ones(true.shape), where=mild != 0))
    units = np.array([[np.abs(own[own != 0]).min() if own.any() else 1.0] for own in mild])
    strategies = np.append(x[played[0]], y[played[1]])
    reached, stride, slope = 0.0, 0.0, np.zeros(len(strategies))
    for _ in range(_STRIDES):
        share = min(1.0, reached + stride)
        system.stages.rewards = true * np.exp((share - 1) * growth) / units
        found = _indifferent(system, normalised(system, strategies * np.exp(slope * (share - reached))))
        if not budget.remains() or (found is None and stride * growth.max() < 0.1):
            return None
        if found is None:
            stride /= 4
            continue
        if stride:
            slope = np.log(found / strategies) / (share - reached)
        strategies, reached, stride = found, share, 2 * stride or 1 / max(growth.max(), 1)
        if reached == 1:
            x, y = np.zeros(len(x)), np.zeros(len(y))
            x[played[0]], y[played[1]] = np.split(strategies, [system.split])
            return x, y
    return None


@np.errstate(all="ignore")
def _indifferent(system: Linearisation, strategies: Floats) -> Floats | None:
    """Strategies nearby, against which all of a player's choices in a state pay the same."""
    stages, best, least = system.stages, None, _SOLVED
    values = np.zeros((2, len(stages.game.states)))
    try:
        stages.evaluate(strategies[: system.split], strategies[system.split :], stages.rewards, values, 0.0)
    except SolverError:
        return None
    for _ in range(_STEPS):
        advantages = system.linearise(strategies, values)
        terms = 1 + system.by_choice(np.abs(stages.rewards)) + np.abs(values).ravel()[system.owner]
        error = np.abs(advantages / terms).max()
        if best is not None and error > least / 2:
            break
        if error < least:
            best, least = strategies, error
        # The slack keeps the equations regular where equilibria are not isolated.
        if not 4 * EPSILON < error < np.inf or not system.factorise(1e-14 * terms):
            break
        changes, value_changes = system.solve(np.where(np.abs(advantages) > EPSILON * terms, advantages, 0))
        strategies = normalised(system, strategies * np.maximum(1 + changes, 0.01))
        values = values + value_changes
    return best
