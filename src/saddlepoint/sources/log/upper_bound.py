"""What no policy can exceed, even by untried actions: the grounds of "infeasible" and the gap."""

import math

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.progress import report
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.setting import Setting
from saddlepoint.targets.play import Proof

# Weights are chosen on the rows that then test them, so they are rounded to a grid, and the risk is shared
# over the whole grid: powers of 2 ** (1 / 16), down to 2 ** -16 of the largest.
_STEPS_PER_DOUBLING, _GRID = 16, 257
_MOST_SWEEPS = 20_000


def optimistic_proof(
    setting: Setting, goal: LinearGoal, multipliers: Floats, limit: int, risk: float
) -> Proof | None:
    """A limit on the objective plus the slacks, under weights near `multipliers`."""
    rows, weights = np.vstack([goal.direction, goal.rows]), np.append(goal.has_objective, multipliers.clip(0))
    scale = np.abs(rows) @ setting.ranges.largest
    if not (weights * scale).any():
        return None
    shares = weights * scale / np.max(weights * scale)
    steps = np.round(-_STEPS_PER_DOUBLING * np.log2(np.maximum(shares, 1e-300)))
    used = steps < _GRID
    if goal.has_objective and not used[0]:
        return None
    weights = np.where(used, 2 ** (-steps / _STEPS_PER_DOUBLING) / np.where(used, scale, 1), 0)
    weights /= weights[0] or 1.0
    grids = used.sum() * math.log(2 * len(rows) * _GRID) - math.log(_GRID)
    values, bound = _values(setting, weights @ rows, limit, math.log(risk) - grids)
    return Proof(bound - float(weights[1:] @ goal.levels), weights[1:], values)


def _values(setting: Setting, row: Floats, limit: int, log_risk: float) -> tuple[Floats, float]:
    """Upper bounds on the best total of `row @ rewards`, from every state and from the start.

    The best value function is fixed before any row is seen, so each pair's mean backup of it lies below its
    confidence bound. That bound rises with the values, so every sweep from the top stays above the best.
    """
    log, counts = setting.log, setting.log.counts
    offered = np.array([-1 if each is None else len(each) for each in log.offered or ()])
    tried = np.bincount(counts.state[counts.heads], minlength=len(offered))
    unknown = (tried != offered) | (tried == 0)
    # The k-th pair to appear gets a share 1 / (2 k (1 + ln k)^2) of the risk, and the start is one more.
    bounds = len(counts.heads) + 1
    log_risk -= math.log(2 * bounds * (1 + math.log(bounds)) ** 2)
    top = float(setting.extremes(row, limit)[1])
    roof = top + (setting.discount == 1) * float(setting.extremes(row * ~setting.final, 1)[1])
    # Where nothing ends, a row without a successor says nothing, and leaving it out skews nothing.
    counted = (counts.successor != UNRECORDED) | (counts.successor == ENDED).any()
    count, mean = counts.count * counted, row @ counts.means
    scatter = (np.abs(row) @ np.sqrt(counts.scatter)) ** 2
    rows, state = np.bincount(counts.pair, count), counts.state[counts.heads]
    values = np.full(len(log.states), top)
    for sweep in range(_MOST_SWEEPS):
        following = np.append(values, [top, 0])[counts.successor]  # UNRECORDED is -2, and ENDED is -1
        below = roof - mean - setting.discount * following
        total = np.bincount(counts.pair, count * below)
        squares = np.bincount(counts.pair, count * below**2 + counted * scatter)
        best = np.where(unknown, top, -np.inf)
        np.maximum.at(best, state, roof - lower_bound(rows, total, squares, log_risk))
        change, values = np.max(values - best), np.minimum(values, best)
        if change <= 1e-4 * max(1 - setting.discount, 1e-2) * np.max(top - values):
            break
        report(f"bounding every policy: sweep {sweep + 1:,}")
    if setting.known_start:
        return values, float(setting.start @ values)
    below, starts = top - values, log.starts
    return values, top - float(lower_bound(starts.sum(), starts @ below, starts @ below**2, log_risk))
