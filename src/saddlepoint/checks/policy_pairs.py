"""A table in its own labels, as probabilities of a model's pairs."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats, Indices, frozen, owners, sums_by
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel


@dataclass(frozen=True, eq=False)
class PolicyPairs:
    """A row for each state, or each `step * S + state`. It is empty where the policy has no usable action."""

    first_entry: Indices
    pair: Indices
    share: Floats

    @classmethod
    def of(cls, model: MDP, policy: Policy, whole: bool) -> "PolicyPairs":
        """States and actions are matched by label. A `whole` policy must act in every state."""
        if not isinstance(policy, TablePolicy) or policy.horizon not in (None, model.criterion.stages):
            raise InputError("the policy is not a table for this model")
        own_row = np.full(len(model.states) + 1, -1)
        own_row[model.states.positions_of(policy.states)] = np.arange(len(policy.states))
        actions = model.actions.positions_of(policy.actions)
        unseen = -1 if policy.unseen_action is None else int(actions[policy.unseen_action])
        table = (frozen(policy.first_entry), actions.take(policy.action), frozen(policy.probability))
        offered = (model.pairs.first_pair, model.pairs.action, model.terminal)
        matched = cls(*_matched(*table, own_row[:-1], *offered, policy.horizon or 1, unseen))
        if whole and not (lengths := np.diff(matched.first_entry)).all():
            state = quoted(model.states[int(lengths.argmin()) % len(model.states)])
            raise InputError(f"the policy has no probabilities of available actions in state {state}")
        return matched

    def moves(self, pairs: Pairs) -> tuple[Indices, Indices, Floats, Indices, Indices, Floats]:
        """The arrays that a kernel needs to follow the policy."""
        if isinstance(pairs, FactoredPairs):
            taken, own = np.unique(self.pair, return_inverse=True)
            first, successor, probability = pairs.outcomes.listed(taken)
            outcomes = frozen(first), frozen(successor), frozen(probability)
            return self.first_entry, own.astype(np.int32), self.share, *outcomes
        return (
            self.first_entry,
            self.pair,
            self.share,
            pairs.first_outcome,
            pairs.successor,
            pairs.probability,
        )

    def expected(self, rewards: Floats) -> Floats:
        """(rows, K) from `rewards` (K, entries). An empty row has NaN."""
        row, lengths = owners(self.first_entry), np.diff(self.first_entry)
        paid = np.column_stack([sums_by(row, self.share * each, len(lengths)) for each in rewards])
        paid[lengths == 0] = np.nan
        return paid


@kernel
def _matched(
    own_first: Indices,
    own_action: np.ndarray,
    own_share: Floats,
    own_row: np.ndarray,
    first_pair: Indices,
    action: Indices,
    terminal: np.ndarray,
    steps: int,
    unseen: int,
) -> tuple[Indices, Indices, Floats]:
    n, stride, count = len(own_row), (len(own_first) - 1) // steps, 0
    first, most = np.zeros(steps * n + 1, np.int32), len(own_action) + steps * n
    pair, share = np.empty(most, np.int32), np.empty(most)
    for step in range(steps):
        for state in range(n):
            row, begun, total = step * stride + own_row[state], count, 0.0
            listed = own_row[state] >= 0 and not terminal[state]
            for entry in range(own_first[row], own_first[row + 1]) if listed else range(np.int32(1)):
                low, high, wanted = first_pair[state], first_pair[state + 1] - 1, unseen
                if listed:
                    wanted = own_action[entry]
                while low < high:
                    middle = low + (high - low) // 2
                    low, high = (middle + 1, high) if action[middle] < wanted else (low, middle)
                pair[count], share[count] = low, own_share[entry] if listed else 1.0
                usable = share[count] > 0 and (action[low] == wanted or terminal[state])
                total += share[count] if usable or share[count] == 0 else np.nan
                count += usable
            count = count if abs(total - 1) <= 1e-12 else begun
            first[step * n + state + 1] = count
    return first, pair[:count], share[:count]
