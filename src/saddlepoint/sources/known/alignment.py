"""Restates a policy in a model's own states and actions, matching them by name."""

import numpy as np

from saddlepoint.policies.policy import TablePolicy
from saddlepoint.problems.arrays import Mask, offsets, owners
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP


def aligned(policy: TablePolicy, model: MDP) -> TablePolicy:
    """A policy with an available action in every state of `model`.

    Where the given one has none, that is an error only if it ever comes there.
    """
    if policy.horizon not in (None, model.criterion.stages):
        own = f"a horizon of {model.criterion.stages:,}" if model.criterion.stages else "no horizon"
        raise InputError(f"The policy is for a horizon of {policy.horizon:,} steps, but the model has {own}.")
    pairs, n_states, steps = model.pairs, len(model.states), policy.horizon or 1
    row, action, probability = _entries(policy, model)
    pair = pairs.find(row % n_states, action)
    sound = (np.bincount(row, minlength=steps * n_states) > 0) & ~np.tile(model.terminal, steps)
    sound[row[pair < 0]] = False
    kept, lacking = sound[row], np.flatnonzero(~sound)
    stuck = lacking[~model.terminal[lacking % n_states]]
    if len(stuck) and len(stuck := stuck[_reached(model, pair[kept])[stuck % n_states]]):
        state = quoted(model.states[stuck[0] % n_states])
        for refused in action[(row == stuck[0]) & (pair < 0)]:
            name = quoted(model.actions[refused])
            raise InputError(f"The policy takes action {name} in state {state}, where it is not available.")
        raise InputError(f"The policy comes to state {state}, but has no action for it.")
    row = np.append(row[kept], lacking)
    action = np.append(action[kept], pairs.action[pairs.first_pair[lacking % n_states]]).astype(np.int32)
    order = np.argsort(row << 32 | action, kind="stable")
    return TablePolicy(
        model.states,
        model.actions,
        offsets(np.bincount(row)),
        action[order],
        np.append(probability[kept], np.ones(len(lacking)))[order],
        model.terminal,
        policy.horizon,
    )


def _entries(policy: TablePolicy, model: MDP) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each entry's row (`step * S + state`), action and probability, in the model's numbers."""
    n_states, unseen = len(model.states), policy.unseen_action
    step, state = np.divmod(owners(policy.first_entry).astype(np.int64), len(policy.states))
    # A learned policy may know states that the model lacks. In any other, such a state is a slip.
    states = _positions(policy.states, model.states, ~policy.terminal & (unseen is None))
    named = states[states >= 0]
    if len(named) and (counts := np.bincount(named)).max() > 1:
        raise InputError(f"The policy names state {quoted(model.states[counts.argmax()])} twice.")
    acting = ~policy.terminal[state] & (states[state] >= 0)
    row, action = (step * n_states + states[state])[acting], policy.action[acting]
    probability = policy.probability[acting]
    if unseen is not None:
        others = np.setdiff1d(np.arange(n_states * (policy.horizon or 1)), row)
        row, action = np.append(row, others), np.append(action, np.full(len(others), unseen))
        probability = np.append(probability, np.ones(len(others)))
    used = np.bincount(action[~model.terminal[row % n_states]], minlength=len(policy.actions)) > 0
    return row, _positions(policy.actions, model.actions, used).clip(0)[action], probability


def _positions(labels: Labels, among: Labels, needed: Mask) -> np.ndarray:
    """Where each label stands in `among`; -1 for one that is missing and not `needed`."""
    found = among.positions_of(labels)
    for missing in np.flatnonzero((found < 0) & needed):
        raise InputError(f"The policy does not fit the model. {unknown(among.what, labels[missing], among)}")
    return found


def _reached(model: MDP, taken: np.ndarray) -> Mask:
    """(S,) the states that the pairs `taken` can lead to from the start."""
    from saddlepoint.linalg.graph import Graph

    allowed = np.zeros(len(model.pairs.action), dtype=np.bool_)
    allowed[taken] = True
    return Graph(model.pairs).reached(np.flatnonzero(model.needed_start), allowed)
