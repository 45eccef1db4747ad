"""A user's seed."""

from typing import Any

import numpy as np

from saddlepoint.problems.errors import whole_number


def seeded(seed: Any, *steps: int) -> np.random.Generator:
    """With the `steps` so far, a resumed run does not draw the same samples again."""
    return np.random.default_rng(None if seed is None else [whole_number(seed, "seed", least=0), *steps])
