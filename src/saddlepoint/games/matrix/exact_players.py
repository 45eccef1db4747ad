"""Each player's side of a matrix game in whole numbers, and their exact mixed strategies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import repeat
from operator import mul

import numpy as np

from saddlepoint.games.matrix.rationals import ExactPayoffs, Ratio, exact_payoffs
from saddlepoint.problems.matrix_game import MatrixGame


@dataclass(frozen=True)
class ExactPlayer:
    """Steps of payoff are laid out by the opponent's action, then by this player's."""

    labels: range  # of this player's actions
    replies: range  # the labels of the opponent's
    earns: list[list[int]]
    pays: list[list[int]]
    opponent: ExactPayoffs
    fraction: Callable[[int, int], Fraction]  # cached: `Fraction` is slow, and a game's shares repeat

    @property
    def shift(self) -> int:
        """Added to what this player pays, so that their polytope is bounded."""
        return max(self.opponent.span, 1)

    def constraints(self, own: Iterable[int], replies: Iterable[int]) -> list[list[int]]:
        """The matrix of the best-response polytope, kept to these labels."""
        places, shift = [label - self.labels.start for label in own], self.shift
        rows = (self.pays[reply - self.replies.start] for reply in replies)
        return [[row[place] + shift for place in places] for row in rows]


def exact_players(game: MatrixGame) -> tuple[ExactPlayer, ExactPlayer]:
    (A, B), (m, n) = exact_payoffs(game), game.shape
    earns, pays = ([list(column) for column in zip(*each.steps, strict=True)] for each in (A, B))
    rows, columns = range(m), range(m, m + n)
    fraction = cache(Fraction)
    return ExactPlayer(rows, columns, earns, pays, B, fraction), ExactPlayer(
        columns, rows, B.steps, A.steps, A, fraction
    )


class ExactStrategy:
    """A mixed strategy, from whole-number weights by label, and the label of a best response to it."""

    def __init__(self, player: ExactPlayer, weights: dict[int, int], reply: int) -> None:
        first, total = player.labels.start, sum(weights.values())
        self.player, self.total, self.support = player, total, len(weights)
        self.weights, self.probabilities = [0] * len(player.labels), [0.0] * len(player.labels)
        for label, weight in weights.items():
            self.weights[label - first], self.probabilities[label - first] = weight, weight / total
        # What the opponent's best response earns, in steps.
        self.concedes = sum(map(mul, player.pays[reply - player.replies.start], self.weights)), total

    def fractions(self) -> np.ndarray:
        shares = map(self.player.fraction, self.weights, repeat(self.total))
        return np.fromiter(shares, dtype=object, count=len(self.weights))

    def opponents_value(self, exact: bool) -> Fraction | float:
        above, below = self.player.opponent.payoff(self.concedes)
        return self.player.fraction(above, below) if exact else above / below

    def concedes_all(self) -> bool:
        """Whether the opponent can earn their largest payoff."""
        return self.concedes[0] == self.player.opponent.span * self.total

    def guarantees(self, steps: Ratio) -> bool:
        """Whether the player earns at least `steps`, whatever the opponent does."""
        least = -(-steps[0] * self.total // steps[1])
        return all(sum(map(mul, row, self.weights)) >= least for row in self.player.earns)
