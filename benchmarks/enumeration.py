"""Small problems with targets, and the best deterministic policy or shallow tree by trying every one."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

import saddlepoint as sd

CRITERIA = ("discounted", "average", "horizon", "total")


@dataclass(frozen=True)
class Problem:
    """Maximise objective 0, with each other at most its number in `limits`. Episodes start in state 0."""

    kind: str
    transitions: np.ndarray  # (S, A, S); under "total", the last state is terminal
    rewards: np.ndarray  # (J, S, A)
    limits: np.ndarray
    states: list[Any] | None = None
    horizon: int = 3
    discount: float = 0.9
    actions: list[Any] | None = None

    @property
    def model(self) -> sd.MDP:
        options: dict[str, Any] = {
            "discounted": {"discount": self.discount},
            "average": {"average": True},
            "horizon": {"horizon": self.horizon},
            "total": {
                "discount": 1,
                "terminal": np.arange(len(self.transitions)) == len(self.transitions) - 1,
            },
        }[self.kind]
        rewards = {f"r{at}": each for at, each in enumerate(self.rewards)}
        start = np.eye(len(self.transitions))[0]
        return sd.MDP(
            self.transitions,
            rewards,
            start=start,
            state_names=self.states,
            action_names=self.actions,
            **options,
        )

    @property
    def goal(self) -> dict[str, Any]:
        return {"maximize": "r0", "at_most": {f"r{at + 1}": each for at, each in enumerate(self.limits)}}

    def values(self, tables: np.ndarray) -> np.ndarray:
        """(n, J) of the actions (n, S), or under a horizon (n, T * S). NaN for a policy that may not end."""
        size = len(self.transitions)
        states, tables = np.arange(size), tables.reshape(len(tables), -1, size)
        moves, paid = self.transitions[states, tables], np.moveaxis(self.rewards[:, states, tables], 0, -1)
        if self.kind == "horizon":
            values = 0 * paid[:, 0]
            for step in reversed(range(self.horizon)):
                values = paid[:, step % paid.shape[1]] + moves[:, step % paid.shape[1]] @ values
            return values[:, 0]
        moves, paid = moves[:, 0], paid[:, 0]
        if self.kind == "discounted":
            return np.linalg.solve(np.eye(size) - self.discount * moves, paid)[:, 0]
        if self.kind == "average":
            moves = (moves + np.eye(size)) / 2
            for _ in range(24):
                moves = moves @ moves
                moves /= moves.sum(axis=2, keepdims=True)
            return (moves @ paid)[:, 0]
        moves, paid = moves[:, :-1, :-1], paid[:, :-1]
        for _ in range(24):
            moves, paid = moves @ moves, paid + moves @ paid
        return np.where(moves[:, 0].sum(axis=1, keepdims=True) < 1e-9, paid[:, 0], np.nan)

    def best(self, tables: np.ndarray) -> float | None:
        """The objective of the best of them that meets the targets."""
        values = np.vstack([self.values(each) for each in np.array_split(tables, len(tables) // 2000 + 1)])
        held = (values[:, 1:] <= self.limits + 1e-9 * np.abs(self.limits)).all(axis=1)
        return float(values[held, 0].max()) if held.any() else None

    @property
    def every_table(self) -> np.ndarray:
        size, actions = self.transitions.shape[:2]
        return np.array(
            list(
                itertools.product(
                    range(actions), repeat=size * (self.horizon if self.kind == "horizon" else 1)
                )
            )
        )

    @property
    def shallow_trees(self) -> np.ndarray:
        """The distinct tables of all trees of depth 2 that split on one part at a time."""
        parts = np.array(self.states).reshape(len(self.transitions), -1).T
        tests = np.array([part <= value for part in parts for value in np.unique(part)[:-1]])
        actions = np.arange(self.transitions.shape[1], dtype=np.int8)
        stumps = np.where(tests[:, None, None], actions[:, None, None], actions[:, None]).reshape(
            -1, tests.shape[1]
        )
        found = []
        for test in tests:
            yes, no = (np.unique(stumps * side, axis=0) for side in (test, ~test))
            found.append((yes[:, None] + no).reshape(-1, len(test)))
        return np.unique(np.vstack(found), axis=0)


def small_problem(seed: int) -> Problem:
    """Sparse, so that it has several classes or loops, and with objectives of very different sizes."""
    rng, kind = np.random.default_rng(seed), CRITERIA[seed % 4]
    size, actions = (3, 2) if kind == "horizon" else (int(rng.integers(3, 7)), int(rng.integers(2, 4)))
    transitions = rng.random((size, actions, size)) * (
        rng.random((size, actions, size)) < rng.choice([0.1, 0.4, 1])
    )
    transitions[np.arange(size)[:, None], np.arange(actions), rng.integers(size, size=(size, actions))] += 0.3
    transitions[:, 0, -1] += 0.2 * (kind == "total")
    transitions /= transitions.sum(axis=2, keepdims=True)
    count = int(rng.integers(2, 5))
    rewards = rng.random((count, size, actions)) * 10.0 ** rng.integers(-3, 4, (count, 1, 1))
    rewards[0] *= -1 if kind == "total" or seed % 3 == 0 else 1
    rewards[:, -1] *= kind != "total"
    problem = Problem(kind, transitions, rewards, np.zeros(count - 1))
    values = problem.values(problem.every_table)
    some = values[rng.choice(np.flatnonzero(np.isfinite(values[:, 0])), 4), 1:]
    limits = rng.dirichlet(np.full(4, 0.5)) @ some * rng.uniform(0.85, 1.02, count - 1)
    return Problem(kind, transitions, rewards, limits)


def _stock(state: tuple[int, int], order: int, rng: np.random.Generator) -> Any:
    for demand, chance in enumerate((0.2, 0.4, 0.25, 0.15)):
        left = max(state[0] - demand, 0)
        yield (
            chance,
            (min(left + state[1], 7), order),
            (-2 * order - (order > 0) - 0.6 * left, max(demand - state[0], 0)),
        )


def _queues(state: tuple[int, int], action: int, rng: np.random.Generator) -> Any:
    first, second = state
    paid = (-first - 0.1, second, action == 2)
    yield 0.15, (min(first + 1, 4), second), paid
    yield 0.2, (first, min(second + 1, 4)), paid
    yield 0.45, (max(first - (action != 1), 0), max(second - (action != 0), 0)), paid
    yield 0.2, state, paid


def _machine(state: tuple[int, int], action: int, rng: np.random.Generator) -> Any:
    wear, load = state
    for following in range(4):
        paid = (-(0.2 * wear * load, 2 + 0.5 * load, 6 + load)[action], (wear >= 4) * (action == 0))
        yield 0.15, ((min(wear + 1, 5), max(wear - 1, 0), 0)[action], following), paid
        yield 0.1, ((wear, max(wear - 2, 0), 0)[action], following), paid


def _random(state: tuple[int, int], action: int, rng: np.random.Generator) -> Any:
    paid = rng.random(3)
    for chance in rng.dirichlet(np.ones(3)):
        yield chance, tuple(rng.integers(4, size=2)), paid


def structured_problem(seed: int) -> Problem:
    """Stock, two queues, a machine or a random model, with targets that the free optimum misses."""
    step, shape = ((_stock, (8, 3)), (_queues, (5, 5)), (_machine, (6, 4)), (_random, (4, 4)))[seed % 4]
    rng, states = np.random.default_rng(seed), list(np.ndindex(shape))
    transitions, paid = np.zeros((len(states), 3, len(states))), {}
    for (at, state), action in itertools.product(enumerate(states), range(3)):
        for chance, following, rewards in step(state, action, rng):
            transitions[at, action, states.index(following)] += chance
            paid[at, action] = paid.get((at, action), 0) + chance * np.array(rewards, float)
    rewards = np.moveaxis(np.array(list(paid.values())).reshape(len(states), 3, -1), -1, 0)
    kind, names = ("discounted", "average")[seed // 4 % 3 == 1], ["a", "b", "c"]
    problem = Problem(kind, transitions, rewards, np.zeros(0), states, discount=0.95, actions=names)
    trees = problem.shallow_trees
    values = problem.values(trees[rng.choice(len(trees), 300)])
    free, share = values[values[:, 0].argmax(), 1:], rng.uniform(0.15, 0.9, len(rewards) - 1)
    limits = share * free + (1 - share) * np.quantile(values[:, 1:], 0.15, axis=0) + 1e-3
    return Problem(kind, transitions, rewards, limits, states, discount=0.95, actions=names)
