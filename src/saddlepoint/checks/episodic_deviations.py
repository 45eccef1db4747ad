"""What each player gains by deviating in a game with a horizon, or one that surely ends."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.problems.goal import SMALLEST_SIZE
from saddlepoint.problems.markov_game import MarkovGame


def episodic_deviations(game: MarkovGame, by_choice: list[Floats]) -> tuple[Floats, Floats, Floats]:
    """Values (2, T * S), each player's largest gain (2,), and the size (2,) of their values.

    `by_choice` has each player's probabilities (T, C), where T is 1 without a horizon.
    """
    found = [(_staged if game.horizon else _stationary)(game, by_choice, player) for player in range(2)]
    values, best, collected = np.swapaxes(found, 0, 1)
    sizes = np.maximum(np.abs(values), SMALLEST_SIZE * collected).max(axis=1)
    return values, np.maximum(best - values, 0).max(axis=1), sizes


def _against(game: MarkovGame, player: int, other: Floats) -> sparse.csr_array:
    """(C, L) the chance of each joint pair, given the player's own choice."""
    own, pairs = game.choices[player].of_pair, np.arange(len(game.pairs.action))
    return sparse.csr_array((other[game.choices[1 - player].of_pair], (own, pairs)))


def _staged(game: MarkovGame, by_choice: list[Floats], player: int) -> Floats:
    paid, own = game.pairs.rewards[player], game.choices[player]
    rewards, steps = np.column_stack([paid, paid, np.abs(paid)]), [np.zeros((3, len(game.states)))]
    for mine, other in zip(by_choice[player][::-1], by_choice[1 - player][::-1], strict=True):
        worth = _against(game, player, other) @ (
            rewards + game.discount * (game.pairs.transitions @ steps[-1].T)
        )
        kept, collected = (sums_by(own.state, mine * worth[:, column]) for column in (0, 2))
        steps.append(np.array([kept, np.maximum.reduceat(worth[:, 1], own.first[:-1]), collected]))
    return np.hstack(steps[:0:-1])


def _stationary(game: MarkovGame, by_choice: list[Floats], player: int) -> Floats:
    own, against = game.choices[player], _against(game, player, by_choice[1 - player][0])
    moves, paid, policy = (
        against @ game.pairs.transitions,
        game.pairs.rewards[player],
        by_choice[player][0].copy(),
    )

    def totals(rewards: Floats) -> Floats:
        choosing = sparse.csr_array((policy, np.arange(len(policy)), own.first))
        system = sparse.eye_array(len(game.states)) - choosing @ moves
        return spsolve(system.tocsc(), choosing @ (against @ rewards))

    kept, collected = totals(paid), totals(np.abs(paid))
    best = kept
    while True:
        scores = against @ paid + moves @ best
        greedy = np.lexsort((-scores, own.state))[own.first[:-1]]
        gains = scores[greedy] - best > 1e-13 * np.abs(best).max()
        policy[gains[own.state]], policy[greedy[gains]] = 0, 1
        if not gains.any() or not (better := totals(paid)).sum() > best.sum():
            return np.array([kept, best, collected])
        best = better
