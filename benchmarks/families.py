"""Families of models, as the arrays that every solver starts from."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

import saddlepoint as sd


@dataclass(frozen=True)
class Arrays:
    states: np.ndarray  # (L,)
    actions: np.ndarray  # (L,)
    transitions: sparse.csr_matrix  # (L, S)
    rewards: np.ndarray  # (J, L)
    discount: float

    @property
    def start(self) -> np.ndarray:
        return np.full(self.transitions.shape[1], 1 / self.transitions.shape[1])

    @property
    def nbytes(self) -> int:
        matrix = self.transitions
        arrays = (self.states, self.actions, matrix.data, matrix.indices, matrix.indptr, self.rewards)
        return sum(array.nbytes for array in arrays)

    def model(self) -> sd.MDP:
        rewards = {f"r{j}": row for j, row in enumerate(self.rewards)}
        return sd.MDP.from_pairs(
            self.states, self.actions, self.transitions, rewards, discount=self.discount, start=self.start
        )

    def goal(self) -> dict:
        """Maximise the first objective, and hold the others at 99 % of what equal weights earn."""
        rewards = {f"r{j}": row for j, row in enumerate(self.rewards)} | {"sum": self.rewards.sum(axis=0)}
        model = sd.MDP.from_pairs(
            self.states, self.actions, self.transitions, rewards, discount=self.discount, start=self.start
        )
        earned = sd.solve(model, maximize="sum").values
        return {
            "maximize": "r0",
            "at_least": {f"r{j}": 0.99 * earned[f"r{j}"] for j in range(1, len(self.rewards))},
        }


def assemble(
    successors: np.ndarray, probabilities: np.ndarray, rewards: np.ndarray, discount: float
) -> Arrays:
    """From successors (S, A, K), and probabilities that broadcast to that shape."""
    n_states, n_actions, width = successors.shape
    data = np.broadcast_to(probabilities, successors.shape).flatten()
    edges = np.arange(0, successors.size + 1, width, dtype=np.int32)
    shape = (n_states * n_actions, n_states)
    matrix = sparse.csr_matrix((data, successors.ravel().astype(np.int32, copy=False), edges), shape=shape)
    matrix.sum_duplicates()
    return Arrays(*np.divmod(np.arange(shape[0]), n_actions), matrix, rewards, discount)


def garnet(size, objectives=1, discount=0.99, actions=10, successors=10, seed=0) -> Arrays:
    rng = np.random.default_rng(seed)
    reached = rng.integers(size, size=(size, actions, successors), dtype=np.int32)
    probabilities = rng.dirichlet(np.ones(successors), (size, actions))
    return assemble(reached, probabilities, rng.random((objectives, size * actions)), discount)


def grid(side, objectives=1, discount=0.99, seed=0) -> Arrays:
    row, column = np.divmod(np.arange(side * side), side)
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moved = np.stack(
        [(row + r).clip(0, side - 1) * side + (column + c).clip(0, side - 1) for r, c in moves], 1
    )
    reached = np.stack([moved, np.roll(moved, 1, axis=1), np.roll(moved, -1, axis=1)], axis=2)
    rewards = np.random.default_rng(seed).random((objectives, 4 * side * side))
    return assemble(reached, np.array([0.8, 0.1, 0.1]), rewards, discount)


def inventory(size=2000, discount=0.99) -> Arrays:
    stock, order, demand = np.ogrid[:size, :50, :41]
    chance = stats.binom.pmf(demand, 40, 0.5)
    filled = np.minimum(stock + order, size - 1)
    left = np.maximum(filled - demand, 0)
    profit = 4 * (filled - left) - 2 * order - 10 * (order > 0) - 0.05 * left
    return assemble(left, chance, (profit * chance).sum(axis=2).reshape(1, -1), discount)


def chain(size, objectives=1, discount=0.9999, seed=0) -> Arrays:
    """A shuffled line with small random rewards and a prize at its far end. Moves slip back 1 time in 5."""
    rng = np.random.default_rng(seed)
    name = rng.permutation(size)
    place = np.argsort(name)
    ahead, back = name[np.minimum(place + 1, size - 1)], name[np.maximum(place - 1, 0)]
    reached = np.stack([np.column_stack([ahead, back]), np.column_stack([back, ahead])], axis=1)
    rewards = 0.01 * rng.random((objectives, size, 2))
    rewards[0, name[-1]] = 1
    return assemble(reached, np.array([0.8, 0.2]), rewards.reshape(objectives, -1), discount)


def dense(size, objectives=1, discount=0.99, actions=10, seed=0) -> Arrays:
    """Every state can follow every pair."""
    rng = np.random.default_rng(seed)
    reached = np.broadcast_to(np.arange(size, dtype=np.int32), (size, actions, size))
    probabilities = rng.dirichlet(np.full(size, 0.3), (size, actions))
    return assemble(reached, probabilities, rng.random((objectives, size * actions)), discount)


def queue(size, objectives=1, discount=0.9999, seed=0) -> Arrays:
    """A queue that is served at one of five rates, with random rewards and a cost of waiting."""
    length = np.arange(size)[:, None, None]
    reached = np.broadcast_to((length + np.array([-1, 0, 1])).clip(0, size - 1), (size, 5, 3))
    service = np.linspace(0.2, 0.6, 5)
    probabilities = np.column_stack([service, 0.65 - service, np.full(5, 0.35)])
    rewards = np.random.default_rng(seed).random((objectives, size, 5))
    rewards[0] += 2 - length[:, 0] / size - service
    return assemble(reached, probabilities, rewards.reshape(objectives, -1), discount)


def queues(count, length, load=0.9, discount=0.99) -> Arrays:
    """One server picks among `count` queues of 0 to `length - 1`. Objective j is minus the length of queue j.

    With one more in front: minus the cost of all waiting, which is dearer in the later and slower queues.
    """
    state, step = np.arange(length**count), length ** np.arange(count)
    held = state[:, None] // step % length
    service = 1 / (1 + 0.25 * np.arange(count))
    arrival = load * service / count
    longer = np.repeat((state[:, None] + step * (held < length - 1))[:, None], count, axis=1)
    shorter, idle = state[:, None] - step * (held > 0), np.repeat(state[:, None], count, axis=1)
    rates = np.column_stack([np.tile(arrival, (count, 1)), service, 1.1 - service])
    rewards = -np.repeat(np.vstack([held @ (1 + 0.5 * np.arange(count)), held.T]), count, axis=1)
    return assemble(np.dstack([longer, shorter, idle]), rates / rates[0].sum(), rewards, discount)
