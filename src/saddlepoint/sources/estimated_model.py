"""The model that counts suggest. It chooses policies and gives point values; no bound rests on it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.planning.evaluation import objective_tables
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask, frozen, offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.sources.counts import ENDED, Observations


class EstimatedModel:
    """Its pairs are those of the index, and last that of one more state, in which episodes have ended.

    A pair that was never tried leads there too, and pays nothing.
    """

    def __init__(self, seen: Observations) -> None:
        index, counts, pair, end = seen.index, seen.counts, seen.pair, len(seen.index.states)
        self.index, self.tries = index, np.append(seen.tries, 0)
        self.start = seen.starts / seen.starts.sum() if seen.starts.any() else np.eye(1, end + 1, end)[0]
        if not counts.count.all():
            counts, pair = counts.where(counts.count > 0), pair[counts.count > 0]
        places = np.searchsorted(pair, np.flatnonzero(self.tries[:-1] == 0))
        self._variances = np.insert(counts.scatter / counts.count, places, 0.0, axis=1)
        shares = counts.count / self.tries[pair]
        self.pairs = Pairs(
            np.append(index.first_pair, np.int32(index.n_pairs + 1)),
            np.append(index.action, np.int32(0)),
            offsets(np.append(np.bincount(pair, minlength=index.n_pairs).clip(1), 0)),
            np.insert(np.where(counts.successor == ENDED, np.int32(end), counts.successor), places, end),
            np.insert(shares, places, 1.0),
            np.array([sums_by(pair, shares * means, len(self.tries)) for means in counts.means]),
            np.insert(counts.means, places, 0.0, axis=1),
        )

    @cached_property
    def outcome_pair(self) -> np.ndarray:
        return owners(self.pairs.first_outcome)

    @cached_property
    def noiseless(self) -> bool:
        """Whether no pair has yet shown two outcomes, or two rewards."""
        return len(self.pairs.successor) == self.index.n_pairs and not self._variances.any()

    def mdp(self, criterion: Criterion, kept: Mask | None = None, rewards: Floats | None = None) -> MDP:
        """With only the pairs that are `kept`, and with other `rewards` (J, L + 1) if they are given."""
        pairs = self.pairs if rewards is None else replace(self.pairs, rewards=rewards, outcome_rewards=None)
        return MDP.__new__(MDP).changed(
            states=Labels(range(pairs.n_states), "state"),
            actions=self.index.actions[0],
            objectives=tuple(map(str, range(len(pairs.rewards)))),
            pairs=pairs if kept is None else pairs.keep(kept),
            criterion=criterion,
            start=self.start,
            groups={},
        )

    def backups(self, row: Floats, ahead: Floats) -> tuple[Floats, Floats]:
        """(L + 1,) the mean and the variance of `row @ rewards` plus `ahead` (S + 1,) of the next state."""
        pairs, pair = self.pairs, self.outcome_pair
        assert pairs.outcome_rewards is not None
        backup = row @ pairs.outcome_rewards + ahead[pairs.successor]
        mean = sums_by(pair, pairs.probability * backup, len(self.tries))
        spread = (backup - mean[pair]) ** 2 + row**2 @ self._variances
        return mean, sums_by(pair, pairs.probability * spread, len(self.tries))

    def tables(
        self, model: MDP, strategy: Strategy, direction: Floats, unit: float, rows: np.ndarray, ends: Mask
    ) -> tuple[Floats, Floats]:
        """The objective's values by state and by action on an `mdp` of this, in the states `rows`.

        They are NaN where no step was taken, unless that is because episodes are known to end there.
        """
        scale = np.where((sums_by(self.pairs.state, self.tries)[rows] > 0) | ends, 1.0, np.nan)
        by_state, by_action = objective_tables(model, strategy, direction, unit)
        return frozen(scale * by_state()[rows]), frozen(scale[:, None] * by_action()[rows])
