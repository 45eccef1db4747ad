"""The episodes of one policy, as moments, and the bounds that they give on its values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.sources.confidence import BOLD, USUAL, lower_bound, lower_ratio
from saddlepoint.sources.ranges import Ranges

# The last entries of an episode's vector.
_TAIL, _WHOLE, _WEIGHT, _ONE = range(-4, 0)
_FOR_MEANS = 0.2  # of the risk where episodes are thinned; the rest is for the ratio to their weights
_USUAL_EPISODES = 30  # the mean length that thinning aims at counts as so many, in a forecast
_LONGEST_SUM = 200_000  # moments are summed within a batch of at most 100,000 episodes, then over batches


@dataclass(frozen=True, eq=False)
class Evidence:
    """An episode is a vector: its J totals, those again if it is whole, its tail, whole, its weight and 1.

    The tail is how many times its range an objective could still have paid after the episode was cut off; a
    whole episode has none. A policy's values are the mean totals over the mean weight, which is 1 unless
    episodes are thinned. No range is needed until a bound is asked for.
    """

    products: Floats  # (2 J + 4, 2 J + 4) the sum over episodes of that vector's outer product
    steps: float = 0
    unfinished: int = 0  # episodes that ran into a limit which the user did not state
    survival: float = 1.0  # the chance that each episode was let go on after a step
    mean_weight: float = 1.0  # which that gives an episode, in expectation
    extremes: Floats | None = None  # (2, J) of the whole episodes' totals, for a range that is stated later
    favoured: Indices | None = None  # (m,) the stake for each target, chosen before the first episode

    def __post_init__(self) -> None:
        size = len(self.products)
        if (
            self.products.shape != (size, size)
            or size < 6
            or size % 2
            or not 0 < self.survival * self.mean_weight <= 1
            or (self.extremes is not None and self.extremes.shape != (2, self._width))
        ):
            raise InputError("The experience is damaged: its episodes' moments have the wrong shape.")

    @classmethod
    def none(cls, objectives: int, survival: float = 1.0, mean_weight: float = 1.0) -> "Evidence":
        return cls(np.zeros((2 * objectives + 4,) * 2), survival=survival, mean_weight=mean_weight)

    def adding(
        self, totals: Floats, tails: Floats, steps: float, unfinished: int = 0, weights: Floats | None = None
    ) -> "Evidence":
        ones, whole = np.ones(len(totals)), (tails == 0) & (weights is None)
        vectors = np.column_stack(
            [totals, totals * whole[:, None], tails, whole, ones if weights is None else weights, ones]
        )
        products = self.products + np.einsum("ni,nj->ij", vectors, vectors)
        seen = totals[whole] if self.extremes is None else np.vstack([self.extremes, totals[whole]])
        return replace(
            self,
            products=products,
            steps=self.steps + steps,
            unfinished=self.unfinished + unfinished,
            extremes=np.array([seen.min(axis=0), seen.max(axis=0)]) if len(seen) else None,
        )

    @property
    def _width(self) -> int:
        return len(self.products) // 2 - 2

    @property
    def episodes(self) -> float:
        return float(self.products[_ONE, _ONE])

    @property
    def all_whole(self) -> bool:
        return bool(self.products[_ONE, _WHOLE] == self.episodes)

    @cached_property
    def _adjusted(self) -> Floats:
        """(J, 2 J + 4) each total as a sample of its value, less what luck in the weight explains of it."""
        count, sums = max(self.episodes, 1), self.products[_ONE]
        moments = self.products[_WEIGHT] - sums[_WEIGHT] * sums / count
        slopes = moments[: self._width] / (moments[_WEIGHT] if moments[_WEIGHT] > 1e-9 * count else np.inf)
        adjusted = np.eye(self._width, len(sums))
        adjusted[:, _WEIGHT], adjusted[:, _ONE] = -slopes, slopes * self.mean_weight
        return adjusted / self.mean_weight

    @property
    def means(self) -> Floats:
        """(J,) of what was paid."""
        return self._adjusted @ self.products[_ONE] / (self.episodes or 1)

    def over(self, steps: float) -> "Evidence":
        """What `steps` steps of the same kind would show."""
        return replace(self, products=self.products * steps / max(self.steps, 1), steps=steps)

    def continued(self, steps: float) -> "Evidence":
        """What it would show after `steps` more, without the luck that thinning had in its draws."""
        sums, shift = self.products[_ONE] / (self.episodes or 1), np.eye(len(self.products))
        shift[: self._width, _ONE] = self.mean_weight * self.means - sums[: self._width]
        shift[_WEIGHT, _ONE] = self.mean_weight - sums[_WEIGHT]
        usual = _USUAL_EPISODES * (self.survival < 1)
        length = (self.steps + usual / (1 - self.survival or 1)) / (self.episodes + usual or 1)
        coming = shift @ self.products @ shift.T * steps / max(length * self.episodes, 1)
        return replace(self, products=self.products + coming, steps=self.steps + steps)

    def errors(self, rows: Floats) -> Floats:
        """The standard error of `rows @ means`."""
        residual = rows @ self._adjusted
        residual[:, _ONE] -= rows @ self.means
        return np.sqrt(self._squares(residual)) / (self.episodes or 1)

    def _squares(self, samples: Floats) -> Floats:
        return ((samples @ self.products) * samples).sum(axis=1).clip(0)

    def _rounding(self, samples: Floats) -> Floats:
        """The most that `_squares` can have lost: much, where totals lie far from 0 but vary little."""
        sizes = np.abs(samples) @ np.sqrt(self.products.diagonal())
        return np.finfo(np.float64).eps * (min(self.episodes, _LONGEST_SUM) + len(self.products)) * sizes**2

    def lower(
        self, rows: Floats, ranges: Ranges, reach: float, risk: Floats, favoured: Indices | None = None
    ) -> Floats:
        """Lower bounds on `rows @ values`. Each holds at every look, except with its `risk`.

        `reach` is the tail of an episode that has not begun. Where both kinds of range would do, each gets
        half of the risk.
        """
        step, total = (np.where(rows > 0, *ends) for ends in (ranges.lasting, ranges.totals))
        has_step, has_total = (np.isfinite(ends) & (rows != 0) for ends in (step, total))
        worst = rows * np.where(has_step, step, 0), rows * np.where(has_total, total, 0)
        choice = (has_step & has_total).any(axis=1)
        log_risk = np.log(risk / (1 + choice))
        bounds = self._lower(rows, ~has_step, *worst, reach, log_risk, favoured)
        if choice.any():
            bounds = np.maximum(bounds, self._lower(rows, has_total, *worst, reach, log_risk, favoured))
        return np.where((has_step | has_total | (rows == 0)).all(axis=1), bounds, -np.inf)

    def _lower(
        self,
        rows: Floats,
        by_total: Mask,
        worst_step: Floats,
        worst_total: Floats,
        reach: float,
        log_risk: Floats,
        favoured: Indices | None,
    ) -> Floats:
        """Measured from the worst total there can be, a sample is never negative.

        By a step's range, the tail counts at its worst. By the total's, so does an episode that has one.
        """
        step, total = (worst_step * ~by_total).sum(axis=1), (worst_total * by_total).sum(axis=1)
        samples = np.column_stack([rows * ~by_total, rows * by_total, step, -total, -reach * step, 0 * step])
        (above, crossed), ones = (self.products[[_ONE, _WEIGHT]] @ samples.T).clip(0), np.ones(len(rows))
        squares, thinned = self._squares(samples) + self._rounding(samples), self.survival < 1
        clearance = lower_bound(
            self.episodes * ones,
            above,
            squares,
            log_risk + np.log(_FOR_MEANS) * thinned,
            (USUAL if thinned else BOLD).favouring(favoured),
        )
        if thinned:
            # The weights that were drawn explain most of the luck, unless rewards come early.
            weights, squared_weights = np.outer(self.products[[_ONE, _WEIGHT], _WEIGHT], ones)
            ratio = lower_ratio(
                above,
                weights,
                (squares, crossed, squared_weights),
                log_risk + np.log1p(-_FOR_MEANS),
                USUAL.favouring(favoured),
            )
            clearance = np.maximum(clearance / self.mean_weight, ratio)
        return clearance + reach * step + total
