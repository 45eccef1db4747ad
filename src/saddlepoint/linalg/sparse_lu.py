"""Sparse LU factors of a chain, and what they would cost before any are computed."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from saddlepoint.linalg.state_reduction import ReducedFactors
from saddlepoint.problems.arrays import Floats

# Factors with more entries than this would not fit in the memory of a usual machine.
_MOST_ENTRIES = 2e9
# SuperLU subtracts, and loses a digit for each power of ten in the moves that an episode takes.
_MOST_MOVES = 2e7


def factoring_cost(chain: sparse.csr_array) -> float:
    """About how many entries a sweep could visit in the time that factoring I - `chain` takes.

    This is the work of a frontal method in reverse Cuthill-McKee order, which the real ordering beats by
    about the divisor below. States that very many others lead to are left for last, as it leaves them.
    """
    size = chain.shape[0]
    links = (chain + chain.T + sparse.eye_array(size)).tocsr()
    ordinary = np.diff(links.indptr) <= max(64, 10 * np.sqrt(size))
    hubs = size - np.count_nonzero(ordinary)
    if hubs == size:
        return size**3 / 12
    links = links[ordinary][:, ordinary] if hubs else links
    position = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    joins = np.minimum.reduceat(position[links.indices], links.indptr[:-1])
    front = np.cumsum(np.bincount(joins, minlength=size - hubs) - 1.0) + hubs
    return (
        np.inf
        if front.sum() > _MOST_ENTRIES
        else float((front @ front + hubs**3) / 12 + 40 * front.sum() + 400 * size)
    )


def factorise(chain: sparse.csr_array, exits: Floats) -> Any:
    """LU factors of I - `chain`, whose rows lack `exits` of 1: SuperLU's, unless the chain is stiff."""
    try:
        factors = _superlu(chain)
        moves = factors.solve(np.ones(len(exits)))
        if moves.min() > 0 and moves.max() < _MOST_MOVES:
            return factors
    except RuntimeError:  # Singular to rounding. A chain that leaks has the same order.
        factors = _superlu(chain / 2)
    edges, order = chain.indptr.astype(np.int32), np.argsort(factors.perm_c).astype(np.int32)
    matrix = (edges, edges[1:], chain.indices.astype(np.int32), chain.data)
    return ReducedFactors.of(matrix, exits, order, np.array([0, len(order)], np.int32))


def _superlu(chain: sparse.csr_array) -> Any:
    """An M-matrix needs no pivoting."""
    matrix = (sparse.eye_array(chain.shape[0]) - chain).tocsc()
    return linalg.splu(matrix, diag_pivot_thresh=0, relax=2, panel_size=2, options={"SymmetricMode": True})
