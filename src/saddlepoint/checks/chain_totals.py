"""Discounted totals of a Markov chain, for checks that must not lean on the solvers' own routines."""

from functools import partial

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel

_REDUCTION = 1e-8
_FIRST_STEPS = 60
_DENSE_STATES = 120  # up to here, a dense factorisation takes less time than a few steps


def chain_totals(chain: sparse.csr_array, rewards: Floats, discount: float, negligible: float) -> Floats:
    """Solve (I - discount * chain) x = rewards, to about eight digits or a `negligible` residual.

    Iteration is slow where a chain mixes slowly, and factorisation fills in where it mixes fast. So iterate,
    but no longer than the factorisation is likely to take.
    """
    n = len(rewards)
    if n <= _DENSE_STATES:
        return np.linalg.solve(np.eye(n) - discount * chain.toarray(), rewards)
    from scipy.sparse.linalg import LinearOperator, bicgstab, splu

    size = np.abs(rewards).max()
    target, enough = rewards / size, max(_REDUCTION, negligible / size)
    # The totals are the fixed point of the sweeps, a far better conditioned equation than the chain's own.
    swept, zero = partial(_gauss_seidel, chain.indptr, chain.indices, chain.data, discount), np.zeros(n)
    system, right = LinearOperator((n, n), lambda x: x - swept(zero, x), dtype=float), swept(target, zero)
    tolerance = max(_REDUCTION * np.linalg.norm(target), enough / 2)

    def iterated(steps: int) -> Floats | None:
        with np.errstate(all="ignore"):
            totals, _ = bicgstab(system, right, right, rtol=0, atol=tolerance, maxiter=steps)
        # The recurrence may drift from the true residual, or break down.
        residual = np.abs(target - totals + discount * (chain @ totals)).max()
        return totals if residual <= max(2 * enough, 1e-5) else None

    totals = iterated(_FIRST_STEPS)
    if totals is None and (steps := _steps_per_factorisation(chain)) > _FIRST_STEPS:
        totals = iterated(steps)
    if totals is None:
        matrix = sparse.eye_array(n, format="csr") - discount * chain
        # The matrix is diagonally dominant, so it needs no pivoting, which would add fill.
        totals = splu(matrix.T, diag_pivot_thresh=0).solve(target, "T")
    return totals * size


def _steps_per_factorisation(chain: sparse.csr_array) -> int:
    """A banded factorisation's work, in steps of the iteration. A sparse one takes a fraction of that."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    rank = np.argsort(reverse_cuthill_mckee(chain))
    rows, columns = (rank[each] for each in chain.nonzero())
    widths = np.zeros(len(rank))
    np.maximum.at(widths, np.maximum(rows, columns), np.abs(rows - columns).astype(np.float64))
    return int(min(widths @ widths / (100 * (chain.nnz + len(rank))), 100_000))


@kernel
def _gauss_seidel(
    first: Indices, successor: Indices, probability: Floats, discount: float, b: Floats, start: Floats
) -> Floats:
    """A sweep of x = b + discount * P x in each direction."""
    n = len(b)
    x = start.copy()
    for step in range(2 * n):
        i = step if step < n else 2 * n - 1 - step
        total, staying = 0.0, 0.0
        for k in range(at(first[i]), at(first[i + 1])):
            if successor[k] == i:
                staying += probability[k]
            else:
                total += probability[k] * x[at(successor[k])]
        x[i] = (b[i] + discount * total) / (1 - discount * staying)
    return x
