"""Restates final rewards as rewards of pairs, which is all that the planners add up."""

from dataclasses import replace

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.pairs import Pairs


def settled(model: MDP) -> MDP:
    """A model with the same totals from the start, for planning and exact evaluation only.

    If the start may be terminal, a terminal state's own pair pays its final reward. Under a horizon, each
    other pair gets a twin for the last step, which also pays the final reward that it can expect.
    """
    pairs, final, ended = model.pairs, model.final, model.terminal
    if final is None or pairs.closing is not None or pairs.rewards[:, pairs.first_pair[:-1][ended]].any():
        return model
    owed = np.where(ended, 0, final)
    if model.start is not None and final[:, ended & (model.start > 0)].any():
        arrival, owed = _expected(model, final - owed), final
        rewards = pairs.rewards - arrival
        rewards[np.abs(rewards) <= 1e-15 * np.abs(arrival)] = 0
        rewards[:, pairs.first_pair[:-1][ended]] = final[:, ended]
        pairs = replace(pairs, rewards=rewards, outcome_rewards=None)
    if model.criterion.stages and owed.any():
        pairs = _with_twins(pairs, pairs.rewards + _expected(model, owed))
    return model.changed(pairs=pairs)


def absolute_totals(model: MDP, occupancy: Floats) -> Floats:
    """(J,) what `occupancy` (L,) of a settled model collects of the absolute rewards, as they were stated."""
    pairs, final, ended = model.pairs, model.final, model.terminal
    if final is None:
        return np.abs(pairs.rewards) @ occupancy
    rewards, own = pairs.rewards.copy(), pairs.first_pair[:-1][ended]
    if rewards[:, own].any():
        rewards += _expected(model, final * ended)
        rewards[:, own] = 0
    rewards = np.abs(rewards)
    if pairs.closing is not None:
        twins = np.flatnonzero(pairs.closing)
        rewards[:, twins] = (rewards + _expected(model, np.abs(final) * ~ended))[:, twins - 1]
    return rewards @ occupancy + np.abs(final) @ (model.needed_start * ended)


def _expected(model: MDP, by_state: Floats) -> Floats:
    """(J, L) what `by_state` (J, S) of the next state is worth now."""
    return model.discount * model.pairs.expected(by_state.T).T


def _with_twins(pairs: Pairs, rewards: Floats) -> Pairs:
    live = np.flatnonzero(~pairs.terminal[pairs.state])
    closing = np.insert(np.zeros(len(pairs.action), np.bool_), live + 1, True)
    if isinstance(pairs, FactoredPairs):
        return pairs.twinned(np.insert(pairs.rewards, live + 1, rewards[:, live], axis=1), closing)
    return replace(pairs.inserted(live, pairs.action[live], rewards[:, live])[0], closing=closing)
