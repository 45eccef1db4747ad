"""What a user may give as a policy."""

import os
from collections.abc import Mapping
from typing import Any

from saddlepoint.policies.formed import Call
from saddlepoint.policies.policy import Policy
from saddlepoint.policies.segments import SegmentPolicy
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Result


def loaded(given: Any) -> Any:
    """What a file holds, and anything else as it is."""
    if not isinstance(given, str | os.PathLike):
        return given
    from saddlepoint.formats.saved.saving import load

    return load(given)


def _is_function(given: Any) -> bool:
    return callable(given) and not isinstance(given, Policy)


def policy_on(model: MDP, given: Any) -> Policy:
    """A function of the state, or a policy by segments, becomes its table."""
    if _is_function(given):
        from saddlepoint.forms.tabulation import tabulated_policy

        return tabulated_policy(given, model)
    policy = as_policy(given, model.states, model.actions, model.terminal)
    return policy.as_table(model.states, model.terminal) if isinstance(policy, SegmentPolicy) else policy


def policy_for_units(source: Any, given: Any) -> Any:
    """For a fleet, or a single model with targets at each step."""
    if isinstance(source, MDP):
        return policy_on(source, given)
    return given.closest if isinstance(given, Result) else given


def runnable(given: Any, *layout: Any) -> Any:
    """For a simulator or a log, where a function is called as it is."""
    return Call(given, {}) if _is_function(given) else as_policy(given, *layout)


def as_policy(given: Any, *layout: Any) -> Policy:
    """`layout` is the states, actions and terminal mask that an array's rows and columns stand for."""
    if isinstance(given, Result):
        return given.closest
    if isinstance(given, Policy):
        return given
    from saddlepoint.formats.tables import policy_tables
    from saddlepoint.formats.tables.reading import is_frame

    if is_frame(given):
        return policy_tables.read_policy(given)
    if isinstance(given, Mapping):
        return policy_tables.policy_from_dict(given)
    return policy_tables.policy_from_array(given, *layout)
