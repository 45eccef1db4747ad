"""Where nothing is left to chance, a deterministic policy is a path, and all the best paths can be listed."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from saddlepoint.forms.advantages import offered_by_step
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.mdp import MDP
from saddlepoint.runtime.budget import Budget

_END = -1
_ROUNDING = 1e-12


class _Path(NamedTuple):
    earned: Floats
    node: int
    pair: int
    rest: "_Path | None"

    def moves(self) -> dict[int, int]:
        path, moves = self, {}
        while path.rest is not None:
            moves[path.node], path = path.pair, path.rest
        return moves


def best_paths(model: MDP, rows: Floats, budget: Budget, most: int) -> list[Indices] | None:
    """A choice for each nondominated value of `rows @ totals`, by correcting labels backwards from the end.

    None unless those are provably all: where there is chance, a best run may never end or come to a state
    twice, or more than `most` labels are needed.
    """
    pairs, size, steps, start = model.pairs, len(model.states), model.criterion.stages, model.needed_start
    outcomes = np.diff(pairs.first_outcome)
    if model.average or outcomes.max() > 1 or start.max() < 1 or len(outcomes) * (steps or 1) > most:
        return None
    origin, rewards = int(start.argmax()), (rows @ pairs.rewards).T
    if model.terminal[origin]:
        return None
    successor = np.append(pairs.successor, 0)[pairs.first_outcome[:-1]]
    ends, entering = (outcomes == 0) | model.terminal[successor], defaultdict(list)
    for step, pair in np.argwhere(offered_by_step(model) & ~model.terminal[pairs.state]).tolist():
        following = (
            _END if ends[pair] or step + 1 == steps else successor[pair] + size * (step + 1) * bool(steps)
        )
        entering[int(following)].append((step * size + int(pairs.state[pair]), pair))
    labels: dict[int, list[_Path]] = defaultdict(list, {_END: [_Path(0 * rewards[0], _END, -1, None)]})
    waiting = deque(labels[_END])
    while waiting:
        if (most := most - 1) < 0 or not budget.remains():
            return None
        rest = waiting.popleft()
        for node, pair in entering[rest.node] if any(each is rest for each in labels[rest.node]) else ():
            earned = rewards[pair] + model.discount * rest.earned
            others = np.array([each.earned for each in labels[node]]).reshape(-1, len(rows))
            if (others >= earned - _ROUNDING * np.abs(earned)).all(axis=1).any():
                continue
            if not steps and node in rest.moves():
                return None
            waiting.append(path := _Path(earned, node, pair, rest))
            beaten = (others <= earned + _ROUNDING * np.abs(earned)).all(axis=1)
            labels[node] = [each for each, gone in zip(labels[node], beaten, strict=True) if not gone] + [
                path
            ]
    if not steps and model.discount < 1 and (going := rewards[~ends]).size:
        endless = going.max(axis=0) / (1 - model.discount)
        if not any(np.all(each.earned >= endless) for each in labels[origin]):
            return None
    choices = np.tile(pairs.first_pair[:-1], (len(labels[origin]), steps or 1))
    for choice, path in zip(choices, labels[origin], strict=True):
        moves = path.moves()
        choice[list(moves)] = list(moves.values())
    return list(choices) or None
