"""A Markov game with fewer actions, or other rewards."""

from collections.abc import Sequence

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.markov_game import MarkovGame


def subgame(
    game: MarkovGame, kept: Sequence[Mask] | None = None, rewards: Floats | None = None
) -> tuple[MarkovGame, Mask]:
    """The game on each player's `kept` choices, with `rewards` (2, L), and which of the pairs it has."""
    pairs, (rows, columns) = game.pairs, game.choices
    has = np.ones(len(pairs.action), np.bool_)
    if kept is not None:
        has = kept[0][rows.of_pair] & kept[1][columns.of_pair]
    live = np.flatnonzero(has & ~game.terminal[pairs.state])
    smaller = MarkovGame.from_pairs(
        pairs.state[live],
        rows.action[rows.of_pair[live]],
        columns.action[columns.of_pair[live]],
        pairs.transitions[live],
        tuple((pairs.rewards if rewards is None else rewards)[:, live]),
        discount=game.discount,
        terminal=game.terminal,
        action_names=game.actions,
    )
    return smaller, has
