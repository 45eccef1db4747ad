"""From the best plan in expectation, and its prices, to a work list."""

import numpy as np

from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.capacity import Capacity
from saddlepoint.sources.fleet.oracle import FleetOracle

# A fall in a unit's long-run average counts as if it lasted so many steps.
_LASTING = 1e4


def finite(values: Floats) -> Floats:
    """With a state that cannot surely end far behind all others."""
    return np.where(np.isnan(values), -1e6 * (np.nanmax(np.abs(values)) or 1.0), values)


def work_list(
    oracle: FleetOracle, plan: FleetPolicy, capacity: Capacity, weights: Floats, prices: Floats
) -> WorkListPolicy:
    """`weights` on the oracle's columns include the capacity's `prices` (T or 1, C)."""
    fleet, pairs = oracle.fleet, oracle.pairs
    values = oracle.values(weights, oracle.columns.steps + 1)
    if fleet.horizon:
        later = values[1:]
    else:
        later = values[1:] + _LASTING * values[0] if fleet.average else fleet.discount * finite(values[:1])
    by_step = oracle.columns.weights(weights)[:-1]
    scores = np.array(
        [pairs.weighted(own) + pairs.transitions @ each for own, each in zip(by_step, later, strict=True)]
    )
    scores -= np.maximum.reduceat(scores, pairs.first_pair[:-1], axis=1)[:, pairs.state]
    return WorkListPolicy(plan, capacity, pairs.first_pair, pairs.action, scores, prices)
