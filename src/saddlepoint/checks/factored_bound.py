"""Bounds all policies of a factored model from a certificate, without a list of its outcomes."""

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.mdp import MDP


def bound_by_parts(model: MDP, weights: Floats, values: Floats, final: Floats) -> Floats | None:
    """(S,) no policy earns more of `weights @ rewards`, where the state is not terminal.

    These are the certificate's `values`, raised by as much as a Bellman inequality fails, with rounding.
    None if that argument does not fit the model.
    """
    pairs, discount, kind = model.pairs, model.discount, model.criterion.kind
    if not isinstance(pairs, FactoredPairs) or pairs.factors is None or model.endless:
        return None
    rounding = np.finfo(float).eps * (np.diff(pairs.outcomes.chances.table.first).max() + len(weights) + 6)
    rewards = pairs.weighted(weights)
    rewards += rounding * pairs.magnitudes(weights)

    def excess(now: Floats, following: Floats) -> float:
        scores = pairs.expected(discount * (following + rounding * np.abs(following)))
        scores += rewards
        return float(
            (np.maximum.reduceat(scores, pairs.first_pair[:-1]) - now + rounding * np.abs(now)).max()
        )

    if kind == "average":
        return np.full(pairs.n_states, excess(values[1], values[1]))
    if kind == "total":  # Nothing bounds the steps here, so every inequality must hold as it stands.
        return values if excess(values, values) <= 0 else None
    if kind == "discounted":
        return values + excess(values, values) / (1 - discount)
    raised, following = 0.0, np.where(model.terminal, 0, final)
    for now in values[::-1]:
        raised, following = excess(now, following) + discount * raised, now
    return values[0] + raised
