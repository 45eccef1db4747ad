"""How far the rows of each state and action will go in a replay."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from saddlepoint.problems.arrays import Floats, Indices, inner, sums_by
from saddlepoint.sources.log.estimate import LogModel


class Lines(NamedTuple):
    """Of each queue in use."""

    state: Indices
    weight: Floats  # its share in a total
    demand: Floats  # the rows that an episode takes of it
    supply: Floats  # about how many it has
    run: Floats  # the rows that an episode takes of it in one visit to its state
    leverage: float  # the weight that rests on a typical row of the estimate

    @classmethod
    def of(cls, estimate: LogModel, weight: Floats, demand: Floats, supply: Floats, pooled: bool) -> "Lines":
        """From the same (L,) by pair."""
        pairs = estimate.pairs
        used = np.flatnonzero((demand > 1e-12) & ~pairs.terminal[pairs.state])
        state, own = pairs.state[used], weight[used]
        leverage = inner(own, own / estimate.tries[used].clip(1)) / max(own.sum(), 1e-300)
        runs = estimate.stays
        if not pooled or estimate.stages > 1:
            share = demand[used] / sums_by(pairs.state, demand)[state]
            return cls(state, own, demand[used], supply[used], 1 + share * runs[state], leverage)
        # A state has one queue, which is as short as its scarcest action makes it.
        least = np.full(pairs.n_states, 1e300)
        np.minimum.at(least, state, supply[used] / demand[used])
        state = np.unique(state)
        weight, demand = (sums_by(pairs.state, each)[state] for each in (weight, demand))
        return cls(state, weight, demand, least[state] * demand, 1 + runs[state], leverage)


def lacking(lines: Lines, count: Floats) -> Floats:
    """The share of what `count` (n, 1) episodes that go forward want of each queue, and do not find."""
    wanted, supply = count * lines.demand / lines.run, lines.supply / lines.run
    blur = np.sqrt(wanted + supply / 4)
    short = np.logaddexp(0, (wanted - supply) / blur) - np.logaddexp(0, -supply / blur)
    return np.maximum(np.minimum(wanted, blur * short) / wanted, chance_of_no_row(supply))


def until_dry(demand: Floats, supply: Floats, most: float, tries: int, doubt: float = 3.0) -> Floats:
    """(1, 1) the number of episodes that the queues all serve in one of the `tries`, more often than not."""
    count = np.geomspace(1, most, 100)[:, None]
    wanted = count * demand
    dry = np.minimum(
        -log_ndtr((supply + 0.5 - wanted) / np.sqrt(doubt * (2 * wanted + supply) / 3 + 1)), wanted
    ).sum(axis=1)
    return np.array([[np.interp(-math.log(1 - 0.5 ** (1 / tries)), np.maximum.accumulate(dry), count[:, 0])]])


def chance_of_no_row(supply: Floats) -> Floats:
    """About how often even an early episode finds no later row of a pair, if so many are expected in all."""
    return np.exp(-0.6 * supply)
