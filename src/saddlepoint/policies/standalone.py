"""Functions that exported modules hold as they are written here. So they need only the standard library."""

import re
from collections.abc import Mapping
from typing import Any


def _plain(state: Any) -> Any:
    """Arrays and lists as tuples, and a dict as its sorted items."""
    state = state.tolist() if hasattr(state, "tolist") else state
    if isinstance(state, Mapping):
        return tuple((key, _plain(state[key])) for key in sorted(state, key=str))
    return tuple(map(_plain, state)) if isinstance(state, (list, tuple)) else state


def _flat(state: Any) -> list:
    return [part for each in state for part in _flat(each)] if isinstance(state, tuple) else [state]


def _parts(state: Any, names: tuple) -> list:
    """The parts of a state that is a dict by name, a tuple in order, a number, or text with numbers."""
    if isinstance(state, Mapping) and all(name in state for name in names):
        return [_plain(state[name]) for name in names]
    plain = _plain(state)
    if isinstance(plain, str):
        found = [int(each) for each in re.findall(r"-?[0-9]+", plain)]
    elif isinstance(plain, tuple) and all(
        isinstance(each, tuple) and each[:1] in zip(names) for each in plain
    ):
        found = [each[-1] for each in sorted(plain, key=lambda each: names.index(each[0]))]
    else:
        found = _flat(plain)
    if len(found) != len(names):
        raise ValueError(f"The state {state!r} does not have the parts {names!r}.")
    return found


plain, read_parts, HELD = _plain, _parts, (_plain, _flat, _parts)
