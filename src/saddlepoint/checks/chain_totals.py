"""Discounted totals of a Markov chain, for checks that must not lean on the solvers' own routines."""

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import kernel

_REDUCTION = 1e-8
_FIRST_STEPS = 60


def chain_totals(chain: sparse.csr_array, rewards: Floats, discount: float, negligible: float) -> Floats:
    """Solve (I - discount * chain) x = rewards, to about eight digits or a `negligible` residual.

    Iteration is slow where a chain mixes slowly, and factorisation fills in where it mixes fast. So iterate,
    but no longer than the factorisation is likely to take.
    """
    size = np.abs(rewards).max()
    target, enough = rewards / size, max(_REDUCTION, negligible / size)
    system = chain.indptr, chain.indices, chain.data, discount

    def iterated(steps: int) -> Floats | None:
        totals = bicgstab(*system, target, enough, steps)
        # The recurrence may drift from the true residual, or break down.
        residual = np.abs(target - totals + discount * (chain @ totals)).max()
        return totals if residual <= max(2 * enough, 1e-5) else None

    totals = iterated(_FIRST_STEPS)
    if totals is None and (steps := _steps_per_factorisation(chain)) > _FIRST_STEPS:
        totals = iterated(steps)
    if totals is None:
        from scipy.sparse.linalg import splu

        matrix = sparse.eye_array(len(rewards), format="csr") - discount * chain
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
def bicgstab(
    first: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    b: Floats,
    enough: float,
    steps: int,
) -> Floats:
    """BiCGSTAB (van der Vorst) on (I - discount * P) x = b, preconditioned by symmetric Gauss-Seidel."""
    n = len(b)
    x, r, shadow, p = np.zeros(n), b.copy(), b.copy(), b.copy()
    y, v, t = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        # A shadow as sparse as the rewards would soon be orthogonal to the residual.
        shadow[i] += (i * 0.6180339887 + 0.3) % 1 - 0.5
    rho = _dot(shadow, r)
    for _ in range(steps):
        _smooth(first, successor, probability, discount, p, y, v)
        alpha = rho / _dot(shadow, v)
        if not _advance(x, r, alpha, y, v) > enough:
            break
        _smooth(first, successor, probability, discount, r, y, t)
        omega = _dot(t, r) / _dot(t, t)
        if not _advance(x, r, omega, y, t) > enough:
            break
        previous, rho = rho, _dot(shadow, r)
        beta = rho / previous * alpha / omega
        for i in range(n):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
    return x


@kernel
def _smooth(
    first: Indices,
    successor: Indices,
    probability: Floats,
    discount: float,
    b: Floats,
    x: Floats,
    image: Floats,
) -> None:
    """x from a sweep in each direction, starting at 0, and image = (I - discount * P) x."""
    n = len(b)
    x[:] = 0.0
    for step in range(2 * n):
        i = step if step < n else 2 * n - 1 - step
        total, staying = 0.0, 0.0
        for k in range(first[i], first[i + 1]):
            if successor[k] == i:
                staying += probability[k]
            else:
                total += probability[k] * x[successor[k]]
        x[i] = (b[i] + discount * total) / (1 - discount * staying)
    for i in range(n):
        total = 0.0
        for k in range(first[i], first[i + 1]):
            total += probability[k] * x[successor[k]]
        image[i] = x[i] - discount * total


@kernel
def _advance(x: Floats, r: Floats, length: float, direction: Floats, image: Floats) -> float:
    """Move x, and its residual r with it. Returns the largest residual."""
    largest = 0.0
    for i in range(len(x)):
        x[i] += length * direction[i]
        r[i] -= length * image[i]
        largest = max(largest, abs(r[i]))
    return largest


@kernel(fastmath={"reassoc"})
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
