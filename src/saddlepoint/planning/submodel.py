"""Part of a model as a model of its own, so that work on it takes no pass over the rest."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import factors_of
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel

# With fewer states, a pass over all of them takes less time than setting up a submodel.
_MANY = 2_000


def is_large(model: MDP) -> bool:
    return len(model.states) >= _MANY


def may_narrow(model: MDP) -> bool:
    """Under a discount, sweeps are quick enough on the whole model."""
    return is_large(model) and model.discount == 1 and not model.criterion.stages and not factors_of(model)


def submodel(model: MDP, states: np.ndarray, own: np.ndarray, start: Floats | None = None) -> MDP:
    """Some `states` and their pairs `own`, both in order, which lead to no other state."""
    pairs, number = model.pairs, np.empty(len(model.states), np.int32)
    number[states] = np.arange(len(states), dtype=np.int32)
    layout = _copied(
        pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability, number, states, own
    )
    part = Pairs(layout[0], pairs.action.take(own), *layout[1:], pairs.rewards.take(own, axis=1))
    start = None if start is None else start[states]
    return model.changed(states=Labels(range(len(states)), "state"), pairs=part, start=start, final=None)


def visited(model: MDP, pairs: np.ndarray) -> Mask:
    """(S,) the states that these pairs may lead to from the start."""
    taken = np.zeros(len(model.pairs.action), dtype=np.bool_)
    taken[pairs.astype(np.intp)] = True
    return Graph(model.pairs).reached(np.flatnonzero(model.needed_start > 0), taken)


def widened(strategy: Strategy, states: np.ndarray, own: np.ndarray, otherwise: Indices) -> Strategy:
    """A strategy on some `states` and their pairs `own`, which takes `otherwise` in all other states."""
    choice, randomised = otherwise.copy(), strategy.randomised
    choice[states] = own.take(strategy.pair.take(strategy.first_entry[:-1]))
    if not len(randomised):
        return Strategy.always(choice)
    entries = strategy.entries_of(randomised)
    node = np.repeat(states[randomised], np.diff(strategy.first_entry)[randomised])
    return Strategy.from_flows(node, own[strategy.pair[entries]], strategy.probability[entries], choice)


@dataclass(frozen=True, eq=False)
class Reached:
    """The states that a strategy may come to from the start, with only the pairs that it takes."""

    model: MDP
    strategy: Strategy  # on that model
    states: np.ndarray

    @classmethod
    def under(cls, model: MDP, strategy: Strategy | Indices, most: float = 0.5) -> "Reached | None":
        """For a strategy or a choice. None unless they are at `most` a share of a model that `may_narrow`."""
        if not may_narrow(model):
            return None
        members = visited(model, strategy.pair if isinstance(strategy, Strategy) else strategy)
        return cls.among(model, strategy, members, most)

    @classmethod
    def among(
        cls, model: MDP, strategy: Strategy | Indices, members: Mask, most: float = 0.5
    ) -> "Reached | None":
        """The same, where the states that are `visited` are at hand."""
        if not may_narrow(model) or np.count_nonzero(members) > most * len(members):
            return None
        states = np.flatnonzero(members)
        if isinstance(strategy, Strategy):
            entries = strategy.entries_of(states)
            own, shares = strategy.pair[entries], strategy.probability[entries]
        else:
            own, shares = strategy[states], np.ones(len(states))
        part = submodel(model, states, own, model.start)
        return cls(part, Strategy(part.pairs.first_pair, np.arange(len(own), dtype=np.int32), shares), states)

    def spread(self, by_state: Floats, size: int) -> Floats:
        """(size,) with 0 in the states left out."""
        whole = np.zeros(size)
        whole[self.states] = by_state
        return whole


@kernel
def _copied(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    number: Indices,
    states: np.ndarray,
    own: Indices,
) -> tuple[Indices, Indices, Indices, Floats]:
    pair_edges, edges, row = np.zeros(len(states) + 1, np.int32), np.zeros(len(own) + 1, np.int32), 0
    for place, state in enumerate(states):
        while row < len(own) and own[at(row)] < first_pair[at(state + 1)]:
            pair = at(own[at(row)])
            edges[at(row + 1)], row = (
                edges[at(row)] + first_outcome[pair + at(1)] - first_outcome[pair],
                row + 1,
            )
        pair_edges[place + 1] = row
    reached, chances, filled = np.empty(edges[-1], np.int32), np.empty(edges[-1]), at(0)
    for pair in own:
        for outcome in range(at(first_outcome[at(pair)]), at(first_outcome[at(pair + 1)])):
            reached[filled], chances[filled] = number[at(successor[outcome])], probability[outcome]
            filled += at(1)
    return pair_edges, edges, reached, chances
