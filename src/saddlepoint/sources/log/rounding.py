"""What is known of the true propensities, which may have been written with few digits."""

import numpy as np
from scipy.special import ndtri

from saddlepoint.problems.arrays import Floats

_MOST_DIGITS = 6
_SINGLE_PRECISION = 1e-7
_FALSE_DOUBT = 0.005  # about the chance that the frequencies cast doubt on exact propensities


def rounding_errors(chance: Floats, action: np.ndarray, actions: int) -> Floats:
    """The most that each can be off by: half its last decimal or significant digit, whichever is more.

    An experiment's design has short numbers too, so the shortest count as rounded only on signs of that.
    """
    if not (_whole(1 / chance[:99]) or _half_digit(chance[:99], 2).any()):
        return np.zeros(len(chance))
    if chance.min() == chance.max():  # an even choice, which needs no sorting
        values, which = chance[:1], np.zeros(len(chance), np.intp)
    else:
        which = np.searchsorted(values := np.unique(chance), chance)
    twentieths = _whole(20 * values)
    designed, fine = twentieths or _whole(1 / values), _half_digit(values, 2)
    coarse = np.maximum(_half_digit(values, 1), 0.025 * twentieths)
    doubtful = designed or (coarse > fine).any()
    if doubtful and (_too_frequent(chance, action) or _graded(values, coarse, which, action)):
        return coarse[which]
    nearly_even = _SINGLE_PRECISION < np.abs(values - 1 / actions).max() <= 0.005
    return np.zeros(len(chance)) if designed and not nearly_even else fine[which]


def _whole(numbers: Floats) -> bool:
    return np.allclose(numbers, numbers.round(), rtol=_SINGLE_PRECISION, atol=0)


def _half_digit(values: Floats, least_digits: int) -> Floats:
    """0 where they have too many digits to tell."""
    errors = np.zeros(len(values))
    for scale in (np.ones(1), 10 ** np.ceil(np.log10(values) + _SINGLE_PRECISION).clip(max=0)):
        units = (scale / 10**digits for digits in range(least_digits, _MOST_DIGITS + 1))
        errors = np.maximum(errors, next((unit / 2 for unit in units if _whole(values / unit)), 0))
    return errors


def _too_frequent(chance: Floats, action: np.ndarray) -> bool:
    """Over all rows, 1 / propensity in an action's own has a mean of at most 1, unless rounded down."""
    inverse, action = 1 / chance.clip(1e-100), action.astype(np.intp)
    sums = np.bincount(action, inverse)
    variances = (np.bincount(action, np.square(inverse, out=inverse)) - sums).clip(0)
    return bool(np.any(sums - len(chance) > -ndtri(_FALSE_DOUBT / len(sums)) * np.sqrt(variances)))


def _graded(values: Floats, errors: Floats, which: np.ndarray, action: np.ndarray) -> bool:
    """Whether some action has two neighbouring `values`, as a score that varies smoothly would leave."""
    for lower in np.flatnonzero(np.diff(values) <= 1.001 * (errors[:-1] + errors[1:])):
        if np.isin(action[which == lower], action[which == lower + 1]).any():
            return True
    return False
