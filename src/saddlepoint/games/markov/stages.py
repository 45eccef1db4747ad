"""The matrix game that values of the future leave in each state, and the values that strategies earn."""

from copy import copy
from typing import NamedTuple

import numpy as np

from saddlepoint.linalg.chain import EPSILON, Chain
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.compiling import at, inner_kernel, lean_kernel


class KernelGame(NamedTuple):
    """A game's arrays, as kernels take them. Each `first_...` has the offsets of the runs of that thing."""

    first_pair: Indices
    first_row: Indices  # the first player's choices
    first_column: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    discount: float


class StrategyProfile(NamedTuple):
    """Strategies by choice that may be an equilibrium, and a guess (2, S) of their scaled values."""

    x: Floats
    y: Floats
    values: Floats


class StageGames:
    """A game with each player's rewards shifted and scaled to a range of 1, which changes no equilibrium."""

    def __init__(self, game: MarkovGame) -> None:
        self.game, self.discount = game, game.discount
        self.rows, self.columns = game.choices
        pairs = game.pairs
        outcomes = pairs.first_outcome, pairs.successor, pairs.probability
        self.layout = KernelGame(
            pairs.first_pair, self.rows.first, self.columns.first, *outcomes, game.discount
        )
        self.scales = np.where(game.payoff_ranges > 0, game.payoff_ranges, 1.0)[:, None]
        self.rewards = (pairs.rewards - game.offsets[:, None]) / self.scales
        self.largest = int(np.diff(self.rows.first).max()), int(np.diff(self.columns.first).max())
        self.sweep_cost = 2 * len(pairs.successor) + 30 * len(pairs.action)  # about, in entries visited

    def discounted(self, discount: float) -> "StageGames":
        """The same stages under another discount."""
        other = copy(self)
        other.discount, other.layout = discount, self.layout._replace(discount=discount)
        return other

    def rounding(self, values: Floats) -> float:
        """The residual that `values` may have however exact they are."""
        return 16 * EPSILON * (1 + float(np.abs(values).max()))

    def advantages(self, rewards: Floats, values: Floats) -> Floats:
        """(L,) r + discount * P v - v. As rewards, they have the same equilibria, with values less v."""
        found = np.empty(len(rewards))
        _all_advantages(self.layout, rewards, values, found)
        return found

    def evaluate(self, x: Floats, y: Floats, rewards: Floats, values: Floats, residual: float) -> None:
        """Move each row of `values` (k, S) to what x and y earn of `rewards` (k, L), within a `residual`."""
        room = len(rewards[0])
        first_entry, pair, share = (
            np.zeros(len(values[0]) + 1, np.int32),
            np.empty(room, np.int32),
            np.empty(room),
        )
        count = _played(self.layout, x, y, first_entry, pair, share)
        pair, share = pair[:count], share[:count]
        chain = Chain(self.game.pairs, Strategy(first_entry, pair, share), self.discount)
        for paid, earned in zip(rewards, values, strict=True):
            earned[:] = chain.values(np.add.reduceat(paid[pair] * share, first_entry[:-1]), earned, residual)


@inner_kernel
def advantage(layout: KernelGame, pair: int, rewards: Floats, values: Floats, here: float) -> float:
    """r + discount * P v - v, where v is `here`. Differences lose no digits where values are large."""
    drift = 0.0
    for outcome in range(
        np.uint32(layout.first_outcome[at(pair)]), np.uint32(layout.first_outcome[at(pair + 1)])
    ):
        drift += layout.probability[outcome] * (values[np.uint32(layout.successor[outcome])] - here)
    return rewards[at(pair)] + layout.discount * drift - (1 - layout.discount) * here


@inner_kernel
def stage_payoffs(layout: KernelGame, state: int, rewards: Floats, values: Floats, payoffs: Floats) -> None:
    """A state's advantages, row by row."""
    first, here = layout.first_pair[state], values[state]
    for joint in range(layout.first_pair[state + 1] - first):
        payoffs[at(joint)] = advantage(layout, first + joint, rewards, values, here)


@lean_kernel
def _all_advantages(layout: KernelGame, rewards: Floats, values: Floats, found: Floats) -> None:
    for state in range(len(values)):
        stage_payoffs(layout, state, rewards, values, found[layout.first_pair[state] :])


@lean_kernel
def _played(
    layout: KernelGame, x: Floats, y: Floats, first_entry: Indices, pair: Indices, share: Floats
) -> int:
    """List the pairs that x and y play, with their probabilities. Returns how many there are."""
    count = 0
    for state in range(len(first_entry) - 1):
        left, right = layout.first_column[state], layout.first_column[state + 1]
        row_begins = layout.first_pair[state] - left
        for i in range(layout.first_row[state], layout.first_row[state + 1]):
            if x[i] > 0:
                for j in range(left, right):
                    if y[j] > 0:
                        pair[count], share[count] = row_begins + j, x[i] * y[j]
                        count += 1
            row_begins += right - left
        first_entry[state + 1] = count
    return count
