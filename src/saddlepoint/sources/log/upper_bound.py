"""What no policy can exceed, even by untried actions: the grounds of "infeasible" and the gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.log.estimate import Estimate
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import ENDED, UNRECORDED
from saddlepoint.targets.play import play

# Weights are chosen on the rows that then test them, so they are rounded to a grid, and the risk is shared
# over the whole grid: powers of 2 ** (1 / 16), down to 2 ** -16 of the largest.
_STEPS_PER_DOUBLING, _GRID = 16, 257
_MOST_SWEEPS = 20_000


@dataclass(frozen=True, eq=False)
class Refutation:
    multipliers: Floats  # (m,) on the targets
    values: Floats  # (S,) upper bounds on the best value of the weighted reward


class Ceiling:
    """Optimistic value iteration on all rows.

    The best value function is fixed before any row is seen, so each pair's mean backup of it lies below its
    confidence bound. That bound rises with the values, so every sweep from the top stays above the best.
    """

    def __init__(
        self, setting: Setting, estimate: Estimate, goal: LinearGoal, limit: int, risk: float
    ) -> None:
        self._setting, self._goal, self._limit, self._risk = setting, goal, limit, risk
        self._planner, log = oracle_for(estimate.model), setting.log
        assert log.offered is not None
        offered = np.array([-1 if each is None else len(each) for each in log.offered])
        tried = np.bincount(log.tally.state[log.tally.heads], minlength=len(offered))
        self._open = (tried != offered) | (tried == 0)

    def refute(self) -> Refutation | None:
        """A proof that some targets cannot hold together, and that names no target it can do without."""
        targets = range(len(self._goal.levels))
        subsets = [[target] for target in targets] + [list(targets)] * (len(targets) > 1)
        found = next(filter(None, map(self._refute, subsets)), None)
        for dropped in targets:
            if found is not None and found.multipliers[dropped]:
                others = [int(target) for target in np.flatnonzero(found.multipliers) if target != dropped]
                found = (self._refute(others) if len(others) > 1 else None) or found
        return found

    def _refute(self, targets: Sequence[int]) -> Refutation | None:
        goal = self._goal
        outcome = play(goal.only(targets), self._planner, 1e-3, Budget())
        if outcome.status != Status.INFEASIBLE or outcome.proof is None:
            return None
        weights = np.zeros(1 + len(goal.levels))
        weights[1:][list(targets)] = outcome.proof.multipliers
        weights, values, excess = self.excess(weights)
        return Refutation(weights[1:], values) if excess < 0 else None

    def best_objective(self) -> float:
        """No policy that meets the targets has a larger objective, negated if it is minimised."""
        outcome = play(self._goal, self._planner, 1e-3, Budget())
        weights = np.append(1, outcome.optimised * np.maximum(outcome.mixture.multipliers, 0))
        weights, _, excess = self.excess(weights)
        return excess / weights[0] if weights[0] else math.inf

    def excess(self, weights: Floats) -> tuple[Floats, Floats, float]:
        """The rounded weights on the objective and the slacks, values, and a bound on the weighted sum."""
        setting, goal = self._setting, self._goal
        rows = np.vstack([goal.direction, goal.rows])
        scale = np.abs(rows) @ np.abs(setting.ranges).max(axis=0)
        if (np.abs(weights) @ np.abs(rows))[setting.silent].any() or not (weights * scale).any():
            return weights, np.zeros(0), math.inf
        shares = weights * scale / np.max(weights * scale)
        steps = np.round(-_STEPS_PER_DOUBLING * np.log2(np.maximum(shares, 1e-300)))
        used = steps < _GRID
        weights = np.where(used, 2 ** (-steps / _STEPS_PER_DOUBLING) / np.where(used, scale, 1), 0)
        grids = used.sum() * math.log(2 * len(rows) * _GRID) - math.log(_GRID)
        values, bound = self._values(weights @ rows, math.log(self._risk) - grids)
        return weights, values, bound - float(weights[1:] @ goal.levels)

    def _values(self, row: Floats, log_risk: float) -> tuple[Floats, float]:
        """Upper bounds on the best total of `row @ rewards`, from every state and from the start."""
        setting, log, tally = self._setting, self._setting.log, self._setting.log.tally
        # The k-th pair to appear gets a share 1 / (2 k (1 + ln k)^2) of the risk, and the start is one more.
        bounds = len(tally.heads) + 1
        log_risk -= math.log(2 * bounds * (1 + math.log(bounds)) ** 2)
        top = float(setting.extremes(row, self._limit)[1])
        roof = top + (setting.discount == 1) * float(setting.extremes(row * ~setting.final, 1)[1])
        # Where nothing ends, a row without a successor says nothing, and leaving it out skews nothing.
        counted = (tally.successor != UNRECORDED) | (tally.successor == ENDED).any()
        count, mean = tally.count * counted, row @ tally.sums / tally.count
        scatter = (np.abs(row) @ np.sqrt(np.maximum(tally.squares - tally.sums**2 / tally.count, 0))) ** 2
        rows, state = np.bincount(tally.pair, count), tally.state[tally.heads]
        values = np.full(len(log.states), top)
        for sweep in range(_MOST_SWEEPS):
            following = np.append(values, [top, 0])[tally.successor]  # UNRECORDED is -2, and ENDED is -1
            below = roof - mean - setting.discount * following
            total = np.bincount(tally.pair, count * below)
            squares = np.bincount(tally.pair, count * below**2 + counted * scatter)
            best = np.where(self._open, top, -np.inf)
            np.maximum.at(best, state, roof - lower_bound(rows, total, squares, log_risk))
            change, values = np.max(values - best), np.minimum(values, best)
            if change <= 1e-4 * max(1 - setting.discount, 1e-2) * np.max(top - values):
                break
            report(f"bounding every policy: sweep {sweep + 1:,}")
        if setting.known_start:
            return values, float(setting.start @ values)
        below, starts = top - values, log.starts
        return values, top - float(lower_bound(starts.sum(), starts @ below, starts @ below**2, log_risk))
