"""How a replay's risk is spent: most on the first policy, and on all of its targets at once.

"Met" is wrong only if a target that is missed passes its test, and one such target is enough to bound that.
So the targets need not share the risk. docs/methods/logs.md has the proof that the intervals hold too.
"""

from collections.abc import Callable

import numpy as np

from saddlepoint.problems.arrays import Floats, spanned
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.sources.log.extremes import SIDES
from saddlepoint.targets.risk import RiskAccount, by_end

_FOR_NEXT = 0.75  # of the risk that is left, unless a check is the last


class FallingRisks(RiskAccount):
    """Later checks are seldom needed, and their policies have more room."""

    @property
    def next_check(self) -> float:
        return self._unspent * (_FOR_NEXT if self.checks_left > 1 else 1)


def _idle(rows: Floats, risk: float) -> Floats:
    """(2, J) what `by_end` gives each end, whether or not a target rests on it."""
    return np.full((2, rows.shape[1]), by_end(np.ones((1, rows.shape[1])), risk).min())


def for_tests(rows: Floats, risk: float) -> Floats:
    """(2, J) the risk of each end, where only the terms of one row have to share it."""
    idle, terms = _idle(rows, risk), np.count_nonzero(rows, axis=1)[:, None]
    most = np.array([(terms * (sign * rows > 0)).max(axis=0, initial=0) for sign in (1, -1)])
    return idle + (most > 0) * (risk - idle.sum()) / most.clip(1)


def jointly(
    bounds: Callable[[Floats], Floats], goal: LinearGoal, risk: float
) -> tuple[Floats, Floats | None]:
    """Intervals (2, J) and, if the targets pass, bounds (m,) on their rows, which all hold but for `risk`.

    `bounds` gives intervals whose ends fail with the given risks (2, J), and narrow as those grow.
    """
    shared, tested = by_end(goal.rows, risk), for_tests(goal.rows, risk)
    if not len(goal.rows) or np.allclose(shared, tested, rtol=1e-9, atol=0):
        return bounds(shared), None
    if np.any(spanned(goal.rows, bounds(tested))[0] < goal.levels):
        return bounds(_idle(goal.rows, risk)), None
    intervals = bounds(shared)
    for row, level in zip(goal.rows, goal.levels, strict=True):
        if len(columns := np.flatnonzero(row)) == 1:
            side, end = int(row[columns[0]] < 0), level / row[columns[0]]
            # A change of units must not round the end past its target.
            inner = max(SIDES[side, 0] * intervals[side, columns[0]], SIDES[side, 0] * end + 1e-15 * abs(end))
            intervals[side, columns[0]] = SIDES[side, 0] * inner
    return intervals, np.maximum(spanned(goal.rows, intervals)[0], goal.levels)
