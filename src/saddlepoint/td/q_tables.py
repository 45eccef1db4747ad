"""What Q-learning, minimax-Q or Nash-Q has learned: enough to read its Q-values, and to go on."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.state_action_index import StateActionIndex


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QTables:
    """Every array has a row for each player. Minimax-Q keeps only the first player's Q-values."""

    index: StateActionIndex
    method: str
    discount: float
    steps: int
    q: Floats  # (2, L) by pair; in Q-learning by the player's own choice, and the rest is 0
    visits: NDArray[np.int64]  # (2, L) the updates of each Q-value
    values: Floats  # (2, S)
    strategies: Floats  # (2, C) by choice; the shorter row is padded
    stage_games: dict[str, int] = field(default_factory=dict)  # Nash-Q: how many of each kind it solved

    # Only `learn` sets these.
    goal: Goal | None = None  # what the rewards were made from
    extremes: Floats | None = None  # (2, J) the least and the most that a step has paid, and 0
    checks: int = 0  # policies checked so far, each of which has used up a part of the risk
    open_check: object = None  # what `learn` needs to go on with an undecided check

    def __post_init__(self) -> None:
        index = self.index
        if not (
            self.q.shape == self.visits.shape == (2, index.n_pairs)
            and self.values.shape == (2, len(index.states))
            and self.strategies.shape == (2, max(map(len, index.offered)))
            and all(np.isfinite(each).all() for each in (self.q, self.values, self.strategies))
            and np.all(self.visits >= 0)
            and min(self.steps, self.checks) >= 0
        ):
            raise ValueError("the Q-tables do not fit their states and actions")

    @property
    def q_values(self) -> tuple[Floats, Floats]:
        """For each player (S, A1, A2), or in Q-learning (S, A_i). NaN where an action is not on offer."""
        index = self.index
        if self.method == "q-learning":
            return index.table(0, self.q[0], np.nan), index.table(1, self.q[1], np.nan)
        table = np.full((2, len(index.states), *map(len, index.actions)), np.nan)
        table[:, *index.pairs()] = self.q
        return table[0], 0.0 - table[0] if self.method == "minimax-q" else table[1]

    def __repr__(self) -> str:
        return f"QTables({self.method}, {len(self.index.states):,} states, {self.steps:,} steps)"
