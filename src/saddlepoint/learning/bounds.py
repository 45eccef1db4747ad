"""Bounds on a mean that hold at every sample size at once, from the samples' mean and variance alone.

If samples x >= least have mean m, then y = (x - m) / (m - least) is at least -1, and a gambler who stakes
a share b of their wealth on each y plays a fair game. By Ville's inequality that wealth ever reaches
1 / risk with probability at most risk. As log(1 + b y) >= b y - c y^2 with c = -log(1 - b) - b, the wealth
is bounded through two sums, and the largest m that it rules out is the root of a quadratic.
"""

import math
from typing import Any

import numpy as np

from saddlepoint.models.arrays import Floats

# The risk is shared among these stakes, so that one of them suits any variance and sample size.
_STAKES = 1 / (1 + 2.0 ** np.arange(-5, 13))
_CURVATURES = -np.log1p(-_STAKES) - _STAKES


def lower_bound(count: Any, mean: Any, variance: Any, least: Any, risk: Any) -> Floats:
    """A number that exceeds the true mean with probability at most `risk`, however often it is looked at.

    The arguments broadcast. `variance` has divisor `count`. No sample can be below `least`, which may be
    -inf. Samples need not be independent, if each has the same mean given those before it.
    """
    count, mean, variance, least, risk = (
        np.asarray(each, dtype=np.float64)[..., None] for each in (count, mean, variance, least, risk)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = (math.log(len(_STAKES)) - np.log(risk)) / count
        height = np.maximum(mean - least, 0)
        square = _STAKES + _CURVATURES + rate
        spread = np.maximum(variance, 0) * square + height**2 * rate
        root = np.sqrt((_STAKES * height) ** 2 - 4 * _CURVATURES * spread)
        # The root is written as a distance from the mean, which keeps its digits when `least` is far away.
        distance = (height * rate + 2 * _CURVATURES * spread / (_STAKES * height + root)) / square
        return np.fmax(np.fmax.reduce(mean - distance, axis=-1), least[..., 0])


def upper_bound(count: Any, mean: Any, variance: Any, most: Any, risk: Any) -> Floats:
    """The mirror image of `lower_bound`, for samples that cannot be above `most`."""
    return -lower_bound(count, np.negative(mean), variance, np.negative(most), risk)


def samples_needed(mean: float, variance: float, least: float, level: float, risk: float) -> float:
    """About how many such samples lift `lower_bound` to `level`; infinite if no number does."""
    counts = 1.1 ** np.arange(400)
    enough = lower_bound(counts, mean, variance, least, risk) >= level
    return math.ceil(counts[np.argmax(enough)]) if enough.any() and mean > level else math.inf


def share_of_risk(attempt: Any) -> Any:
    """The share of a risk to spend on attempt 1, 2, ... All of them together spend no more than the whole."""
    return 1 / (attempt * (attempt + 1.0))
