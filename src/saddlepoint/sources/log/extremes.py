"""The least and the most that an episode, or what remains of one, can pay."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.criterion import Criterion
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.ranges import Ranges

SIDES = np.array([[1.0], [-1.0]])  # from the low ends and from the high ends, inwards


def over_steps(ends: Floats, steps: Floats | float) -> Floats:
    """What so many steps at these ends pay. Either may be infinite, and 0 times anything is 0."""
    return np.where(steps == 0, 0, ends) * np.where(ends == 0, 0, steps)


def narrowest(one: Floats, other: Floats) -> Floats:
    """(2, J) what two ranges have in common."""
    return SIDES * np.maximum(SIDES * one, SIDES * other)


class Extremes:
    """An end that nothing else bounds leans on episodes ending within `limit` steps, if that is given."""

    def __init__(self, ranges: Ranges, criterion: Criterion, limit: int | None = None) -> None:
        self._ranges, self._criterion, self._limited = ranges, criterion, criterion.until(limit)
        proven = narrowest(over_steps(ranges.ends, criterion.remaining(0)), ranges.totals)
        self.leaning: Mask = np.isinf(proven) & np.isfinite(ranges.ends) & (limit is not None)
        self.totals = np.where(self.leaning, over_steps(ranges.ends, self._limited.remaining(0)), proven)

    def clearances(self, side: int, earned: Floats, stopped: Indices) -> Floats:
        """(n, J) how far each episode's total is sure to stay from one extreme; 0 where that is infinite."""
        return (SIDES[side] * earned + self.offsets(side, stopped)).clip(0)

    def offsets(self, side: int, stopped: Indices) -> Floats:
        """(n, J) the clearances of episodes that have earned nothing, before any is raised to 0."""
        cut, known = np.flatnonzero(stopped != ENDED), np.isfinite(self.totals[side])
        steps = stopped[cut, None]
        left = np.where(self.leaning[side], self._limited.remaining(steps), self._criterion.remaining(steps))
        offset = np.tile(-np.where(known, self.totals[side], 0), (len(stopped), 1))
        offset[cut] += over_steps(self._ranges.ends[side], left)
        return np.where(known, SIDES[side] * offset, -np.inf)

    def strayed(self, totals: Floats) -> Mask:
        """(J,) whether any of these whole episodes' totals (n, J) lies outside its stated range."""
        stated = self._ranges.totals
        if not len(totals) or np.isinf(stated).all():
            return np.zeros(stated.shape[1], np.bool_)
        seen = np.array([totals.min(axis=0), totals.max(axis=0)])
        return (SIDES * (stated - seen) > 1e-6 * np.abs(seen).max(axis=0)).any(axis=0)
