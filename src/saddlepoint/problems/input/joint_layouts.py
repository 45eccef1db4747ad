"""Turns the arrays of a Markov game into those of one player who picks both actions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, as_floats, as_indices
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.layouts import as_mask, dense_floats, dense_rows, named_rewards
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.joint_actions import JointActions
from saddlepoint.problems.limits import LIMITS


def player_rewards(rewards: Any, dimensions: int) -> dict[str, Floats]:
    """One array for a zero-sum game, two, or a dict's objectives. Each has at least `dimensions`."""
    by_objective = isinstance(rewards, Mapping)
    if isinstance(rewards, tuple | list) and rewards:
        if as_floats(rewards[0], "rewards").ndim >= dimensions:
            rewards = {f"player {number}": each for number, each in enumerate(rewards, 1)}
    elif isinstance(rewards, np.ndarray) and dimensions == 1 and rewards.ndim == 2 and len(rewards) == 2:
        return player_rewards(tuple(rewards), dimensions)
    named = named_rewards(rewards)
    if len(named) > 2 and not by_objective:
        raise InputError(
            f"There are {len(named):,} sets of rewards, but a game has two players: "
            "give one set for a zero-sum game, or one for each player."
        )
    for name, array in named.items():
        # In an MDP this withholds an action. Here it could be either player's.
        if np.isneginf(array).any():
            where = tuple(np.argwhere(np.isneginf(array))[0].tolist())
            raise InputError(
                f"The reward {quoted(name)} is -inf at index {where}. "
                "To withhold an action, leave out its rows or mark it in `available`."
            )
    return named


def joint_numbers(actions_1: Any, actions_2: Any, names: Any) -> tuple[Indices, JointActions]:
    """The joint action of each entry, and the labels of all that are named or used."""
    row = as_indices(actions_1, "actions_1", LIMITS["actions"])
    column = as_indices(actions_2, "actions_2", LIMITS["actions"])
    if len(row) != len(column):
        raise InputError(f"actions_1 has {len(row):,} entries, but actions_2 has {len(column):,}.")
    sizes = [int(each.max(initial=0)) + 1 for each in (row, column)]
    actions = JointActions.checked_pair(names, sizes, more=True)
    return row * np.int32(len(actions.players[1])) + column, actions


def dense_joint_rows(
    transitions: Any, rewards: Any, available: Any
) -> tuple[UncheckedPairs, tuple[int, ...]]:
    """Rows, and (S, A1, A2), from transitions (S, A1, A2, S)."""
    if hasattr(transitions, "tocsr"):
        raise InputError("For sparse transitions, use MarkovGame.from_pairs.")
    array = dense_floats(transitions, "transitions")
    if array.ndim != 4 or array.shape[0] != array.shape[3] or not array.size:
        hint = " A game has two players." if array.ndim > 4 else ""
        raise InputError(f"transitions has shape {array.shape}, not (S, A1, A2, S).{hint}")
    shape, n_states = array.shape[:3], len(array)
    flat = {}
    for name, paid in player_rewards(_unstacked(rewards, array.shape), 3).items():
        if paid.shape not in (shape, array.shape):
            raise InputError(
                f"The rewards {quoted(name)} have shape {paid.shape}, not (S, A1, A2) = {shape} "
                f"or {array.shape} like the transitions."
            )
        if paid.ndim == 4 and np.isnan(paid).any():
            where = tuple(np.argwhere(np.isnan(paid))[0].tolist())
            raise InputError(f"The reward {quoted(name)} is NaN at index {where}.")
        flat[name] = paid.reshape(n_states, -1, *paid.shape[3:])
    offered = None if available is None else _offered(available, shape)
    rows, *_ = dense_rows(array.reshape(n_states, -1, n_states), flat, "SAS", offered)
    return replace(rows, layout=None), shape


def _unstacked(rewards: Any, full_shape: tuple[int, ...]) -> Any:
    """Rewards as a tuple, if they are stacked by player."""
    if isinstance(rewards, tuple | Mapping):
        return rewards
    array = dense_floats(rewards, "rewards")
    stacked = array.shape[1:] in (full_shape[:3], full_shape)
    if stacked and array.shape == full_shape and len(array) == 2 and not isinstance(rewards, list):
        raise InputError(
            f"Rewards of shape {array.shape} could be by player or by next state. "
            "Pass a tuple with an array for each player."
        )
    return tuple(array) if stacked and (len(array) == 2 or array.shape != full_shape) else array


def _offered(available: Any, shape: tuple[int, ...]) -> np.ndarray:
    """(S, A1 * A2) from a mask for each player."""
    expected = [(shape[0], size) for size in shape[1:]]
    masks = [as_mask(each) for each in available] if np.iterable(available) else []
    if [mask.shape for mask in masks] != expected:
        raise InputError(f"available must be a pair of masks, of shapes {expected[0]} and {expected[1]}.")
    return (masks[0][:, :, None] & masks[1][:, None, :]).reshape(shape[0], -1)
