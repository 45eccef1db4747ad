"""Foresees how wide a policy's bounds will be, without a look at the rows that will check it."""

import math

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.replay import Replay, Scheme
from saddlepoint.targets.source import Forecast


def forecast(
    estimate: LogModel, strategy: Strategy, rows: Floats, replay: Replay, supply: Floats, risk: float
) -> Forecast:
    """For the totals of `rows @ rewards`, if the replay has `supply` (L,) rows of each pair."""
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
    width, noise = np.full(len(rows), np.inf), np.zeros(len(rows))
    for scheme in replay.schemes:
        count, decay = (
            np.geomspace(1, max(1, scheme.episodes), 40)[:, None],
            setting.discount / scheme.survival,
        )
        squared_weights = estimate.visits(strategy, setting.discount * decay)
        variance = (
            surprises + (1 - scheme.survival) * deviations[:, state]
        ) @ squared_weights + deviations @ start
        # An episode of random length may weigh this many times the mean, which makes the bets smaller.
        reach = clearance * (1 if scheme.survival == 1 else (1 - setting.discount) / (1 - decay))
        unseen = _unseen(estimate, strategy, scheme, limit, count, supply)
        mean = reach - clearance * unseen
        bounds = lower_bound(count, count * mean, count * (mean**2 + variance), math.log(risk * scheme.risk))
        own, best = np.minimum(reach - bounds.max(axis=0), clearance), bounds.argmax(axis=0)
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
    cut = scheme.survival == 1 and discount < 1 - 1e-6 and limit != estimate.model.horizon
    demand = estimate.visits(strategy, max(discount, 1 - 1 / limit) if cut else scheme.survival)
    used = np.flatnonzero((demand > 1e-12) & ~pairs.terminal[pairs.state])
    wanted = episodes * demand[used]
    blur = np.sqrt(wanted)
    lacking = np.minimum(wanted, blur * np.logaddexp(0, (wanted - supply[used]) / blur))
    return np.minimum(1, (lacking / wanted) @ weight[used][:, None] + cut * discount**limit)
