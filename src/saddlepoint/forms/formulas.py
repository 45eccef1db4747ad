"""Linear formulas for a tree's leaves, with coefficients that a person can remember."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from saddlepoint.policies.tree import Columns, Formula, Node
from saddlepoint.problems.arrays import Floats


def _round_step(most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is at most this."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max(each for each in (1, 2, 5) if each * power <= most * (1 + 1e-9))


def _on_grid(value: float, step: float) -> float:
    return float(f"{round(value / step) * step:.12g}") + 0.0


def varying_parts(columns: Columns) -> list[int]:
    """The parts that are numbers, and not the same in all states."""
    return [at for at, each in enumerate(columns) if each.dtype != object and np.ptp(each) > 0]


class Formulas:
    """`ideal` (n,) is what the best policy takes, `weights` how often, and `unit` their spacing."""

    def __init__(self, columns: Columns, ideal: Floats, weights: Floats, unit: float) -> None:
        self._width, self._ideal, self._weights = len(columns), ideal, weights + 1e-6 * weights.mean()
        self._parts = varying_parts(columns)
        self._values = np.array([columns[at] for at in self._parts]).reshape(-1, len(ideal)).T
        centred = self._values - np.average(self._values, 0, self._weights)
        spreads = np.maximum(np.sqrt(np.average(centred**2, 0, self._weights)), self._values.std(axis=0) / 4)
        self._steps, self._unit = [_round_step(unit / 3 / each) for each in spreads], _round_step(unit / 10)

    def near(self, nodes: Sequence[Node], among: np.ndarray) -> list[Node]:
        """Fits to the best policy in the situations `among`, and neighbours of any formulas in `nodes`."""
        if not self._parts or len(among) < 2:
            return []
        weights = self._weights[among]
        centre, level = (np.average(each[among], 0, weights) for each in (self._values, self._ideal))
        found: list[Formula] = []
        # Where the best policy takes its least or most, a formula is cut off, and need not fit.
        inner = among[(self._ideal[among] > self._ideal.min()) & (self._ideal[among] < self._ideal.max())]
        for rows in (among, inner) if 1 < len(inner) < len(among) else (among,):
            root = np.sqrt(self._weights[rows])
            design = np.column_stack([np.ones(len(rows)), self._values[rows] - centre]) * root[:, None]
            fit = np.linalg.lstsq(design, (self._ideal[rows] - level) * root, rcond=1e-9)[0]
            found += self._through(centre, level + fit[0], fit[1:], (0, -3, 3))
            found += self._through(centre, level + fit[0], fit[1:].round(), (0, -5, 5))
        for formula in (each for each in nodes if isinstance(each, Formula)):
            slopes = np.array(formula.coefficients)[self._parts]
            height = formula.constant + centre @ slopes
            found += self._through(centre, height, slopes, (-1, 1, -2, 2, -4, 4, -10, 10))
            for change in np.diag(self._steps) if len(nodes) == 1 else ():
                for times in (-1, 1, -3, 3):
                    found += self._through(centre, height, slopes + times * change, (0, -1, 1))
        return [each for each in found if any(each.coefficients)]

    def _through(
        self, centre: Floats, height: float, slopes: Floats, lifts: Sequence[int]
    ) -> Iterator[Formula]:
        coefficients = np.zeros(self._width)
        coefficients[self._parts] = list(map(_on_grid, slopes.tolist(), self._steps))
        constant, rounded = float(height - centre @ coefficients[self._parts]), tuple(coefficients.tolist())
        return (Formula(_on_grid(constant + lift * self._unit, self._unit), rounded) for lift in lifts)
