"""The part of a factored model that a few policies use, as a plain model that any solver takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, offsets, owners
from saddlepoint.problems.factored.detours import STAY
from saddlepoint.problems.factored.factors import Factors
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.grid_states import GridStates
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, kernel


def factors_of(model: MDP) -> Factors | None:
    """None unless the model is cheaper to work on by its parts."""
    return model.pairs.factors if isinstance(model.pairs, FactoredPairs) else None


@dataclass(frozen=True, eq=False)
class Narrowed:
    """`states` and `pairs` are the whole model's numbers of those in `model`, in order."""

    model: MDP
    states: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(
        cls, whole: MDP, taken: Sequence[np.ndarray], origins: Floats | None = None, by_outcome: bool = False
    ) -> "Narrowed":
        """With the pairs `taken`, and the states that they lead to from where `origins` (S,) is not 0.

        Without origins, or under a horizon, every state is kept. A simulation needs rewards `by_outcome`.
        """
        factors, size, labels = factors_of(whole), len(whole.states), whole.states
        assert factors is not None and isinstance(whole.pairs, FactoredPairs)
        pairs, states = taken[0], np.arange(size)
        if len(taken) > 1 or not (pairs[1:] > pairs[:-1]).all():
            kept = np.zeros(len(whole.pairs.action), np.bool_)
            for each in taken:
                kept[each] = True
            pairs = np.flatnonzero(kept)
        first_pair, edges = np.arange(size + 1, dtype=np.int32), whole.pairs.first_pair
        if len(pairs) != size or not ((pairs >= edges[:-1]) & (pairs < edges[1:])).all():
            first_pair = np.searchsorted(pairs, edges).astype(np.int32)
        state = owners(first_pair)
        if origins is not None and not whole.criterion.stages:
            places, reached = factors.place(*factors.menus.located(pairs, state)), origins != 0
            if factors.detour and factors.detour.exit != STAY:
                reached[factors.detour.exit] = True
            _reach(factors.first_entry, factors.remainder, factors.successor, *places, first_pair, reached)
            states, counts, own = np.flatnonzero(reached), np.diff(first_pair), reached[state]
            pairs, state, first_pair = pairs[own], state[own], offsets(counts[states])
        if by_outcome:
            part = whole.pairs.part(first_pair, pairs)
        else:
            rewards = whole.pairs.rewards_of(pairs)
            closing = None if whole.pairs.closing is None else whole.pairs.closing[pairs]
            part = Pairs(
                first_pair, whole.pairs.action[pairs], *factors.listed(pairs, state), rewards, closing=closing
            )
        if len(states) < size:
            part, grid = replace(part, successor=offsets(reached)[part.successor]), labels.items
            some = GridStates(grid.values, grid.codes[states]) if isinstance(grid, GridStates) else None
            labels = Labels(some or map(grid.__getitem__, states.tolist()), "state")
        model = whole.changed(
            pairs=part,
            states=labels,
            start=None if whole.start is None else frozen(whole.start[states]),
            final=None if whole.final is None else frozen(whole.final[:, states]),
            groups={},
        )
        return cls(model, states, pairs)

    def nodes(self, size: int) -> np.ndarray:
        """The whole model's number of each node, given how many states it has."""
        return (size * np.arange(self.model.criterion.stages or 1)[:, None] + self.states).ravel()

    def own(self, pairs: np.ndarray) -> Indices:
        """The numbers here of some of the whole model's pairs."""
        return np.searchsorted(self.pairs, pairs).astype(np.int32)


@kernel
def _reach(
    first_entry: Indices,
    remainder: Indices,
    successor: Indices,
    row: Indices,
    column: Indices,
    first_pair: Indices,
    reached: Mask,
) -> None:
    """Adds to `reached` all that it leads to."""
    queue, head, tail = np.empty(len(reached), np.int32), 0, 0
    for state in range(len(reached)):
        queue[tail] = state
        tail += reached[state]
        if tail == len(reached):
            return
    while head < tail:
        state, head = queue[head], head + 1
        for pair in range(first_pair[state], first_pair[state + 1]):
            for entry in range(at(first_entry[row[pair]]), at(first_entry[row[pair] + 1])):
                following = successor[at(remainder[entry]), at(column[pair])]
                if not reached[at(following)]:
                    reached[at(following)], queue[tail] = True, following
                    tail += 1
