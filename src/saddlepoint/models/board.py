"""The states that a learner knows of, and the actions that each offers to each player."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlepoint.models.arrays import Floats, Indices, offsets, owners
from saddlepoint.models.labels import Labels
from saddlepoint.models.markov_game import MarkovGame
from saddlepoint.models.mdp import MDP

NOBODY = Labels(range(1), "action")  # the second player's actions, where an agent is alone


@dataclass(frozen=True, eq=False, repr=False)
class Board:
    """A state with m and n actions on offer has m * n pairs, row by row. Pairs are numbered by state."""

    states: Labels
    actions: tuple[Labels, Labels]
    sizes: Indices  # (S, 2) m and n
    offered: tuple[Indices, Indices]  # for each player, the actions of one state after another

    def __post_init__(self) -> None:
        # Kernels trust a board, which may come from a file.
        sound = self.sizes.shape == (len(self.states), 2) and np.all(self.sizes > 0)
        if not sound or any(
            offered.shape != (count,) or np.any((offered < 0) | (offered >= len(actions)))
            for offered, actions, count in zip(
                self.offered, self.actions, self.sizes.sum(axis=0), strict=True
            )
        ):
            raise ValueError("the actions on offer do not fit the states")

    @classmethod
    def of(cls, problem: MDP | MarkovGame) -> "Board":
        if isinstance(problem, MarkovGame):
            rows, columns = problem.choices
            sizes = np.column_stack([np.diff(rows.first), np.diff(columns.first)])
            return cls(problem.states, problem.actions, sizes, (rows.action, columns.action))
        ones = np.ones(len(problem.states), np.int32)
        sizes = np.column_stack([np.diff(problem.pairs.first_pair), ones])
        return cls(problem.states, (problem.actions, NOBODY), sizes, (problem.pairs.action, 0 * ones))

    @cached_property
    def first_pair(self) -> Indices:
        return offsets(self.sizes.prod(axis=1))

    @property
    def n_pairs(self) -> int:
        return int(self.first_pair[-1])

    def first_choice(self, player: int) -> Indices:
        """(S + 1,) where each state's actions begin in `offered`."""
        return offsets(self.sizes[:, player])

    def pairs(self) -> tuple[Indices, Indices, Indices]:
        """(L,) the state of each pair, and each player's action."""
        state = owners(self.first_pair)
        places = np.divmod(np.arange(self.n_pairs) - self.first_pair[state], self.sizes[state, 1])
        first, second = (self.offered[k][self.first_choice(k)[state] + places[k]] for k in range(2))
        return state, first, second

    def table(self, player: int, by_choice: Floats, elsewhere: float = 0.0) -> Floats:
        """(S, A) from a number for each action that a player is offered."""
        table = np.full((len(self.states), len(self.actions[player])), elsewhere)
        offered = self.offered[player]
        table[owners(self.first_choice(player)), offered] = by_choice[: len(offered)]
        return table

    def same_as(self, other: "Board") -> bool:
        return (
            (self.states, self.actions) == (other.states, other.actions)
            and np.array_equal(self.sizes, other.sizes)
            and all(map(np.array_equal, self.offered, other.offered))
        )
