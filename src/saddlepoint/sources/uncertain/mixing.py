"""Column generation for the largest least of some rows, while the other rows stay at least 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import highspy
import numpy as np

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.runtime.budget import Budget
from saddlepoint.targets.master import warm_program

P = TypeVar("P")

_PENALTY = 1e5  # the most that a target's slack is worth, in sizes of the objective
_WIDEST = 1e7  # A huge penalty still bars its column when it is cut off, and no longer breaks the program.


@dataclass(frozen=True, eq=False)
class Member(Generic[P]):
    policy: P
    rows: Floats  # (R,)
    limit: float = np.inf  # on all columns, under the multipliers that it answers
    ray: bool = False  # a loop, which adds its rows any number of times


class Mixer(Generic[P]):
    """After `solve`: the `shares` of the columns, their `value`, and the `multipliers` (R,) of the rows."""

    def __init__(self, raised: Mask) -> None:
        self.raised, self._rows = raised, np.arange(len(raised) + 1, dtype=np.int32)
        self.columns: list[Member[P]] = []
        self.shares, self.value, self.multipliers = np.empty(0), -np.inf, raised / raised.sum()
        self._program = program = warm_program(len(raised))
        program.addCol(1, -np.inf, np.inf, len(raised), self._rows[1:], np.where(raised, -1.0, 0))
        program.addCol(-_PENALTY, 0, np.inf, len(raised), self._rows[1:], np.where(raised, 0, 1.0))

    def add(self, column: Member[P]) -> None:
        self.columns.append(column)
        entries = np.concatenate([[not column.ray], column.rows.clip(-_WIDEST, _WIDEST)])
        self._program.addCol(0, 0, np.inf, len(entries), self._rows, entries)

    def solve(self) -> bool:
        """False if there is no best mixture, and then the last one stands."""
        program = self._program
        for _ in range(2):
            program.run()
            if program.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                solution = program.getSolution()
                multipliers = np.maximum(-np.array(solution.row_dual[1:]), 0)
                if not (total := multipliers[self.raised].sum()) > 0:  # Lost in the rounding of huge rows.
                    break
                self.multipliers = multipliers / total
                self.shares, self.value = np.maximum(solution.col_value[2:], 0), program.getObjectiveValue()
                return True
            program.clearSolver()
        return False

    @property
    def mixture(self) -> list[tuple[float, P]]:
        """Without the loops."""
        shared = zip(self.shares.tolist(), self.columns, strict=False)
        return [(share, each.policy) for share, each in shared if share > 1e-12 and not each.ray]

    def grow(
        self,
        respond: Callable[[Floats, float], Member[P]],
        first: Floats,
        enough: Callable[[float], float],
        rounds: int,
        budget: Budget,
    ) -> None:
        """Until the least limit is within `enough(value)`. `respond` is also told how far that still is.

        The program's multipliers swing widely, so each query goes only part of the way from the best so far.
        """
        centre = query = first
        limit, pace = np.inf, 0.2
        for _ in range(rounds):
            self.add(column := respond(query, limit - self.value))
            gain = self.multipliers @ column.rows - (0 if column.ray else self.value)
            cuts = gain == np.inf or gain > enough(self.value) / 10 * (not column.ray)
            if (not cuts and query is self.multipliers) or not self.solve():
                break
            pace *= 4 if not cuts else 1.5 if column.limit < limit else 0.7
            if column.limit < limit:
                centre, limit = query, column.limit
            if limit - self.value <= enough(self.value) or not budget.remains():
                break
            way = self.multipliers - centre
            share = pace * centre.sum() / (np.abs(way).sum() + 1e-300)
            query = centre + share * way if share < 1 and limit < np.inf else self.multipliers
