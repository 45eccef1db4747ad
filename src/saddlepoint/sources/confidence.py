"""A lower confidence bound on a mean, which stays true if some samples are replaced by smaller numbers.

A gambler who stakes the share b of their wealth on each X / mean - 1 has a fair game, so by Ville's
inequality they never multiply it by 1 / risk, except with that risk. Any candidate mean against which they
would have is too low. Their wealth rises with every X, so censoring only makes the bound more cautious.
"""

from copy import copy

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices

STAKES = 14
_FOR_FAVOURED = 0.75  # of the risk


class Stakes:
    """Each of the `sizes` gets its part of the risk. Large stakes, which suit few samples, get the most."""

    def __init__(self, largest: float, its_part: float) -> None:
        self.sizes = np.array([largest, 0.75, *0.5 ** np.arange(1, STAKES - 1)])
        parts = np.append(its_part, 1 / np.arange(2, len(self.sizes) + 1))
        self.prices = np.log(parts.sum() / parts)
        # log(1 + b y) >= b y - curvature y^2 for y >= -1 (Fan, Grama and Liu, 2015).
        self.curvatures = -np.log1p(-self.sizes) - self.sizes

    def favouring(self, favoured: Indices | None) -> "Stakes":
        """For n bounds, each with most of its risk on one stake, named before any sample was drawn."""
        if favoured is None:
            return self
        stakes, chosen = copy(self), np.eye(STAKES)[favoured]
        stakes.prices = -np.log(_FOR_FAVOURED * chosen + (1 - _FOR_FAVOURED) * np.exp(-self.prices))
        return stakes


USUAL = Stakes(0.92, 1)
BOLD = Stakes(0.99, 6)  # for samples that vary far less than they might


def lower_bound(
    count: np.ndarray,
    total: np.ndarray,
    squares: np.ndarray,
    log_risk: float | Floats,
    stakes: Stakes = USUAL,
) -> Floats:
    """For the mean of samples of at least 0, from their number, sum and sum of squares, elementwise.

    It holds for every number of samples at once, except with probability `exp(log_risk)`.
    """
    return lower_ratio(total, count, (squares, total, count), log_risk, stakes)


def lower_ratio(
    above: Floats,
    below: Floats,
    products: tuple[Floats, Floats, Floats],
    log_risk: float | Floats,
    stakes: Stakes = USUAL,
) -> Floats:
    """The same for mean(X) / mean(W), with W from 0 to 1, by bets on X / ratio - W.

    It takes the sums of X and of W, and the `products`: the sums of X X, X W and W W.
    """
    x, w, xx, xw, ww, risk = (np.asarray(each)[..., None] for each in (above, below, *products, log_risk))
    # The bound on the wealth reaches 1 / risk at the larger root of a quadratic in the ratio.
    leading = stakes.sizes * w + stakes.curvatures * ww + stakes.prices - risk
    half = stakes.sizes / 2 * x + stakes.curvatures * xw
    discriminant = half**2 - leading * stakes.curvatures * xx
    return np.where(discriminant > 0, (half + np.sqrt(np.abs(discriminant))) / leading, 0).max(axis=-1)
