"""What a certificate's value function proves: the most that any policy earns from each state."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.mdp import MDP
from saddlepoint.results.result import Certificate

# Without a discount, an inequality may fail by this share of the largest term, as rounding.
ROUNDING = 1e-11


def dual_bound(model: MDP, certificate: Certificate | None, weights: Floats) -> Floats:
    """(S,) an upper limit on the value of `weights @ rewards`; infinite or NaN where nothing is proved."""
    pairs, discount, size = model.pairs, model.discount, len(model.states)
    shape = (
        (model.criterion.stages, size) if model.criterion.stages else (2, size) if model.average else (size,)
    )
    if certificate is None or np.shape(certificate.values) != shape:
        raise InputError("the certificate is missing, or not for this model's states")
    values, rewards = np.where(model.terminal, 0, certificate.values), weights @ pairs.rewards
    scale = np.abs(weights) @ pairs.largest_rewards

    def excess(now: Floats, following: Floats, paid: Floats | float = rewards) -> Floats:
        """(L,) by how much each pair breaks Bellman's inequality."""
        return paid + discount * (pairs.transitions @ following) - now[pairs.state]

    if model.criterion.stages:
        steps = zip(values, [*values[1:], np.zeros(size)], strict=True)
        return values[0] + sum(
            discount**step * np.maximum(excess(*both).max(), 0) for step, both in enumerate(steps)
        )
    if model.average:
        gain, bias = values
        rises = not excess(gain, gain, 0.0).max() <= ROUNDING * scale
        return gain + (np.inf if rises else excess(gain + bias, bias).max())
    if discount < 1:
        return values + excess(values, values).max() / (1 - discount)
    usable = _usable(model, certificate.ranks)
    reached = reachable(model, usable)
    breaks = excess(values, values)[usable & reached[pairs.state]].max(initial=0)
    return np.where(
        reached & bool(breaks <= ROUNDING * (scale + np.abs(values[reached]).max()) < np.inf), values, np.inf
    )


def _usable(model: MDP, ranks: np.ndarray | None) -> Mask:
    """(L,) the pairs that a policy which is sure to end may take, once the ranks are checked."""
    pairs = model.pairs
    rank = np.full(len(model.states), np.inf) if ranks is None else np.where(ranks > 0, ranks, np.inf)
    if rank.shape != model.terminal.shape or np.any(rank[model.terminal] < np.inf):
        raise InputError("the certificate's ranks are not for this model's states")
    live = ~model.terminal[pairs.state]
    lowest, highest = np.full((2, len(live)), np.inf)
    lowest[live] = np.minimum.reduceat(rank[pairs.successor], pairs.first_outcome[:-1][live])
    highest[live] = np.maximum.reduceat(rank[pairs.successor], pairs.first_outcome[:-1][live])
    own = rank[pairs.state]
    if not np.all((lowest < own) | (highest == own)):
        raise InputError("the certificate rules out states from which the episode can be ended")
    return lowest == np.inf


def reachable(model: MDP, taken: Mask) -> Mask:
    """(S,) the states that the pairs `taken` may lead to from the start; all of them if there is none."""
    pairs, size = model.pairs, len(model.states)
    if model.start is None:
        return np.ones(size, dtype=np.bool_)
    choices = sparse.csr_array(
        (taken * 1.0, np.arange(len(taken)), pairs.first_pair), shape=(size, len(taken))
    )
    return downstream(choices @ pairs.transitions, model.start > 0)


def downstream(links: sparse.csr_array, origins: Mask) -> Mask:
    """(S,) the states that positive `links` lead to from `origins`, those included."""
    return np.isfinite(
        csgraph.dijkstra(links > 0, indices=np.flatnonzero(origins), unweighted=True, min_only=True)
    )
