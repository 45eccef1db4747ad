"""Turns the array layouts that users bring into `UncheckedPairs`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import (
    Floats,
    Indices,
    Mask,
    as_floats,
    as_indices,
    offsets,
    owners,
    pair_keys,
)
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.limits import LIMITS, within_limit


def named_rewards(rewards: Any, keep: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """Reward arrays by objective, as floats but for those to `keep`. A lone array is named "reward"."""
    named = rewards if isinstance(rewards, Mapping) else {"reward": rewards}
    if not named:
        raise InputError("rewards is empty: give at least one objective.")
    for name in named:
        if not isinstance(name, str) or not name:
            raise InputError(f"An objective's name must be text, not {name!r}.")
    return {
        name: array if keep and keep(array) else dense_floats(array, f"The rewards {quoted(name)}")
        for name, array in named.items()
    }


def dense_floats(values: Any, what: str) -> Floats:
    """Like `as_floats`, also for a sparse matrix, and for pymdptoolbox's array of arrays."""
    if np.ma.is_masked(values):
        raise InputError(f"{what} have masked entries. Fill them in, and withhold actions with `available`.")
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1:
        values = list(values)
    return as_floats(values.toarray() if hasattr(values, "toarray") else values, what)


def as_mask(marks: Any) -> Mask:
    """`available` as true and false. Other numbers may be a list of actions."""
    array = dense_floats(marks, "available")
    if (other := (array != 0) & (array != 1)).any():
        raise InputError(f"available must be a mask of true and false, but holds {array[other][0]:g}.")
    return array == 1


def dense_rows(
    transitions: Any, rewards: Any, layout: str, available: Any
) -> tuple[UncheckedPairs, int, int]:
    """Rows, and the numbers of states and actions, from transitions (S, A, S) or (A, S, S)."""
    if layout not in ("SAS", "ASS"):
        raise unknown("layout", layout, ("SAS", "ASS"))
    matrix, n_states, n_actions = _stacked(transitions, layout)
    pair = owners(matrix.indptr)
    order = np.arange(n_states * n_actions, dtype=np.int32)
    state, action = np.divmod(order, n_actions) if layout == "SAS" else np.divmod(order, n_states)[::-1]
    full_shape = (n_states, n_actions, n_states) if layout == "SAS" else (n_actions, n_states, n_states)
    named = named_rewards(rewards, _lists_sparse)
    by_outcome = any(_lists_sparse(array) or array.ndim == 3 for array in named.values())
    offered = np.ones((n_states, n_actions), dtype=np.bool_) if available is None else as_mask(available)
    if offered.shape != (n_states, n_actions):
        raise InputError(f"available has shape {offered.shape}, not (S, A) = {(n_states, n_actions)}.")
    offered = offered[state, action]
    for name, array in named.items():
        if _lists_sparse(array):
            table = _by_action(array, layout, f"rewards {quoted(name)}")
            if table.shape != matrix.shape:
                raise InputError(
                    f"The rewards {quoted(name)} must be {n_actions:,} matrices of shape {full_shape[1:]}."
                )
            named[name] = np.asarray(table[pair, matrix.indices], dtype=np.float64)
            continue
        if array.shape == full_shape:
            offered &= ~np.isneginf(array).all(axis=2).ravel()
            table = array.reshape(matrix.shape)
            # A NaN spoils its whole pair, so that it is refused with the pair's name unless that is terminal.
            named[name] = np.where(np.isnan(table).any(axis=1)[pair], np.nan, table[pair, matrix.indices])
            continue
        if array.shape == (n_states, n_actions):
            by_pair = array[state, action]
        elif array.shape == (n_states,):
            by_pair = array[state]
        else:
            raise InputError(
                f"The rewards {quoted(name)} have shape {array.shape}, "
                f"not (S, A) = {(n_states, n_actions)}, (S,) or {full_shape} like the transitions."
            )
        offered &= ~np.isneginf(by_pair)
        named[name] = by_pair[pair] if by_outcome else by_pair
    if not offered.all():
        kept = offered[pair] if by_outcome else offered
        named = {name: array[kept] for name, array in named.items()}
        matrix, state, action = matrix[offered], state[offered], action[offered]
    rows = UncheckedPairs(state, action, *_compressed(matrix), named, by_outcome, layout=layout)
    return rows, n_states, n_actions


