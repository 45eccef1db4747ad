"""Tests whether fresh episodes contradict the model that earlier ones suggested.

If an observation is the whole state, what an action does there is the same under any policy. So the later
steps of a pair are a random subset of all its steps, and Bernstein's inequality bounds their sum.
"""

import numpy as np

from saddlepoint.problems.arrays import Floats, owners, pair_keys, positions, sums_by
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.mdp import MDP
from saddlepoint.sources.counts import ENDED
from saddlepoint.sources.simulator.experience import Experience

_FALSE_ALARMS, _FALSE_REFUSALS = 1e-3, 1e-6


def contradiction(before: Experience, after: Experience) -> str | None:
    """In words, the clearest difference between the steps of `before` and those that `after` adds to them."""
    size, counts, pair = after.index.n_pairs, after.counts, after.pair
    tries, earlier = after.tries, sums_by(before.pair, before.counts.count, size)
    if not np.any((earlier > 0) & (earlier < tries)):
        return None
    found = []
    for name, means, scatter, old, extremes in zip(
        after.objectives, counts.means, counts.scatter, before.counts.means, after.extremes.T, strict=True
    ):
        mean = sums_by(pair, counts.count * means, size) / tries.clip(1)
        variance = sums_by(pair, scatter + counts.count * (means - mean[pair]) ** 2, size) / tries.clip(1)
        excess = sums_by(before.pair, before.counts.count * (old - mean[before.pair]), size)
        surprise = _surprise(excess, variance, float(np.ptp(extremes)), earlier, tries)
        found.append((surprise.max(), int(surprise.argmax()), f"what it pays of {quoted(name)}"))
    keys, old_keys = (pair_keys(each.pair, each.counts.successor + 1) for each in (after, before))
    share = counts.count / tries[pair]
    excess = sums_by(positions(keys, old_keys), before.counts.count, len(keys)) - share * earlier[pair]
    surprise = _surprise(excess, share * (1 - share), 1.0, earlier[pair], tries[pair])
    found.append((surprise.max(), int(pair[surprise.argmax()]), "where it leads"))
    worst, where, what = max(found)
    if worst <= np.log(2 * (size * len(after.objectives) + len(keys)) / _FALSE_ALARMS):
        return None
    state, action, _ = (each[where] for each in after.index.pairs())
    return (
        'Fresh episodes contradict the assumption "markov": for action '
        f"{quoted(after.index.actions[0][action])} "
        f"in state {quoted(after.states[state])}, {what} differs from what earlier steps showed. The "
        "observation leaves out something that matters: add that to it."
    )


def require_drawn_from(model: MDP, earlier: Experience) -> None:
    """Refuse experience that this model cannot well have given: a bound on it would be for another model."""
    pairs, counts, size = model.pairs, earlier.counts, len(model.pairs.action)
    owner, pair = owners(pairs.first_outcome), pairs.find(counts.state, counts.action)
    tries, pay = sums_by(pair, counts.count, size), pairs.outcome_pay()
    found = {}
    for name, paid, sums in zip(model.objectives, pay, counts.sums, strict=True):
        mean = sums_by(owner, pairs.probability * paid, size)
        variance = sums_by(owner, pairs.probability * (paid - mean[owner]) ** 2, size)
        spread = float(np.abs(paid - mean[owner]).max(initial=0))
        rounded = variance + (1e-7 * mean) ** 2 + np.finfo(np.float64).tiny
        excess = sums_by(pair, sums, size) - tries * mean
        found[f"rewards {quoted(name)}"] = _surprise(excess, rounded, spread, tries, tries + np.inf)
    reached = np.where(pairs.terminal[pairs.successor], ENDED, pairs.successor)
    keys = np.append(pair_keys(owner, reached + 1), pair_keys(pair, counts.successor + 1))
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    found["transitions"] = _unexpected(
        sums_by(group[len(owner) :], counts.count, len(first)),
        sums_by(group[: len(owner)], pairs.probability, len(first)),
        tries[np.append(owner, pair)[first]],
    )
    start, starts = model.needed_start, earlier.starts
    chances = np.append(start * ~pairs.terminal, start @ pairs.terminal)
    found["start"] = _unexpected(starts, chances, np.full(len(starts), starts.sum()))
    threshold = np.log(2 * sum(map(len, found.values())) / _FALSE_REFUSALS)
    if differing := [what for what, surprise in found.items() if surprise.max() > threshold]:
        raise InputError(
            f"resume comes from a model that differs from this one in its {' and '.join(differing)}. "
            "Leave resume out, to learn afresh."
        )


def _unexpected(count: Floats, chance: Floats, tries: Floats) -> Floats:
    surprise = _surprise(count - chance * tries, chance * (1 - chance), 1.0, tries, tries + np.inf)
    return np.where((count > 0) & (chance == 0), np.inf, surprise)


def _surprise(excess: Floats, variance: Floats, spread: float, part: Floats, whole: Floats) -> Floats:
    """Minus the log of a bound on the chance that `part` of `whole` steps exceed their share by `excess`."""
    room = 2 * np.minimum(part, whole - part) * variance + 2 / 3 * spread * np.abs(excess)
    return np.where((part < whole) & (variance > 0), excess**2 / np.maximum(room, 1e-300), 0)
