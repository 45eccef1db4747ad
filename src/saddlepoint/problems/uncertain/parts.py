"""The rows of a model of counts that a question needs, so that only those are drawn."""

from functools import cached_property

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, Mask, offsets, owners
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.uncertain.models import CountModel


class Part:
    """The `kept` pairs of unrolled `models`, which lead only to each other's states, numbered anew.

    Its draws are (K, C): a probability for each of the `columns` of the counts.
    """

    def __init__(self, models: CountModel, kept: Mask | None = None) -> None:
        whole = models.nominal.pairs
        kept = np.ones(len(whole.action), np.bool_) if kept is None else kept
        sizes, outcomes = np.bincount(whole.state[kept], minlength=whole.n_states), kept[models.pair]
        self.models, self.kept, self.states = models, kept, np.flatnonzero(sizes)
        self.start = models.nominal.needed_start[self.states]
        self.pairs = Pairs(
            offsets(sizes[self.states]),
            whole.action[kept],
            offsets(np.diff(whole.first_outcome)[kept]),
            offsets(sizes > 0)[whole.successor[outcomes]],
            whole.probability[outcomes],
            whole.rewards.compress(kept, axis=1),
            None if whole.outcome_rewards is None else whole.outcome_rewards.compress(outcomes, axis=1),
        )
        self.pair = owners(self.pairs.first_outcome)
        used = outcomes.reshape(-1, len(models.counts) or 1).any(axis=0)  # at any step of a horizon
        self.columns = np.flatnonzero(used)
        self.column = offsets(used)[np.flatnonzero(outcomes) % used.size]  # of each outcome

    def draws(self, rng: np.random.Generator, number: int) -> Floats:
        return self.models.draws(rng, number, self.columns)

    @cached_property
    def _summing(self) -> sparse.csr_array:
        count = len(self.pair)
        return sparse.csr_array((np.ones(count), np.arange(count), self.pairs.first_outcome))

    def beside(self, draws: Floats, weights: Floats) -> Pairs:
        """All `draws` side by side in one model, with the rewards `weights` (R, J)."""
        pairs, count = self.pairs, len(draws)
        chances = draws.take(self.column, axis=1)
        if pairs.outcome_rewards is None:
            paid = np.tile(weights @ pairs.rewards, count)
        else:
            by_outcome, each = np.ascontiguousarray(chances.T), weights @ pairs.outcome_rewards
            paid = np.array([(self._summing @ (by_outcome * own[:, None])).T.ravel() for own in each])
        return Pairs(
            offsets(np.tile(np.diff(pairs.first_pair), count)),
            np.tile(pairs.action, count),
            offsets(np.tile(np.diff(pairs.first_outcome), count)),
            (pairs.successor + pairs.n_states * np.arange(count, dtype=np.int32)[:, None]).ravel(),
            chances.ravel(),
            paid,
        )
