"""The exact values and occupancy of a given policy."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from saddlepoint.models.arrays import Floats, offsets, owners, sums_by
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.mdp import MDP
from saddlepoint.models.pairs import Pairs
from saddlepoint.models.policy import Policy, TablePolicy
from saddlepoint.planning.chain import Chain
from saddlepoint.planning.graph import Graph
from saddlepoint.planning.loops import name_loop
from saddlepoint.planning.stages import Stages
from saddlepoint.planning.strategy import Strategy

if TYPE_CHECKING:
    from saddlepoint.planning.limit import Limit


class Process(Protocol):
    """A model under one strategy."""

    def values(self, rewards: Floats) -> Floats:
        """(nodes,) the value from each node, of rewards by node."""

    def potential(self, rewards: Floats) -> Floats:
        """(nodes,) to a few digits, what it is worth to be in one node instead of another."""

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(nodes,) the weight of each node's reward in the value from `source`."""


def process_of(model: MDP, strategy: Strategy) -> Process:
    if model.horizon is not None:
        return Stages(model.pairs, strategy, model.discount)
    if model.discount < 1:
        return Chain(model.pairs, strategy, model.discount)
    from saddlepoint.planning.limit import Limit

    limit = Limit(model.pairs, strategy)
    return limit if model.average else _Episodes(model, strategy, limit)


class _Episodes:
    """Undiscounted totals. A loop that pays nothing adds nothing; one that pays leaves them undefined."""

    def __init__(self, model: MDP, strategy: Strategy, limit: "Limit") -> None:
        self._model, self._strategy, self._limit = model, strategy, limit

    def values(self, rewards: Floats) -> Floats:
        """NaN wherever the total is undefined."""
        values = self._limit.until_recurrent.values(np.where(self._limit.recurrent, 0, rewards))
        paying = np.flatnonzero(self._limit.recurrent & (rewards != 0))
        if len(paying):
            values[Graph(self._model.pairs).towards(paying, self._strategy.taken(self._model.pairs))[0]] = (
                np.nan
            )
        return values

    potential = values

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        pairs, strategy, limit = self._model.pairs, self._strategy, self._limit
        paying = limit.recurrent[strategy.node] & pairs.rewards[:, strategy.pair].any(axis=0)
        if paying.any():
            paying &= Graph(pairs).reached(np.flatnonzero(source), strategy.taken(pairs))[strategy.node]
        if paying.any():
            label = limit.label[strategy.node]
            loop = name_loop(self._model, strategy.pair[label == label[np.argmax(paying)]])
            raise InputError(
                f"At discount 1 this policy's total is undefined: it can stay for ever in {loop}."
            )
        return limit.until_recurrent.visits(source)


def next_step(model: MDP, nodes: np.ndarray) -> np.ndarray:
    """For each of `nodes`, what to add to the number of a successor state to get its node."""
    return (nodes // len(model.states) + 1) * len(model.states) * (model.horizon is not None)


def earnings(pairs: Pairs, pair: np.ndarray, flow: Floats) -> Floats:
    """(J,) the totals that `flow` through each of `pair` earns."""
    if 4 * np.count_nonzero(flow) < len(flow):
        pair, flow = pair[flowing := np.flatnonzero(flow)], flow[flowing]
    pair = pair.astype(np.intp, copy=False)  # Or `take` would convert it for each objective.
    return np.array([np.einsum("l,l->", rewards.take(pair), flow) for rewards in pairs.rewards])


def totals(model: MDP, policy: Policy | Strategy) -> Floats:
    """(J,) every objective's value from the start."""
    strategy = strategy_of(model, policy)
    return earnings(
        model.pairs, strategy.pair, strategy.flows(process_of(model, strategy).visits(model.needed_start))
    )


def occupancy(model: MDP, policy: Policy | Strategy) -> Floats:
    """(L,) how often each pair is taken from the start, discounted."""
    strategy = strategy_of(model, policy)
    flows = strategy.flows(process_of(model, strategy).visits(model.needed_start))
    return sums_by(strategy.pair, flows, len(model.pairs.action))


def state_totals(model: MDP, policy: Policy | Strategy, rewards: Floats) -> Floats:
    """(nodes,) the value of `rewards` (L,) from every state, or under a horizon, every `step * S + state`."""
    strategy = strategy_of(model, policy)
    return process_of(model, strategy).values(strategy.expected(rewards[strategy.pair]))


def policy_of(model: MDP, strategy: Strategy) -> TablePolicy:
    """A strategy in the user's labels."""
    table = (strategy.first_entry, model.pairs.action[strategy.pair], strategy.probability)
    return TablePolicy(
        model.states, model.actions, *table, model.terminal, model.horizon, clocked=bool(model.clock)
    )


def strategy_of(model: MDP, policy: Policy | Strategy) -> Strategy:
    """A policy on this model's pairs. It must have the model's own states and actions."""
    if isinstance(policy, Strategy):
        return policy
    if not isinstance(policy, TablePolicy) or (policy.states, policy.actions) != (
        model.states,
        model.actions,
    ):
        raise InputError("The policy must be a table of this model's own states and actions.")
    state = owners(policy.first_entry) % len(model.states)
    pair = model.pairs.find(state, policy.action)
    pair = np.where(model.terminal[state], model.pairs.first_pair[state], pair).astype(np.int32)
    if pair.min() < 0:
        action, where = model.actions[policy.action[pair.argmin()]], model.states[state[pair.argmin()]]
        raise InputError(f"Action {quoted(action)} of the policy is not available in state {quoted(where)}.")
    steps = (model.horizon or 1) // (policy.horizon or 1)
    first_entry = offsets(np.tile(np.diff(policy.first_entry), steps))
    return Strategy(first_entry, np.tile(pair, steps), np.tile(policy.probability, steps))
