"""Ways to find about (I - C)^-1 left, or the same with C transposed, for iterative refinement."""

import numpy as np

from saddlepoint.linalg import gauss_seidel
from saddlepoint.linalg.elimination import Factorisation
from saddlepoint.linalg.gauss_seidel import Matrix
from saddlepoint.problems.arrays import Floats, Indices, inner

# Solving this often takes about as long as factorising.
STALE_STEPS = 12


def by_sweeps(matrix: Matrix, order: Indices, transposed: bool, left: Floats, calls: int) -> Floats:
    """Plain Gauss-Seidel, which is slow but cannot break down."""
    x, left = np.zeros(len(left)), left.copy()
    for _ in range(calls):
        gauss_seidel.relax(matrix, order, transposed, *((x, left) if transposed else (left, x)))
    return x


def by_bicgstab(
    matrix: Matrix, order: Indices, transposed: bool, left: Floats, reduction: float, iterations: int
) -> tuple[Floats, int]:
    """BiCGSTAB on Gauss-Seidel sweeps, and the number of sweeps. `left` must be of about unit size."""
    system, work = (matrix, order, transposed), np.zeros((7, len(left)))
    x, r = work[:2]
    if transposed:
        r[:] = left
    else:
        gauss_seidel.relax(*system, left, r)
    calls = gauss_seidel.bicgstab(*system, reduction, iterations, work)
    if not transposed:
        return np.add(x, r, out=left), 2 * calls
    # The residual that is left gets its two sweeps for nothing.
    x += r
    left[:] = 0
    gauss_seidel.relax(*system, left, x)
    return left, 2 * calls


def by_stale_factors(
    matrix: Matrix, factors: Factorisation, transposed: bool, left: Floats, reduction: float
) -> tuple[Floats, int]:
    """Conjugate residuals on the factors of a similar chain, and the steps taken.

    Few changed rows take few steps. Gives up once it is too slow to finish within `STALE_STEPS`.
    """
    x, left, size = np.zeros(len(left)), left.copy(), inner(left, left) ** 0.5
    searched: list[tuple[Floats, Floats]] = []
    for step in range(STALE_STEPS):
        direction = factors.solve(left, "T" if transposed else "N")
        image = -direction
        gauss_seidel.add_product(matrix, transposed, direction, image)
        for earlier, its_image in searched:
            overlap = inner(image, its_image)
            image -= overlap * its_image
            direction -= overlap * earlier
        if not 0 < (length := inner(image, image) ** 0.5) < np.inf:
            break
        searched.append((direction / length, image / length))
        along = inner(image, left) / length**2
        x -= along * direction
        left -= along * image
        if not reduction < inner(left, left) ** 0.5 / size <= reduction ** ((step - 2) / STALE_STEPS):
            break
    return x, step + 1
