"""The episodes of one policy, as moments, and the bounds that they give on its values."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.sources.confidence import lower_bound
from saddlepoint.sources.ranges import Ranges


@dataclass(frozen=True, eq=False)
class Evidence:
    """An episode is the vector of its J totals, its tail, and 1.

    The tail is how many times its range an objective could still have paid after the episode was cut off.
    """

    products: Floats  # (J + 2, J + 2) the sum over episodes of that vector's outer product
    steps: float = 0
    unfinished: int = 0  # episodes that ran into a limit which the user did not state

    @classmethod
    def none(cls, objectives: int) -> "Evidence":
        return cls(np.zeros((objectives + 2, objectives + 2)))

    def adding(self, totals: Floats, tails: Floats, steps: float, unfinished: int = 0) -> "Evidence":
        vectors = np.column_stack([totals, tails, np.ones(len(totals))])
        return Evidence(
            self.products + np.einsum("ni,nj->ij", vectors, vectors),
            self.steps + steps,
            self.unfinished + unfinished,
        )

    @property
    def episodes(self) -> float:
        return float(self.products[-1, -1])

    @property
    def means(self) -> Floats:
        """(J,) of what was paid."""
        return self.products[-1, :-2] / max(self.episodes, 1)

    def over(self, steps: float) -> "Evidence":
        """What `steps` steps of the same kind would show."""
        return replace(self, products=self.products * steps / max(self.steps, 1), steps=steps)

    def errors(self, rows: Floats) -> Floats:
        """The standard error of `rows @ means`."""
        count = max(self.episodes, 1)
        squares = np.einsum("ki,ij,kj->k", rows, self.products[:-2, :-2], rows) / count
        return np.sqrt(np.maximum(squares - (rows @ self.means) ** 2, 0) / count)

    def lower(self, rows: Floats, ranges: Ranges, reach: float, risk: float) -> Floats:
        """Lower bounds on `rows @ values`. Each holds at every look, except with probability `risk`.

        A tail is counted at its worst. `reach` is the tail of an episode that has not begun.
        """
        worst = ranges.span(rows)[0]
        # Measured from the worst total there can be, a sample is never negative.
        sample = np.column_stack([rows, worst, -reach * worst])
        squares = np.einsum("ki,ij,kj->k", sample, self.products, sample)
        above = lower_bound(
            np.full(len(rows), self.episodes),
            (sample @ self.products[-1]).clip(0),
            squares.clip(0),
            np.log(risk),
        )
        return above + reach * worst
