"""A lower confidence bound on a mean, which stays true if some samples are replaced by smaller numbers.

A gambler who stakes the share b of their wealth on each X / mean - 1 has a fair game, so by Ville's
inequality they never multiply it by 1 / risk, except with that risk. Any candidate mean against which they
would have is too low. Their wealth rises with every X, so censoring only makes the bound more cautious.
"""

import numpy as np

from saddlepoint.problems.arrays import Floats

_STAKES = np.array([0.92, 0.75, *0.5 ** np.arange(1, 13)])
# Each stake gets a part of the risk. Large stakes, which suit few samples, get the most.
_PARTS = 1 / np.arange(1, len(_STAKES) + 1)
_PRICES = np.log(_PARTS.sum() / _PARTS)
# log(1 + b y) >= b y - curvature y^2 for y >= -1 (Fan, Grama and Liu, 2015).
_CURVATURES = -np.log1p(-_STAKES) - _STAKES


def lower_bound(
    count: np.ndarray, total: np.ndarray, squares: np.ndarray, log_risk: float | Floats
) -> Floats:
    """For the mean of samples of at least 0, from their number, sum and sum of squares, elementwise.

    It holds for every number of samples at once, except with probability `exp(log_risk)`.
    """
    return lower_ratio(total, count, (squares, total, count), log_risk)


def lower_ratio(
    above: Floats, below: Floats, products: tuple[Floats, Floats, Floats], log_risk: float | Floats
) -> Floats:
    """The same for mean(X) / mean(W), with W from 0 to 1, by bets on X / ratio - W.

    It takes the sums of X and of W, and the `products`: the sums of X X, X W and W W.
    """
    x, w, xx, xw, ww, risk = (np.asarray(each)[..., None] for each in (above, below, *products, log_risk))
    # The bound on the wealth reaches 1 / risk at the larger root of a quadratic in the ratio.
    leading = _STAKES * w + _CURVATURES * ww + _PRICES - risk
    half = _STAKES / 2 * x + _CURVATURES * xw
    discriminant = half**2 - leading * _CURVATURES * xx
    return np.where(discriminant > 0, (half + np.sqrt(np.abs(discriminant))) / leading, 0).max(axis=-1)
