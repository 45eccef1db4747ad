"""A model's final rewards on their way into a file, and out of one."""

from collections.abc import Mapping
from typing import Any

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import matching
from saddlepoint.problems.mdp import MDP


def final_to_write(model: MDP) -> Floats | None:
    """(J, S), or None if the rewards of the steps say it all."""
    if model.final is None or not model.final.any():
        return None
    starts_ended = model.start is not None and model.start[model.terminal].any()
    return model.final if model.discounts_final or starts_ended else None


def with_given(own: dict[str, Any], given: Any) -> Any:
    """The file's `own` final rewards, but for the objectives whose are `given`."""
    if given is None or not own:
        return own or given
    if not isinstance(given, Mapping):
        raise InputError(
            "The file has final rewards of its own, so give final_rewards as a dict by objective."
        )
    replaced = {matching(str(name), own) for name in given}
    return {name: paid for name, paid in own.items() if name not in replaced} | dict(given)
