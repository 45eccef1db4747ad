"""Whether players follow what a mediator or a leader expects of them."""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.matrix_game import MatrixGame


def recommended_gains(game: MatrixGame, joint: Floats, leader: int | None = None) -> tuple[float, float]:
    """The most that a player other than the `leader` gains by swapping the actions that `joint` tells them.

    Also that gain as a share of the payoff differences that it is made of.
    """
    most = share = 0.0
    for player, (paid, told) in enumerate(((game.shifted[0], joint), (game.shifted[1].T, joint.T))):
        gain = terms = 0.0
        for action in np.flatnonzero(told.any(axis=1)) if player != leader else ():
            changes = (paid - paid[action]) * told[action]
            best = changes[changes.sum(axis=1).argmax()]
            gain, terms = gain + best.sum(), terms + np.abs(best).sum()
        size = max(terms, abs(float((paid * told).sum())) * 1e-6)
        most, share = max(most, float(gain)), max(share, float(gain and gain / size))
    return most, share
