"""What a model's episodes earn after a limit of our own, which sampling leaves out."""

import numpy as np

from saddlepoint.planning.evaluation import strategy_of, totals
from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.mdp import MDP


def beyond_limit(model: MDP, policy: Policy, limit: int) -> Floats:
    """(2, J) what to add to the ends of intervals, which only ever widens them."""
    strategy, pairs, chances = strategy_of(model, policy), model.pairs, model.needed_start
    moves = pairs.transitions[strategy.pair].T
    for _ in range(limit):
        chances = (moves @ strategy.flows(chances)) * ~model.terminal
        if (running := chances.sum()) < 1e-200:
            return np.zeros((2, len(model.objectives)))
    try:
        rest = running * totals(model.changed(start=chances / running), strategy)
    except (InputError, SolverError):  # Some episodes never end.
        rest = np.full(len(model.objectives), np.nan)
    return np.where(np.isnan(rest), [[-np.inf], [np.inf]], [np.minimum(rest, 0), np.maximum(rest, 0)])
