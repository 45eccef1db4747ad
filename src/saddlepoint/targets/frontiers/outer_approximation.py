"""The outer bound: what the oracle's answers so far prove about all policies."""

import highspy
import numpy as np

from saddlepoint.problems.arrays import Floats

_TOLERANCE = 1e-9


class OuterApproximation:
    """The values x with `weights @ x <= limits`."""

    def __init__(self, width: int) -> None:
        self.work = 0  # about the microseconds that `upper bound` has taken, but the same on every run
        self._rows: list[Floats] = []
        self._columns = np.arange(width, dtype=np.int32)
        self._program: highspy.Highs | None = None

    def add(self, weights: Floats, limit: float) -> None:
        self._rows.append(np.append(weights, limit))

    @property
    def rows(self) -> Floats:
        """(m, J + 1) weights, then their limit."""
        return np.reshape(self._rows, (-1, len(self._columns) + 1))

    def upper_bound(self, weights: Floats, reach: Floats | None = None) -> float:
        """The most that `weights @ x` may be. It is the dual that is solved, which has only J rows.

        Where `abs(x)` may be as large as `reach` (J,), a weight below the program's tolerance still counts.
        """
        columns, width = self._columns, len(self._columns)
        if self._program is None:
            self._program = highspy.Highs()
            self._program.setOptionValue("output_flag", False)
            self._program.setOptionValue("presolve", "off")
            self._program.setOptionValue("small_matrix_value", 1e-12)
            self._program.setOptionValue("primal_feasibility_tolerance", _TOLERANCE)
            self._program.addRows(width, weights, weights, 0, 0 * columns, columns[:0], np.empty(0))
        program, self.work = self._program, self.work + 200 + len(self._rows)
        for row in self._rows[program.getNumCol() :]:
            program.addCol(row[-1], 0, np.inf, width, columns, row[:-1])
        for column, weight in enumerate(weights.tolist()):
            program.changeRowBounds(column, weight, weight)
        program.run()
        if program.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return np.inf
        value = program.getObjectiveValue()
        if reach is not None:
            shares = np.array(program.getSolution().col_value)
            used = np.flatnonzero(shares > 0)
            combined = shares[used] @ np.reshape([self._rows[each] for each in used], (-1, width + 1))
            error = np.abs(combined[:-1] - weights) + 1e-15 * weights
            value = float(combined[-1] + error[error > 0] @ reach[error > 0])
        return value + 10 * _TOLERANCE * (1 + abs(value))
