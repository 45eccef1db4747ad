"""The states that a quantity names: a state, a group or label, or a test of the state's parts."""

import operator
import re
from collections.abc import Mapping
from functools import reduce

import numpy as np

from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.coordinates import state_parts
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import Labels, matching

_TEST = re.compile(r"(.+?)\s*(<=|>=|==|!=|<|>|=)\s*(.+)", re.S)
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}


def place_mask(text: str, states: Labels, groups: Mapping[str, np.ndarray], clocked: bool = False) -> Mask:
    """(S,) from a name, or tests such as "stock < 2 and not broken". A whole name always wins."""
    timed = TimedStates.of(states) if clocked else None
    names, own = (timed.names, timed.state) if timed else (states, np.arange(len(states)))

    def read(part: str) -> Mask:
        part = part.strip()
        for name in (part, part.strip("\"'")):
            if name in groups:
                return np.bincount(groups[name], minlength=len(states)) > 0
            if (state := names.find(name)) is not None:
                return own == state
            if timed and (state := states.find(name)) is not None:
                return np.arange(len(states)) == state
        for word, join in (("or", operator.or_), ("and", operator.and_)):
            if len(parts := re.split(rf"\s+{word}\s+", part)) > 1:
                return reduce(join, map(read, parts))
        if negated := re.fullmatch(r"((?:not\s+)+)(.+)", part, re.S):
            return read(negated[2]) ^ bool(negated[1].count("not") % 2)
        if test := _TEST.fullmatch(part):
            return _tested(names, test[1], test[2], test[3])[own]
        raise unknown("state or label", part, [*groups, *names[:10_000]])

    return read(text)


def _tested(states: Labels, name: str, sign: str, given: str) -> Mask:
    parts = state_parts(states)
    if not parts:
        raise InputError(
            f"These states have no parts to test, such as {quoted(name)}. Name a state or group."
        )
    if (found := matching(name, parts)) is None:
        raise unknown("part of the state", name, parts)
    column, given = parts[found], given.strip("\"'")
    if column.dtype.kind in "iuf":
        try:
            return _COMPARISONS[sign](column, float(given))
        except ValueError:
            raise InputError(f"Compare {quoted(name)} with a number, not {quoted(given)}.") from None
    texts = column.astype(str)
    if sign not in ("=", "==", "!="):
        raise InputError(f"{quoted(name)} is not a number, so test it with == or !=.")
    if given not in texts:
        raise unknown(f"value of {name}", given, np.unique(texts).tolist())
    return _COMPARISONS[sign](texts, given)
