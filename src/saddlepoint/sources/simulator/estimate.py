"""The model that the counts suggest, and its policies in the simulator's own terms."""

from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask, offsets, owners, sums_by
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.sources.simulator.experience import ENDED, START
from saddlepoint.sources.simulator.sampler import Sampler

# Where outcomes are random, a policy keeps to pairs that were tried this often, if a state has any.
_TRUSTED = 10


class Estimate:
    """Its pairs are the experience's, and last that of one more state, which ends the episode.

    A pair that was never tried leads there too, and pays nothing.
    """

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.experience = experience = sampler.memory.experience
        counts, size, n_pairs = experience.counts, len(experience.states), len(experience.action)
        stepped, successor = counts.pair != START, np.where(counts.successor == ENDED, size, counts.successor)
        began = sums_by(successor[~stepped], counts.count[~stepped], size + 1)
        self.start = began / began.sum() if began.any() else np.eye(1, size + 1, size)[0]
        pair, count = counts.pair[stepped], counts.count[stepped]
        self.tries = sums_by(pair, count, n_pairs + 1)
        rewards = np.array(
            [sums_by(pair, row[stepped], n_pairs + 1) for row in counts.sums]
        ) / self.tries.clip(1)
        untried = np.flatnonzero(self.tries[:-1] == 0)
        places = np.searchsorted(pair, untried)
        self.pairs = Pairs(
            np.append(experience.first_pair, np.int32(n_pairs + 1)),
            np.append(experience.action, np.int32(0)),
            offsets(np.append(np.bincount(pair, minlength=n_pairs).clip(1), 0)),
            np.insert(successor[stepped], places, size).astype(np.int32),
            np.insert(count / self.tries[pair], places, 1.0),
            rewards,
        )

    @cached_property
    def deterministic(self) -> bool:
        """Whether no pair has yet shown two outcomes, or two rewards."""
        counts = self.experience.counts
        steady = np.allclose(counts.squares * counts.count, counts.sums**2, rtol=1e-9, atol=0)
        return steady and len(self.pairs.successor) == len(self.experience.action)

    @cached_property
    def trusted(self) -> Mask:
        """(L + 1,) the pairs that a policy may rely on; in each state at least the one tried most."""
        most = np.maximum.reduceat(self.tries, self.pairs.first_pair[:-1])[self.pairs.state]
        return self.tries >= np.minimum(most, 1 if self.deterministic else _TRUSTED)

    def model(self, pairs: Pairs, discount: float, horizon: int | None = None) -> MDP:
        """A model of `pairs`, which are this estimate's or made from them."""
        experience = self.experience
        model = MDP.__new__(MDP)
        return model.changed(
            states=Labels(range(pairs.n_states), "state"),
            actions=experience.actions,
            objectives=experience.objectives,
            pairs=pairs,
            criterion=Criterion(discount, horizon),
            start=self.start,
            groups={},
        )

    def policy(self, strategy: Strategy) -> TablePolicy:
        """A strategy on this estimate's pairs, for the simulator."""
        return self.table(strategy.first_entry, self.pairs.action[strategy.pair], strategy.probability)

    def table(self, first_entry: np.ndarray, action: np.ndarray, probability: Floats) -> TablePolicy:
        """The entries of a policy on a `model`, without the state that it adds."""
        experience, source, width = self.experience, self._sampler.model, self.pairs.n_states
        steps = (len(first_entry) - 1) // width
        kept = owners(first_entry) % width < width - 1
        entries = (
            offsets(np.diff(first_entry).reshape(steps, width)[:, :-1].ravel()),
            action[kept],
            probability[kept],
        )
        terminal = source.terminal if source else np.zeros(width - 1, dtype=np.bool_)
        horizon = self._sampler.horizon if steps == self._sampler.horizon else None
        # An unseen state most likely offers the action that most states offer.
        unseen = None if source else int(np.bincount(experience.action, minlength=1).argmax())
        return TablePolicy(
            experience.states,
            experience.actions,
            *entries,
            terminal,
            horizon,
            unseen,
            bool(source and source.criterion.clocked),
        )


def in_own_order(policy: TablePolicy, simulator: Any) -> tuple[TablePolicy, np.ndarray]:
    """For `Discrete` observations, the policy with a row for each of them in order.

    Also the old row of each new one, or -1 for a state that was never seen.
    """
    space: Any = getattr(simulator, "observation_space", None)
    seen, numbers = len(policy.states), range(0)
    if type(space).__name__ == "Discrete":
        numbers = range(int(space.start), int(space.start + space.n))
    if not 0 < len(numbers) <= max(100 * seen, 100_000) or not all(
        type(each) is int and each in numbers for each in policy.states
    ):
        return policy, np.arange(seen)
    place, rows = np.array(policy.states.items, dtype=np.int64) - numbers.start, np.full(len(numbers), -1)
    rows[place] = np.arange(seen)
    default = np.full(len(numbers), policy.unseen_action, dtype=np.int32)
    table = Strategy.from_flows(place[owners(policy.first_entry)], policy.action, policy.probability, default)
    terminal = np.zeros(len(numbers), dtype=np.bool_)
    return TablePolicy(
        Labels(numbers, "state"), policy.actions, *table.table, terminal, None, policy.unseen_action
    ), rows
