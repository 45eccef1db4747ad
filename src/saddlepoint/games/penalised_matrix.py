"""Proposals for a matrix game in which some payoffs dwarf the rest."""

import numpy as np

from saddlepoint.games.penalties import Penalties
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.runtime.budget import Budget


def without_penalties(game: MatrixGame, penalties: Penalties) -> tuple[MatrixGame, list[Mask]] | None:
    """The game without its penalised actions, and those of each player that it keeps."""
    choice = np.indices(game.shape, np.int32).reshape(2, -1)
    if (kept := penalties.spared(list(choice), [np.zeros(size, np.int32) for size in game.shape])) is None:
        return None
    return MatrixGame(*(each[np.ix_(*kept)] for each in game.given if each is not None)), kept


def continued_in_matrix(
    mild: Floats, true: Floats, x: Floats, y: Floats, budget: Budget
) -> tuple[Floats, Floats] | None:
    """From an equilibrium of the payoffs `mild` (2, m * n) to one of `true`, as in a game of one state."""
    from saddlepoint.games.markov.continuation import continued  # SciPy is slow to import.

    shape = 1, len(x), len(y)
    game = MarkovGame(np.ones((*shape, 1)), tuple(true.reshape(2, *shape)), discount=0)
    return continued(game, mild, true, x, y, budget)
