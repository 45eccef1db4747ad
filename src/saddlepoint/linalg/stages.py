"""One strategy over a finite horizon, step by step."""

import numpy as np

from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel


class Stages(Process):
    """What `Chain` solves for, where node `step * S + state` leads only to the next step."""

    def __init__(self, pairs: Pairs, strategy: Strategy, discount: float) -> None:
        self._size, self._nodes = pairs.n_states, len(strategy.first_entry) - 1
        table = strategy.table
        self._layout = (*table, pairs.first_outcome, pairs.successor, pairs.probability, discount, self._size)
        self._stride = self._size * max(1, 10**8 // len(pairs.successor) if len(pairs.successor) else 1)

    def values(self, rewards: Floats) -> Floats:
        """(nodes,) the total from each node to the horizon."""
        values = np.array(rewards)
        for last in range(self._nodes - self._size, 0, -self._stride):
            _pass_on(max(0, last - self._stride), last, False, *self._layout, values)
        return values

    def visits(self, source: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """(nodes,) discounted visits, from a source on the first step's states or on all nodes."""
        visits = np.zeros(self._nodes)
        visits[: len(source)] = source
        for first in range(0, self._nodes - self._size, self._stride):
            _pass_on(first, min(first + self._stride, self._nodes - self._size), True, *self._layout, visits)
        return visits


@kernel
def _pass_on(
    first: int,
    last: int,
    forwards: bool,
    first_entry: Indices,
    pair: Indices,
    share: Floats,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    size: int,
    x: Floats,
) -> None:
    """For the steps in nodes `first` to `last`: x(next) += discount P' x, or x += discount P x(next)."""
    for turn in range((last - first) // size):
        begin = first + turn * size if forwards else last - (turn + 1) * size
        following = x[begin + size :]
        for node in range(np.uintp(begin), np.uintp(begin + size)):
            if forwards and abs(x[node]) < 1e-200:
                continue
            for entry in range(np.uint32(first_entry[node]), np.uint32(first_entry[node + np.uintp(1)])):
                row, weight, total = np.uint32(pair[entry]), discount * share[entry], 0.0
                outcomes = range(np.uint32(first_outcome[row]), np.uint32(first_outcome[row + np.uint32(1)]))
                if forwards:
                    weight *= x[node]
                    for outcome in outcomes:
                        following[np.uint32(successor[outcome])] += weight * probability[outcome]
                else:
                    for outcome in outcomes:
                        total += probability[outcome] * following[np.uint32(successor[outcome])]
                    x[node] += weight * total
