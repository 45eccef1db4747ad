"""A time limit that the loops of one computation share."""

import copy
import math
import time


class Budget:
    """Counts down from `seconds`. Without a number it never runs out."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self._deadline = time.monotonic() + self.seconds
        self.limited = seconds is not None  # A search may then use all the time that there is.

    def shared(self) -> "Budget":
        """The same deadline, for one of many searches."""
        part = copy.copy(self)
        part.limited = False
        return part

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def end(self) -> None:
        """Give up the time that is left, because it is too short for the next step."""
        self._deadline = min(self._deadline, time.monotonic())

    def remains(self) -> bool:
        return time.monotonic() < self._deadline
