"""Seeded random problems, and their answers from an occupancy LP that shares nothing with the solver."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

import saddlepoint as sd


@dataclass
class Problem:
    transitions: np.ndarray  # (S, A, S)
    rewards: np.ndarray  # (J, S, A), before scaling
    scales: np.ndarray  # (J,)
    start: np.ndarray
    terminal: list
    criterion: dict

    def model(self):
        live = ~np.isin(np.arange(len(self.start)), self.terminal)[:, None]
        rewards = {
            f"r{j}": scale * table * live
            for j, (scale, table) in enumerate(zip(self.scales, self.rewards, strict=True))
        }
        return sd.MDP(self.transitions, rewards, start=self.start, terminal=self.terminal, **self.criterion)

    def program(self):
        """Equalities on flows, and each unscaled objective as a row over those flows."""
        n_states, n_actions, _ = self.transitions.shape
        live = np.repeat(~np.isin(np.arange(n_states), self.terminal), n_actions)
        leaving = np.kron(np.eye(n_states), np.ones(n_actions))
        arriving = self.transitions.reshape(-1, n_states).T * live
        rewards = self.rewards.reshape(len(self.rewards), -1) * live
        discount = self.criterion.get("discount", 1.0)
        if steps := self.criterion.get("horizon"):
            balance = np.kron(np.eye(steps), leaving) - discount * np.kron(np.eye(steps, k=-1), arriving)
            return balance, np.append(self.start, np.zeros((steps - 1) * n_states)), np.tile(rewards, steps)
        if self.criterion.get("average"):
            net = (leaving - arriving) * live
            balance = np.block([[net, 0 * net], [leaving, net]])
            return balance, np.append(np.zeros(n_states), self.start), np.hstack([rewards, 0 * rewards])
        return leaving - discount * arriving, self.start, rewards

    def best(self, weights, signs=(), numbers=()):
        """The LP's result for the most of `weights @ totals`, with signs * totals[1:] >= signs * numbers."""
        balance, supply, rewards = self.program()
        signs, numbers = np.array(signs), np.array(numbers)
        limits = {"A_ub": -signs[:, None] * rewards[1:], "b_ub": -signs * numbers} if len(signs) else {}
        tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        for method, presolve in (("highs-ds", False), ("highs-ipm", False), ("highs-ds", True)):
            options = tolerances | {"presolve": presolve}
            costs = -np.array(weights) @ rewards
            solved = linprog(costs, A_eq=balance, b_eq=supply, method=method, options=options, **limits)
            if solved.status != 4:  # 4 is numerical trouble.
                break
        solved.totals = None if solved.x is None else rewards @ solved.x
        return solved


def random_problem(rng, criterion, most_states=25):
    """Sparse, with states that the start never reaches, and objectives scaled from 1e-6 to 1e9."""
    n_states, n_actions, n_objectives = rng.integers(2, most_states), rng.integers(2, 5), rng.integers(2, 6)
    reachable, width = rng.integers(max(1, n_states - 4), n_states + 1), rng.integers(1, 4)
    transitions = np.zeros((n_states, n_actions, n_states))
    for state, action in np.ndindex(n_states, n_actions):
        successors = rng.integers(reachable if state < reachable else n_states, size=width)
        np.add.at(transitions[state, action], successors, rng.dirichlet(np.full(width, 2.0)))
    shape = (n_objectives, n_states, n_actions)
    rewards = [rng.random(shape), rng.normal(size=shape), rng.integers(3, size=shape) * 1.0][rng.integers(3)]
    start = np.zeros(n_states)
    start[:reachable] = rng.dirichlet(np.ones(reachable)) if rng.random() < 0.5 else np.arange(reachable) == 0
    terminal = [reachable - 1] if reachable > 2 and rng.random() < 0.3 else []
    return Problem(
        transitions, rewards, 10.0 ** rng.integers(-6, 10, n_objectives), start, terminal, criterion
    )


def random_targets(rng, problem, kind):
    """Signs and unscaled numbers around a point of the frontier: "feasible", "tight" or "infeasible"."""
    signs = rng.choice([-1.0, 1.0], len(problem.rewards) - 1)
    weights = np.append(kind == "feasible", signs * rng.uniform(0.2, 1, len(signs)))
    edge = problem.best(weights).totals[1:].round(13)
    shift = {"feasible": -rng.uniform(0, 0.1, len(signs)), "tight": 0, "infeasible": rng.uniform(0.001, 0.1)}[
        kind
    ]
    return signs, edge + signs * shift * np.maximum(np.abs(edge), 0.1)


def as_goal(problem, signs, numbers):
    goal = {"at_least": {}, "at_most": {}}
    for j, (sign, number) in enumerate(zip(signs, numbers, strict=True), 1):
        goal["at_least" if sign > 0 else "at_most"][f"r{j}"] = number * problem.scales[j]
    return goal


def random_episodic(rng):
    """Discount 1, with loops that pay, cost or do neither. Returns it with signs and numbers."""
    n_states, n_actions, n_objectives = rng.integers(3, 12), rng.integers(2, 4), rng.integers(2, 4)
    transitions = np.zeros((n_states, n_actions, n_states))
    for state, action in np.ndindex(n_states, n_actions):
        width = rng.integers(1, 3)
        np.add.at(
            transitions[state, action], rng.integers(n_states, size=width), rng.dirichlet(np.full(width, 5.0))
        )
    # The start leads everywhere without risk, so that the LP's loops are all within reach.
    transitions[0, 0] = np.full(n_states, 1 / n_states)
    transitions[1:, 0] = np.eye(n_states)[-1] / 2 + transitions[1:, 0] / 2
    rewards = (
        rng.integers(-2, 3, (n_objectives, n_states, n_actions))
        * (rng.random((n_states, n_actions)) < 0.7)
        * 1.0
    )
    rewards[1] = np.abs(rewards[1])
    scales = 10.0 ** rng.integers(-6, 10, n_objectives)
    problem = Problem(transitions, rewards, scales, np.eye(n_states)[0], [n_states - 1], {"discount": 1})
    return (
        problem,
        [-1.0, 1.0][: n_objectives - 1],
        [rng.uniform(0.2, 8), rng.uniform(-2, 4)][: n_objectives - 1],
    )
