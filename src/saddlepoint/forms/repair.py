"""Improves a deterministic policy by changing a few actions at a time, until it meets the targets well."""

from collections.abc import Iterator

import numpy as np

from saddlepoint.forms.appraisal import Appraisal, Appraiser, best_of
from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.budget import Budget

_ROUNDS = 8
_PAIRED = 150  # so many changes are tried two at a time
_CHAIN = 40
STRICTNESS = (2.0, 1e4)  # how many times its price a shortfall costs: first to get near, then to get inside


def repaired(appraiser: Appraiser, start: Appraisal, budget: Budget) -> Appraisal:
    """The best policy met on a climb from `start`. First-order forecasts propose, and exact values decide."""
    best = current = start
    for strictness in STRICTNESS:
        for _ in range(_ROUNDS):
            if not budget.remains():
                return best
            tried = list(filter(None, map(appraiser.appraise, _changed(appraiser, current, strictness))))
            best = best_of(best, *tried) or best
            ahead = max([current, *tried], key=lambda each: float(appraiser.merit(each.earned, strictness)))
            if ahead is current:
                break
            current = ahead
    return best


def _changed(appraiser: Appraiser, current: Appraisal, strictness: float) -> Iterator[np.ndarray]:
    visits, gains = appraiser.slopes(current.choice)
    step, pair = np.nonzero(appraiser.offered)
    node = step * appraiser.size + appraiser.model.pairs.state[pair]
    other = (current.choice[node] != pair) & (visits[node] > 0)
    node, pair = node[other], pair[other]
    effects = visits[node] * gains[:, step[other], pair]
    for changes in _promising(appraiser, current.earned, effects, node, strictness) if len(node) else ():
        choice = current.choice.copy()
        choice[node[changes]] = pair[changes]
        yield choice


def _promising(
    appraiser: Appraiser, earned: Floats, effects: Floats, node: np.ndarray, strictness: float
) -> Iterator[list[int]]:
    """Sets of changes: the best alone, the best two, and a greedy chain."""
    now = appraiser.merit(earned, strictness)
    alone = appraiser.merit(earned[:, None] + effects, strictness)
    order = np.argsort(-alone)
    yield from ([each] for each in order[:2].tolist() if alone[each] > now)
    # Two changes that each do harm may offset each other, if both cost little at the targets' prices.
    cheap = np.argsort(-(appraiser.weights @ effects) / (np.abs(effects).sum(axis=0) + 1e-300))
    few = np.union1d(order[: _PAIRED // 2], cheap[: _PAIRED // 2])
    both = appraiser.merit(earned[:, None, None] + effects[:, few, None] + effects[:, None, few], strictness)
    both[node[few, None] >= node[few]] = -np.inf
    for each in np.argsort(-both, axis=None)[:2]:
        if both.flat[each] > now:
            yield few[list(divmod(each, len(few)))].tolist()
    chain: list[int] = []
    free = np.ones(len(node), np.bool_)
    while len(chain) < _CHAIN:
        merits = np.where(free, appraiser.merit(earned[:, None] + effects, strictness), -np.inf)
        if merits[change := int(merits.argmax())] <= now:
            break
        chain.append(change)
        earned, now, free = earned + effects[:, change], merits[change], free & (node != node[change])
    if len(chain) > 1:
        yield chain
