"""What a user may vouch for, beyond what samples can prove."""

from collections.abc import Collection, Iterable
from typing import Any

from saddlepoint.problems.errors import InputError, quoted, unknown

OBSERVED_RANGES = "observed-ranges"  # the least and the most seen stand in for a missing range
MARKOV = "markov"  # an observation is the whole state
NOISELESS = "noiseless"  # one try of an action shows all that it does
EXACT_PROPENSITIES = "exact-propensities"  # a log's propensities were not rounded
ASSUMPTIONS = (OBSERVED_RANGES, MARKOV, NOISELESS)  # those of a simulator


def assumed(given: Any, usable: Collection[str] = ASSUMPTIONS, where: str = "") -> tuple[str, ...]:
    """The checked names, of which only those that are `usable` may be given `where` they are."""
    names = (
        []
        if given is None
        else [given]
        if isinstance(given, str) or not isinstance(given, Iterable)
        else list(given)
    )
    known = tuple(dict.fromkeys((*ASSUMPTIONS, *usable)))
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown("assumption", name, known)
        if name not in usable:
            raise InputError(f"The assumption {quoted(name)} does not apply to {where}.")
    return tuple(name for name in known if name in names)
