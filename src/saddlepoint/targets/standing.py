"""Which targets a given policy meets."""

import math
from collections.abc import Callable

from saddlepoint.problems.combinations import is_combination
from saddlepoint.problems.goal import SMALLEST_SIZE, Goal, Target
from saddlepoint.results.result import Values

_TOL = 1e-6


def judged(values: Values, goal: Goal, collected: Callable[[], Values] | None = None) -> Values:
    """`values` with their standing. Where they are exact, `collected` gives those of the absolute rewards."""
    if not goal.quantities:
        return values
    values.goal = goal
    values.met = {
        target.key: _sampled(values, target) if collected is None else _exact(values, target, collected)
        for target in goal.targets
    }
    return values


def _sampled(values: Values, target: Target) -> bool | None:
    if values.intervals is None:
        return None
    ends = values.intervals.get(target.name) or target.interval(values.intervals)
    least, most = sorted(target.sign * (end - target.number) for end in ends)
    if values.confidence is None:  # The interval spans the cases of an uncertain model, and all must hold.
        return bool(least >= -_TOL * abs(target.number))
    return True if least >= 0 else False if most < 0 else None


def _exact(values: Values, target: Target, collected: Callable[[], Values]) -> bool:
    value, names = values[target.name], list(values)
    above, below = target.parts(names) if is_combination(target.name, names) else (None, None)
    if math.isnan(value) or (below is not None and not values[below] > 0):
        return False
    if (miss := target.sign * (target.number - value)) <= _TOL * abs(target.number):
        return True
    size = collected().get(above, 0.0) if above in names else 0.0
    return math.isfinite(miss) and miss * (values[below] if below else 1) <= _TOL * SMALLEST_SIZE * size
