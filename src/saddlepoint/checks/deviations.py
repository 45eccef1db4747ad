"""What each player of a Markov game earns, and could gain by a best response.

Values grow like 1 / (1 - discount), and a gain is a small difference between two of them. So no two values
are ever subtracted. Each estimate is folded into the rewards instead (potential-based shaping), which leaves
every gain as it is and makes the rewards, and so their rounding errors, ever smaller. Each state is
resolved on the scale of what is collected from there, which an action that is not played has no part in.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from saddlepoint.checks.chain_totals import chain_totals
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.errors import SolverError
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.compiling import kernel

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_LEEWAY = 64  # on the rewards of one step, which may be small by chance beside those of the next
_MOST_ROUNDS = 10_000


class Deviations(NamedTuple):
    """(2, S) for each player and state."""

    values: Floats
    gains: Floats  # the most, by deviating alone
    scales: Floats  # both are exact to `resolution` times this
    least: Floats  # (2, 1) the least size of a reward, but for 0: a scale for states whose totals vanish


def deviations(game: MarkovGame, strategies: Sequence[Floats], guess: Floats | None = None) -> Deviations:
    """`strategies` has a probability for each of a player's choices.

    A `guess` (2, S) of the values, without the game's offsets, saves time and has no bearing on the answer.
    """
    values = np.zeros((2, len(game.states))) if guess is None else np.where(game.terminal, 0.0, guess)
    gains, scales, least = np.zeros(values.shape), np.zeros(values.shape), np.zeros((2, 1))
    for player in range(2):
        if player == 1 and game.zero_sum:
            values[1] = 0.0 - values[0]
        if game.payoff_ranges[player] == 0:
            values[player] = 0.0
            continue
        replies = _Replies(game, player, strategies)
        values[player] = replies.own_totals(values[player])
        scales[player], least[player] = replies.scales(), replies.least
        gains[player] = np.maximum(0.0, replies.best_totals())
    return Deviations(values + game.offsets[:, None] / (1 - game.discount), gains, scales, least)


def absolute_totals(game: MarkovGame, strategies: Sequence[Floats]) -> Floats:
    """(2, S) the totals of the sizes of the rewards that the strategies collect."""
    totals = np.zeros((2, len(game.states)))
    for player in np.flatnonzero(game.payoff_ranges).tolist():
        totals[player] = _Replies(game, player, strategies, absolute=True).totals(strategies[player])
    return totals


def resolution(discount: float) -> float:
    """How exactly values and gains are found, as a share of their scale."""
    return _ROUNDING / (1 - discount)


class _Replies:
    """The decision process that a player faces once the other's strategy is fixed."""

    def __init__(
        self, game: MarkovGame, player: int, strategies: Sequence[Floats], absolute: bool = False
    ) -> None:
        self.choices, self.discount, self.strategy = game.choices[player], game.discount, strategies[player]
        pairs, size = game.pairs, len(self.choices.action)
        weights = strategies[1 - player].take(game.choices[1 - player].of_pair)
        played = np.flatnonzero(weights > 0)
        outcomes = pairs.first_outcome, pairs.successor, pairs.probability
        choice, weights = self.choices.of_pair.take(played), weights.take(played)
        self.moves = _mixed(*outcomes, played, weights, choice, size)
        paid = pairs.rewards[player, played]
        paid = weights * (np.abs(paid) if absolute else paid - game.offsets[player])
        self.rewards: Any = np.bincount(choice, paid, size)
        self.least = _least_size(pairs.rewards[player], game.offsets[player])
        self._terms = np.bincount(choice, np.abs(paid), size)
        collected = self.strategy * self._terms
        self._one_step = np.add.reduceat(collected, self.choices.first[:-1]) + self.least
        self._range, self._folded = game.payoff_ranges[player], np.zeros(pairs.n_states)

    def scales(self) -> Floats:
        return np.minimum(_LEEWAY * self._one_step + np.abs(self._folded), self._range)

    def fold_in(self, values: Floats) -> None:
        """Lower every policy's totals by `values` (S,)."""
        _shape(self.rewards, self.choices.state, *self.moves, self.discount, values)
        self._folded += values

    def own_totals(self, guess: Floats) -> Floats:
        """(S,) of the player's own strategy. They are folded in."""
        rewards = self.rewards.copy()
        self.fold_in(guess)
        self.totals(self.strategy)
        if np.any(np.abs(guess) > 16 * (self._one_step + np.abs(self._folded))):  # It has cost digits.
            self.rewards, self._folded = rewards, np.zeros(len(guess))
            self.totals(self.strategy)
        return self._folded.copy()

    def best_totals(self) -> Floats:
        """(S,) of the best response. A choice whose huge terms cancel has the benefit of the doubt."""
        usual = (self._one_step + np.abs(self._folded))[self.choices.state]
        self.rewards += _ROUNDING / 4 * np.where(self._terms > 1e4 * usual, self._terms, 0.0)
        return self.totals(None)

    def totals(self, strategy: Floats | None) -> Floats:
        """(S,) the totals of a strategy, or without one the best, by policy iteration. They are folded in."""
        begins = self.choices.first[:-1]
        totals = np.zeros(len(begins))
        for _ in range(_MOST_ROUNDS):
            negligible = _ROUNDING * self.scales()
            weights = self._greedy(negligible / 8) if strategy is None else strategy
            shares = weights * self.rewards
            rewards = np.add.reduceat(shares, begins)
            unsettled = np.abs(rewards) > negligible + _ROUNDING * np.add.reduceat(np.abs(shares), begins)
            if not unsettled.any():
                return totals
            played, size = np.flatnonzero(weights > 0), len(begins)
            moves = frozen(self.moves[0]), frozen(self.moves[1]), frozen(self.moves[2])
            edges, successor, probability = _mixed(
                *moves, played, weights[played], self.choices.state[played], size
            )
            chain = csr_array((probability, successor, edges), (size, size))
            chain.sum_duplicates()
            # Where one state's figures dwarf another's, its rounding errors must not pass for the other's.
            rewards[np.abs(rewards) > np.abs(rewards[unsettled]).max()] = 0.0
            change = chain_totals(chain, rewards, self.discount, negligible[unsettled].min() / 4)
            change[np.abs(change) < min(8 * resolution(self.discount), 1e-3) * np.abs(change).max()] = 0.0
            self.fold_in(change)
            totals += change
        raise SolverError(
            f"A best response did not settle at discount {self.discount}: "
            f"its values may be off by {np.abs(rewards).max() / (1 - self.discount):.3g}."
        )

    def _greedy(self, ties: Floats) -> Floats:
        """Equal weight on a state's best choices, so that a gain far away is felt across any plateau."""
        begins, state = self.choices.first[:-1], self.choices.state
        best = self.rewards >= (np.maximum.reduceat(self.rewards, begins) - ties)[state]
        return best / np.add.reduceat(best, begins, dtype=np.float64)[state]


@kernel
def _least_size(rewards: Floats, offset: float) -> float:
    least = np.inf
    for reward in rewards:
        least = min(least, abs(reward - offset)) if reward != offset else least
    return least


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
