"""Chooses how a chain is factorised, and says beforehand what that costs, in entries that a sweep visits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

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


class Factors(Protocol):
    def solve(self, b: Floats, trans: str) -> Floats:
        """(I - C)^-1 b, or if `trans` is "T", with C transposed."""


@dataclass(frozen=True)
class Elimination:
    cost: float
    factorise: Callable[[Matrix, Floats], Factors]  # from C, and what each of its rows lacks of 1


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
                dissection.cost, lambda matrix, exits: FrontFactors(dissection, _sparse(matrix), exits)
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
        factoring_cost(_sparse(matrix, compact=True)),
        lambda each, exits: factorise(_sparse(each, compact=True), exits),
    )


def _sparse(matrix: Matrix, compact: bool = False) -> "csr_array":
    """The same memory as a SciPy matrix, or if `compact`, a copy without the zeros."""
    from scipy.sparse import csr_array

    begins, ends, columns, entries = matrix
    sparse = csr_array((entries, columns, begins), (len(ends),) * 2, copy=compact)
    if compact:
        sparse.eliminate_zeros()
    return sparse
