"""The rows of a policy's table in which it has to act, as a rule sees them: a state, and perhaps a step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.policies.standalone import plain
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.coordinates import state_parts
from saddlepoint.problems.labels import Labels


@dataclass(frozen=True, eq=False)
class Situations:
    rows: np.ndarray  # (n,) each a state, or under a horizon, `step * S + state`
    labels: Labels  # the distinct states among them, without any clock
    label: np.ndarray  # (n,) positions in `labels`
    step: np.ndarray | None  # (n,) where time matters

    @classmethod
    def of(cls, states: Labels, terminal: Mask, horizon: int | None, clocked: bool) -> "Situations":
        rows = np.flatnonzero(~np.tile(terminal, horizon or 1))
        step, state = np.divmod(rows, len(states))
        used, label = np.unique(state, return_inverse=True)
        labels = Labels([states[each] for each in used.tolist()], "state")
        if clocked and not horizon and len(rows) and (timed := TimedStates.of(labels)):
            return cls(rows, timed.names, timed.state, timed.step)
        return cls(rows, labels, label, step if horizon else None)

    @cached_property
    def _parts(self) -> dict[str, np.ndarray]:
        return state_parts(self.labels) if len(self.labels) else {}

    @property
    def by_name(self) -> bool:
        """Whether the states have no parts, so that only their names tell them apart."""
        return not self._parts

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self._parts) or ("state",)

    @cached_property
    def columns(self) -> list[np.ndarray]:
        """(n,) for each part, as numbers or else as text, and last the step where time matters."""
        own: list[Any] = [*self._parts.values()] or [
            np.array([str(plain(each)) for each in self.labels], object)
        ]
        own = [
            each.astype(float) if each.dtype.kind in "biuf" else np.array(list(map(str, each)), object)
            for each in own
        ]
        return [each[self.label] for each in own] + ([] if self.step is None else [self.step.astype(float)])
