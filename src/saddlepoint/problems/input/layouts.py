"""Turns the array layouts that users bring into `UncheckedPairs`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Indices, as_floats, as_indices, offsets, owners
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.rows import UncheckedPairs
from saddlepoint.problems.limits import LIMITS, within_limit


def named_rewards(rewards: Any) -> dict[str, Floats]:
    """Reward arrays by objective. A lone array is named "reward"."""
    named = rewards if isinstance(rewards, Mapping) else {"reward": rewards}
    if not named:
        raise InputError("rewards is empty: give at least one objective.")
    for name in named:
        if not isinstance(name, str) or not name:
            raise InputError(f"An objective's name must be text, not {name!r}.")
    return {name: as_floats(array, f"The rewards {quoted(name)}") for name, array in named.items()}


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
    named = named_rewards(rewards)
    by_outcome = any(array.ndim == 3 for array in named.values())
    offered = np.ones((n_states, n_actions), dtype=np.bool_)
    if available is not None:
        marks = as_floats(available, "available")
        if marks.shape != offered.shape:
            raise InputError(f"available has shape {marks.shape}, not (S, A) = {offered.shape}.")
        offered = marks != 0
    offered = offered[state, action]
    for name, array in named.items():
        if array.shape == full_shape:
            offered &= ~np.isneginf(array).all(axis=2).ravel()
            table = array.reshape(matrix.shape)
            # A NaN spoils its whole pair, so that it is refused with the pair's name unless that is terminal.
            named[name] = np.where(np.isnan(table).any(axis=1)[pair], np.nan, table[pair, matrix.indices])
            continue
        if array.shape == (n_states, n_actions):
            by_pair = array[state, action]
        elif array.shape == (n_states,) and layout == "ASS":
            by_pair = array[state]
        else:
            raise InputError(
                f"The rewards {quoted(name)} have shape {array.shape}, "
                f"not (S, A) = {(n_states, n_actions)} or {full_shape} like the transitions."
            )
        offered &= ~np.isneginf(by_pair)
        named[name] = by_pair[pair] if by_outcome else by_pair
    if not offered.all():
        kept = offered[pair] if by_outcome else offered
        named = {name: array[kept] for name, array in named.items()}
        matrix, state, action = matrix[offered], state[offered], action[offered]
    return UncheckedPairs(state, action, *_compressed(matrix), named, by_outcome), n_states, n_actions


def _stacked(transitions: Any, layout: str) -> tuple[Any, int, int]:
    """The transitions as one sparse matrix with a row for each pair."""
    from scipy import sparse

    if sparse.issparse(transitions):
        raise InputError("For sparse transitions, use MDP.from_pairs(states, actions, transitions, rewards).")
    if layout == "ASS" and hasattr(transitions, "__len__") and any(map(sparse.issparse, transitions)):
        shapes = {np.shape(each) for each in transitions}
        size = np.shape(transitions[0])[0]
        if shapes != {(size, size)}:
            raise InputError(f"Each action's transitions must have one shape (S, S), not {sorted(shapes)}.")
        return sparse.vstack([sparse.csr_array(each) for each in transitions], "csr"), size, len(transitions)
    array = as_floats(transitions, "transitions")
    if array.ndim != 3 or array.shape[layout == "ASS"] != array.shape[2] or not array.size:
        other = array.ndim == 3 and layout == "SAS" and array.shape[1] == array.shape[2] > 0
        hint = ' For (A, S, S), pass layout="ASS".' if other else ""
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
        transitions = as_floats(transitions, "transitions")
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
    if np.any(np.diff(state[begins].astype(np.int64) << 32 | action[begins]) < 0):
        order = np.argsort(state.astype(np.int64) << 32 | action, kind="stable")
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
