"""Chooses the stakes of a flow, and foresees how wide its bound will be."""

import math

import numpy as np

from saddlepoint.problems.arrays import Floats, inner, spanned, sums_by
from saddlepoint.sources.log.flows import Staking, share_past_limit
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.supply import Lines, until_dry

_MOST_STAKED = 0.98
_LEAST_VALUE = 0.02  # of the start's. Without it, a flow would circle for ever where nothing is paid.
_MISGUIDED = 1.5  # about half of the number of rows that check a policy for each one that chose it
_DOUBT = 4.0  # the variance of a queue's surplus over its rows, as foreseen from a small part of the log
_LUCK = 1.2  # Queues may last so much longer than foreseen.
_SAFE = 1.5  # standard errors on a queue's demand and on its supply
_ON_STARTS = 2.0  # The start's stake lets this many times the planned flow in, since queues may outlast it.
_FAR = 1e3  # Rewards are capped at this many times the largest value, where that costs next to nothing.
_CHEAP = 1e-4  # of the start's value: what a cap may cost past a limit, for rewards that were not foreseen
_HEADROOM = 2.0  # times the large rewards that were foreseen, below which a limit never pushes the cap


def plan_flow(
    setting: Setting,
    lines: Lines,
    starts: float,
    row: Floats,
    mean: float,
    values: Floats,
    variances: Floats,
    start_variance: float,
    paid: tuple[Floats, Floats],
    log_risk: float,
) -> tuple[Staking | None, float, float]:
    """The staking for the total of `row @ rewards`, the width of its bound, and the noise in that.

    `values` (S + 1,) are the states', and `variances` are those of a step from each, times its visits.
    `paid` is the mean and the variance of the reward of each pair that the policy takes.
    """
    ranges, discount = setting.ranges, setting.discount
    # A missing range is guessed, to steer the search, unless a stated total stands in for it.
    worst = float(spanned(row, np.where(np.isfinite(ranges.totals), ranges.ends, ranges.guessed.ends))[0])
    floor = worst * float(setting.criterion.remaining(0))
    if not 0 < (room := mean - floor) < np.inf or not len(lines.state):
        return None, np.inf, 0.0
    size, least = len(values), _LEAST_VALUE * float(room)
    values, room = np.append(values[:-1] - floor, room).clip(0) + least, room + least
    # By state, and last for the start: what one unit of flow sends through it, and its rows' relative noise.
    through = lines.weight * values[lines.state] / room
    flow = np.append(sums_by(lines.state, through, size - 1), 1)
    noise = np.append(variances[:-1], start_variance) / values / room
    # The stake, for each unit, at which its queues are all but sure to last.
    supply = np.maximum(lines.supply, 1e-3)
    need = np.append(np.zeros(size - 1), _ON_STARTS / starts)
    wider = (1 + _SAFE * np.sqrt(lines.leverage / flow[lines.state])) ** 2 * (
        1 + _SAFE / np.sqrt(supply)
    ) ** 2
    np.maximum.at(need, lines.state, through * wider / supply)
    most = _MOST_STAKED * starts
    lasting = float(until_dry(through / _MOST_STAKED, supply, max(1, most), 1, _DOUBT)[0, 0])
    planned = min(most, _LUCK * lasting) * np.geomspace(1, 1e-3, 40)[:, None]
    stakes, units = np.minimum(planned * need, _MOST_STAKED), np.minimum(planned, lasting)
    # Rows come whole, so each state is left with up to half a stake too much or too little.
    slack = 12 * (1 - discount * stakes) * (units * flow).clip(1e-300)
    unbalanced = np.minimum(np.minimum(units * flow, 0.3 * stakes), stakes**2 / slack)[:, :-1].sum(axis=1)
    # The values are guessed from a few rows, and the flow is out of balance by as much as they are wrong.
    misguided = _MISGUIDED * inner(noise[lines.state], (through / flow[lines.state]) ** 2 / supply.clip(1))
    loss = (unbalanced - log_risk) / units[:, 0] + stakes @ noise / 2 + misguided
    chosen = int(loss.argmin())
    stakes, width = stakes[chosen], -room * math.expm1(-loss[chosen])
    error = room * math.sqrt(stakes @ noise / units[chosen, 0]) + width * (
        0.2 if planned[chosen] > lasting else 0.05
    )
    # A state that the policy was not expected to reach gets the largest stake, and so needs the fewest rows.
    stakes = np.where(stakes > 0, stakes, stakes.max())
    staking = Staking(least, values, stakes, _cap(setting, values, worst, *paid))
    past_limit = staking.tops(float(ranges.span(row)[1]) - worst, setting)[2]
    return staking, float(width + past_limit), float(error)


def _cap(setting: Setting, values: Floats, worst: float, means: Floats, variances: Floats) -> float:
    """Any cap gives a valid bound, if it owes nothing to the rows that are bet on, as the log's extremes do.

    A low one cuts rewards, and a high one is taken off for each step past a limit.
    """
    far, past = _FAR * float(values.max()), share_past_limit(setting) / (1 - setting.discount)
    if far * past <= _CHEAP * values[-1]:
        return far
    # The higher of two rewards with these moments, if the other is the worst. An ended episode pays 0.
    lead = means - worst
    large = np.max(lead + variances / np.maximum(lead, values[-1] / _FAR**2), initial=-worst)
    return min(far, float(max(_HEADROOM * large, _CHEAP * values[-1] / past)))
