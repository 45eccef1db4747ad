"""Bellman's inequalities, and the least values above a certificate's that obey them.

In a stiff chain, the rounding of a large value can exceed all that one step pays, and add up over the steps
to as much as the value. So an inequality is written in differences of values, and rounding is mended, not
forgiven: the values are raised until the inequalities hold.
"""

from dataclasses import dataclass

import numpy as np

from saddlepoint.checks.components import Components
from saddlepoint.checks.optimal_stopping import stopping_values
from saddlepoint.problems.arrays import Floats, Indices, frozen
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import at, inner_kernel, kernel
from saddlepoint.runtime.threads import over_ranges

# Where values can be raised neither by sweeps nor in decimals, this share of a state's own value is forgiven.
_LAST_ROUNDING = 1e-11
_SWEEPS = 40


@dataclass(frozen=True, eq=False)
class Inequalities:
    """For each pair, `reward + discount * sum of p * (v[successor] - v) - (1 - discount) * v <= 0`.

    One may fail by the share `leeway` of its own terms. It then holds exactly in a model whose numbers differ
    by no more than that share.
    """

    pairs: Pairs
    rewards: Floats  # (L,) -inf for a pair that no policy takes
    discount: float
    leeway: float

    @property
    def _arguments(self) -> tuple:
        pairs = self.pairs
        arrays = (pairs.first_pair, pairs.first_outcome, pairs.successor, pairs.probability)
        return *arrays, frozen(self.rewards), float(self.discount), float(self.leeway)

    def excess(self, values: Floats) -> Floats:
        """(S,) the most by which an inequality of each state fails."""
        excess, work = np.empty(len(values)), len(self.pairs.successor)
        over_ranges(_excesses, len(values), work, *self._arguments, frozen(values), excess)
        return excess

    def raised(self, values: Floats, components: Components) -> Floats | None:
        """Values that obey the inequalities of the states in `components`, or None if none are found."""
        swept = values.copy()
        arguments: tuple = (*self._arguments, components.order, components.edges, swept)
        if _sweep(*arguments):
            return swept
        exact = stopping_values(
            self.pairs, self.rewards, self.discount, self.leeway, values, components.order
        )
        if exact is not None:
            return exact if np.isfinite(exact[components.order]).all() else None
        forgiven = self.excess(swept) <= _LAST_ROUNDING * np.abs(swept)
        return swept if (forgiven & np.isfinite(swept))[components.order].all() else None


@inner_kernel
def _terms(
    begin: int, end: int, successor: Indices, probability: Floats, values: Floats, own: float
) -> tuple[float, float]:
    """The expected change of the values under one pair, and the expected size of that change."""
    drift = spread = 0.0
    for outcome in range(at(begin), at(end)):
        change = probability[outcome] * (values[at(successor[outcome])] - own)
        drift += change
        spread += abs(change)
    return drift, spread


@kernel
def _excesses(
    first: int,
    last: int,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    leeway: float,
    values: Floats,
    excess: Floats,
) -> None:
    for state in range(first, last):
        own, most = values[state], -np.inf
        for pair in range(at(first_pair[state]), at(first_pair[state + 1])):
            if rewards[pair] > -np.inf:
                begin, end = first_outcome[pair], first_outcome[pair + at(1)]
                drift, spread = _terms(begin, end, successor, probability, values, own)
                breaks = rewards[pair] + discount * (drift - leeway * spread)
                most = max(most, breaks) if breaks == breaks else np.inf
        excess[state] = most - (1 - discount) * (own + leeway * abs(own)) if most > -np.inf else most


@kernel
def _sweep(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    rewards: Floats,
    discount: float,
    leeway: float,
    order: Indices,
    edges: Indices,
    values: Floats,
) -> bool:
    """Raises each value to what its failing inequalities ask. Returns whether every component settled."""
    settled = True
    for component in range(len(edges) - 1):
        moved = False
        for _ in range(_SWEEPS):
            moved = False
            for state in order[edges[component] : edges[component + 1]]:
                for pair in range(first_pair[state], first_pair[state + 1]):
                    own, begin, end = values[state], first_outcome[pair], first_outcome[pair + 1]
                    drift, spread = _terms(begin, end, successor, probability, values, own)
                    breaks = rewards[pair] + discount * drift - (1 - discount) * own
                    if rewards[pair] > -np.inf and breaks > leeway * (
                        discount * spread + (1 - discount) * abs(own)
                    ):
                        outflow = 1 - discount
                        for outcome in range(begin, end):
                            outflow += discount * probability[outcome] * (successor[outcome] != state)
                        values[state] = max(own + breaks / outflow, np.nextafter(own, np.inf))
                        if values[state] == np.inf:
                            return False
                        moved = True
            if not moved:
                break
        settled &= not moved
    return settled
