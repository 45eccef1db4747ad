"""Stated limits on the size of a problem. Input past one is refused before it is built."""

from saddlepoint.problems.errors import InputError

LIMITS = {
    "states": 100_000_000,
    "actions": 10_000_000,
    "objectives": 1_000,
    "transitions": 2_000_000_000,
    "states reached by a step function": 5_000_000,
    "states times actions in a step on arrays": 500_000_000,
    "values of the noise": 1_000_000,
    "steps in a horizon": 1_000_000,
    "states times steps in a horizon": 200_000_000,
    "state-action pairs times steps in a form's search": 50_000_000,
    "rows in an exported policy": 2_000_000,
    "states in a log": 5_000_000,
    "actions in a log": 100_000,
    "states times actions in a log with propensities": 20_000_000,
    "distinct transitions in a log": 50_000_000,
    "transitions of a model with memory": 60_000_000,
    "simulated episodes": 10_000_000,
    "units in a fleet": 1_000_000_000,
    "steps with a target at each": 2_000,
    "pairs times steps under a capacity": 30_000_000,
}

# Sums and squares of rewards must stay finite.
LARGEST_REWARD = 1e100


def within_limit(what: str, count: int, place: str = "") -> None:
    """Refuse `count` of `what`, a key of `LIMITS`, if that is too many."""
    if count > LIMITS[what]:
        prefix = f"{place}: " if place else ""
        raise InputError(f"{prefix}{count:,} {what} are past the limit of {LIMITS[what]:,}.")
