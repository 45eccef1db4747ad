"""Discounted totals of a Markov chain, for checks that must not lean on the solvers' own routines."""

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, Indices, frozen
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
    size = np.abs(rewards).max()
    target, enough = rewards / size, max(_REDUCTION, negligible / size)

    def iterated(steps: int) -> Floats | None:
        moves = frozen(chain.indptr), frozen(chain.indices), frozen(chain.data)
        totals = _bicgstab(*moves, float(discount), target, enough / 2, steps)
        # The recurrence may drift from the true residual, or break down.
        residual = np.abs(target - totals + discount * (chain @ totals)).max()
        return totals if residual <= max(2 * enough, 1e-5) else None

    totals = iterated(_FIRST_STEPS)
    if totals is None and (steps := _steps_per_factorisation(chain)) > _FIRST_STEPS:
        totals = iterated(steps)
    if totals is None:
        from scipy.sparse.linalg import splu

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
def _bicgstab(
    first: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    b: Floats,
    tolerance: float,
    steps: int,
) -> Floats:
    """The fixed point of the sweeps, a far better conditioned equation than the chain's own.

    SciPy's routine would wake the BLAS threads for each inner product, which costs more than the sweeps.
    """
    n, zero = len(b), np.zeros(len(b))
    x = _gauss_seidel(first, successor, probability, discount, b, zero)
    r = _gauss_seidel(first, successor, probability, discount, zero, x)
    shadow, p = r.copy(), r.copy()
    rho = _inner(r, r)
    for _ in range(steps):
        v = _gauss_seidel(first, successor, probability, discount, zero, p)
        for i in range(n):
            v[i] = p[i] - v[i]
        alpha, largest = rho / _inner(shadow, v), 0.0
        if not np.isfinite(alpha):
            break
        for i in range(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * v[i]
            largest = max(largest, abs(r[i]))
        if largest <= tolerance:
            break
        t = _gauss_seidel(first, successor, probability, discount, zero, r)
        for i in range(n):
            t[i] = r[i] - t[i]
        omega, largest = _inner(t, r) / _inner(t, t), 0.0
        for i in range(n):
            x[i] += omega * r[i]
            r[i] -= omega * t[i]
            largest = max(largest, abs(r[i]))
        if largest <= tolerance:
            break
        before, rho = rho, _inner(shadow, r)
        beta = rho / before * alpha / omega
        for i in range(n):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
    return x


@kernel(fastmath={"reassoc"})
def _inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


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
        x[i] = b[i] + discount * total
        if staying:
            x[i] /= 1 - discount * staying
    return x
