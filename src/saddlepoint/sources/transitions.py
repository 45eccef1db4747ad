"""Steps between states that are measurements."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """One row for each step. All objectives are kept, so the same rows serve any weights."""

    states: Floats  # (N, d)
    action: Indices  # (N,)
    next_states: Floats  # (N, d)
    rewards: Floats  # (N, J)
    terminated: Mask  # (N,)
    first: Mask  # (N,) the row starts an episode

    @classmethod
    def joined(cls, parts: Iterable["Transitions"]) -> "Transitions":
        return cls(*map(np.concatenate, zip(*(part._columns() for part in parts), strict=True)))

    def rows(self, chosen: Any) -> "Transitions":
        return Transitions(*(column[chosen] for column in self._columns()))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(Transitions)]

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} steps, {self.states.shape[1]} measurements)"
