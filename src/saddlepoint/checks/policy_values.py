"""What a policy earns on a model, from every state."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.checks.leaky_chain import LeakyChain
from saddlepoint.checks.policy_pairs import PolicyPairs
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import at, kernel


@dataclass(frozen=True, eq=False)
class PolicyValues:
    """Each is (S, K), for K objectives. A total that does not exist is infinite or NaN."""

    totals: Floats
    collected: Floats  # the totals of absolute rewards
    following: Floats  # what a state adds to the total of one before it; under a horizon, at the second step


def policy_values(
    model: MDP, policy: Policy, objectives: list[int], allowed: Floats, guess: Floats | None, whole: bool
) -> PolicyValues:
    """Errors are rounding, or within `allowed` (K,). A `guess` (S, K) saves work if it is right.

    Unless the policy must be `whole`, it may lack actions in some states. Those have no value.
    """
    if isinstance(policy, MixturePolicy):
        drawn = [
            (share, policy_values(model, member, objectives, allowed, None, whole))
            for share, member in zip(policy.shares, policy.members, strict=True)
            if share
        ]
        parts = [share * np.array([each.totals, each.collected, each.following]) for share, each in drawn]
        return PolicyValues(*np.sum(parts, axis=0))
    table, count = PolicyPairs.of(model, policy, whole), len(objectives)
    final = np.zeros((count, len(model.states))) if model.final is None else model.final[objectives]
    rewards = np.array([model.pairs.rewards_on(objective).take(table.pair) for objective in objectives])
    # Rewards of one sign need no second solve for their absolute total.
    mixed = ((rewards < 0).any(axis=1) | (final < 0).any(axis=1)) & (
        (rewards > 0).any(axis=1) | (final > 0).any(axis=1)
    )
    rewards, final = (np.vstack([each, np.abs(each[mixed])]) for each in (rewards, final))
    paid, ended = table.expected(rewards), model.terminal[:, None]
    if steps := model.criterion.stages:
        last = np.ascontiguousarray(np.where(ended, 0, final.T))
        values, following = _backwards(*table.moves(model.pairs), paid, last, model.discount, steps)
    else:
        guess = (
            None if guess is None else np.where(ended, 0, np.column_stack([guess, np.abs(guess[:, mixed])]))
        )
        values = following = _stationary(model, table, paid, np.append(allowed, allowed[mixed]), guess)
    values = values if model.final is None else np.where(ended, final.T, values)
    collected = np.abs(values[:, :count])
    collected[:, mixed] = values[:, count:]
    exists = np.isfinite(collected) | ~np.isfinite(values[:, :count])
    return PolicyValues(np.where(exists, values[:, :count], np.nan), collected, following[:, :count])


def _stationary(
    model: MDP, table: PolicyPairs, paid: Floats, allowed: Floats, guess: Floats | None
) -> Floats:
    chain = LeakyChain(*_followed(*table.moves(model.pairs), model.discount))
    if model.average:
        return chain.gains(paid, allowed)
    if model.discount < 1 or not (recurrent := chain.recurrent).any():
        return chain.totals(paid, allowed, guess)
    if model.terminal.any():
        paid[recurrent] = np.nan
        return chain.stopped(recurrent).totals(paid, allowed, guess)
    # A class that is never left has a total only as a place of rest.
    endless = np.column_stack([_runaway(chain, np.where(recurrent, column, 0)) for column in paid.T])
    paid[recurrent] = 0
    return chain.stopped(recurrent).totals(paid, allowed, guess) + endless


def _runaway(chain: LeakyChain, paid: Floats) -> Floats:
    """(S,) 0, or the infinity that recurrent states lead to, however rarely. NaN if it has no sign."""
    from scipy.sparse.csgraph import dijkstra

    rises, falls = paid > 0, paid < 0
    if rises.any() and falls.any():
        gain, moved = chain.gains(np.column_stack([paid, np.abs(paid)]), np.zeros(2)).T * chain.recurrent
        rises, falls = gain > -1e-12 * moved, gain < 1e-12 * moved
    endless = np.zeros(len(paid))
    for origins, infinity in ((rises, np.inf), (falls, -np.inf)):
        if origins.any():
            steps = dijkstra(chain.matrix.T, indices=np.flatnonzero(origins), unweighted=True, min_only=True)
            endless[np.isfinite(steps)] += infinity
    return endless


@kernel
def _followed(
    first_entry: Indices,
    pair: Indices,
    share: Floats,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
) -> tuple[Indices, Indices, Floats, Floats]:
    """The fields of the policy's `LeakyChain`."""
    n, most = len(first_entry) - 1, 0
    for each in pair:
        most += first_outcome[each + 1] - first_outcome[each]
    first, reached, chance = np.zeros(n + 1, np.int32), np.empty(most, np.int32), np.empty(most)
    leak, count = np.ones(n), 0
    for state in range(n):
        for entry in range(first_entry[state], first_entry[state + 1]):
            for outcome in range(at(first_outcome[pair[entry]]), at(first_outcome[pair[entry] + 1])):
                leak[state] = 1 - discount
                reached[at(count)] = successor[outcome]
                chance[at(count)] = discount * share[entry] * probability[outcome]
                count += successor[outcome] != state and chance[at(count)] > 0
        first[state + 1] = count
    return first, reached[:count], chance[:count], leak


@kernel
def _backwards(
    first_entry: Indices,
    pair: Indices,
    share: Floats,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    paid: Floats,
    last: Floats,
    discount: float,
    steps: int,
) -> tuple[Floats, Floats]:
    """Backward induction from the values `last` (S, K). Returns those of the first step and the second."""
    n, width = last.shape
    now, following = last, last.copy()
    for step in range(steps - 1, -1, -1):
        now, following = following, now
        for state in range(n):
            row = state + step * n * (len(paid) > n)
            for k in range(width):
                later = 0.0
                for entry in range(first_entry[row], first_entry[row + 1]):
                    for outcome in range(at(first_outcome[pair[entry]]), at(first_outcome[pair[entry] + 1])):
                        later += share[entry] * probability[outcome] * following[at(successor[outcome]), k]
                now[state, k] = paid[row, k] + discount * later
    return now, following
