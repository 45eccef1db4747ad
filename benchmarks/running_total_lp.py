"""Small random problems on risk, and their answers by a linear program that carries the running total."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, hstack

import saddlepoint as sd

_PASSES = {">": Fraction.__gt__, ">=": Fraction.__ge__, "<": Fraction.__lt__, "<=": Fraction.__le__}


@dataclass
class Problem:
    """Costs are exact fractions. The last state is terminal if `ends`."""

    transitions: np.ndarray  # (S, A, S)
    cost: np.ndarray  # (S, A, S)
    gain: np.ndarray  # (S, A)
    final: np.ndarray  # (S,) of cost
    start: np.ndarray
    horizon: int | None
    discount: Fraction
    ends: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Problem":
        """Under a horizon, or without one, with moves that only lead on to the terminal state."""
        size, horizon = int(rng.integers(3, 6)), None if rng.random() < 0.3 else int(rng.integers(2, 5))
        transitions = rng.random((size, 2, size)) * (rng.random((size, 2, size)) < 0.6)
        if horizon is None:
            transitions *= (np.arange(size) > np.arange(size)[:, None])[:, None]
        transitions[..., -1] += 0.05
        ends, unit = horizon is None or rng.random() < 0.5, Fraction(1, int(rng.choice([1, 10, 3])))
        shape = (size, 2, size if rng.random() < 0.6 else 1)
        cost = (
            np.broadcast_to(rng.integers(-2 * rng.integers(2), 5, shape), transitions.shape).astype(object)
            * unit
        )
        gain, final = (
            rng.normal(size=(size, 2)),
            rng.integers(3, size=size).astype(object) * unit * int(rng.integers(2)),
        )
        cost[-1], gain[-1] = cost[-1] * (not ends), gain[-1] * (not ends)
        final[:-1] *= horizon is not None
        start = rng.dirichlet(np.ones(size)) if rng.random() < 0.4 else np.eye(size)[0]
        discount = Fraction(9, 10) if rng.random() < 0.25 else Fraction(1)
        return cls(
            transitions / transitions.sum(axis=2, keepdims=True),
            cost,
            gain,
            final,
            start,
            horizon,
            discount,
            ends,
        )

    def model(self) -> sd.MDP:
        gain = np.broadcast_to(self.gain[..., None], self.cost.shape)
        return sd.MDP(
            self.transitions,
            {"cost": self.cost.astype(float), "gain": gain},
            start=self.start,
            horizon=self.horizon,
            discount=float(self.discount),
            terminal=[len(self.start) - 1] if self.ends else None,
            final_rewards={"cost": self.final.astype(float)},
        )


class Program:
    """Its variables are the flow through each step, state, total, flag for state 1 and action, or the end."""

    def __init__(self, problem: Problem) -> None:
        nodes: dict[Any, int] = {}
        waiting: list[Any] = []

        def number(node: Any) -> int:
            if node not in nodes:
                nodes[node] = len(nodes)
                waiting.append(node)
            return nodes[node]

        starts = {number((0, s, Fraction(0), s == 1)): p for s, p in enumerate(problem.start) if p}
        entries, self.ends, gains = [], [], []
        while waiting:
            step, state, total, seen = node = waiting.pop()
            weight = problem.discount**step
            if step == problem.horizon or (problem.ends and state == len(problem.start) - 1):
                entries.append((nodes[node], len(gains), 1.0))
                self.ends.append((len(gains), total + weight * problem.final[state], seen))
                gains.append(0.0)
                continue
            for action, row in enumerate(problem.transitions[state]):
                entries.append((nodes[node], len(gains), 1.0))
                for after in np.flatnonzero(row).tolist():
                    paid = total + weight * problem.cost[state, action, after]
                    entries.append(
                        (number((step + 1, after, paid, seen or after == 1)), len(gains), -row[after])
                    )
                gains.append(float(weight) * problem.gain[state, action])
        rows, columns, amounts = zip(*entries, strict=True)
        self.flows, self.gain = coo_array((amounts, (rows, columns))), np.array(gains)
        self.sources = np.bincount(list(starts), list(starts.values()), len(nodes))
        self.totals = sorted({total for _, total, _ in self.ends})

    def at_ends(self, payoff: Any) -> np.ndarray:
        row = np.zeros(len(self.gain))
        for column, total, seen in self.ends:
            row[column] = payoff(total, seen)
        return row

    def least(self, objective: np.ndarray, *limits: tuple[np.ndarray, float]) -> float:
        rows, levels = map(np.array, zip(*limits, strict=True)) if limits else (None, None)
        found = linprog(objective, rows, levels, self.flows, self.sources)
        return found.fun if found.status == 0 else np.inf

    def best_of_least(self, rows: list[np.ndarray], *limits: tuple[np.ndarray, float]) -> float:
        """The most that the least of `rows` can be, which is one more variable."""
        sides = [np.append(-row, 1) for row in rows] + [np.append(row, 0) for row, _ in limits]
        levels = [0] * len(rows) + [level for _, level in limits]
        flows, count = hstack([self.flows, coo_array((len(self.sources), 1))]), len(self.gain)
        bounds = [(0, None)] * count + [(None, None)]
        found = linprog(-np.eye(1, count + 1, count)[0], sides, levels, flows, self.sources, bounds)
        return -found.fun if found.status == 0 else -np.inf

    def tail_means(self, sign: int, share: float) -> Iterator[np.ndarray]:
        """For each threshold, a row that is no less than the CVaR of `sign * cost`."""
        for z in self.totals:
            yield self.at_ends(lambda total, _, z=z: sign * z + max(sign * (total - z), 0) / share)


def case(seed: int, seeking: bool = False) -> tuple[sd.MDP, dict[str, Any], float]:
    """A model, a goal, and the best value of its objective, which is infinite if it is infeasible."""
    rng = np.random.default_rng(seed)
    # A CVaR takes a program for each total.
    while len((program := Program(problem := Problem.random(rng))).totals) > 40:
        continue
    model, kind = problem.model(), seed % 5
    comparison, level = str(rng.choice(list(_PASSES))), program.totals[rng.integers(len(program.totals))]
    tail = f"P(cost {comparison} {float(level)!r})"
    passes = program.at_ends(lambda total, _: _PASSES[comparison](total, level))
    reaches = program.at_ends(lambda _, seen: seen)
    sign, share = int(rng.choice([1, -1])), int(rng.choice([5, 30, 70]))
    mean = f"CVaR(cost, {'high' if sign > 0 else 'low'} {share}%)"
    rows = list(program.tail_means(sign, share / 100))

    def within(least: float, most: float) -> float:
        return float(least + rng.choice([-0.1, 0.1, 0.3, 0.6]) * max(most - least, 0.01))

    def limit(row: np.ndarray) -> float:
        return within(program.least(row), -program.least(-row))

    if seeking and kind < 2:
        level = -within(-program.best_of_least(rows), -min(map(program.least, rows)))
        goal = {"maximize": "gain", "at_least" if sign > 0 else "at_most": {mean: sign * level}}
        return model, goal, -program.least(-program.gain, *((-row, -level) for row in rows))
    if kind == 0:
        most = limit(passes)
        return (
            model,
            {"maximize": "gain", "at_most": {tail: most}},
            -program.least(-program.gain, (passes, most)),
        )
    if kind == 1:
        least, most = -limit(-program.gain), limit(reaches)
        goal = {"maximize": tail, "at_least": {"gain": least}, "at_most": {"P(reach 1)": most}}
        return model, goal, -program.least(-passes, (-program.gain, -least), (reaches, most))
    if kind == 2 and not seeking:
        best = min(map(program.least, rows))
        most = within(best, best + 0.3 * float(program.totals[-1] - program.totals[0]))
        goal = {"maximize": "gain", "at_most" if sign > 0 else "at_least": {mean: sign * most}}
        return model, goal, -min(program.least(-program.gain, (row, most)) for row in rows)
    limits = [(-program.gain, limit(-program.gain))] if kind == 3 else [(passes, limit(passes))]
    targets = {"at_least": {"gain": -limits[0][1]}} if kind == 3 else {"at_most": {tail: limits[0][1]}}
    if seeking:
        best = program.best_of_least(rows, *limits)
        return model, {"maximize" if sign > 0 else "minimize": mean, **targets}, sign * best
    best = min(program.least(row, *limits) for row in rows)
    return model, {"minimize" if sign > 0 else "maximize": mean, **targets}, sign * best


def disagreement(seed: int, seeking: bool = False) -> str | None:
    """What is wrong with the answer to one case, if anything."""
    from saddlepoint.checks.verify import objection

    model, goal, best = case(seed, seeking)
    result = sd.solve(model, **goal)
    if result.status != ("met" if np.isfinite(best) else "infeasible"):
        return f"{result.status} for {goal}, where the best is {best}: {result.reason}"
    value = result.values[goal.get("maximize") or goal["minimize"]]
    if np.isfinite(best) and abs(value - best) > 2e-6 * max(abs(best), 0.1):
        return f"{value} for {goal}, not {best}, with a gap of {result.gap}"
    return objection(model, result)
