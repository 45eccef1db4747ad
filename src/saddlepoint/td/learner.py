"""A temporal-difference learner: its settings, and tables that grow as states are met."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from saddlepoint.games.matrix.selection import KINDS, Scratch
from saddlepoint.games.matrix.sparing import sparing_space
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.problems.errors import InputError, finite_number, number_between, unknown
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.td.q_tables import QTables
from saddlepoint.td.rules import COLUMNS, PAIRS, ROWS, MinimaxQ, NashQ, QLearning, Rule, Tables

METHODS = ("q-learning", "minimax-q", "nash-q")
DEFAULT_EXPLORATION = 0.5


class StepSize(NamedTuple):
    """The n-th update of a Q-value has the step size `initial / (1 + n / delay) ** power`.

    The Robbins-Monro conditions hold for a power above 1/2, up to 1.
    """

    initial: float
    delay: float
    power: float

    @classmethod
    def parse(cls, given: Any, discount: float) -> "StepSize":
        """From a constant, or from a dict of the fields that differ from the default."""
        # With a delay of 1, as in 1 / n, the first guess fades only like n ** (discount - 1).
        default = cls(1.0, 2 / (1 - discount) if discount < 1 else 200.0, 1.0)
        if given is None:
            return default
        fields = given if isinstance(given, Mapping) else {"initial": given, "power": 0}
        if stray := fields.keys() - set(cls._fields):
            raise unknown("part of step_size called", stray.pop(), cls._fields)
        size = default._replace(**{name: finite_number(fields[name], "step_size") for name in fields})
        if not (0 < size.initial <= 1 and size.delay > 0 and 0 <= size.power <= 1):
            raise InputError(
                f"step_size needs an initial size above 0 and at most 1, a delay above 0 and a power from "
                f"0 to 1, not {given}."
            )
        return size


class Learner:
    """Q-values start at 0, and strategies uniform. `players` is 1 for an agent who is alone."""

    def __init__(
        self, method: str, players: int, discount: float, step_size: Any = None, exploration: Any = None
    ) -> None:
        self.method, self.players, self.discount, self.steps = method, players, discount, 0
        share = (
            DEFAULT_EXPLORATION if exploration is None else number_between(exploration, "exploration", 0, 1)
        )
        settings = (float(discount), share, *StepSize.parse(step_size, discount))
        self.tables = Tables(
            np.zeros((1, 3), np.int64),
            np.zeros((2, 0)),
            np.zeros((2, 0), np.int64),
            np.zeros((2, 0)),
            np.zeros((2, 0)),
            settings,
        )
        self.n_states, self._largest, self._kinds = 0, (1, 1), np.zeros(len(KINDS), np.int64)
        self.rule = self._rule(*self._largest)

    @property
    def episode_limit(self) -> int:
        """After so many steps an episode begins again, so that early states are not left behind for good."""
        return max(100, math.ceil(10 / (1 - self.discount))) if self.discount < 1 else 10_000

    def add_states(self, sizes: Any) -> None:
        """Make room for more states, with (k, 2) actions on offer to each player."""
        if not len(sizes):
            return
        sizes, known, tables = np.asarray(sizes, np.int64), self.n_states, self.tables
        begin = tables.first[known]
        added = begin + np.column_stack([sizes, sizes.prod(axis=1)]).cumsum(axis=0)
        end, self.n_states = added[-1], known + len(sizes)
        self.tables = tables = tables._replace(
            first=_with_room(tables.first, self.n_states + 1, 0),
            q=_with_room(tables.q, end[PAIRS], 1),
            visits=_with_room(tables.visits, end[PAIRS], 1),
            values=_with_room(tables.values, self.n_states, 1),
            strategies=_with_room(tables.strategies, max(end[ROWS], end[COLUMNS]), 1),
        )
        tables.first[known + 1 : self.n_states + 1] = added
        for player, counts in enumerate(sizes.T):
            tables.strategies[player, begin[player] : end[player]] = np.repeat(1 / counts, counts)
        m, n = np.maximum(self._largest, sizes.max(axis=0)).tolist()
        if (m, n) != self._largest:
            self._largest, self.rule = (m, n), self._rule(m, n)

    def _rule(self, m: int, n: int) -> Rule:
        if self.method == "q-learning":
            return QLearning(self.players)
        return (
            MinimaxQ(workspace(m, n), sparing_space(m, n))
            if self.method == "minimax-q"
            else NashQ(Scratch.sized(m, n), sparing_space(m, n), self._kinds)
        )

    def begin(self, index: StateActionIndex, saved: QTables | None) -> None:
        """Take in the first states, and whatever an earlier run has learned about them."""
        self.add_states(index.sizes)
        if saved is None:
            return
        if not saved.index.same_as(index):
            raise InputError(
                "resume has other states or actions than this source. Leave it out to start afresh."
            )
        for name in ("q", "visits", "values", "strategies"):
            getattr(self.tables, name)[:] = getattr(saved, name)
        self._kinds[:] = [saved.stage_games.get(kind, 0) for kind in KINDS]
        self.steps = saved.steps

    def saved(self, index: StateActionIndex) -> QTables:
        """A copy of what was learned, where `index` names the states and actions."""
        self.add_states(index.sizes[self.n_states :])
        tables, (rows, columns, pairs) = self.tables, self.tables.first[self.n_states]
        return QTables(
            index=index,
            method=self.method,
            discount=self.discount,
            steps=self.steps,
            q=tables.q[:, :pairs].copy(),
            visits=tables.visits[:, :pairs].copy(),
            values=tables.values[:, : self.n_states].copy(),
            strategies=tables.strategies[:, : max(rows, columns)].copy(),
            stage_games=dict(zip(KINDS, self._kinds.tolist(), strict=True))
            if self.method == "nash-q"
            else {},
        )


def _with_room(array: np.ndarray, size: int, axis: int) -> np.ndarray:
    """`array`, padded with zeros to at least `size` along `axis`. Doubling keeps the copying linear."""
    held = array.shape[axis]
    if size <= held:
        return array
    return np.pad(array, [(0, max(size - held, held) * (each == axis)) for each in range(2)])
