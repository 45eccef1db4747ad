"""Foresees how wide a policy's bounds will be, without a look at the rows that will check it."""

import math

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.log.betting import expected_bound
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.replay import Replay, Scheme
from saddlepoint.targets.source import Forecast


def forecast(
    estimate: LogModel,
    strategy: Strategy,
    rows: Floats,
    replay: Replay,
    supply: Floats,
    risk: float,
    growth: float = 1.0,
) -> Forecast:
    """For the totals of `rows @ rewards`, if the replay has `supply` (L,) rows of each pair.

    With `growth`, for a log of so many times the size.
    """
    setting, limit, state = replay.setting, replay.limit(estimate, strategy), estimate.pairs.state
    first, values, ahead = np.array([estimate.values(strategy, row) for row in rows]).swapaxes(0, 1)
    means, start = first @ estimate.start, estimate.start
    backups = [
        estimate.backups(row, estimate.model.discount * each) for row, each in zip(rows, ahead, strict=True)
    ]
    surprises = np.array(
        [spread + (mean - each[state]) ** 2 for (mean, spread), each in zip(backups, values, strict=True)]
    )
    deviations = (first - means[:, None]) ** 2
    clearance = np.maximum(means - setting.worst(rows, limit), 0)
    if setting.discount < 1 and growth > 1:
        limit = setting.discounted_steps(int(growth * len(replay.sample)))
    width, noise = np.full(len(rows), np.inf), np.zeros(len(rows))
    for scheme in replay.schemes:
        count, discount = np.geomspace(1, max(1, growth * scheme.episodes), 40)[:, None], setting.discount
        if scheme.block is None:
            variance = surprises @ estimate.visits(strategy, discount**2)
        else:
            going = discount**scheme.block
            # What an episode is paid when it stops misses its state's value, and is at times out of reach.
            terms = surprises * (1 + going) / (1 + discount) + going * (1 - discount) * deviations[:, state]
            variance = 1.2 * terms @ estimate.visits(strategy, discount)
        variance = variance + deviations @ start
        unseen = _unseen(estimate, strategy, scheme, limit, count, growth * supply)
        spread = variance + clearance**2 * unseen * (1 - unseen) / 2
        bounds = expected_bound(count, clearance * (1 - unseen), spread, math.log(risk * scheme.risk))
        own, best = clearance - bounds.max(axis=0), bounds.argmax(axis=0)
        # Which queues run dry is a matter of a few rows, so that part of the width is the least sure.
        error = np.sqrt(variance / count[best, 0]) + clearance * unseen[best, 0] / 2
        noise = np.where(own < width, error, noise)
        width = np.minimum(width, own)
    return Forecast(width, noise + width / 20)


def _unseen(
    estimate: LogModel, strategy: Strategy, scheme: Scheme, limit: int, episodes: Floats, supply: Floats
) -> Floats:
    """For each number of episodes, the share of a total that is lost to empty queues and to the limit."""
    discount, pairs = estimate.model.discount, estimate.pairs
    weight = estimate.visits(strategy, discount)
    cut = scheme.block is None and discount < 1 - 1e-6 and limit != estimate.model.horizon
    if scheme.block is None:
        demand = estimate.visits(strategy, max(discount, 1 - 1 / limit) if cut else 1.0)
    else:
        demand = estimate.visits(strategy, 1 - (1 - discount**scheme.block) / scheme.block)
    used = np.flatnonzero((demand > 1e-12) & ~pairs.terminal[pairs.state])
    wanted = episodes * demand[used]
    blur = np.sqrt(wanted + supply[used] / 4)
    lacking = np.logaddexp(0, (wanted - supply[used]) / blur) - np.logaddexp(0, -supply[used] / blur)
    lacking = np.minimum(wanted, blur * lacking)
    shares = np.maximum(lacking / wanted, chance_of_no_row(supply[used]))
    return np.minimum(1, shares @ weight[used][:, None] + cut * discount**limit)


def chance_of_no_row(supply: Floats) -> Floats:
    """About how often even an early episode finds no later row of a pair, if so many are expected in all."""
    return np.exp(-0.6 * supply)
