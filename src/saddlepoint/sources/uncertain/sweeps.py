"""The compiled sweeps of one chain in many draws at once."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel

_SLOW = 0.8  # of the residual, left by a sweep


@kernel
def swept_visits(
    first_in: Indices,
    origin: Indices,
    column: Indices,
    share: Floats,
    chances: Floats,
    start: Floats,
    leak: Floats,
    visits: Floats,
    residual: float,
) -> bool:
    """Gauss-Seidel on x[s] = start[s] + sum_e share[e] chances[column[e]] x[origin[e]], over the e into s.

    `chances` (C, K) and `visits` (S, K) have the draws last, so that vector instructions take several.
    Scaling to leak @ x = 1 removes the slowest error. False if a sweep gains too little before each draw's
    total residual, which is at most the sweep's change, is within `residual`.
    """
    size, count = visits.shape
    total, change, lost, before = np.empty(count), np.empty(count), np.empty(count), np.inf
    while True:
        for k in range(count):
            change[k] = lost[k] = 0.0
        for s in range(size):
            for k in range(count):
                total[k] = start[s]
            for e in range(at(first_in[s]), at(first_in[s + 1])):
                own, row, source = share[e], at(column[e]), at(origin[e])
                for k in range(at(count)):
                    total[k] += own * chances[row, k] * visits[source, k]
            for k in range(at(count)):
                change[k] += abs(total[k] - visits[s, k])
                lost[k] += leak[s] * total[k]
                visits[s, k] = total[k]
        most = 0.0
        for k in range(count):
            most, lost[k] = max(most, change[k]), 1 / lost[k]
        if most <= residual or not most < _SLOW * before:
            return most <= residual
        before = most
        for s in range(size):
            for k in range(at(count)):
                visits[s, k] *= lost[k]
