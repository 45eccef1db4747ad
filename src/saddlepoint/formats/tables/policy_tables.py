"""A policy from a table, a dict or an array."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from saddlepoint.formats.tables.naming import encode
from saddlepoint.formats.tables.other_columns import first_numbers
from saddlepoint.formats.tables.reading import ROW, Table, open_table
from saddlepoint.formats.tables.state_columns import as_named, policy_states
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Floats, as_floats, as_indices, offsets
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.input.labelled import Axis, aligned
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.labels import Labels, as_label, as_meant, in_numeric_order, name_key
from saddlepoint.problems.limits import LIMITS, within_limit


def read_policy(source: Any) -> TablePolicy:
    """From columns `state` and `action`, with `probability` if it randomises and `step` under a horizon."""
    table = policy_states(open_table(source, ("state", "action", "probability", "step")))
    state, action = table.column("state"), table.column("action")
    if table.find("next_state"):
        raise InputError(f'{table.name} has a column "next_state", so it is a model or a log, not a policy.')
    probability, step = table.find("probability"), table.find("step")
    _refuse_misnamed(
        table, [name for name in table.columns if name not in (state, action, probability, step)]
    )
    frame = table.read([state, action], [name for name in (probability, step) if name])
    if frame.is_empty():
        raise InputError(f"{table.name} has no rows below its header.")

    def place(entries: Any) -> str:
        return table.place(frame[ROW].to_numpy()[entries])

    steps = frame[step].to_numpy() if step else None
    if steps is not None:
        table.require_steps(frame[ROW], steps)
    (states, (state_of,)), (actions, (action_of,)) = (
        in_numeric_order(*encode(frame[c])) for c in (state, action)
    )
    return _from_entries(
        Labels(as_named(as_meant(states)), "state"),
        Labels(as_meant(actions), "action"),
        (state_of, action_of, frame[probability].to_numpy() if probability else np.ones(len(frame))),
        place,
        None if steps is None else steps.astype(np.int64),
    )


def _refuse_misnamed(table: Table, others: Sequence[str]) -> None:
    """Other columns may describe a state or give its value. Refuses those that would change the policy."""
    for name in others:
        if re.match(r"memory[\s_-]of[\s_-]", name, re.IGNORECASE):
            raise InputError(f"{table.name} only lists a policy with memory. To run one, save it as .json.")
        numbers, meant = first_numbers(table, name), None
        if name_key(name) in ("t", "time", "timestep", "stage", "period", "epoch"):
            meant = "step"
        elif re.fullmatch(r"p|pi|pr|(action)?prob.*|chance|share|weight|percent.*|%", name_key(name)):
            meant = "probability"
        if meant and not table.find(meant) and numbers.null_count() < len(numbers):
            raise InputError(
                f'{table.name}: a policy has no column {quoted(name)}. Rename it "{meant}", or delete it.'
            )


def policy_from_dict(choices: Mapping[Any, Any]) -> TablePolicy:
    """From an action, or a dict of probabilities by action, for each state."""
    if not choices:
        raise InputError("The policy is an empty dict.")
    actions: dict[Any, int] = {}
    entries = []
    for position, (state, choice) in enumerate(choices.items()):
        for action, share in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
            number = finite_number(share, f"The probability of {quoted(action)} in state {quoted(state)}")
            entries.append((position, actions.setdefault(as_label(action), len(actions)), number))
    table = np.array(entries).reshape(-1, 3)
    columns = table[:, 0].astype(np.int32), table[:, 1].astype(np.int32), table[:, 2]
    states = Labels.checked(choices, len(choices), "state")
    return _from_entries(states, Labels(actions, "action"), columns, lambda _: "The policy")


def policy_from_array(
    given: Any, states: Labels | None = None, actions: Labels | None = None, terminal: Any = None
) -> TablePolicy:
    """From (S,) actions, or probabilities (S, A) or (T, S, A). Without labels, they are numbered from 0."""
    if hasattr(given, "iloc"):  # A Series, whose index may name the states.
        given = aligned(given, Axis(states)).to_numpy()
    listed = given.tolist() if isinstance(given, np.ndarray) and given.dtype.kind in "UO" else given
    if isinstance(listed, Sequence) and listed and isinstance(listed[0], str):
        return policy_from_dict(dict(zip(_states_for(listed, states), listed, strict=True)))
    array = as_floats(given, "A policy's array")
    if array.ndim not in (1, 2, 3) or not array.size:
        raise InputError(f"The policy has shape {array.shape}, not (S,), (S, A) or (T, S, A).")
    if array.ndim > 1:
        states = states or Labels(range(array.shape[-2]), "state")
        actions = actions or Labels(range(array.shape[-1]), "action")
        return TablePolicy.from_probabilities(array, states, actions, terminal)
    states = _states_for(array, states)
    terminal = np.zeros(len(states), dtype=np.bool_) if terminal is None else terminal
    taken = as_indices(np.where(terminal, 0, array), "policy", len(actions) if actions else LIMITS["actions"])
    actions = actions or Labels(range(taken.max() + 1), "action")
    return TablePolicy(states, actions, offsets(np.ones_like(taken)), taken, np.ones(len(taken)), terminal)


def _states_for(taken: Any, states: Labels | None) -> Labels:
    if states is not None and len(taken) != len(states):
        raise InputError(
            f"The policy has {len(taken):,} actions, not one for each of {len(states):,} states."
        )
    return states or Labels(range(len(taken)), "state")


def _from_entries(
    states: Labels,
    actions: Labels,
    entries: tuple[np.ndarray, np.ndarray, Floats],
    place: Callable[[Any], str],
    step: np.ndarray | None = None,
) -> TablePolicy:
    state, action, probability = entries
    horizon = None if step is None else int(step.max()) + 1
    within_limit("steps in a horizon", horizon or 1)
    n_rows = len(states) * (horizon or 1)
    row = state if step is None else step * len(states) + state
    present, row = np.unique(row, return_inverse=True)
    named, clocked = states, len(present) < n_rows
    if clocked and step is None:
        gap = np.setdiff1d(np.arange(n_rows), present)[0]
        raise InputError(f"{place([])}: state {quoted(states[gap])} has no action.")
    if clocked:  # A state that cannot occur at some step needs no action there.
        moments = (divmod(each, len(states)) for each in present.tolist())
        named, horizon = Labels(((when, states[where]) for when, where in moments), "state"), None
    order = np.lexsort((action, row))
    row, action, probability = row[order], action[order], probability[order]
    totals = np.bincount(row, probability)
    twice = np.append(False, (np.diff(row) == 0) & (np.diff(action) == 0))
    if (wrong := twice | (probability < 0) | ~(np.abs(totals - 1) <= SUM_TOLERANCE)[row]).any():
        own = row == row[np.argmax(wrong)]
        cause = "must not be negative." if probability[own].min() < 0 else wrong_sum(probability[own])
        cause = "list an action twice." if twice[own].any() else cause
        first = order[own][0]
        where = quoted(states[state[first]]) + ("" if step is None else f" at step {step[first]}")
        raise InputError(f"{place(order[own])}: the probabilities in state {where} {cause}")
    kept = probability > 0
    return TablePolicy(
        named,
        actions,
        offsets(np.bincount(row[kept])),
        action[kept].astype(np.int32),
        (probability / totals[row])[kept],
        np.zeros(len(named), dtype=np.bool_),
        horizon,
        clocked=clocked,
    )
