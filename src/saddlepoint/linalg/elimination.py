"""Chooses how a chain is factorised, and says beforehand what that costs, in entries that a sweep visits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from saddlepoint.linalg.banded import BANDS, Band, BandFactors, band_of
from saddlepoint.linalg.dissection import DISSECTIONS, dissection_of
from saddlepoint.linalg.gauss_seidel import Matrix
from saddlepoint.linalg.multifrontal import FrontFactors
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.pairs import Pairs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A smaller model is not worth the time that dissection takes to compile.
_LEAST_DISSECTED = 1500
# Elimination by components may take this many updates for each entry before any sweep has been tried.
_AT_ONCE = 6.0


class Factorisation(Protocol):
    def solve(self, b: Floats, trans: str) -> Floats:
        """(I - C)^-1 b, or if `trans` is "T", with C transposed."""


@dataclass(frozen=True)
class Elimination:
    cost: float
    factorise: Callable[[Matrix, Floats], Factorisation]  # from C, and what each of its rows lacks of 1


@dataclass
class Allowance:
    """When to eliminate a model's chains by components, whose cost shows only in the attempt.

    Amounts are updates for each entry of the chain.
    """

    granted: float = 0.0  # what has been seen to beat sweeps
    failed: float = 0.0  # what the last attempt ran out of, if it did
    swept: float = 0.0  # on all chains since then

    def limit(self, swept: float, slow: bool) -> float:
        """What to try on a chain that has had `swept` sweeps, and if `slow` may need many. 0 is nothing."""
        limit = max(self.granted, _AT_ONCE * slow, swept / 4)
        return limit if limit >= _AT_ONCE and (limit > 4 * self.failed or self.swept > 200 * limit) else 0.0

    def record(self, limit: float, enough: bool) -> None:
        self.granted, self.failed, self.swept = limit * enough, limit * (not enough), 0.0


ALLOWANCES: WeakKeyDictionary[Pairs, Allowance] = WeakKeyDictionary()


def dense_elimination(size: int) -> Elimination:
    """In the states' own order, as one band."""
    band = Band(np.arange(size, dtype=np.int32), max(1, size - 1))
    return Elimination(band.cost, partial(BandFactors, band))


def known_elimination(pairs: Pairs) -> Elimination | None:
    """The cheapest that has been found to suit every policy of a model."""
    found = []
    if band := BANDS.get(pairs):
        found.append(Elimination(band.cost, partial(BandFactors, band)))
    if dissection := DISSECTIONS.get(pairs):
        found.append(
            Elimination(
                dissection.cost, lambda matrix, exits: FrontFactors(dissection, as_sparse(matrix), exits)
            )
        )
    return min(found, key=lambda each: each.cost, default=None)


def shared_elimination(pairs: Pairs, dissect: bool) -> Elimination | None:
    """The same, after looking for a narrow band and if `dissect`, for small separators."""
    band = band_of(pairs)
    if dissect and pairs.n_states >= _LEAST_DISSECTED and not (band and band.width <= 16):
        dissection_of(pairs)
    return known_elimination(pairs)


def own_elimination(matrix: Matrix) -> Elimination:
    """General sparse factors, in an order that is found afresh for each chain."""
    from saddlepoint.linalg.sparse_lu import factoring_cost, factorise

    return Elimination(
        factoring_cost(as_sparse(matrix, compact=True)),
        lambda each, exits: factorise(as_sparse(each, compact=True), exits),
    )


def as_sparse(matrix: Matrix, compact: bool = False) -> "csr_array":
    """The same memory as a SciPy matrix, or if `compact`, a copy without the zeros."""
    from scipy.sparse import csr_array

    begins, ends, columns, entries = matrix
    sparse = csr_array((entries, columns, begins), (len(ends),) * 2, copy=compact)
    if compact:
        sparse.eliminate_zeros()
    return sparse
