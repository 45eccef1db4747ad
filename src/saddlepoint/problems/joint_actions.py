"""Two players' actions as one joint action, and each player's own share of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, frozen, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit


class JointActions(Labels):
    """The label of joint action `action_1 * A2 + action_2` is the pair of the players' labels."""

    def __init__(self, first: Labels, second: Labels) -> None:
        within_limit("actions", len(first) * len(second), "Both players' actions, combined")
        super().__init__(range(len(first) * len(second)), "joint action")
        self.players = first, second

    @classmethod
    def checked_pair(cls, names: Any, sizes: Sequence[int], more: bool = False) -> "JointActions":
        """From a user's names for `sizes` actions of each player, or with `more`, at least so many."""
        names = (None, None) if names is None else names
        if not isinstance(names, Sequence) or len(names) != 2 or any(isinstance(n, str) for n in names):
            raise InputError("action_names must be a pair: a list of names for each player.")
        players = []
        for given, size in zip(names, sizes, strict=True):
            listed = None if given is None else list(given)
            players.append(Labels.checked(listed, max(size, len(listed or ())) if more else size, "action"))
        return cls(*players)

    def __getitem__(self, position: Any) -> Any:
        row, column = divmod(int(position), len(self.players[1]))
        return self.players[0][row], self.players[1][column]


@dataclass(frozen=True, eq=False)
class PlayerChoices:
    """One player's C available state-action pairs, in order. A terminal state has a dummy."""

    first: Indices  # (S + 1,) state s has choices first[s] to first[s + 1] - 1
    action: Indices  # (C,)
    of_pair: Indices  # (L,) this player's choice in each of the game's pairs
    n_actions: int

    @cached_property
    def state(self) -> Indices:
        """(C,) the state of each choice."""
        return frozen(owners(self.first))

    def table(self, by_choice: Floats) -> Floats:
        """(S, A) from a number for each choice, with 0 for actions that are not available."""
        table = np.zeros((len(self.first) - 1, self.n_actions))
        table[self.state, self.action] = by_choice
        return table
