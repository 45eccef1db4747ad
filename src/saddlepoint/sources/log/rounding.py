"""Recognises propensities that were written with few digits, such as 0.33 for a third."""

import numpy as np

from saddlepoint.problems.arrays import Floats

_HALF_A_DIGIT = 0.005 + 1e-7  # in the second decimal, and single precision
_AMPLE_ROWS = 5  # for each action, to show that its propensity does not vary


def rounded_totals(
    group: np.ndarray, action: np.ndarray, pair: np.ndarray, chance: Floats, size: int
) -> Floats:
    """(size,) what each group's propensities add up to, where only rounding can have kept that from 1.

    It is 1 for the other groups. `pair` numbers each row's group and action.
    """
    own, owner = np.zeros(pair.max() + 1), np.zeros(pair.max() + 1, np.intp)
    own[pair], owner[pair] = chance, group
    total, tried = np.bincount(owner, own, size), np.bincount(owner, own > 0, size)
    rounded = (np.abs(total - 1) > 1e-12) & (np.abs(total - 1) <= _HALF_A_DIGIT * tried)
    if not rounded.any():
        return np.ones(size)
    rows = np.bincount(group, minlength=size)
    rounded &= (rows >= _AMPLE_ROWS * tried) & (np.bincount(group, own[pair] != chance, size) == 0)
    # What is missing may belong to an action that has not come up yet.
    rounded &= (total > 1) | (rows * (1 - total) >= 10) | (tried == np.count_nonzero(np.bincount(action)))
    return np.where(rounded, total, 1)


def rounding_error(chance: Floats) -> float:
    """The most that these can be off by, from their decimals. Multiples of 0.05 are taken as exact."""
    for unit, error in ((0.05, 0.0), (1e-2, 5e-3), (1e-3, 5e-4), (1e-4, 5e-5)):
        if np.allclose(chance, np.round(chance / unit) * unit, rtol=1e-6, atol=0):
            return error
    return 0.0
