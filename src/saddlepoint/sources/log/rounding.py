"""What is known of the true propensities, which may have been written with few digits."""

import numpy as np

from saddlepoint.problems.arrays import Floats

_MOST_DIGITS = 6
_SINGLE_PRECISION = 1e-7


def rounding_errors(chance: Floats, actions: int) -> Floats:
    """The most that each can be off by: half its last decimal or significant digit, whichever is more.

    They are taken as exact if all are multiples of 0.05, or all are one over a whole number, unless they
    look like an even choice among the `actions` that was rounded to such a number.
    """

    def whole(numbers: Floats) -> bool:
        return all(
            np.allclose(each, each.round(), rtol=_SINGLE_PRECISION, atol=0)
            for each in (numbers[:99], numbers)
        )

    nearly_even = _SINGLE_PRECISION < np.abs(chance - 1 / actions).max() <= 0.005
    if not nearly_even and (whole(20 * chance) or whole(1 / chance)):
        return np.zeros(len(chance))
    errors = np.zeros(len(chance))
    for scale in (np.ones(1), 10 ** np.ceil(np.log10(chance) + _SINGLE_PRECISION).clip(max=0)):
        units = (scale / 10**digits for digits in range(2, _MOST_DIGITS + 1))
        errors = np.maximum(errors, next((unit / 2 for unit in units if whole(chance / unit)), 0))
    return errors
