"""What one step of another action would change, for a policy that is followed otherwise."""

import numpy as np

from saddlepoint.linalg.process import Process
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.mdp import MDP


def offered_by_step(model: MDP) -> Mask:
    """(steps, L) the pairs that can be taken at each step. Without a horizon there is one step."""
    pairs, steps = model.pairs, model.criterion.stages or 1
    if pairs.closing is None:
        return np.ones((steps, len(pairs.action)), np.bool_)
    return (pairs.closing == (np.arange(steps) == steps - 1)[:, None]) | pairs.terminal[pairs.state]


def advantages(model: MDP, strategy: Strategy, process: Process, rewards: Floats) -> Floats:
    """(K, steps, L) the change in each total of `rewards` (K, L) from taking a pair once.

    Under averages it is the change in the bias: what is gained in all, beyond the long-run average.
    It is NaN where the policy has no total.
    """
    pairs, size, found = model.pairs, len(model.states), []
    solve = process.potential if model.average else process.values
    for paid in rewards:
        values = solve(strategy.expected(paid[strategy.pair])).reshape(-1, size)
        ahead = np.vstack([values[1:], np.zeros(size)]) if model.criterion.stages else values
        scores = paid + model.discount * pairs.expected(ahead.T).T
        own = strategy.expected(scores[strategy.node // size, strategy.pair]).reshape(-1, size)
        found.append(scores - own[:, pairs.state])
    return np.array(found)
