"""Checks what is paid when an episode is over."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, as_floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.labels import Labels, matching
from saddlepoint.problems.limits import LARGEST_REWARD, within_limit


def final_table(
    given: Any,
    objectives: tuple[str, ...],
    states: Labels,
    groups: Mapping[str, np.ndarray],
    terminal: Mask,
    criterion: Criterion,
) -> tuple[tuple[str, ...], Floats]:
    """The objectives, with any that only `given` names, and their final rewards (J, S)."""
    if criterion.average:
        raise InputError("final_rewards add nothing to a long-run average. Use a horizon or a discount.")
    if criterion.horizon is None and not terminal.any():
        raise InputError("final_rewards are paid when an episode is over: give a horizon, or `terminal`.")
    if not isinstance(given, Mapping):
        if len(objectives) > 1:
            raise InputError(f"final_rewards must be a dict by objective ({', '.join(objectives)}).")
        given = {objectives[0]: given}
    last = terminal | (criterion.horizon is not None)
    rows: dict[str, Floats] = {}
    for name, paid in given.items():
        if not isinstance(name, str) or (np.isscalar(paid) and name not in objectives):
            raise InputError(
                f"final_rewards is a dict by objective, and {quoted(name)} is none. "
                f"For rewards by state, write {{{quoted(objectives[0])}: {{state: reward}}}}."
            )
        if (name := matching(name, objectives) or name) in rows:
            raise InputError(f"final_rewards names {quoted(name)} twice.")
        rows[name] = _by_state(paid, f"final_rewards[{quoted(name)}]", states, groups, last)
    names = tuple(dict.fromkeys((*objectives, *rows)))
    within_limit("objectives", len(names))
    return names, np.array([rows.get(name, np.zeros(len(states))) for name in names])


def _by_state(paid: Any, what: str, states: Labels, groups: Mapping[str, np.ndarray], last: Mask) -> Floats:
    """(S,) with 0 outside the states `last`, in which an episode can be over."""
    row = np.zeros(len(states))
    if callable(paid):
        for state in np.flatnonzero(last).tolist():
            row[state] = finite_number(paid(states[state]), f"{what} of state {quoted(states[state])}")
    elif isinstance(paid, Mapping) or (hasattr(paid, "keys") and all(key in states for key in paid.index)):
        for key, amount in paid.items():
            members = groups[key] if key in groups else states.index(key)
            row[members] += (amount := finite_number(amount, f"{what} of state {quoted(key)}"))
            if amount and not last[members].all():
                raise InputError(f"{what} is never paid in state {quoted(key)}: name it in `terminal`.")
    else:
        row = as_floats(paid, what)
        if row.shape != (len(states),):
            raise InputError(
                f"{what} has shape {row.shape}. It must be ({len(states)},), a dict by state, or a function "
                "of the state."
            )
    if not np.all(valid := np.abs(row) <= LARGEST_REWARD):
        state = int(np.argmin(valid))
        raise InputError(
            f"{what} of state {quoted(states[state])} is {row[state]}; "
            f"it must be a number of size at most {LARGEST_REWARD:g}."
        )
    return np.where(last, row, 0.0)


def without_time(given: Any, states: list[Any]) -> Any:
    """Final rewards by plain state, restated for a model whose `states` are `(step, state)`."""
    plain = Labels(dict.fromkeys(state for _, state in states), "state")

    def timed(paid: Any) -> Callable[[Any], Any] | Any:
        if callable(paid):
            return lambda now: paid(now[1])
        if np.isscalar(paid):
            return paid
        if not isinstance(paid, Mapping):
            raise InputError("These states include the time: give final_rewards as functions or dicts.")
        by_position = {plain.index(state): amount for state, amount in paid.items()}
        return lambda now: by_position.get(plain.index(now[1]), 0.0)

    return {name: timed(paid) for name, paid in given.items()} if isinstance(given, Mapping) else timed(given)
