"""What each player of a Markov game earns, and could gain by a best response.

Values grow like 1 / (1 - discount), and a gain is a small difference between two of them. So no two values
are ever subtracted. Each estimate is folded into the rewards instead (potential-based shaping), which leaves
every gain as it is and makes the rewards, and so their rounding errors, ever smaller.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from saddlepoint.checks.chain_totals import chain_totals
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.compiling import kernel

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_MOST_ROUNDS = 10_000


def deviations(
    game: MarkovGame, strategies: Sequence[Floats], guess: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each player's values (2, S), and their largest gain (2,) in any state by deviating alone.

    `strategies` has a probability for each of a player's choices. A `guess` (2, S) of the values, without
    the game's offsets, saves time and has no bearing on the answer.
    """
    values = np.zeros((2, len(game.states))) if guess is None else np.where(game.terminal, 0.0, guess)
    gains = np.zeros(2)
    for player in range(2):
        if player == 1 and game.zero_sum:
            values[1] = 0.0 - values[0]
        if game.payoff_ranges[player] == 0:
            values[player] = 0.0
            continue
        replies = _Replies(game, player, strategies[1 - player])
        replies.fold_in(values[player])
        values[player] += replies.totals(strategies[player])
        gains[player] = max(0.0, replies.totals(None).max())
    return values + game.offsets[:, None] / (1 - game.discount), gains


def resolution(discount: float) -> float:
    """How exactly values and gains are found, as a share of a player's range of payoffs."""
    return _ROUNDING / (1 - discount)


class _Replies:
    """The decision process that a player faces once the other's strategy is fixed."""

    def __init__(self, game: MarkovGame, player: int, other_strategy: Floats) -> None:
        self.choices, self.discount = game.choices[player], game.discount
        self.scale = game.payoff_ranges[player]
        pairs, size = game.pairs, len(self.choices.action)
        weights = other_strategy.take(game.choices[1 - player].of_pair)
        played = np.flatnonzero(weights > 0)
        outcomes = pairs.first_outcome, pairs.successor, pairs.probability
        choice, weights = self.choices.of_pair.take(played), weights.take(played)
        self.moves = _mixed(*outcomes, played, weights, choice, size)
        self.rewards: Any = np.bincount(
            choice, weights * (pairs.rewards[player, played] - game.offsets[player]), size
        )

    def fold_in(self, values: Floats) -> None:
        """Lower every policy's totals by `values` (S,)."""
        _shape(self.rewards, self.choices.state, *self.moves, self.discount, values)

    def totals(self, strategy: Floats | None) -> Floats:
        """(S,) the totals of a strategy, or without one the best, by policy iteration. They are folded in."""
        begins = self.choices.first[:-1]
        totals = np.zeros(len(begins))
        negligible = _ROUNDING * self.scale
        for _ in range(_MOST_ROUNDS):
            weights = self._greedy() if strategy is None else strategy
            shares = weights * self.rewards
            rewards = np.add.reduceat(shares, begins)
            if np.all(np.abs(rewards) <= negligible + _ROUNDING * np.add.reduceat(np.abs(shares), begins)):
                return totals
            played, size = np.flatnonzero(weights > 0), len(begins)
            moves = frozen(self.moves[0]), frozen(self.moves[1]), frozen(self.moves[2])
            edges, successor, probability = _mixed(
                *moves, played, weights[played], self.choices.state[played], size
            )
            chain = csr_array((probability, successor, edges), (size, size))
            chain.sum_duplicates()
            change = chain_totals(chain, rewards, self.discount, negligible / 4)
            self.fold_in(change)
            totals += change
        raise SolverError(
            f"A best response did not settle at discount {self.discount}: "
            f"its values may be off by {np.abs(rewards).max() / (1 - self.discount):.3g}."
        )

    def _greedy(self) -> Floats:
        """Equal weight on a state's best choices, so that a gain far away is felt across any plateau."""
        begins, state = self.choices.first[:-1], self.choices.state
        best = self.rewards >= np.maximum.reduceat(self.rewards, begins)[state] - _ROUNDING * self.scale / 8
        return best / np.add.reduceat(best, begins, dtype=np.float64)[state]


@kernel
def _mixed(
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rows: np.ndarray,
    weights: Floats,
    into: Indices,
    size: int,
) -> tuple[Indices, Indices, Floats]:
    """A sparse matrix of `size` rows: for every k, row `into[k]` gets row `rows[k]` times `weights[k]`."""
    edges = np.zeros(size + 2, np.int32)
    for k in range(len(rows)):
        edges[into[k] + 2] += first_outcome[rows[k] + 1] - first_outcome[rows[k]]
    for row in range(size):
        edges[row + 2] += edges[row + 1]
    reached, chance = np.empty(edges[-1], np.int32), np.empty(edges[-1])
    for k in range(len(rows)):
        filled = edges[into[k] + 1]
        for outcome in range(first_outcome[rows[k]], first_outcome[rows[k] + 1]):
            reached[filled], chance[filled] = successor[outcome], weights[k] * probability[outcome]
            filled += 1
        edges[into[k] + 1] = filled
    return edges[:-1], reached, chance


@kernel
def _shape(
    rewards: Floats,
    state: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    values: Floats,
) -> None:
    """r += discount * P v - v, by differences between neighbours, which are small where values are large."""
    for choice in range(len(rewards)):
        here, drift = values[state[choice]], 0.0
        for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
            drift += probability[outcome] * (values[successor[outcome]] - here)
        rewards[choice] += discount * drift - (1 - discount) * here
