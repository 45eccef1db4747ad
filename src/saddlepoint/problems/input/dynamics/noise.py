"""The values that the noise can take, and their probabilities."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from saddlepoint.problems.arrays import Floats, as_floats
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.grid_states import named_tuple
from saddlepoint.problems.input.dynamics.declarations import named
from saddlepoint.problems.labels import as_label
from saddlepoint.problems.limits import LIMITS, within_limit

_TAIL = 2.0**-53  # adding less to 1 changes nothing
_VALUES = "values of the noise"


class Noise(NamedTuple):
    values: Sequence[Any]
    chances: Floats  # (n or 1, A or 1, W) not yet checked


def is_distribution(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "cdf")


def tabulated(given: Any) -> Noise:
    """From a SciPy distribution, a dict of probabilities by value, or a dict of independent ones by name."""
    if not is_distribution(given) or (isinstance(given, Mapping) and not given):
        raise InputError(
            "noise must be a discrete SciPy distribution, a dict of probabilities by value, or a function of "
            f"the state and action that returns one, not {quoted(given)}."
        )
    if not isinstance(given, Mapping):
        return _from_scipy(given)
    if all(map(is_distribution, given.values())):
        return _independent({name: tabulated(each) for name, each in named(given, "noise").items()})
    within_limit(_VALUES, len(given))
    columns = [as_floats(each, "The probabilities of the noise") for each in given.values()]
    if any(each.ndim not in (0, 3) for each in columns):
        raise InputError(
            "Each probability of the noise must be a number, or be worked out element by element."
        )
    alike = np.broadcast_arrays(*(each if each.ndim else each.reshape(1, 1, 1) for each in columns))
    return Noise(list(map(as_label, given)), np.concatenate(alike, axis=2))


def _independent(parts: dict[str, Noise]) -> Noise:
    within_limit(_VALUES, math.prod(len(each.values) for each in parts.values()))

    def product(one: Floats, other: Floats) -> Floats:
        both = one[:, :, :, None] * other[:, :, None, :]
        return both.reshape(*both.shape[:2], -1)

    values = itertools.product(*(each.values for each in parts.values()))
    kind = named_tuple("Noise", tuple(parts))
    return Noise(list(map(kind._make, values)), reduce(product, (each.chances for each in parts.values())))


def _from_scipy(distribution: Any) -> Noise:
    """An infinite tail is cut where all the rest is below rounding."""
    family = getattr(distribution, "dist", distribution)
    if not hasattr(family, "pmf") or any("Continuous" in kind.__name__ for kind in type(family).__mro__):
        raise InputError(
            "The noise must be discrete. Round a continuous one into a dict of probabilities by value."
        )
    if family is distribution and getattr(family, "numargs", False):
        raise InputError("The noise needs its parameters, as in scipy.stats.poisson(5).")
    ends = [np.asarray(each, np.float64) for each in distribution.support()]
    if hasattr(family, "xk"):
        return _shifted(family, ends[0] - family.xk[0])
    if np.isnan(ends[0]).all():
        return Noise([0], np.full((1, 1, 1), np.nan))
    low, high = np.nanmin(ends[0]), np.nanmax(ends[1])
    centre = low if np.isfinite(low) else high if np.isfinite(high) else np.nanmin(distribution.median())
    above = getattr(distribution, "sf", None) or distribution.ccdf
    high = high if np.isfinite(high) else centre + _reach(lambda far: above(centre + far))
    low = low if np.isfinite(low) else centre - _reach(lambda far: distribution.cdf(centre - far - 1))
    within_limit(_VALUES, int(high - low) + 1)
    values = np.arange(int(high - low) + 1) + (int(low) if low % 1 == 0 else low)
    chances = _chances(distribution, values)
    if np.isinf(ends[1]).any():  # Each state's own tail, so that no state depends on those beside it.
        chances = np.where(np.cumsum(chances[..., ::-1], axis=2)[..., ::-1] < _TAIL, 0.0, chances)
    return Noise(values.tolist(), chances)


def _shifted(family: Any, loc: Floats) -> Noise:
    """A distribution that lists its values, moved by a `loc` that may differ by pair."""
    shifts, which = np.unique(loc.ravel(), return_inverse=True)
    moved = family.xk + (shifts if (shifts % 1).any() else shifts.astype(np.int64))[:, None]
    values, column = np.unique(moved.ravel(), return_inverse=True)
    within_limit(_VALUES, len(values))
    table = np.zeros((len(shifts), len(values)))
    np.put_along_axis(table, column.reshape(moved.shape), family.pk, axis=1)
    return Noise(values.tolist(), table[which.reshape(loc.shape[:2] or (1, 1))])


def _chances(distribution: Any, values: np.ndarray) -> Floats:
    """SciPy is slow by the element, so it is asked once for each distinct set of parameters."""
    positional, keywords = getattr(distribution, "args", ()), getattr(distribution, "kwds", {})
    given = np.broadcast_arrays(*positional, *keywords.values())
    if not given or given[0].ndim != 3 or given[0].shape[2] > 1:
        return distribution.pmf(values.reshape(1, 1, -1))
    which = np.zeros(given[0].size, np.int64)
    for each in given:
        own = np.unique(each.ravel(), return_inverse=True)[1]
        _, first, which = np.unique(which * len(own) + own, return_index=True, return_inverse=True)
    distinct = [each.ravel()[first, None] for each in given]
    named_parameters = dict(zip(keywords, distinct[len(positional) :], strict=True))
    table = distribution.dist.pmf(values, *distinct[: len(positional)], **named_parameters)
    return table[which.reshape(given[0].shape[:2])]


def _reach(beyond: Any) -> int:
    """The least distance at which the chance `beyond` it is below rounding."""
    near, far = -1, 16
    while np.any(beyond(far) >= _TAIL):
        if far > LIMITS[_VALUES]:
            raise InputError(
                f"The noise has a tail of more than {LIMITS[_VALUES]:,} values. Cap it, in a dict of "
                "probabilities by value."
            )
        near, far = far, 2 * far
    while far - near > 1:
        middle = (near + far) // 2
        near, far = (middle, far) if np.any(beyond(middle) >= _TAIL) else (near, middle)
    return far


def stacked(noises: list[Noise], wanted: np.ndarray) -> Noise:
    """One table from that of each pair that is `wanted` (n, A)."""
    columns = {value: None for each in noises for value in each.values}
    position = {value: column for column, value in enumerate(columns)}
    within_limit(_VALUES, len(position))
    chances = np.zeros((*wanted.shape, len(position)))
    for each, state, action in zip(noises, *np.nonzero(wanted), strict=True):
        chances[state, action, [position[value] for value in each.values]] = each.chances[0, 0]
    return Noise(list(position), chances)
