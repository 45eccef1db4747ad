"""The least and the most that one step can pay, on which every sampled bound rests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saddlepoint.models.arrays import Floats
from saddlepoint.models.errors import InputError, quoted, unknown

# A reward in single precision may lie this far outside a range that was written in decimals.
_ROUNDING = 1e-6


class Ranges:
    """Each end of each range: as `stated`, else as `declared` (2, J) if finite, else as observed."""

    def __init__(self, objectives: Sequence[str], stated: Any = None, declared: Floats | None = None) -> None:
        self.objectives = tuple(objectives)
        unbounded = np.tile([[-np.inf], [np.inf]], len(objectives))
        self._stated = _stated(stated, self.objectives, unbounded.copy())
        declared = unbounded if declared is None else declared
        self._given = np.where(np.isfinite(self._stated), self._stated, declared)
        self.seen = -unbounded  # (2, J) the least and the most paid so far

    def observe(self, least: Floats, most: Floats) -> None:
        """Take in the extremes (J,) of some rewards. One outside a stated range is an `InputError`."""
        self.seen = np.array([np.minimum(self.seen[0], least), np.maximum(self.seen[1], most)])
        outside = (self.seen - self._stated) * [[-1], [1]] > _ROUNDING * np.abs(self._stated)
        for end, column in np.argwhere(outside):
            low, high = self._stated[:, column]
            raise InputError(
                f"A step paid {self.seen[end, column]:.7g} of {quoted(self.objectives[column])}, outside its "
                f"stated range ({low:g}, {high:g}). A range is for one step's reward: widen it."
            )

    @property
    def ends(self) -> Floats:
        """(2, J) infinite where nothing is given and nothing but 0 has been paid."""
        widened = np.array(
            [np.minimum(self._given[0], self.seen[0]), np.maximum(self._given[1], self.seen[1])]
        )
        informative = (np.isfinite(self.seen) & (self.seen != 0)).any(axis=0)
        return np.where(np.isinf(self._given) & informative, self.seen, widened)

    def least(self, weights: Floats) -> Floats:
        """The least that a step can pay of `weights @ rewards`, for weights (..., J)."""
        low, high = self.ends
        return (weights * np.where(weights > 0, low, np.where(weights < 0, high, 0))).sum(axis=-1)

    @property
    def assumptions(self) -> tuple[str, ...]:
        ends, lines = self.ends, []
        for column, name in enumerate(self.objectives):
            low, high = ends[:, column]
            if np.isfinite(self._stated[:, column]).all():
                origin = "as stated"
            elif np.array_equal(ends[:, column], self._given[:, column]) and np.isfinite(high - low):
                origin = "as the source declares"
            else:
                origin = "as observed; if a rarer extreme is possible, state it in `ranges`"
            if np.isfinite([low, high]).any():
                lines.append(f"Each step pays from {low:.6g} to {high:.6g} of {quoted(name)}, {origin}.")
        return tuple(lines)


def _stated(ranges: Any, objectives: tuple[str, ...], ends: Floats) -> Floats:
    if ranges is not None and not isinstance(ranges, Mapping):
        raise InputError(f'ranges must be a dict such as {{"cost": (0, 10)}}, not {ranges!r}.')
    for name, pair in (ranges or {}).items():
        if name not in objectives:
            raise unknown("objective", name, objectives)
        try:
            low, high = (float(end) for end in (() if isinstance(pair, str) else pair))
        except (TypeError, ValueError):
            low = high = np.nan
        if not (low <= high and low < np.inf and high > -np.inf):
            raise InputError(f"The range of {quoted(name)} must be two numbers, (low, high), not {pair!r}.")
        ends[:, objectives.index(name)] = low, high
    return ends
