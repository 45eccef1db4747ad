"""Every extreme equilibrium of a matrix game."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from saddlepoint.checks.exploitability import matrix_gains
from saddlepoint.games.matrix.dominance import undominated
from saddlepoint.games.matrix.efficiency import PayoffPair, pareto_corners, pareto_dominated
from saddlepoint.games.matrix.exact_players import ExactPlayer, ExactStrategy, exact_players
from saddlepoint.games.matrix.faces import faces
from saddlepoint.games.matrix.matching import matches
from saddlepoint.games.matrix.polytope import Polytope, TooLarge
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.matrix_game import MatrixGame
from saddlepoint.results.equilibrium import Equilibrium

MOST_ACTIONS = 2_000
MOST_UNDOMINATED_OUTCOMES = 40_000
MOST_EQUILIBRIA = 100_000


def equilibria(game: MatrixGame, *, exact: bool = False) -> list[Equilibrium]:
    """Every extreme Nash equilibrium, each once, those that play the fewest actions first.

    All other equilibria are mixtures of these. Strategies and values are floats, rounded from the exact
    answer, or `Fraction`s if `exact`. A game that is too large raises an `InputError`.
    """
    if not isinstance(game, MatrixGame):
        raise InputError(
            f"Only a MatrixGame's equilibria can all be listed, not a {type(game).__name__}'s. "
            "Wrap payoffs in MatrixGame(A, B), or ask for one equilibrium of a Markov game."
        )
    try:
        pairs = _extreme_pairs(game)
    except TooLarge as cause:
        raise InputError(
            f"This {game.shape[0]:,} by {game.shape[1]:,} game is too large to enumerate its equilibria: "
            f"{cause}. Ask for one instead: call equilibrium(game), or leave out --all."
        ) from None
    pairs.sort(key=lambda pair: (pair[0].probabilities, pair[1].probabilities), reverse=True)
    pairs.sort(key=lambda pair: pair[0].support + pair[1].support)
    second = pairs[0][1].player
    corners = pareto_corners(second.pays, second.earns)
    return [_marked(game, x, y, corners, exact) for x, y in pairs]


def _extreme_pairs(game: MatrixGame) -> list[tuple[ExactStrategy, ExactStrategy]]:
    if max(game.shape) > MOST_ACTIONS:
        raise TooLarge(f"a player has more than {MOST_ACTIONS:,} actions")
    rows, columns = undominated(*game.shifted)
    if len(rows) * len(columns) > MOST_UNDOMINATED_OUTCOMES:
        raise TooLarge(f"more than {MOST_UNDOMINATED_OUTCOMES:,} outcomes are undominated")
    one, other = exact_players(game)
    columns = [other.labels[column] for column in columns]
    # The polytope of fewer dimensions goes first, because it rules out most of the other.
    if len(rows) <= len(columns):
        return list(_strategy_pairs(one, rows, other, columns))
    return [(x, y) for y, x in _strategy_pairs(other, columns, one, rows)]


def _marked(
    game: MatrixGame, x: ExactStrategy, y: ExactStrategy, corners: list[PayoffPair], exact: bool
) -> Equilibrium:
    rounded = np.array(x.probabilities), np.array(y.probabilities)
    return Equilibrium(
        strategies=(x.fractions(), y.fractions()) if exact else rounded,
        values=(y.opponents_value(exact), x.opponents_value(exact)),
        exploitability=matrix_gains(*game.shifted, *rounded, 0.0)[0],
        actions=game.actions,
        players=game.players,
        method="vertex enumeration",
        pareto_dominated=pareto_dominated(corners, y.concedes, x.concedes),
        global_optimum=x.concedes_all() and y.concedes_all(),
        saddle_point=x.guarantees(y.concedes) and y.guarantees(x.concedes),
    )


def _strategy_pairs(
    one: ExactPlayer, own: list[int], other: ExactPlayer, replies: list[int]
) -> Iterator[tuple[ExactStrategy, ExactStrategy]]:
    words = (len(one.labels) + len(other.labels) + 63) // 64
    first = Polytope(one.constraints(own, replies), one.shift, own, replies, words)
    room = MOST_EQUILIBRIA
    for face in faces(first, other):
        second = Polytope(other.constraints(face.replies, own), other.shift, face.replies, own, words)
        pairs = list(islice(matches(first, face, second), room + 1))
        if (room := room - len(pairs)) < 0:
            raise TooLarge(f"it has more than {MOST_EQUILIBRIA:,}")
        ones = {basis: ExactStrategy(one, *first.vertex(basis)) for basis in {pair[0] for pair in pairs}}
        others = {basis: ExactStrategy(other, *second.vertex(basis)) for basis in {pair[1] for pair in pairs}}
        yield from ((ones[basis], others[partner]) for basis, partner in pairs)
