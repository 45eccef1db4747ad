"""What a learned table does in states that were first met while it was being checked."""

from dataclasses import replace

import numpy as np

from saddlepoint.environments.action_masks import Allowed
from saddlepoint.policies.policy import TablePolicy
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
    return replace(
        policy,
        states=Labels([*policy.states, *taken], "state"),
        first_entry=np.append(policy.first_entry, len(policy.action) + 1 + np.arange(len(taken))).astype(
            np.int32
        ),
        action=np.append(policy.action, list(taken.values())).astype(np.int32),
        probability=np.append(policy.probability, np.ones(len(taken))),
        terminal=np.append(policy.terminal, np.zeros(len(taken), dtype=np.bool_)),
    )
