"""A chain's totals by removing one state at a time (Grassmann, Taksar and Heyman).

The chance of leaving a state is summed from its ways out and never taken from 1, so a total of rewards of one
sign keeps its relative accuracy however stiff the chain is.
"""

import heapq

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel

# Enough to reduce any component of a hundred states.
_LEAST_WORK = 400_000


@kernel
def reduce_states(
    first: Indices,
    successor: Indices,
    probability: Floats,
    leak: Floats,
    order: Indices,
    place: Indices,
    edges: Indices,
    paid: Floats,
    totals: Floats,
    patience: float,
) -> int:
    """Fills in `totals` (S, K) for the components `edges` of `order`, whose inverse is `place`.

    Returns how many were done: it stops at one that takes over `patience` operations for each transition.
    """
    width, largest = paid.shape[1], 0
    for component in range(len(edges) - 1):
        largest = max(largest, edges[component + 1] - edges[component])
    # Once reduced, a state leads only to later ones of its component, or out of it.
    begins, leaves = np.zeros(largest + 1, np.int64), np.zeros(largest)
    targets, chances = [0][:0], [0.0][:0]
    row, marked = np.zeros(largest), np.full(largest, -1, np.int32)
    earlier, later, gathered = [0][:0], [0][:0], np.zeros(width)
    for component in range(len(edges) - 1):
        base, size, work = edges[component], edges[component + 1] - edges[component], 0.0
        targets.clear()
        chances.clear()
        for own in range(size):
            state = order[base + own]
            leaving = leak[state]
            marked[own] = state
            for k in range(width):
                gathered[k] = paid[state, k]
            for edge in range(first[state], first[state + 1]):
                other = place[successor[edge]] - base
                if other < 0:
                    leaving += probability[edge]
                    for k in range(width):
                        gathered[k] += probability[edge] * totals[successor[edge], k]
                    continue
                if marked[other] != state:
                    marked[other], row[other] = state, 0.0
                    heapq.heappush(earlier, other) if other < own else later.append(other)
                row[other] += probability[edge]
            work -= patience * (first[state + 1] - first[state])
            while earlier:
                through = heapq.heappop(earlier)
                chance = row[through]
                leaving += chance * leaves[through]
                for k in range(width):
                    gathered[k] += chance * totals[order[base + through], k]
                for entry in range(begins[through], begins[through + 1]):
                    other = targets[entry]
                    if marked[other] != state:
                        marked[other], row[other] = state, 0.0
                        heapq.heappush(earlier, other) if other < own else later.append(other)
                    row[other] += chance * chances[entry]
                work += 2 + begins[through + 1] - begins[through]
            if work > _LEAST_WORK:
                return component
            outflow = leaving
            for other in later:
                outflow += row[other]
            for other in later:
                targets.append(other)
                chances.append(row[other] / outflow)
            later.clear()
            begins[own + 1], leaves[own] = len(targets), leaving / outflow
            for k in range(width):
                totals[state, k] = gathered[k] / outflow
        for own in range(size - 2, -1, -1):
            for entry in range(begins[own], begins[own + 1]):
                for k in range(width):
                    totals[order[base + own], k] += chances[entry] * totals[order[base + targets[entry]], k]
    return len(edges) - 1
