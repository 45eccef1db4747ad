"""What a learned table does in states that were first met while it was being checked."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.environments.action_masks import Allowed
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import offsets
from saddlepoint.problems.labels import Labels
from saddlepoint.sources.simulator.experience import Experience


def action_when_unseen(policy: TablePolicy, state: Any, step: int, allowed: Allowed) -> int:
    """What its tree or rule says, or else its default action, or if that is masked out, the first."""
    return policy.action_elsewhere(state, step, allowed) or 0


def as_checked(policy: TablePolicy, experience: Experience) -> TablePolicy:
    """With rows for the new states, unless a default serves: the policy cannot see a mask in the info."""
    index, taken, steps = experience.index, {}, policy.horizon or 1
    first, formed = index.first_pair, type(policy) is not TablePolicy
    if (policy.unseen_action is not None or formed) and policy.states is not experience.states:
        for state in np.flatnonzero((np.diff(first) < len(index.actions[0])) | formed).tolist():
            if policy.states.find(label := experience.states[state]) is None:
                offered = tuple(index.action[first[state] : first[state + 1]].tolist())
                taken[label] = [action_when_unseen(policy, label, step, offered) for step in range(steps)]
    if not taken:
        return policy
    size, new = len(policy.states), np.array(list(taken.values()), np.int32)
    places = np.repeat(policy.first_entry[size * np.arange(1, steps + 1)], len(new))
    entries = np.pad(
        np.diff(policy.first_entry).reshape(steps, size), ((0, 0), (0, len(new))), constant_values=1
    )
    return replace(
        policy,
        states=Labels([*policy.states, *taken], "state"),
        first_entry=offsets(entries.ravel()),
        action=np.insert(policy.action, places, new.T.ravel()),
        probability=np.insert(policy.probability, places, 1.0),
        terminal=np.append(policy.terminal, np.zeros(len(new), dtype=np.bool_)),
    )
