"""States named `(step, state)`, as a step function that depends on time makes them."""

import ast
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from saddlepoint.problems.labels import Labels

_WRITTEN = re.compile(r"\((0|[1-9][0-9]{0,8}), (.+)\)", re.DOTALL)


class TimedStates(NamedTuple):
    """Row i is `names[state[i]]` at `step[i]`."""

    step: np.ndarray
    state: np.ndarray
    names: Labels

    @classmethod
    def of(cls, states: Labels) -> "TimedStates | None":
        """None unless every label is a step and a state, or the text that a file holds for one."""
        names: dict[Any, int] = {}
        rows = []
        for label in states:
            if (parts := _parts(label)) is None:
                return None
            rows.append((parts[0], names.setdefault(parts[1], len(names))))
        step, state = np.array(rows, dtype=np.int64).T
        return cls(step, state, Labels(names, "state"))


def _parts(label: Any) -> tuple[int, Any] | None:
    if type(label) is tuple and len(label) == 2 and type(label[0]) is int and 0 <= label[0] < 2**31:
        return label
    if not isinstance(label, str) or not (written := _WRITTEN.fullmatch(label)):
        return None
    state = written[2]
    if re.fullmatch(r"""'([^'\\]|\\.)*'|"([^"\\]|\\.)*\"""", state):  # In a tuple, text is quoted.
        with suppress(SyntaxError, ValueError):
            state = ast.literal_eval(state)
    return int(written[1]), state
