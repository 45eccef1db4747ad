"""Splits a game's joint actions into each player's choices, and checks that none is missing."""

import numpy as np

from saddlepoint.problems.arrays import Indices, frozen
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.joint_actions import JointActions, PlayerChoices
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.pairs import Pairs
from saddlepoint.runtime.compiling import kernel


def split_choices(
    pairs: Pairs, rows: UncheckedPairs, states: Labels, actions: JointActions
) -> tuple[PlayerChoices, PlayerChoices]:
    """Each player's choices, or an `InputError` if a state lacks a combination of them."""
    first = np.zeros((2, pairs.n_states + 1), np.int32)
    action, of_pair = np.empty((2, 2, len(pairs.action)), np.int32)
    state = _split(pairs.first_pair, pairs.action, len(actions.players[1]), first, action, of_pair)
    if state >= 0:
        raise _missing(state, rows, states, actions)
    one, other = (
        PlayerChoices(frozen(edges), frozen(taken[: edges[-1]]), frozen(chosen), len(labels))
        for edges, taken, chosen, labels in zip(first, action, of_pair, actions.players, strict=True)
    )
    return one, other


@kernel
def _split(
    first_pair: Indices, joint: Indices, width: int, first: Indices, action: Indices, of_pair: Indices
) -> int:
    """Fill in both players' `PlayerChoices`. Returns a state whose pairs are not a full matrix, or -1."""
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


def _missing(state: int, rows: UncheckedPairs, states: Labels, actions: JointActions) -> InputError:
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
