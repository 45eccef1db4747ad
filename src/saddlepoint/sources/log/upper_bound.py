"""What no policy can exceed, even by untried actions: the grounds of "infeasible" and the gap."""

import math
from itertools import pairwise

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.runtime.progress import report
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.counts import ENDED, UNRECORDED
from saddlepoint.sources.log.extremes import narrowest, over_steps
from saddlepoint.sources.log.setting import Setting
from saddlepoint.targets.play import Proof

# Weights are chosen on the rows that then test them, so they are rounded to a grid, and the risk is shared
# over the whole grid: powers of 2 ** (1 / 16), down to 2 ** -16 of the largest.
_STEPS_PER_DOUBLING, _GRID = 16, 257
_MOST_SWEEPS = 20_000


def optimistic_proof(setting: Setting, goal: LinearGoal, multipliers: Floats, risk: float) -> Proof | None:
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
    values, bound, stay = _bound(setting, weights @ rows, risk, grids)
    bound = min(bound, float(spanned(weights @ rows, setting.ranges.totals)[1]))
    if bound == np.inf:
        return None
    assumptions = (f"no policy averages more than {stay:,} steps to the end.",) if stay else ()
    return Proof(bound - float(weights[1:] @ goal.levels), weights[1:], values, assumptions=assumptions)


def _bound(
    setting: Setting, row: Floats, risk: float, grids: float
) -> tuple[Floats | None, float, int | None]:
    """Upper bounds on the best total of `row @ rewards`, from every state and from the start.

    Last comes the expected number of steps to the end that they assume, if they do.
    """
    log, criterion, backup = setting.log, setting.criterion, _Backup(setting)
    untried = bool(backup.untried[backup.live].any())
    ranges = setting.vouched if untried else setting.ranges
    # What remains of an episode is within the range of its total, if the past can only have used that up.
    undiscounted = (setting.discount == 1) & (ranges.ends[::-1] == 0)
    caps = np.where(undiscounted, ranges.totals, [[-np.inf], [np.inf]])

    def most(steps: Floats | float) -> float:
        return float(spanned(row, narrowest(over_steps(ranges.ends, steps), caps))[1])

    log_risk, stay = math.log(risk), None
    if setting.open_ended and ranges.trusting and most(np.inf) == np.inf:
        stay = _longest_stay(setting, backup, log_risk)
    steps = stay or float(criterion.remaining(0))
    if (top := most(steps)) == np.inf:
        return None, np.inf, None
    paid, log_risk = (
        (row @ log.counts.means, (np.abs(row) @ np.sqrt(log.counts.scatter)) ** 2),
        log_risk - grids,
    )
    if criterion.horizon is None:
        values = backup.settled(paid, top, most(1 + setting.discount * steps), log_risk)
    else:
        # Each step has a value function of its own. Steps that weigh next to nothing count as the best.
        stages = int(min(criterion.steps_until(1e-6), _MOST_SWEEPS))
        left = [criterion.until(criterion.horizon - step).remaining(0) for step in range(stages, -1, -1)]
        values = backup.staged(paid, [most(each) for each in left], log_risk - math.log(stages))
    if setting.known_start:
        return values, float(setting.start @ values), stay
    below, starts = top - values, log.starts
    shortfall = lower_bound(starts.sum(), starts @ below, starts @ below**2, log_risk - backup.price)
    return values, top - float(shortfall), stay


def _longest_stay(setting: Setting, backup: "_Backup", log_risk: float) -> int | None:
    """The most expected steps to the end under any policy, if the rows bound that in every logged state.

    A state that was never seen may hold an episode for longer, so this is an assumption and spends no risk.
    """
    trial = 4.0 * setting.longest_episode
    longest = backup.settled((1.0, 0.0), trial, trial + 1, log_risk)[backup.live].max()
    return math.ceil(longest) if longest < trial * (1 - 1e-9) else None


_Paid = tuple[Floats | float, Floats | float]  # the mean and the scatter of each outcome's reward


class _Backup:
    """The Bellman backup, with an upper confidence bound in place of each pair's mean.

    The best value function is fixed before any row is seen, so each pair's mean backup of it lies below its
    confidence bound. That bound rises with the values, so every sweep from the top stays above the best.
    """

    def __init__(self, setting: Setting) -> None:
        log, counts = setting.log, setting.log.counts
        self._counts, self._discount, self._state = counts, setting.discount, counts.state[counts.heads]
        offered = np.array([-1 if each is None else len(each) for each in log.offered or ()])
        tried = np.bincount(self._state, minlength=len(offered))
        self.untried: Mask = (tried != offered) | (tried == 0)
        self.live: Mask = ~log.terminal | (setting.start > 0)
        # The k-th pair to appear gets a share 1 / (2 k (1 + ln k)^2) of the risk, and the start is one more.
        bounds = len(counts.heads) + 1
        self.price = math.log(2 * bounds * (1 + math.log(bounds)) ** 2)
        # Where nothing ends, a row without a successor says nothing, and leaving it out skews nothing.
        self._counted = (counts.successor != UNRECORDED) | (counts.successor == ENDED).any()
        self._count = counts.count * self._counted
        self._rows = np.bincount(counts.pair, self._count)

    def _swept(self, values: Floats, paid: _Paid, top: float, roof: float, log_risk: float) -> Floats:
        """No state is worth more than `top`, and no reward and next state together more than `roof`."""
        counts = self._counts
        following = np.append(values, [top, 0])[counts.successor]  # UNRECORDED is -2, and ENDED is -1
        # A stated total may put the roof below a reward plus the bound on what follows it.
        below = np.maximum(roof - paid[0] - self._discount * following, 0)
        total = np.bincount(counts.pair, self._count * below)
        squares = np.bincount(counts.pair, self._count * below**2 + self._counted * paid[1])
        best = np.where(self.untried, roof, -np.inf)
        np.maximum.at(
            best, self._state, roof - lower_bound(self._rows, total, squares, log_risk - self.price)
        )
        return best

    def settled(self, paid: _Paid, top: float, roof: float, log_risk: float) -> Floats:
        values = np.full(len(self.live), top)
        for sweep in range(_MOST_SWEEPS):
            best = self._swept(values, paid, top, roof, log_risk)
            change, values = np.max(values - best), np.minimum(values, best)
            if change <= 1e-4 * max(1 - self._discount, 1e-2) * np.max(top - values):
                break
            report(f"bounding every policy: sweep {sweep + 1:,}")
        return values

    def staged(self, paid: _Paid, tops: list[float], log_risk: float) -> Floats:
        """By backward induction, from the most that can be had at each step, the last first."""
        values = np.full(len(self.live), tops[0])
        for sweep, (top, roof) in enumerate(pairwise(tops)):
            values = self._swept(values, paid, top, roof, log_risk)
            report("bounding every policy", sweep, len(tops))
        return values
