"""A time limit that the loops of one computation share."""

import math
import time


class Budget:
    """Counts down from `seconds`. Without a number it never runs out."""

    def __init__(self, seconds: float | None = None) -> None:
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds

    def remains(self) -> bool:
        return time.monotonic() < self._deadline

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()
