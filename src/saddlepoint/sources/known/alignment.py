"""Restates a policy in a model's own states and actions, matching them by name."""

from functools import partial
from typing import Any

import numpy as np

from saddlepoint.policies.formed import acting_in
from saddlepoint.policies.policy import Policy, TablePolicy
from saddlepoint.problems.arrays import Mask, offsets, owners, pair_keys
from saddlepoint.problems.clock import TimedStates
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import Narrowed, factors_of


def aligned(policy: Policy, model: MDP) -> TablePolicy:
    """A policy with an available action in every state of `model`.

    Where the given one has none, that is an error only if it ever comes there.
    """
    if not isinstance(policy, TablePolicy):
        raise InputError("This policy is for measured states, not a model's. Run it in its simulator.")
    if not model.criterion.clocked:
        policy = acting_in(policy, model.states, model.terminal, partial(_offered, model))
    horizon, rows = _rows(policy, model)
    pairs, n_states, steps = model.pairs, len(model.states), horizon or 1
    row, action, probability = _entries(policy, model, rows, steps)
    pair = pairs.find(row % n_states, action)
    sound = (np.bincount(row, minlength=steps * n_states) > 0) & ~np.tile(model.terminal, steps)
    sound[row[pair < 0]] = False
    kept, lacking = sound[row], np.flatnonzero(~sound)
    stuck = lacking[~model.terminal[lacking % n_states]]
    if len(stuck) and len(stuck := stuck[_reached(model, row[kept], pair[kept], horizon)[stuck]]):
        step, position = divmod(stuck[0], n_states)
        state = quoted(model.states[position]) + f" at step {step}" * bool(horizon)
        for refused in action[(row == stuck[0]) & (pair < 0)]:
            name = quoted(model.actions[refused])
            raise InputError(f"The policy takes action {name} in state {state}, where it is not available.")
        raise InputError(f"The policy comes to state {state}, but has no action for it.")
    row = np.append(row[kept], lacking)
    action = np.append(action[kept], pairs.action[pairs.first_pair[lacking % n_states]]).astype(np.int32)
    order = np.argsort(pair_keys(row, action), kind="stable")
    return TablePolicy(
        model.states,
        model.actions,
        offsets(np.bincount(row)),
        action[order],
        np.append(probability[kept], np.ones(len(lacking)))[order],
        model.terminal,
        horizon,
    )


def _offered(model: MDP, state: int) -> list[Any]:
    first, last = model.pairs.first_pair[state : state + 2]
    return [model.actions[action] for action in model.pairs.action[first:last]]


def _rows(policy: TablePolicy, model: MDP) -> tuple[int | None, np.ndarray]:
    """The steps that need a table each, and for each row of the policy, `step * S + state` there, or -1."""
    stages, timed = model.criterion.stages, policy.timed
    # A learned policy may know states that the model lacks. In any other, such a state is a slip.
    needed = np.tile(~policy.terminal & (policy.unseen_action is None), policy.horizon or 1)
    if timed is None or (policy.clocked and policy.states == model.states):
        return None, _states(policy.states, model.states, needed)
    needed = np.bincount(timed.state, needed) > 0
    same_names = any(name in model.states for name in timed.names)
    own = (
        TimedStates.of(model.states)
        if model.criterion.clocked or (policy.clocked and not same_names)
        else None
    )
    last = (
        int(timed.step.max(where=~(policy.clocked & np.resize(policy.terminal, len(timed.step))), initial=0))
        + 1
    )
    if own is None:
        if not stages or (policy.horizon or max(last, stages)) != stages:
            has = f"a horizon of {stages:,}" if stages else "no horizon"
            raise InputError(f"The policy is for a horizon of {last:,} steps, but the model has {has}.")
        state = _states(timed.names, model.states, needed)[timed.state]
        return stages, np.where(
            (state < 0) | (timed.step >= stages), -1, timed.step * len(model.states) + state
        )
    if (
        model.horizon
        and timed.step[~np.resize(policy.terminal, len(timed.step))].max(initial=0) >= model.horizon
    ):
        raise InputError(f"The policy acts past the model's horizon of {model.horizon:,} steps.")
    if same_names:
        own = TimedStates(own.step, np.arange(len(model.states)), model.states)
    state = _states(timed.names, own.names, needed)[timed.state]
    # The model lacks a state at the steps at which it cannot occur.
    known, wanted = pair_keys(own.step, own.state), pair_keys(timed.step, state)
    order = np.argsort(known)
    row = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    return None, np.where(known[row] == wanted, row, -1)


def _states(labels: Labels, among: Labels, needed: Mask) -> np.ndarray:
    states = _positions(labels, among, needed)
    named = states[states >= 0]
    if len(named) and (counts := np.bincount(named)).max() > 1:
        raise InputError(f"The policy names state {quoted(among[counts.argmax()])} twice.")
    return states


def _entries(policy: TablePolicy, model: MDP, rows: np.ndarray, steps: int) -> tuple[np.ndarray, ...]:
    """Each entry's row, action and probability, in the model's numbers."""
    n_states, unseen, own = len(model.states), policy.unseen_action, owners(policy.first_entry)
    acting = ~policy.terminal[own % len(policy.states)] & (rows[own] >= 0)
    row, action, probability = rows[own[acting]], policy.action[acting], policy.probability[acting]
    if unseen is not None:
        others = np.setdiff1d(np.arange(n_states * steps), row)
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


def _reached(model: MDP, row: np.ndarray, pair: np.ndarray, horizon: int | None) -> Mask:
    """The rows that the start can lead to, where each `pair` is taken in its `row`."""
    from saddlepoint.linalg.graph import Graph

    if horizon is None and not model.criterion.stages and factors_of(model) is not None:
        return np.isin(np.arange(len(model.states)), Narrowed.of(model, [pair], model.needed_start).states)
    if horizon is None:
        allowed = np.bincount(pair, minlength=len(model.pairs.action)) > 0
        return Graph(model.pairs).reached(np.flatnonzero(model.needed_start), allowed)
    step, state = np.divmod(row, len(model.states))
    by_step = np.split(np.argsort(step), np.cumsum(np.bincount(step, minlength=horizon)))
    reached = np.zeros((horizon, len(model.states)), dtype=np.bool_)
    reached[0] = model.needed_start > 0
    for now, entries in enumerate(by_step[: horizon - 1]):
        reached[now + 1, model.pairs.transitions[pair[entries[reached[now, state[entries]]]]].indices] = True
    return reached.ravel()
