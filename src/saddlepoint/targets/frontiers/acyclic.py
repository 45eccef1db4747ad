"""An oracle for models that never return to a state, where one backward pass is exact.

A frontier of many objectives has thousands of corners to check, and this takes all in one call.
"""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from saddlepoint.planning.oracle import Oracle, Response
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.compiling import kernel

# In a larger model the planner's cost for each call is small beside the pass itself.
_MOST_OUTCOMES = 20_000


class AcyclicOracle(Oracle[Indices]):
    def __init__(self, model: MDP, order: Indices) -> None:
        pairs = self._pairs = model.pairs
        layout = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability)
        self._arguments = (order, *layout, model.discount)
        self._start = model.needed_start

    @classmethod
    def of(cls, model: MDP) -> "AcyclicOracle | None":
        """None unless the model is small, has no cycle, and adds up rewards until the episode ends."""
        pairs = model.pairs
        if (
            model.average
            or model.criterion.stages
            or pairs.n_outcomes > _MOST_OUTCOMES
            or not pairs.terminal.any()
        ):
            return None
        successors = np.split(pairs.successor, pairs.first_outcome[pairs.first_pair[1:-1]])
        sorter = TopologicalSorter({state: each.tolist() for state, each in enumerate(successors)})
        try:
            return cls(model, np.fromiter(sorter.static_order(), np.int32))
        except CycleError:
            return None

    def upper_bounds(self, weights: Floats) -> Floats:
        """(m,) the most that any policy earns under each row of `weights`."""
        # In blocks, so that the scores stay in the processor's cache.
        blocks = np.array_split(weights, 1 + len(weights) * len(self._pairs.action) // 50_000)
        return np.concatenate([self._pass(block @ self._pairs.rewards)[0] for block in blocks])

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        rewards = self._pairs.rewards
        totals, choice = self._pass(np.vstack([weights @ rewards, rewards]), first_decides=True)
        return Response(choice, totals[1:], float(totals[0]))

    def _pass(self, rewards: Floats, first_decides: bool = False) -> tuple[Floats, Indices]:
        values = np.empty((len(self._start), len(rewards)))
        choice = np.empty(len(values), dtype=np.int32)
        _backward(*self._arguments, np.ascontiguousarray(rewards.T), first_decides, values, choice)
        return self._start @ values, choice


@kernel
def _backward(
    order: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    scores: Floats,
    first_decides: bool,
    values: Floats,
    choice: Indices,
) -> None:
    """v = max over pairs of r + discount * P v, for each column r of `scores` (L, m), which is overwritten.

    With `first_decides`, every column follows the pair that is best for the first.
    """
    for state in order:
        for pair in range(first_pair[state], first_pair[state + 1]):
            q, v = scores[pair], values[state]
            for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
                weight, following = discount * probability[outcome], values[successor[outcome]]
                for k in range(len(q)):
                    q[k] += weight * following[k]
            if pair == first_pair[state] or (first_decides and q[0] > v[0]):
                choice[state] = pair
                for k in range(len(q)):
                    v[k] = q[k]
            elif not first_decides:
                for k in range(len(q)):
                    v[k] = max(v[k], q[k])
