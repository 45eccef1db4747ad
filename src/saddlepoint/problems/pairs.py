"""The sparse layout that every solver reads: one row for each available state-action pair."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from saddlepoint.problems.arrays import (
    Floats,
    Indices,
    Mask,
    frozen,
    offsets,
    owners,
    pair_keys,
    positions,
    sums_by,
)
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import LARGEST_REWARD

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Pairs:
    """L pairs in order of state and then action, with N outcomes in all. Every array is read-only.

    Every state has a pair. A terminal state has exactly one, with no outcomes and no reward.
    Every other pair's probabilities are positive and sum to 1; a successor may appear more than once.
    Only the planners' own copy of a model departs from this: see `problems.settling`.
    """

    first_pair: Indices  # (S + 1,) state s has pairs first_pair[s] to first_pair[s + 1] - 1
    action: Indices  # (L,)
    first_outcome: Indices  # (L + 1,) likewise, the outcomes of each pair
    successor: Indices  # (N,)
    probability: Floats  # (N,)
    rewards: Floats  # (J, L) expected, by objective
    outcome_rewards: Floats | None = None  # (J, N), where rewards depend on the outcome
    closing: Mask | None = (
        None  # (L,) pairs without outcomes, which replace the others at a horizon's last step
    )

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            if array is not None:
                object.__setattr__(self, name, frozen(array))

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def n_outcomes(self) -> int:
        return len(self.successor)

    @cached_property
    def state(self) -> Indices:
        """(L,) the state of each pair."""
        return frozen(owners(self.first_pair))

    @cached_property
    def terminal(self) -> Mask:
        """(S,) the states in which an episode has ended."""
        return frozen((self.first_outcome[:-1] == self.first_outcome[1:]).take(self.first_pair[:-1]))

    @cached_property
    def directed(self) -> bool:
        """Whether most probability lies in outcomes that are likelier than not, judged from a sample."""
        sample = self.probability[:: len(self.probability) // 4096 * 2 + 1]
        return bool(sample[sample > 0.5].sum() > 0.55 * sample.sum())

    @cached_property
    def largest_rewards(self) -> Floats:
        """(J,) each objective's largest expected reward in magnitude."""
        return frozen(np.maximum(self.rewards.max(axis=1), -self.rewards.min(axis=1)))

    @cached_property
    def extreme_rewards(self) -> Floats:
        """(J, 2) each objective's least and greatest expected reward."""
        return frozen(np.column_stack([self.rewards.min(axis=1), self.rewards.max(axis=1)]))

    def rewards_on(self, objective: int) -> Floats:
        """(L,) the expected rewards of one objective."""
        return self.rewards[objective]

    def rewards_of(self, pairs: np.ndarray) -> Floats:
        """(J, n) the expected rewards of some pairs."""
        return self.rewards.take(pairs, axis=1)

    def outcome_pay(self, objectives: np.ndarray | int | slice = slice(None)) -> Floats:
        """(J, N) what each outcome pays, whether or not that differs from its pair's expected reward."""
        if self.outcome_rewards is not None:
            return self.outcome_rewards[objectives]
        return np.repeat(self.rewards[objectives], np.diff(self.first_outcome), axis=-1)

    def mean_of(self, by_outcome: Floats) -> Floats:
        """(L,) the mean of `by_outcome` (N,) over each pair's outcomes."""
        return sums_by(owners(self.first_outcome), self.probability * by_outcome, len(self.action))

    def paid_on(self, pair: np.ndarray | int, outcome: np.ndarray | int) -> Floats:
        """(J,) or (J, n) what some outcomes pay, given with their pairs."""
        return self.rewards[:, pair] if self.outcome_rewards is None else self.outcome_rewards[:, outcome]

    @property
    def reward_ranges(self) -> Floats:
        """(2, J) the least and the most that one step pays."""
        paid = self.rewards if self.outcome_rewards is None else self.outcome_rewards
        return np.array([paid.min(axis=1), paid.max(axis=1)])

    @cached_property
    def transitions(self) -> "csr_array":
        """(L, S) the same memory, as a SciPy matrix."""
        from scipy.sparse import csr_array

        shape = (len(self.action), self.n_states)
        return csr_array((self.probability, self.successor, self.first_outcome), shape=shape)

    def expected(self, values: Floats) -> Floats:
        """(L,) or (L, K) the mean of `values` (S,) or (S, K) over each pair's successors."""
        return self.transitions @ values

    def weighted(self, weights: Floats) -> Floats:
        """(L,) the reward of each pair under `weights` on the objectives."""
        return np.einsum("j,jl->l", weights, self.rewards)

    def never_gains(self, weights: Floats) -> bool:
        """Whether no pair's `weighted` reward is above 0."""
        return bool(self.weighted(weights).max() <= 0)

    def magnitudes(self, weights: Floats) -> Floats:
        """(L,) the sum of the magnitudes that `weighted` adds up, of which its rounding is a share."""
        return sum(
            (np.abs(weights[row] * self.rewards[row]) for row in np.flatnonzero(weights)),
            np.zeros(len(self.action)),
        )

    def in_magnitude(self) -> "Pairs":
        """Each pair pays the absolute value of its expected rewards."""
        return replace(self, rewards=np.abs(self.rewards), outcome_rewards=None)

    def find(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The pair of each state and action, or -1 where that action is not available."""
        return positions(pair_keys(self.state, self.action), pair_keys(states, actions))

    def keep(self, kept: Mask) -> "Pairs":
        """Only the pairs marked in `kept`, which must leave one in every state."""
        lengths = np.diff(self.first_outcome)
        outcomes = np.repeat(kept, lengths)
        return Pairs(
            offsets(kept)[self.first_pair],
            self.action[kept],
            offsets(lengths[kept]),
            self.successor[outcomes],
            self.probability[outcomes],
            self.rewards.compress(kept, axis=1),
            None if self.outcome_rewards is None else self.outcome_rewards.compress(outcomes, axis=1),
            None if self.closing is None else self.closing[kept],
        )

    def between(self, begin: int, end: int) -> "Pairs":
        """Only the states from `begin` to `end - 1`, which no outcome may leave."""
        first_pair = self.first_pair[begin : end + 1]
        first_outcome = self.first_outcome[first_pair[0] : first_pair[-1] + 1]
        pairs, outcomes = slice(first_pair[0], first_pair[-1]), slice(first_outcome[0], first_outcome[-1])
        return Pairs(
            first_pair - first_pair[0],
            self.action[pairs],
            first_outcome - first_outcome[0],
            self.successor[outcomes] - begin,
            self.probability[outcomes],
            self.rewards[:, pairs].copy(),
            None if self.outcome_rewards is None else self.outcome_rewards[:, outcomes].copy(),
        )

    def inserted(self, after: np.ndarray, action: np.ndarray, rewards: Floats) -> tuple["Pairs", np.ndarray]:
        """With a new pair without outcomes behind each of the pairs `after`, and where the old ones are."""
        moved = offsets(1 + np.bincount(after, minlength=len(self.action)))
        return Pairs(
            moved[self.first_pair],
            np.insert(self.action, after + 1, action),
            np.insert(self.first_outcome, after + 1, self.first_outcome[after + 1]),
            self.successor,
            self.probability,
            np.ascontiguousarray(np.insert(self.rewards, after + 1, rewards, axis=1)),
        ), moved[:-1]

    def summing(self, rows: Floats, names: list[str]) -> "Pairs":
        """With a new objective for each of `rows` (K, J), which weigh the others."""

        def extended(rewards: Floats) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                sums, magnitudes = rows @ rewards, np.abs(rows) @ np.abs(rewards)
            for row in np.flatnonzero(~(magnitudes.max(axis=1, initial=0) <= len(rewards) * LARGEST_REWARD)):
                raise InputError(f"{quoted(names[row])} is past {LARGEST_REWARD:g}. Use smaller factors.")
            # What is left of terms that cancel is no reward, and has no sign.
            return np.vstack([rewards, np.where(np.abs(sums) <= 4e-16 * magnitudes, 0, sums)])

        by_outcome = None if self.outcome_rewards is None else extended(self.outcome_rewards)
        return replace(self, rewards=extended(self.rewards), outcome_rewards=by_outcome)

    def paying(self, on_arrival: Floats) -> "Pairs":
        """With `on_arrival` (J, S) added to each step into a state. More rows are new objectives."""
        return self.paying_shares(on_arrival, 1.0)

    def paying_shares(self, on_arrival: Floats, kept: Floats | float) -> "Pairs":
        """The same, where each outcome pays only the share `kept` (N,) of it."""
        more = ((0, len(on_arrival) - len(self.rewards)), (0, 0))
        rewards = np.pad(self.rewards, more)
        if self.outcome_rewards is None and not on_arrival.any():
            return replace(self, rewards=rewards)
        by_outcome = np.pad(self.outcome_pay(), more)
        for row in np.flatnonzero(on_arrival.any(axis=1)):
            paid = on_arrival[row, self.successor] * kept
            rewards[row] += self.mean_of(paid)
            by_outcome[row] += paid
        return replace(self, rewards=rewards, outcome_rewards=by_outcome)
