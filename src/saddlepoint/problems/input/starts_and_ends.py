"""Checks where episodes start and end."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats, Mask, as_floats, frozen
from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.problems.input.labelled import Axis, aligned
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.labels import Labels


def start_distribution(start: Any, states: Labels) -> Floats | None:
    """(S,) from a state, a dict of probabilities by state, or a probability for every state."""
    if start is None:
        return None
    if _lists_probabilities(start, states):
        distribution = _listed_probabilities(start, states)
    else:
        distribution = np.zeros(len(states))
        for state, probability in start.items() if hasattr(start, "keys") else [(start, 1.0)]:
            what = f"The start probability of state {quoted(state)}"
            distribution[states.index(state)] += finite_number(probability, what)
    if not np.all(valid := distribution >= 0):
        state = int(np.argmin(valid))
        raise InputError(f"The start probability of state {quoted(states[state])} is {distribution[state]}.")
    if not abs(distribution.sum() - 1) <= SUM_TOLERANCE:
        raise InputError(f"The start probabilities {wrong_sum(distribution)}")
    return frozen(distribution / distribution.sum())


def _lists_probabilities(start: Any, states: Labels) -> bool:
    """A sequence may also be one state's name. A tuple is taken for that first, a list or array last."""
    if isinstance(start, tuple):
        return len(start) == len(states) and start not in states
    is_array = len(getattr(start, "shape", ())) > 0
    if isinstance(start, list) or (is_array and not _named_series(start, states)):
        return len(start) == len(states) or start not in states
    return False


def _named_series(start: Any, states: Labels) -> bool:
    """Whether `start` is a pandas Series that says which state each probability belongs to."""
    return hasattr(start, "keys") and any(state in states for state in start.index)


def _listed_probabilities(start: Any, states: Labels) -> Floats:
    distribution = as_floats(start, "start")
    if distribution.ndim != 1:
        raise InputError(f"start has shape {distribution.shape}, not ({len(states)},).")
    if len(distribution) != len(states):
        raise InputError(f"start has {len(start):,} probabilities, but there are {len(states):,} states.")
    return distribution


def checked_groups(groups: Any, states: Labels) -> dict[str, np.ndarray]:
    """Each group's state numbers, by its name."""
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError(f"groups must be a dict of state numbers by name, not {quoted(groups)}.")
    return {name: frozen(_members(name, members, states)) for name, members in (groups or {}).items()}


def _members(name: str, members: Any, states: Labels) -> np.ndarray:
    if isinstance(members, np.ndarray) and members.ndim == 1 and members.dtype.kind in "iu":
        listed: Any = members
        doubtful = members[(members < 0) | (members >= len(states))].tolist()
    else:
        members = members.tolist() if isinstance(members, np.ndarray) else members
        listed = doubtful = (
            list(members) if np.iterable(members) and not isinstance(members, str) else [members]
        )
    for each in doubtful:
        if isinstance(each, bool) or not (
            isinstance(each, Real) and 0 <= float(each) < len(states) and each % 1 == 0
        ):
            number = None if isinstance(each, bool | np.bool_) else states.find(each)
            raise InputError(
                f"groups[{quoted(name)}] holds {quoted(each)}, but a group lists states by number, from 0 to "
                f"{len(states) - 1:,}." + ("" if number is None else f" That state's number is {number}.")
            )
    return np.array(listed, int)


def terminal_mask(terminal: Any, states: Labels, groups: Mapping[str, np.ndarray] | None = None) -> Mask:
    """(S,) from a mask, or from one or several states or names of `groups` of states."""
    mask = np.zeros(len(states), dtype=np.bool_)
    if terminal is None:
        return mask
    if isinstance(terminal, str) or not np.iterable(terminal):
        terminal = [terminal]
    elif isinstance(terminal, tuple) and terminal and not all(each in states for each in terminal):
        terminal = [terminal] if terminal in states else terminal
    listed = terminal if isinstance(terminal, np.ndarray) else list(terminal)
    if len(listed) and isinstance(listed[0], bool | np.bool_) and not isinstance(states[0], bool):
        if len(listed) != len(states):
            raise InputError(f"terminal is a mask of length {len(listed):,}, not {len(states):,}.")
        return np.array(aligned(terminal, Axis(states)) if hasattr(terminal, "iloc") else listed, np.bool_)
    if len(listed) == len(states) > 2 and all(np.isscalar(each) and each in (0, 1) for each in listed):
        raise InputError("terminal lists states, but looks like a mask. Write a mask with True and False.")
    for each in listed:
        if groups and isinstance(each, str) and each in groups:
            mask[groups[each]] = True
        elif groups and each not in states:
            Labels(groups, "state or label").index(each)
        else:
            mask[states.index(each)] = True
    return mask
