"""The one account of the chance that a verdict from samples is wrong."""

from dataclasses import dataclass

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask

# The share of a check's risk for all ends of intervals. Those that targets rest on get the rest.
IDLE = 0.2


@dataclass
class RiskAccount:
    """All that is ever drawn from it, with the part for bounds on all policies, sums to 1 - `confidence`."""

    confidence: float = 1.0
    bound_share: float = 0.0  # for one bound on all policies, which holds for all weights and at all times
    most_checks: int | None = 1  # None where more may always follow, in this run or a resumed one
    checks: int = 0

    def __post_init__(self) -> None:
        self._unspent = (1 - self.confidence) * (1 - self.bound_share) / max(1, 3 * self.checks)

    @property
    def for_upper_bounds(self) -> float:
        return (1 - self.confidence) * self.bound_share

    @property
    def spent(self) -> float:
        """On checks, in this run and those that it resumes."""
        return (1 - self.confidence) * (1 - self.bound_share) - self._unspent

    @property
    def checks_left(self) -> float:
        return float("inf") if self.most_checks is None else self.most_checks - self.checks

    @property
    def next_check(self) -> float:
        """An equal part of what is left. With no last check, k checks leave 1 / (3 k) of all."""
        if self.most_checks is None:
            return self._unspent / (self.checks + 1 if self.checks else 1.5)
        return self._unspent / max(1, self.checks_left)

    def draw(self, share: float | None = None) -> float:
        """The risk for one more check, or that `share` of what is left for the checks of a frontier."""
        risk = self.next_check if share is None else share * self._unspent
        self._unspent, self.checks = self._unspent - risk, self.checks + (share is None)
        return risk


def needed_ends(rows: Floats) -> Mask:
    """(2, J) the ends of the totals' intervals that bound some of `rows @ totals` from below."""
    return np.array([(rows > 0).any(axis=0), (rows < 0).any(axis=0)])


def by_end(rows: Floats, risk: float) -> Floats:
    """(2, J) a check's risk for both ends of each interval, where `rows @ totals` must be large."""
    needed = needed_ends(rows)
    shares = IDLE / needed.size + (1 - IDLE) * needed / max(1, needed.sum())
    return risk * shares / shares.sum()
