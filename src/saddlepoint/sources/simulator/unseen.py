"""What a learned table does in states that were first met while it was being checked."""

from dataclasses import replace

import numpy as np

from saddlepoint.environments.action_masks import Allowed
from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import offsets
from saddlepoint.problems.labels import Labels
from saddlepoint.sources.simulator.experience import Experience


def action_when_unseen(policy: TablePolicy, allowed: Allowed) -> int:
    """The policy's default action, or where that is masked out, the first on offer."""
    default = policy.unseen_action or 0
    return allowed[0] if allowed and default not in allowed else default


def as_checked(policy: TablePolicy, experience: Experience) -> TablePolicy:
    """With a row for each new state that masks the default out: the policy cannot see a mask in the info."""
    index, taken = experience.index, {}
    first = index.first_pair
    if policy.unseen_action is not None:
        for state in np.flatnonzero(np.diff(first) < len(index.actions[0])).tolist():
            if policy.states.find(label := experience.states[state]) is None:
                offered = tuple(index.action[first[state] : first[state + 1]].tolist())
                taken[label] = action_when_unseen(policy, offered)
    if not taken:
        return policy
    steps, size, new = policy.horizon or 1, len(policy.states), np.array(list(taken.values()), np.int32)
    places = np.repeat(policy.first_entry[size * np.arange(1, steps + 1)], len(new))
    entries = np.pad(
        np.diff(policy.first_entry).reshape(steps, size), ((0, 0), (0, len(new))), constant_values=1
    )
    return replace(
        policy,
        states=Labels([*policy.states, *taken], "state"),
        first_entry=offsets(entries.ravel()),
        action=np.insert(policy.action, places, np.tile(new, steps)),
        probability=np.insert(policy.probability, places, 1.0),
        terminal=np.append(policy.terminal, np.zeros(len(new), dtype=np.bool_)),
    )
