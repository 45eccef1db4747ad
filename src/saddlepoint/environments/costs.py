"""The costs that an environment reports beside its reward, in `info["cost"]` or a six-value step."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_NUMBERED = re.compile(r"cost(\d{1,3})")


def cost_names(first: Any, asked: Iterable[str]) -> list[str]:
    """From the first step's cost or, as a step may leave it out, from the names that were `asked` for."""
    if isinstance(first, Mapping):
        return list(first)
    if first is not None:
        count = int(np.size(first))
    elif numbers := [int(match[1]) for name in asked if (match := _NUMBERED.fullmatch(str(name)))]:
        count = max(2, max(numbers) + 1)
    else:
        count = int("cost" in asked)
    return ["cost"] if count == 1 else [f"cost{j}" for j in range(count)]


def listed_costs(cost: Any, names: list[str]) -> list[float]:
    """One number for each name. What a step leaves out is 0."""
    if len(names) == 1 and isinstance(cost, int | float | np.generic):
        return [float(cost)]
    if isinstance(cost, Mapping) and cost.keys() <= set(names):
        return [float(cost.get(name, 0.0)) for name in names]
    if cost is None or (np.isscalar(cost) and cost == 0):
        return [0.0] * len(names)
    if isinstance(cost, Mapping) or np.size(cost) != len(names):
        raise ValueError(f"its cost is {cost}, where {names} were expected. Report every cost at every step.")
    return np.ravel(cost).astype(float).tolist()
