"""What the logged behaviour earns, as objectives of their own: "profit - logged profit"."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import is_combination, rows_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.sources.ranges import Ranges


class Comparison:
    """Its objectives are the log's J, then "logged ..." for those `columns` that some text mentions."""

    def __init__(self, ranges: Ranges, texts: Iterable[str]) -> None:
        own = ranges.objectives
        every, self.size = (*own, *(f"logged {name}" for name in own)), len(own)
        # A column that the user has called "logged cost" keeps its meaning.
        texts = [text for text in texts if not is_combination(text, own) and is_combination(text, every)]
        rows = [row for text in texts for row in rows_of(text, every) if row is not None]
        self.columns: list[int] = np.flatnonzero(np.any(rows, axis=0)[len(own) :]).tolist() if rows else []
        self.objectives = (*own, *(every[len(own) + column] for column in self.columns))
        tables: dict[str, Any] = {
            name: self.joined(each, each) for name, each in vars(ranges).items() if name in _TABLES
        }
        self._ranges = replace(ranges, objectives=self.objectives, **tables)

    def joined(self, own: Floats, logged: Floats) -> Floats:
        """By objective, from the policy's (..., J) and the logged behaviour's (..., J)."""
        return np.concatenate([own, logged[..., self.columns]], axis=-1)

    def parted(self, rows: Floats) -> tuple[Floats, Floats]:
        """The weights (..., J) of `rows` on the policy's totals, and on the logged ones."""
        logged = np.zeros((*rows.shape[:-1], self.size))
        logged[..., self.columns] = rows[..., self.size :]
        return rows[..., : self.size], logged

    def linear(self, goal: Goal, criterion: Criterion, near: Floats | None = None) -> LinearGoal:
        linear = self._ranges.linear(goal, criterion, near)
        if linear.has_objective and not linear.direction[: self.size].any():
            raise InputError("No policy changes what was logged. Leave it out of the objective.")
        return linear

    def advice(self, rows: Floats) -> str | None:
        """The range to add, if lower bounds on `rows @ totals` lack one."""
        own = {name: getattr(self._ranges, name)[:, : self.size] for name in _TABLES}
        ranges = replace(self._ranges, objectives=self.objectives[: self.size], **own)
        return ranges.advice(np.vstack(self.parted(rows)))


_TABLES = ("stated", "declared", "totals", "observed")
