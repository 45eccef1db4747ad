"""The policy that is likeliest to pass its check, by natural policy gradients on slack less width.

A replay lasts as long as its scarcest queue, so a bound's width grows with the largest ratio of a pair's
visits to its rows. A norm of those ratios stands in for the largest, since neither is known exactly.
"""

import numpy as np
from scipy.special import log_ndtr

from saddlepoint.planning.evaluation import process_of
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, inner, offsets
from saddlepoint.sources.log.estimate import LogModel

_NORM = 5
_STEPS, _MOMENTUM, _LONGEST_MOVE = 50, 0.8, 2.0
_SHORTFALL = 3.0  # A queue is taken to be about so many standard deviations shorter than foreseen.
_LEAST_SHARE = 0.01  # of a state's likeliest action


def balanced(
    estimate: LogModel,
    rewards: Floats,
    levels: Floats,
    widths: Floats,
    errors: Floats,
    supply: Floats,
    starts: float,
) -> Strategy:
    """A steady policy for targets at `levels` (m,) on the totals of `rewards` (m, L).

    Their bounds would have these `widths` after one episode, and their slacks are unsure by these `errors`.
    The replay has `supply` (L,) rows of each pair, and so many `starts`.
    """
    pairs, model = estimate.pairs, estimate.model
    tried = estimate.tries > 0
    pair = np.flatnonzero(tried | (np.bincount(pairs.state, tried) == 0)[pairs.state]).astype(np.int32)
    state, supply = pairs.state[pair], supply[pair].clip(0.5)
    supply = supply / (1 + _SHORTFALL / np.sqrt(supply))
    edges, live = offsets(np.bincount(state)), ~pairs.terminal[state]
    rewards, transitions = rewards[:, pair], pairs.transitions[pair]

    def relative(logits: Floats) -> Floats:
        return np.exp(logits - np.maximum.reduceat(logits, edges[:-1])[state])

    def at(logits: Floats) -> tuple[float, Floats]:
        """The log of the chance to pass, and each pair's advantage for it."""
        shares = relative(logits)
        strategy = Strategy(edges, pair, shares / np.add.reduceat(shares, edges[:-1])[state])
        process = process_of(model, strategy)
        flow = strategy.flows(process.visits(estimate.start)).clip(0)
        strain = flow * live / supply
        norm = float(np.linalg.norm(np.append(strain, 1 / starts), _NORM))
        scores = (rewards @ flow - levels - widths * norm) / errors
        chances = log_ndtr(scores)
        hazards = -(scores**2) / 2 - chances
        weights = np.exp(hazards - hazards.max()) / errors
        slope = weights @ rewards - inner(weights, widths) * (strain / norm) ** (_NORM - 1) / supply
        values = process.values(strategy.expected(slope))
        return chances.sum(), slope + model.discount * (transitions @ values) - values[state]

    logits, move = np.log(supply), np.zeros(len(pair))
    best, advantage = at(logits)
    step = 1 / max(np.sqrt(np.average(advantage**2, weights=supply)), 1e-150)
    for _ in range(_STEPS):
        move = (_MOMENTUM * move + step * advantage).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        if (found := at(logits + move))[0] > best:
            logits, (best, advantage), step = logits + move, found, 1.1 * step
        else:
            step, move = step / 2, 0 * move
    shares = relative(logits)
    return Strategy.from_flows(state, pair, shares * (shares >= _LEAST_SHARE), pairs.first_pair[:-1])
