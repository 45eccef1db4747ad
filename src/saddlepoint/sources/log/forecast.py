"""Foresees how wide a policy's bounds will be, without a look at the rows that will check it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.sources.log.betting import expected_bounds
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.replay import CREDIT, Replay, Scheme


@dataclass(frozen=True, eq=False)
class Outlook:
    """For m rows, under one scheme."""

    scheme: Scheme
    width: Floats  # (m,) how far below its estimate each bound will lie
    noise: Floats  # (m,) about one standard error of that
    stakes: np.ndarray  # (m,) those that will do best


def forecast(
    estimate: LogModel,
    strategy: Strategy,
    rows: Floats,
    replay: Replay,
    supply: Floats,
    risk: float,
    growth: float = 1.0,
) -> Outlook:
    """For the totals of `rows @ rewards`, by the best scheme, with `supply` (L,) rows of each pair.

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
    outlooks, each = [], np.arange(len(rows))
    for scheme in replay.schemes:
        count, discount = np.geomspace(1, max(1, growth * scheme.episodes), 40)[:, None], setting.discount
        if scheme.block is None:
            variance = surprises @ estimate.visits(strategy, discount**2)
        else:
            going = discount**scheme.block
            # What an episode is paid when it stops misses its state's value, and is at times out of reach.
            terms = surprises * (1 + going) / (1 + discount) + going * (1 - discount) * deviations[:, state]
            variance = 1.2 * terms @ estimate.visits(strategy, discount)
        variance, room = (
            variance + deviations @ start,
            clearance * (1 + CREDIT * bool(scheme.block and not scheme.forward)),
        )
        weight, demand, rows_left, cut = _queues(estimate, strategy, scheme, limit, growth * supply, replay)
        # The best of several tries in blocks gains about what it costs them to share the risk.
        tries = 1 if scheme.block else scheme.tries
        if scheme.forward:
            unseen = np.minimum(1, _lacking(count * demand, rows_left) @ weight[:, None] + cut)
        else:
            count = _until_dry(demand, rows_left, max(1, growth * scheme.episodes), tries)
            unseen = np.full(count.shape, cut)
        spread = variance + room**2 * unseen * (1 - unseen) / 2
        log_risk = math.log(risk * scheme.share * scheme.tries / tries)
        bounds = expected_bounds(count, room * (1 - unseen), spread, log_risk, favoured=True)
        best = bounds.max(axis=2).argmax(axis=0)
        width = np.minimum(room - bounds[best, each].max(axis=1), clearance)
        # Which queues run dry is a matter of a few rows, so that part of the width is the least sure.
        noise = np.sqrt(variance / count[best, 0]) + room * unseen[best, 0] / 2 + width / 20
        outlooks.append(Outlook(scheme, width, noise, bounds[best, each].argmax(axis=1)))
    return min(outlooks, key=lambda outlook: np.sum(outlook.width / clearance.clip(1e-300)))


def _queues(
    estimate: LogModel, strategy: Strategy, scheme: Scheme, limit: int, supply: Floats, replay: Replay
) -> tuple[Floats, Floats, Floats, float]:
    """Of each queue in use: its weight in a total, the rows that an episode takes of it, and all its rows.

    Last comes the share of a total that is lost to the limit.
    """
    discount, pairs = estimate.model.discount, estimate.pairs
    weight = estimate.visits(strategy, discount)
    cut = scheme.block is None and discount < 1 - 1e-6 and limit != estimate.model.horizon
    if scheme.block is None:
        demand = estimate.visits(strategy, max(discount, 1 - 1 / limit) if cut else 1.0)
    else:
        demand = estimate.visits(strategy, 1 - (1 - discount**scheme.block) / scheme.block)
    used = np.flatnonzero((demand > 1e-12) & ~pairs.terminal[pairs.state])
    if replay.propensities is not None and estimate.stages == 1:
        # A state has one queue, which is as short as its scarcest action makes it.
        state, least = pairs.state[used], np.full(pairs.n_states, 1e300)
        np.minimum.at(least, state, supply[used] / demand[used])
        demand, weight = (sums_by(pairs.state, each, pairs.n_states) for each in (demand, weight))
        used, supply = np.unique(state), least * demand
    return weight[used], demand[used], supply[used], cut * discount**limit


def _lacking(wanted: Floats, supply: Floats) -> Floats:
    """The share of the rows that are `wanted` of each queue which episodes that go forward do not find."""
    blur = np.sqrt(wanted + supply / 4)
    lacking = np.logaddexp(0, (wanted - supply) / blur) - np.logaddexp(0, -supply / blur)
    return np.maximum(np.minimum(wanted, blur * lacking) / wanted, chance_of_no_row(supply))


def _until_dry(demand: Floats, supply: Floats, most: float, tries: int) -> Floats:
    """(1, 1) the number of episodes that the queues all serve in one of the `tries`, more often than not."""
    count = np.geomspace(1, most, 100)[:, None]
    wanted = count * demand
    dry = np.minimum(-log_ndtr((supply + 0.5 - wanted) / np.sqrt(2 * wanted + supply + 1)), wanted).sum(
        axis=1
    )
    return np.array([[np.interp(-math.log(1 - 0.5 ** (1 / tries)), np.maximum.accumulate(dry), count[:, 0])]])


def chance_of_no_row(supply: Floats) -> Floats:
    """About how often even an early episode finds no later row of a pair, if so many are expected in all."""
    return np.exp(-0.6 * supply)