def _lists_sparse(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return listed and np.iterable(values) and any(hasattr(each, "tocsr") for each in values)


def _by_action(matrices: Any, layout: str, what: str) -> Any:
    """One sparse matrix (A * S, S) from an (S, S) for each action."""
    from scipy import sparse

    if layout != "ASS":
        raise InputError(f'For {what} as a sparse matrix (S, S) for each action, pass layout="ASS".')
    shapes = {np.shape(each) for each in matrices}
    if len(shapes) > 1 or len(shape := min(shapes)) != 2 or shape[0] != shape[1]:
        raise InputError(f"Each action's {what} must have one shape (S, S), not {sorted(shapes)}.")
    return sparse.vstack([sparse.csr_array(each) for each in matrices], "csr")


def _stacked(transitions: Any, layout: str) -> tuple[Any, int, int]:
    """The transitions as one sparse matrix with a row for each pair."""
    from scipy import sparse

    if sparse.issparse(transitions):
        raise InputError("For sparse transitions, use MDP.from_pairs(states, actions, transitions, rewards).")
    if _lists_sparse(transitions):
        matrix = _by_action(transitions, layout, "transitions")
        return matrix, matrix.shape[1], len(transitions)
    array = dense_floats(transitions, "transitions")
    if array.ndim != 3 or array.shape[layout == "ASS"] != array.shape[2] or not array.size:
        other = array.ndim == 3 and layout == "SAS" and array.shape[1] == array.shape[2] > 0
        hint = ' For (A, S, S), pass layout="ASS".' if other else ""
        if array.ndim == 3 and array.shape[0] == array.shape[1] != array.shape[2]:
            hint = " For (S, S, A), as in MATLAB, pass transitions.transpose(0, 2, 1)."
        if array.ndim == 4:
            hint = " For a first axis of steps, give the horizon."
        raise InputError(f"transitions has shape {array.shape}, not ({', '.join(layout)}).{hint}")
    n_states = array.shape[2]
    return _without_zeros(array.reshape(-1, n_states)), n_states, array.shape[layout == "SAS"]


def _without_zeros(array: Floats) -> Any:
    """A two-dimensional array as a sparse one, in a fraction of the time SciPy takes by way of COO."""
    from scipy import sparse

    stored = array != 0
    counts = np.count_nonzero(stored, axis=1)
    within_limit("transitions", int(counts.sum()))
    columns = np.broadcast_to(np.arange(array.shape[1], dtype=np.int32), array.shape)[stored]
    return sparse.csr_array((array[stored], columns, offsets(counts)), shape=array.shape)


def _compressed(matrix: Any) -> tuple[Indices, Indices, Floats]:
    within_limit("transitions", matrix.nnz)
    return (
        np.ascontiguousarray(matrix.indptr, dtype=np.int32),
        np.ascontiguousarray(matrix.indices[: matrix.nnz], dtype=np.int32),
        as_floats(matrix.data[: matrix.nnz], "transitions"),
    )


def pair_rows(states: Any, actions: Any, transitions: Any, rewards: Any) -> tuple[UncheckedPairs, int]:
    """Rows, and the number of states, from one row of transitions (L, S) for each available pair."""
    from scipy import sparse

    if not sparse.issparse(transitions):
        transitions = dense_floats(transitions, "transitions")
    if transitions.ndim != 2 or 0 in transitions.shape:
        raise InputError(f"transitions has shape {transitions.shape}, not (L, S): a row for each pair.")
    n_pairs, n_states = transitions.shape
    within_limit("states", n_states)
    matrix = transitions.tocsr() if sparse.issparse(transitions) else _without_zeros(transitions)
    state, action = as_indices(states, "states", n_states), as_indices(actions, "actions", LIMITS["actions"])
    named = named_rewards(rewards)
    _one_for_each(n_pairs, "row of transitions", {"states": state, "actions": action}, named)
    if any(array.min() == -np.inf for array in named.values()):
        offered = ~np.isneginf(list(named.values())).any(axis=0)
        named = {name: array[offered] for name, array in named.items()}
        matrix, state, action = matrix[offered], state[offered], action[offered]
    return UncheckedPairs(state, action, *_compressed(matrix), named), n_states


def outcome_rows(
    states: Any,
    actions: Any,
    next_states: Any,
    probabilities: Any,
    rewards: Any,
    place: Callable[[np.ndarray], str] | None = None,
) -> UncheckedPairs:
    """Rows from one entry for each outcome, in any order. `place` says where entries, by position, stand."""
    state = as_indices(states, "states", LIMITS["states"], copy=False)
    action = as_indices(actions, "actions", LIMITS["actions"], copy=False)
    successor = as_indices(next_states, "next_states", LIMITS["states"], copy=False)
    probability, named = as_floats(probabilities, "probabilities"), named_rewards(rewards)
    arrays: dict[str, np.ndarray] = {
        "actions": action,
        "next_states": successor,
        "probabilities": probability,
    }
    _one_for_each(len(state), "outcome", arrays, named)
    within_limit("transitions", len(state))
    order, begins = None, _runs(state, action)
    if np.any(np.diff(pair_keys(state[begins], action[begins])) < 0):
        order = np.argsort(pair_keys(state, action), kind="stable")
        state, action, successor = state[order], action[order], successor[order]
        probability = probability[order]
        named = {name: array[order] for name, array in named.items()}
        begins = _runs(state, action)
    first_outcome = np.append(begins, len(state)).astype(np.int32)

    def place_of_row(row: int, outcome: int | None) -> str:
        assert place is not None
        entries = np.arange(*first_outcome[row : row + 2]) if outcome is None else np.array([outcome])
        return place(entries if order is None else order[entries])

    locate = place_of_row if place else None
    return UncheckedPairs(
        state[begins], action[begins], first_outcome, successor, probability, named, True, locate
    )


def _runs(state: Indices, action: Indices) -> np.ndarray:
    """Where each run of entries with one state and action begins."""
    return np.flatnonzero(np.append(len(state) > 0, (state[1:] != state[:-1]) | (action[1:] != action[:-1])))


def _one_for_each(
    count: int, what: str, arrays: Mapping[str, np.ndarray], rewards: dict[str, Floats]
) -> None:
    described = {**arrays, **{f"The reward {quoted(name)}": array for name, array in rewards.items()}}
    for name, array in described.items():
        if array.shape != (count,):
            raise InputError(f"{name} has shape {array.shape}, not ({count},): one entry for each {what}.")
