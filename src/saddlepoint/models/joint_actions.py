"""Two players' actions as one joint action, and each player's own share of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlepoint.models.arrays import Floats, Indices, frozen, offsets, owners
from saddlepoint.models.errors import InputError, quoted
from saddlepoint.models.labels import Labels
from saddlepoint.models.limits import within_limit
from saddlepoint.models.pairs import Pairs
from saddlepoint.models.rows import Rows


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
    row, column = np.divmod(pairs.action, np.int32(len(actions.players[1])))
    begins, sizes = pairs.first_pair[:-1], np.diff(pairs.first_pair)
    opens_row = np.append(True, row[1:] != row[:-1])
    opens_row[begins] = True
    rows_before = offsets(opens_row)
    first_row = rows_before[pairs.first_pair]
    # The first row of a state's matrix says which columns there are; every other must repeat it.
    widths = np.flatnonzero(np.append(opens_row, True))[first_row[:-1] + 1] - begins
    position = np.arange(len(row), dtype=np.int32) - np.repeat(begins, sizes)
    across = position % np.repeat(widths.astype(np.int32), sizes)
    wrong = (column != column[np.repeat(begins, sizes) + across]) | (opens_row != (across == 0))
    wrong[begins] |= sizes % widths != 0
    if wrong.any():
        raise _missing(int(pairs.state[np.argmax(wrong)]), rows, states, actions)
    first_column = offsets(widths)
    by_row = first_row, row[opens_row], rows_before[1:] - 1
    by_column = first_column, column[position == across], np.repeat(first_column[:-1], sizes) + across
    first, second = (
        Choices(frozen(edges), frozen(action), frozen(of_pair), len(labels))
        for (edges, action, of_pair), labels in zip((by_row, by_column), actions.players, strict=True)
    )
    return first, second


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
