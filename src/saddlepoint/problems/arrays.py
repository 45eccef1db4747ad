"""Array types, and the conversion of what users pass to them."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from saddlepoint.problems.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]

Array = TypeVar("Array", bound=np.ndarray)


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles once for read-only arrays and once for others, so keep to one."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_floats(values: Any, what: str) -> Floats:
    """`values` as a contiguous float array, which may share memory with them."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("complex numbers have no order")
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers in rows of equal length: {error}") from None


def as_indices(values: Any, what: str, limit: int, copy: bool = True) -> Indices:
    """`values` as a one-dimensional array of whole numbers from 0 to `limit - 1`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a flat list of whole numbers.") from None
    if array.ndim != 1:
        raise InputError(f"{what} must be one-dimensional, not of shape {array.shape}.")
    if array.dtype.kind not in "iu" and not (array.dtype.kind == "f" and np.all(array == np.floor(array))):
        raise InputError(f"{what} must be whole numbers, not {array.dtype}.")
    if array.size and (array.min() < 0 or array.max() >= limit):
        row = int(np.argmax((array < 0) | (array >= limit)))
        raise InputError(f"{what}[{row}] is {array[row]}, outside 0 to {limit - 1:,}.")
    return array.astype(np.int32, order="C", copy=copy)


def offsets(counts: Any) -> Indices:
    """Where each of consecutive runs of `counts` items begins, and where the last one ends."""
    edges = np.zeros(len(counts) + 1, dtype=np.int32)
    np.cumsum(counts, out=edges[1:])
    return edges


def sums_by(group: np.ndarray, amounts: np.ndarray, groups: int = 0) -> Floats:
    """The sum of `amounts` in each of at least `groups` numbered groups."""
    return np.bincount(group, amounts, groups).astype(np.float64, copy=False)


def owners(edges: Indices) -> Indices:
    """The run that each item lies in, given the `offsets` of the runs."""
    return np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))


def pair_keys(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """One number for each state and action, which sorts as the pairs do."""
    return state.astype(np.int64) << 32 | action


def positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` stands among the sorted `keys`, or -1."""
    found = np.searchsorted(keys, wanted)
    return np.where(keys.take(found, mode="clip") == wanted, found, -1) if len(keys) else found - 1


def spanned(rows: Floats, intervals: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest of `rows @ values`, for values within `intervals` (2, J)."""
    ends = rows[..., None, :] * np.where(rows[..., None, :] == 0, 0, intervals)
    return ends.min(axis=-2).sum(axis=-1), ends.max(axis=-2).sum(axis=-1)


def inner(one: Floats, other: Floats) -> float:
    """Of long vectors, without BLAS, whose threads cost more than they save and then spin."""
    return float(np.einsum("i,i->", one, other))
