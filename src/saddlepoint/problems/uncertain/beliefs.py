"""A mix of scenarios as one plain model, on which the best policy bounds all that cannot see the scenario."""

import heapq
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.uncertain.models import ScenarioModel


def mixed(models: ScenarioModel, beliefs: int) -> MDP:
    """Objective `k * J + j` is objective j in scenario k, of unrolled `models`.

    One scenario is drawn uniformly. A state holds the posterior over them, for the `beliefs` weightiest
    histories. Past those the scenario is revealed, which can only help a policy.
    """
    first, each = models.nominal, models.scenarios
    pairs, count, size = first.pairs, len(each), len(first.states)
    names = tuple(map(str, range(count * len(first.objectives))))
    rewards, starts = np.array([one.pairs.rewards for one in each]), np.array([one.start for one in each])
    moves = [one.pairs.transitions for one in each]
    if (starts == starts[0]).all() and not any((move != moves[0]).nnz for move in moves):
        stacked = replace(pairs, rewards=rewards.reshape(len(names), -1), outcome_rewards=None)
        return first.changed(pairs=stacked, objectives=names)
    tree = _Tree(count, size, first.terminal, beliefs)
    opening = tree.branch(starts / count, np.arange(size), 1.0)
    state = [k * size + pairs.state for k in range(count)]
    action, paid, rows = [pairs.action] * count, [count * sparse.block_diag(list(rewards)).toarray()], []
    by_pair = sparse.hstack(moves, "csr")
    while tree.waiting:
        weight, node, origin, belief = heapq.heappop(tree.waiting)
        own = slice(*pairs.first_pair[origin : origin + 2])
        for pair in range(own.start, own.stop):
            entries = slice(*by_pair.indptr[pair : pair + 2])
            scenario, successor = np.divmod(by_pair.indices[entries], size)
            reached, column = np.unique(successor, return_inverse=True)
            joint = np.zeros((count, len(reached)))
            np.add.at(joint, (scenario, column), belief[scenario] * by_pair.data[entries])
            rows.append(tree.branch(joint, reached, -weight * first.discount))
        state.append(np.full(own.stop - own.start, node))
        action.append(pairs.action[own])
        paid.append((count * belief[:, None, None] * rewards[:, :, own]).reshape(len(names), -1))
    total = count * size + len(tree.nodes)
    revealed = sparse.csr_array(sparse.block_diag(moves))
    revealed.resize((revealed.shape[0], total))
    entered = [node for row in rows for node in row]
    edges = np.cumsum([0, *map(len, rows)])
    hidden = sparse.csr_array(([p for row in rows for p in row.values()], entered, edges), (len(rows), total))
    return MDP.from_pairs(
        np.concatenate(state),
        np.concatenate(action),
        sparse.vstack([revealed, hidden], "csr"),
        dict(zip(names, np.hstack(paid), strict=True)),
        discount=first.discount,
        start=np.bincount(list(opening), list(opening.values()), total),
        terminal=np.pad(np.tile(first.terminal, count), (0, len(tree.nodes))),
    )


class _Tree:
    """State `k * S + s` knows scenario k. Those after them hold a belief."""

    def __init__(self, count: int, size: int, terminal: np.ndarray, most: int) -> None:
        self.count, self.size, self.terminal, self.most = count, size, terminal, most
        self.nodes: dict[tuple[int, bytes], int] = {}
        self.waiting: list[Any] = []

    def branch(self, joint: Floats, reached: np.ndarray, weight: float) -> dict[int, float]:
        """The chance of each next node, from that (K, n) of each scenario with each state `reached`."""
        row = {}
        for state, chances, chance in zip(reached.tolist(), joint.T, joint.sum(axis=0).tolist(), strict=True):
            if not chance:
                continue
            belief = chances / chance
            digits, powers = np.frexp(belief)  # A small belief is told apart as finely as a large one.
            key = state, np.ldexp(digits.round(13), powers).tobytes()
            unsure = not self.terminal[state] and np.count_nonzero(belief) > 1
            if unsure and key not in self.nodes and len(self.nodes) < self.most:
                self.nodes[key] = self.count * self.size + len(self.nodes)
                heapq.heappush(self.waiting, (-weight * chance, self.nodes[key], state, belief))
            if key in self.nodes:
                row[self.nodes[key]] = chance
            else:
                row |= {k * self.size + state: p for k, p in enumerate(chances.tolist()) if p}
        return row
