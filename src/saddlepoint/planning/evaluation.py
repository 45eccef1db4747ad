"""The exact values and occupancy of a given policy."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, overload

import numpy as np

from saddlepoint.linalg.chain import Chain
from saddlepoint.linalg.graph import Graph
from saddlepoint.linalg.process import Process
from saddlepoint.linalg.stages import Stages
from saddlepoint.planning.loops import name_loop
from saddlepoint.planning.narrowed import NarrowedProcess
from saddlepoint.planning.submodel import Reached, visited
from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.policies.strategy import AnyStrategy, Strategy, StrategyMixture
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, inner, offsets, owners, sums_by
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import factors_of
from saddlepoint.problems.pairs import Pairs
from saddlepoint.problems.settling import settled
from saddlepoint.runtime.compiling import at, kernel

if TYPE_CHECKING:
    from saddlepoint.linalg.recurrent_classes import RecurrentClasses


def process_of(model: MDP, strategy: Strategy) -> Process:
    if factors_of(model) is not None:
        return NarrowedProcess(model, strategy, process_of)
    if model.criterion.stages is not None:
        return Stages(model.pairs, strategy, model.discount)
    if model.discount < 1:
        return Chain(model.pairs, strategy, model.discount)
    from saddlepoint.linalg.recurrent_classes import RecurrentClasses

    classes = RecurrentClasses(model.pairs, strategy)
    return classes if model.average else _Episodes(model, strategy, classes)


class _Episodes(Process):
    """Undiscounted totals. A loop that pays nothing adds nothing; one that pays leaves them undefined."""

    def __init__(self, model: MDP, strategy: Strategy, classes: "RecurrentClasses") -> None:
        self._model, self._strategy, self._classes = model, strategy, classes
        self._looping = classes.recurrent & ~model.terminal

    def values(self, rewards: Floats) -> Floats:
        """NaN wherever the total is undefined."""
        values = self._classes.until_recurrent.values(np.where(self._looping, 0, rewards))
        paying = np.flatnonzero(self._looping & (rewards != 0))
        if len(paying):
            values[Graph(self._model.pairs).towards(paying, self._strategy.taken(self._model.pairs))[0]] = (
                np.nan
            )
        return values

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        pairs, strategy, classes = self._model.pairs, self._strategy, self._classes
        paying = self._looping[strategy.node] & ~self._model.free[strategy.pair]
        if paying.any():
            paying &= Graph(pairs).reached(np.flatnonzero(source), strategy.taken(pairs))[strategy.node]
        if paying.any():
            label = classes.label[strategy.node]
            loop = name_loop(self._model, strategy.pair[label == label[np.argmax(paying)]])
            raise InputError(
                f"At discount 1 this policy's total is undefined: it can stay for ever in {loop}."
            )
        return classes.until_recurrent.visits(source)


def next_step(model: MDP, nodes: np.ndarray) -> np.ndarray:
    """For each of `nodes`, what to add to the number of a successor state to get its node."""
    return (nodes // len(model.states) + 1) * len(model.states) * (model.criterion.stages is not None)


def earnings(pairs: Pairs, pair: np.ndarray, flow: Floats) -> Floats:
    """(J,) the totals that `flow` through each of `pair` earns."""
    if 4 * np.count_nonzero(moving := flow != 0) < len(flow):
        pair, flow = pair[flowing := np.flatnonzero(moving)], flow[flowing]
    return np.array([inner(rewards, flow) for rewards in pairs.rewards_of(pair)])


def collected(pairs: Pairs, pair: np.ndarray, flow: Floats) -> Floats:
    """(J,) the same of absolute rewards."""
    return np.array([inner(np.abs(rewards), flow) for rewards in pairs.rewards_of(pair)])


def runaway(model: MDP, policy: Policy | AnyStrategy) -> Floats:
    """(J,) 0 for a total that a run without end leaves finite, and else its infinity, or NaN for no sign."""
    if not model.endless:
        return np.zeros(len(model.objectives))
    rises, falls = np.zeros((2, len(model.objectives)), dtype=np.bool_)
    for member in policy.members if isinstance(policy, StrategyMixture) else [policy]:
        from saddlepoint.linalg.recurrent_classes import RecurrentClasses

        pairs, strategy = model.pairs, strategy_of(model, member)
        if model.start is None or (model.counted and len(model.counted) == len(rises)):
            break
        if part := Reached.among(model, strategy, seen := visited(model, strategy.pair)):
            pairs, strategy, seen = part.model.pairs, part.strategy, np.ones(len(part.states), np.bool_)
        classes = RecurrentClasses(pairs, strategy)
        entries = strategy.entries_of(np.flatnonzero(classes.recurrent & seen))
        for row, own in enumerate(pairs.rewards_of(strategy.pair[entries])):
            up, down = np.any(own > 0), np.any(own < 0)
            if up and down:
                paid = sums_by(entries, own, len(strategy.pair))
                gain, moved = (classes.class_gains(strategy.expected(each)) for each in (paid, np.abs(paid)))
                up, down = np.any(gain > -1e-12 * moved), np.any(gain < 1e-12 * moved)
            rises[row], falls[row] = rises[row] | up, falls[row] | down
    return np.select([rises & falls, rises, falls], [np.nan, np.inf, -np.inf])


def totals(model: MDP, policy: Policy | AnyStrategy) -> Floats:
    """(J,) every objective's value from the start, apart from what `runaway` adds."""
    if isinstance(policy, StrategyMixture):
        return policy.shares @ np.array([totals(model, member) for member in policy.members])
    model = model if isinstance(policy, Strategy) else settled(model)
    strategy = strategy_of(model, policy)
    if part := Reached.under(model, strategy):
        with suppress(InputError):  # The whole model has the names for the message.
            return totals(part.model, part.strategy)
    return earnings(
        model.pairs, strategy.pair, strategy.flows(process_of(model, strategy).visits(model.needed_start))
    )


