"""Foresees how wide a policy's bounds will be, without a look at the rows that will check it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, sums_by
from saddlepoint.sources.log.betting import expected_bounds
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.flows import Staking
from saddlepoint.sources.log.replay import FOR_CHOSEN, Replay, Scheme
from saddlepoint.sources.log.staking import plan_flow
from saddlepoint.sources.log.supply import Lines, lacking, until_dry

_LUCK = 0.15  # of the width, where a replay lasts until its first dry episode


@dataclass(frozen=True, eq=False)
class Outlook:
    """For m rows, under one scheme."""

    scheme: Scheme
    width: Floats  # (m,) how far below its estimate each bound will lie
    noise: Floats  # (m,) about one standard error of that
    stakes: np.ndarray  # (m,) those that will do best
    stakings: dict[int, Staking] = field(default_factory=dict)  # by row, where a flow will do better


def forecast(
    estimate: LogModel,
    strategy: Strategy,
    rows: Floats,
    replay: Replay,
    supply: Floats,
    risk: float | Floats,
    growth: float = 1.0,
    schemes: Sequence[Scheme] = (),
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
    outlooks, each, risks = [], np.arange(len(rows)), np.broadcast_to(risk, len(rows))
    weight, pooled = estimate.visits(strategy, setting.discount), replay.propensities is not None
    for scheme in schemes or replay.schemes:
        count, discount = np.geomspace(1, max(1, growth * scheme.episodes), 40)[:, None], setting.discount
        if scheme.block is None:
            variance = surprises @ estimate.visits(strategy, discount**2)
        else:
            going = discount**scheme.block
            # What an episode is paid when it stops misses its state's value, and is at times out of reach.
            terms = surprises * (1 + going) / (1 + discount) + going * (1 - discount) * deviations[:, state]
            variance = 1.2 * terms @ weight
        variance += deviations @ start
        demand, cut = _demand(estimate, strategy, scheme, limit)
        lines = Lines.of(estimate, weight, demand, growth * supply, pooled)
        if scheme.forward:
            unseen = np.minimum(1, lacking(lines, count) @ lines.weight[:, None] + cut)
        else:
            count = until_dry(lines.demand, lines.supply, max(1, growth * scheme.episodes), scheme.tries)
            unseen = np.full(count.shape, cut)
        spread = variance + clearance**2 * unseen * (1 - unseen) / 2
        log_risk = np.log(risks * scheme.share)
        bounds = expected_bounds(count, clearance * (1 - unseen), spread, log_risk, favoured=True)
        best = bounds.max(axis=2).argmax(axis=0)
        width = clearance - bounds[best, each].max(axis=1)
        # Which queues run dry is a matter of a few rows, so that part of the width is the least sure.
        noise = (
            np.sqrt(variance / count[best, 0])
            + clearance * unseen[best, 0] / 2
            + width * (0.05 if scheme.forward else _LUCK)
        )
        outlooks.append(Outlook(scheme, width, noise, bounds[best, each].argmax(axis=1)))
    # A total that is expected at its worst gets the same bound from every scheme, so it has no say.
    scale = np.where(clearance > 0, clearance, np.inf)
    chosen = min(outlooks, key=lambda outlook: np.sum((outlook.width + 2 * outlook.noise) / scale))
    if estimate.stages > 1 or not replay.flowing:
        return chosen
    lines = Lines.of(estimate, weight, weight, growth * supply, pooled)
    variances = [sums_by(state, weight * each) for each in surprises]
    taken = (weight > 0) & (estimate.tries > 0)
    paid = [tuple(each[taken] for each in estimate.backups(row, 0 * ahead[0])) for row in rows]
    log_risks = np.log(risks * FOR_CHOSEN)
    asked = zip(rows, means, values, variances, deviations @ start, paid, log_risks, strict=True)
    for at, terms in enumerate(asked):
        staking, *foreseen = plan_flow(setting, lines, growth * replay.flowing, *terms)
        if staking and foreseen[0] < chosen.width[at]:
            chosen.stakings[at], (chosen.width[at], chosen.noise[at]) = staking, foreseen
    return chosen


def _demand(estimate: LogModel, strategy: Strategy, scheme: Scheme, limit: int) -> tuple[Floats, float]:
    """(L,) the rows that an episode takes of each pair, and the share of a total that the limit cuts."""
    discount = estimate.model.discount
    if scheme.block:
        return estimate.visits(strategy, 1 - (1 - discount**scheme.block) / scheme.block), 0.0
    if discount < 1 - 1e-6 and limit != estimate.model.horizon:
        return estimate.visits(strategy, max(discount, 1 - 1 / limit)), discount**limit
    return estimate.visits(strategy, 1.0), 0.0
