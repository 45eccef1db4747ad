"""Part of a model as a model of its own, so that work on it takes no pass over the rest."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.linalg.graph import Graph
from saddlepoint.policies.strategy import Strategy, spans
from saddlepoint.problems.arrays import Mask, offsets
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import factors_of
from saddlepoint.problems.pairs import Pairs

# With fewer states, a pass over all of them takes less time than setting up a submodel.
_MANY = 2_000


def submodel(model: MDP, members: Mask, own: np.ndarray) -> MDP:
    """The states `members`, without a start, and their pairs `own`, which lead to no other state."""
    pairs, number = model.pairs, offsets(members)
    begins, ends = pairs.first_outcome.take(own), pairs.first_outcome.take(own + 1)
    outcomes = spans(begins, ends)
    part = Pairs(
        offsets(np.bincount(number.take(pairs.state.take(own)))),
        pairs.action.take(own),
        offsets(ends - begins),
        number.take(pairs.successor.take(outcomes)),
        pairs.probability.take(outcomes),
        pairs.rewards.take(own, axis=1),
    )
    return model.changed(states=Labels(range(number[-1]), "state"), pairs=part, start=None, final=None)


@dataclass(frozen=True, eq=False)
class Reached:
    """The states that a strategy may come to from the start, with only the pairs that it takes."""

    model: MDP
    strategy: Strategy  # on that model
    whole: Strategy
    members: Mask  # (S,)
    own: np.ndarray  # for each of its pairs, that of the whole model

    @classmethod
    def under(cls, model: MDP, strategy: Strategy) -> "Reached | None":
        """None unless that leaves out most of a large model without a discount or a horizon."""
        pairs = model.pairs
        if pairs.n_states < _MANY or model.discount < 1 or model.criterion.stages or factors_of(model):
            return None
        members = Graph(pairs).reached(np.flatnonzero(model.needed_start), strategy.taken(pairs))
        if 2 * len(states := np.flatnonzero(members)) > len(members):
            return None
        entries, edges = strategy.entries_of(states), strategy.first_entry
        own = strategy.pair[entries]
        table = offsets(edges[states + 1] - edges[states]), np.arange(len(own), dtype=np.int32)
        part = submodel(model, members, own).changed(start=model.needed_start[states])
        return cls(part, Strategy(*table, strategy.probability[entries]), strategy, members, own)

    def widened(self, strategy: Strategy) -> Strategy:
        """A strategy of the submodel, which does as before in all other states."""
        whole, counts = self.whole, np.diff(self.whole.first_entry)
        outside = ~np.repeat(self.members, counts)
        counts[self.members] = np.diff(strategy.first_entry)
        inside = np.repeat(self.members, counts)
        pair, probability = np.empty(len(inside), np.int32), np.empty(len(inside))
        pair[inside], probability[inside] = self.own[strategy.pair], strategy.probability
        pair[~inside], probability[~inside] = whole.pair[outside], whole.probability[outside]
        return Strategy(offsets(counts), pair, probability)
