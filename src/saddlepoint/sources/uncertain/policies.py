"""Between a user's policy and probabilities of an unrolled model's pairs."""

import numpy as np

from saddlepoint.policies.mixture import MixturePolicy
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Floats, Indices, offsets, owners
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.known.alignment import aligned

Lottery = list[tuple[float, Floats]]  # shares of policies (L,), of which one is drawn for the whole run


def table_of(model: MDP, first: Indices, action: Indices, chances: Floats, names: Labels) -> TablePolicy:
    """`model` is as the user gave it. The rest are a player's choices once it is unrolled."""
    steps = model.criterion.stages
    first = first[: (steps or 1) * len(model.states) + 1]
    kept = chances[: first[-1]] > 0
    entries = offsets(kept)[first], action[: first[-1]][kept], chances[: first[-1]][kept]
    return TablePolicy(model.states, names, *entries, model.terminal, steps, clocked=model.criterion.clocked)


def policy_of_lottery(model: MDP, flat: MDP, lottery: Lottery) -> Policy:
    pairs = flat.pairs
    tables = [table_of(model, pairs.first_pair, pairs.action, each, model.actions) for _, each in lottery]
    shares = np.array([share for share, _ in lottery])
    return tables[0] if len(tables) == 1 else MixturePolicy(tuple(tables), shares / shares.sum())


def lottery_of(model: MDP, policy: Policy) -> Lottery:
    """`model` is not unrolled, and must have every outcome that any case has."""
    if isinstance(policy, MixturePolicy):
        drawn = zip(policy.shares.tolist(), policy.members, strict=True)
        return [(one * two, own) for one, member in drawn if one for two, own in lottery_of(model, member)]
    if not isinstance(policy, TablePolicy):
        raise InputError("An uncertain model evaluates a policy that is a table of its states.")
    table, pairs, steps = aligned(policy, model), model.pairs, model.criterion.stages
    step, state = np.divmod(owners(table.first_entry), len(model.states))
    chances = np.zeros((table.horizon or 1, len(pairs.action)))
    chances[step, pairs.find(state, table.action)] = table.probability
    return [(1.0, np.append(np.resize(chances, steps * len(pairs.action)), 1) if steps else chances[0])]
