"""The matrix games in Gattami, "Markov Games and Multi-Objective Reinforcement Learning" (2018)."""

from saddlepoint.problems.matrix_game import MatrixGame

_SIDES = (("U", "D"), ("L", "R"))


def dominance() -> MatrixGame:
    """A 2 by 2 game that removing dominated actions solves."""
    return MatrixGame([[1, 1], [0, 2]], [[0, 3], [2, 4]], action_names=_SIDES, title="Dominance")


def battle_of_the_sexes() -> MatrixGame:
    """A 2 by 2 coordination game with two pure equilibria and a mixed one."""
    return MatrixGame([[4, 1], [0, 3]], [[3, 1], [0, 4]], action_names=_SIDES, title="Battle of the sexes")


def prisoners_dilemma() -> MatrixGame:
    """The prisoner's dilemma, whose one equilibrium is Pareto-dominated."""
    return MatrixGame(
        [[-1, -10], [0, -5]],
        [[-1, 0], [-10, -5]],
        action_names=(("Cooperate", "Defect"), ("Cooperate", "Defect")),
        player_names=("Prisoner 1", "Prisoner 2"),
        title="Prisoner's dilemma",
    )
