"""Draws from runs of probabilities, inside kernels."""

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.compiling import at, kernel


@kernel(inline="always")
def draw(first: Indices, probability: Floats, row: int, rng: np.random.Generator) -> int:
    """One of the entries `first[row]` to `first[row + 1] - 1`, by their probabilities."""
    entry, last = first[at(row)], first[at(row + 1)] - 1
    if entry < last:
        left = rng.random()
        while entry < last and (left := left - probability[at(entry)]) >= 0:
            entry += 1
    return entry


@kernel(inline="always")
def draw_start(cumulative: Floats, rng: np.random.Generator) -> int:
    """A state, from the running sums of their probabilities."""
    return int(np.searchsorted(cumulative, (1.0 - rng.random()) * cumulative[-1]))
