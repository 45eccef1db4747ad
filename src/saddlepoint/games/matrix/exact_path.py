"""The Lemke-Howson path in whole numbers, for games whose ties are too near for floats."""

import numpy as np

from saddlepoint.games.matrix.exact_players import exact_players
from saddlepoint.games.matrix.integer_tableau import IntegerTableau
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.matrix_game import MatrixGame


def by_exact_path(game: MatrixGame, pivots: int) -> tuple[Floats, Floats] | None:
    """An exact equilibrium, rounded; or None if the path is longer than `pivots`."""
    players = exact_players(game)
    tableaux = [
        IntegerTableau(player.constraints(player.labels, player.replies), player.labels, player.replies)
        for player in players
    ]
    entering = dropped = 0
    for step in range(pivots):
        tableau = tableaux[step % 2]
        column = tableau.nonbasic.index(entering)
        tableau.pivot(tableau.leaving_row(column), column)
        entering = tableau.nonbasic[column]
        if entering == dropped:
            return _strategy(tableaux[0], players[0].labels), _strategy(tableaux[1], players[1].labels)
    return None


def _strategy(tableau: IntegerTableau, labels: range) -> Floats:
    solution = tableau.solution()
    weights = [solution.get(label, 0) for label in labels]
    total = sum(weights)
    return np.array([weight / total for weight in weights])
