"""The distribution of a total on a lattice, carried forwards through the steps of a policy.

Each node of the policy has a band of the totals that it can be reached with, so none is ever searched for.
"""

from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.compiling import at, lean_kernel
from saddlepoint.sources.risk.product import Product

_WIDEST = 2**24  # totals in the bands of one step


def carried(product: Product, gains: Floats, finals: Floats, most: float) -> tuple[Floats, Floats] | None:
    """The totals and their chances under the guide of a `product` with a horizon, or None past `most` work.

    `gains` (outcomes,) and `finals` (S,) are whole numbers.
    """
    base, pairs, (state, step) = product.base, product.model.pairs, product.rows[:, :2].T
    paid = np.append(gains, np.zeros(np.count_nonzero(base.needed_start)))
    first_paid = base.pairs.first_outcome[product.source]  # The start's pair is -1, and pays the zeros.
    moves = pairs.first_pair, pairs.first_outcome, pairs.successor, first_paid, paid
    low, high = np.full(len(step), np.inf), np.full(len(step), -np.inf)
    low[0] = high[0] = 0
    work = _bands(moves, low, high)
    edges = np.append(0.0, np.cumsum(high - low + 1))
    layers = np.concatenate([[0], 1 + np.searchsorted(step[1:], np.arange(step[-1] + 2))])
    if work > most or np.diff(edges[layers]).max() > _WIDEST or max(high.max(), -low.min()) > 2**52:
        return None
    edges, ended, state = edges.astype(np.int64), product.model.terminal, state.astype(np.intp)
    now, totals, chances = np.ones(1), [], []
    for begin, middle, end in zip(layers, layers[1:], layers[2:], strict=False):
        later = np.zeros(edges[end] - edges[middle])
        _carry(moves, product.share, pairs.probability, low, edges, begin, middle, now, later)
        if ended[middle:end].any():
            place = np.flatnonzero(later)
            node = middle - 1 + np.searchsorted(edges[middle:end], edges[middle] + place, "right")
            place, node = place[ended[node]], node[ended[node]]
            # A step into a terminal state has its final reward among its gains.
            last = finals[state[node]] * (begin == 0 or ~base.terminal[state[node]])
            totals.append(low[node] + (edges[middle] + place - edges[node]) + last)
            chances.append(later[place])
        now = later
    return np.concatenate(totals), np.concatenate(chances)


@lean_kernel
def _bands(moves: Any, low: Floats, high: Floats) -> float:
    """Fill in the least and the most total on coming to each node. Returns the work of carrying them."""
    first_pair, first_outcome, successor, first_paid, paid = moves
    work = 0.0
    for node in range(len(low)):
        for pair in range(first_pair[node], first_pair[node + 1]):
            for place in range(first_outcome[pair + 1] - first_outcome[pair]):
                there, gain = at(successor[first_outcome[pair] + place]), paid[first_paid[pair] + place]
                low[there] = min(low[there], low[node] + gain)
                high[there] = max(high[there], high[node] + gain)
                work += high[node] - low[node] + 1
    return work


@lean_kernel
def _carry(
    moves: Any,
    share: Floats,
    chance: Floats,
    low: Floats,
    edges: Any,
    begin: int,
    end: int,
    now: Any,
    later: Any,
) -> None:
    """From the bands `now` of the nodes from `begin` to `end`, into those of the next step."""
    first_pair, first_outcome, successor, first_paid, paid = moves
    for node in range(begin, end):
        source = at(edges[node] - edges[begin])
        for pair in range(first_pair[node], first_pair[node + 1]):
            for place in range(first_outcome[pair + 1] - first_outcome[pair]):
                outcome = first_outcome[pair] + place
                there, flow = successor[outcome], share[pair] * chance[outcome]
                shift = int(low[node] + paid[first_paid[pair] + place] - low[there])
                target = at(edges[there] - edges[end] + shift)
                for cell in range(at(edges[node + 1] - edges[node])):
                    later[target + at(cell)] += flow * now[source + at(cell)]
