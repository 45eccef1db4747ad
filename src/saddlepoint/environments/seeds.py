"""Seeds for an environment's resets."""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np


def reset_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Every reset has a seed of its own, since an environment may fall back on its last one."""
    return chain.from_iterable(rng.integers(2**31, size=64).tolist() for _ in count())
