"""Solves a stiff chain that keeps returning to one state, by the short excursions between those returns."""

import numpy as np

from saddlepoint.linalg.gauss_seidel import Matrix
from saddlepoint.linalg.process import Process
from saddlepoint.problems.arrays import Floats, sums_by


class Regeneration:
    """Eliminates all but the state `anchor`, without a subtraction and with the interface of factors.

    `excursions` is the chain stopped there, and `leaving` its diagonal. `exits` is what C's rows lack of 1.
    """

    def __init__(
        self, matrix: Matrix, exits: Floats, anchor: int, excursions: Process, leaving: Floats
    ) -> None:
        begins, ends, columns, entries = matrix
        row, self._others = slice(begins[anchor], ends[anchor]), np.arange(len(exits)) != anchor
        self._anchor, self._excursions, self._leaving = anchor, excursions, leaving
        self._onward = sums_by(columns[row], entries[row], len(exits))
        self._returning = excursions.values(1.0 - self._others)
        self._pivot = exits[anchor] + self._onward @ self._until_return(exits)

    def _until_return(self, b: Floats) -> Floats:
        return self._excursions.values(b * self._leaving * self._others)

    def solve(self, b: Floats, trans: str) -> Floats:
        if trans == "T":
            returns = b @ self._returning / self._pivot
            return np.where(
                self._others, self._excursions.visits(b + returns * self._onward) * self._leaving, returns
            )
        first = self._until_return(b)
        return first + self._returning * (b[self._anchor] + self._onward @ first) / self._pivot
