"""Two players' actions as one joint action, and each player's own share of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.models.arrays import Floats, Indices, frozen, owners
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.labels import Labels
from saddlepoint.models.limits import within_limit
from saddlepoint.models.pairs import Pairs
from saddlepoint.models.rows import Rows
from saddlepoint.runtime.compiling import kernel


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
class Choices:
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


def split_choices(pairs: Pairs, rows: Rows, states: Labels, actions: JointActions) -> tuple[Choices, Choices]:
    """Each player's choices, or an `InputError` if a state lacks a combination of them."""
    first = np.zeros((2, pairs.n_states + 1), np.int32)
    action, of_pair = np.empty((2, 2, len(pairs.action)), np.int32)
    state = _split(pairs.first_pair, pairs.action, len(actions.players[1]), first, action, of_pair)
    if state >= 0:
        raise _missing(state, rows, states, actions)
    one, other = (
        Choices(frozen(edges), frozen(taken[: edges[-1]]), frozen(chosen), len(labels))
        for edges, taken, chosen, labels in zip(first, action, of_pair, actions.players, strict=True)
    )
    return one, other


@kernel
def _split(
    first_pair: Indices, joint: Indices, width: int, first: Indices, action: Indices, of_pair: Indices
) -> int:
    """Fill in both players' `Choices`. Returns a state whose pairs are not a full matrix, or -1."""
    row = column = 0
    for state in range(len(first_pair) - 1):
        pair, end, left = first_pair[state], first_pair[state + 1], column
        # The first row says which columns there are; every other must repeat it.
        base = joint[pair] // width * width
        while pair + column - left < end and joint[pair + column - left] < base + width:
            action[1, column] = joint[pair + column - left] - base
            column += 1
        while pair < end:
            action[0, row] = joint[pair] // width
            base = action[0, row] * width
            if pair > first_pair[state] and action[0, row] == action[0, row - 1]:
                return state
            for choice in range(left, column):
                if pair == end or joint[pair] != base + action[1, choice]:
                    return state
                of_pair[0, pair], of_pair[1, pair] = row, choice
                pair += 1
            row += 1
        first[0, state + 1], first[1, state + 1] = row, column
    return -1


def _missing(state: int, rows: Rows, states: Labels, actions: JointActions) -> InputError:
    listed = np.flatnonzero(rows.state == state)
    width = len(actions.players[1])
    row, column = np.divmod(rows.action[listed], width)
    absent = np.setdiff1d(np.unique(row)[:, None] * width + np.unique(column), rows.action[listed])[0]
    first, second = map(quoted, actions[absent])
    opening = f"{rows.place(int(listed[0]), None)}: state" if rows.place else "State"
    return InputError(
        f"{opening} {quoted(states[state])} offers {first} to player 1 and {second} to player 2, "
        "but does not say what happens when they meet. Give every combination of a state's actions."
    )
