"""One policy in one case. A policy is (L,) here: the chance of each pair in its state."""

from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import Chain
from saddlepoint.planning import bellman
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, frozen, offsets, owners, sums_by
from saddlepoint.problems.pairs import Pairs

DENSE = 100  # Up to so many states, a search inverts the chain's matrix outright.


def strategy_of_chances(pairs: Pairs, policy: Floats) -> Strategy:
    taken = policy > 0
    if np.count_nonzero(taken) == pairs.n_states:
        return Strategy.always(np.flatnonzero(taken).astype(np.int32))
    return Strategy(offsets(taken)[pairs.first_pair], np.flatnonzero(taken).astype(np.int32), policy[taken])


def normalised(pairs: Pairs, weights: Floats) -> Floats:
    return weights / sums_by(pairs.state, weights)[pairs.state]


def first_largest(scores: Floats, first: np.ndarray) -> np.ndarray:
    """The position of the largest of `scores` in each run that `first` marks out."""
    bellman.greedy(frozen(first), scores, chosen := np.empty(len(first) - 1, np.int32))
    return chosen


class Flow:
    """If `exact`, answers are right relative to their own size, however the rewards are scaled."""

    def __init__(self, pairs: Pairs, policy: Floats, discount: float, exact: bool = False) -> None:
        self.pairs, self.policy, self.discount, size = pairs, policy, discount, pairs.n_states
        self._chain: Chain | None = None
        self.exact = exact or size > DENSE
        if self.exact:
            self._strategy = strategy_of_chances(pairs, policy)
            self._chain = Chain(pairs, self._strategy, discount)
            return
        cells = pairs.state[self._pair] * size + pairs.successor
        moves = sums_by(cells, policy[self._pair] * pairs.probability, size * size).reshape(size, size)
        self._inverse = np.linalg.inv(np.eye(size) - discount * moves)

    @cached_property
    def _pair(self) -> np.ndarray:
        return owners(self.pairs.first_outcome)

    def values(self, rewards: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) from `rewards` (L,)."""
        if self._chain is None:
            return self._inverse @ sums_by(self.pairs.state, self.policy * rewards)
        paid = self._strategy.expected(rewards[self._strategy.pair])
        return self._chain.values(paid, None if guess is None else guess.copy(), residual)

    def visits(self, start: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(S,) discounted."""
        if self._chain is None:
            return start @ self._inverse
        return self._chain.earning_visits(start, guess, residual)

    def occupancy(self, start: Floats, residual: float = 0.0) -> Floats:
        """(L,) how often each pair is taken."""
        return self.visits(start, None, residual)[self.pairs.state] * self.policy

    def slopes(self, visits: Floats, weights: Floats, accuracy: float = 1e-6) -> Floats:
        """(R, L) the gradients in the policy of the totals of `weights` (R, J), from its `visits`."""
        pairs, slopes = self.pairs, weights @ self.pairs.rewards
        for paid in slopes:
            values = self.values(
                paid, None, accuracy * float(visits[pairs.state] * self.policy @ np.abs(paid)) / visits.sum()
            )
            paid += self.discount * sums_by(
                self._pair, pairs.probability * values[pairs.successor], len(paid)
            )
            paid -= values[pairs.state]
        return slopes * visits[pairs.state]