def whole_totals(model: MDP, policy: Policy | Strategy) -> Floats:
    """(J,) `totals` with what `runaway` adds, on a model in which a policy may rest anywhere."""
    if model.endless and (part := Reached.under(model, strategy_of(model, policy))):
        model, policy = part.model, part.strategy
    endless = runaway(model, policy)
    return endless if endless.all() else endless + totals(model, policy)


def occupancy(model: MDP, policy: Policy | AnyStrategy) -> Floats:
    """(L,) how often each pair is taken from the start, discounted."""
    if isinstance(policy, StrategyMixture):
        return policy.shares @ np.array([occupancy(model, member) for member in policy.members])
    strategy = strategy_of(model, policy)
    flows = strategy.flows(process_of(model, strategy).visits(model.needed_start))
    return sums_by(strategy.pair, flows, len(model.pairs.action))


def state_totals(model: MDP, policy: Policy | Strategy, rewards: Floats) -> Floats:
    """(nodes,) the value of `rewards` (L,) from every state, or under a horizon, every `step * S + state`."""
    strategy = strategy_of(model, policy)
    return process_of(model, strategy).values(strategy.expected(rewards[strategy.pair]))


def objective_tables(
    model: MDP,
    strategy: AnyStrategy,
    direction: Floats,
    unit: float,
    known: Floats | None = None,
    undefined: Mask | None = None,
) -> tuple[Callable[[], Floats], Callable[[], Floats]]:
    """The objective's values (S,) and (S, A) in the user's units, each worked out when it is asked for.

    `known` are the values of `direction @ rewards` by node, and `undefined` the states that have none.
    """
    if isinstance(strategy, StrategyMixture):
        shares = strategy.shares
        own = [objective_tables(model, each, direction, unit, None, undefined) for each in strategy.members]

        def mean(part: int) -> Floats:
            return frozen(np.einsum("m,m...->...", shares, [tables[part]() for tables in own]))

        return lambda: mean(0), lambda: mean(1)
    pairs, size, scale = model.pairs, len(model.states), unit * direction.sum()
    final = np.zeros(size) if model.final is None else direction @ model.final

    @cache
    def by_node() -> Floats:
        values = state_totals(model, strategy, pairs.weighted(direction)) if known is None else known
        return values if undefined is None else np.where(undefined, np.nan, values)

    def by_action() -> Floats:
        following = (
            np.append(by_node(), np.zeros(size))[size : 2 * size] if model.criterion.stages else by_node()
        )
        scores = model.discount * pairs.expected(following) + (not model.average) * pairs.weighted(direction)
        table = np.full((size, len(model.actions)), -np.inf)
        first = slice(None) if pairs.closing is None else pairs.closing == (model.horizon == 1)
        table[pairs.state[first], pairs.action[first]] = np.where(np.isnan(scores), -np.inf, scores)[first]
        table[model.terminal] = final[model.terminal, None]
        return frozen(scale * table + 0.0)

    return lambda: frozen(scale * np.where(model.terminal, final, by_node()[:size]) + 0.0), by_action


@overload
def policy_of(model: MDP, strategy: Strategy) -> TablePolicy: ...
@overload
def policy_of(model: MDP, strategy: AnyStrategy) -> Policy: ...
def policy_of(model: MDP, strategy: AnyStrategy) -> Policy:
    """A strategy in the user's labels."""
    if isinstance(strategy, StrategyMixture):
        return MixturePolicy(tuple(policy_of(model, each) for each in strategy.members), strategy.shares)
    table = (strategy.first_entry, model.pairs.action[strategy.pair], strategy.probability)
    return TablePolicy(
        model.states,
        model.actions,
        *table,
        model.terminal,
        model.criterion.stages,
        clocked=model.criterion.clocked,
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
    edges, taken = (frozen(each.astype(np.int32, copy=False)) for each in (policy.first_entry, policy.action))
    pair = _pairs_of(edges, taken, model.pairs.first_pair, model.pairs.action, model.terminal)
    if pair.min() < 0:
        state = owners(policy.first_entry)[pair.argmin()] % len(model.states)
        action, where = model.actions[policy.action[pair.argmin()]], model.states[state]
        raise InputError(f"Action {quoted(action)} of the policy is not available in state {quoted(where)}.")
    steps = (model.criterion.stages or 1) // (policy.horizon or 1)
    first_entry = offsets(np.tile(np.diff(policy.first_entry), steps))
    pair = np.tile(pair, steps)
    if model.pairs.closing is not None:  # Each pair's twin for the last step stands right behind it.
        last = pair[first_entry[-1 - len(model.states)] :]
        last += ~model.terminal[model.pairs.state[last]]
    return Strategy(first_entry, pair, np.tile(policy.probability, steps))


@kernel
def _pairs_of(
    first_entry: Indices, action: Indices, first_pair: Indices, actions: Indices, terminal: Mask
) -> Indices:
    """The first pair with each entry's action, or -1. A terminal state's one pair serves for any action."""
    pair, state = np.empty(len(action), np.int32), 0
    for node in range(len(first_entry) - 1):
        for entry in range(at(first_entry[node]), at(first_entry[node + 1])):
            low, high = first_pair[at(state)], first_pair[at(state + 1)] - 1
            while low < high:
                middle = low + (high - low) // 2
                low, high = (middle + 1, high) if actions[at(middle)] < action[entry] else (low, middle)
            pair[entry] = low if actions[at(low)] == action[entry] or terminal[at(state)] else -1
        state = state + 1 if state + 1 < len(terminal) else 0
    return pair
