"""Seeded problems with durations, rates and ratios, each with a linear program of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

import saddlepoint as sd

NAMES = ("gain", "cost", "work")
CLOCKS, CRITERIA = ("steps", "duration", "rates"), ("discounted", "average", "total")
# By their text, the weights of the numerator and of any denominator.
OBJECTIVES = {
    "gain": ([1, 0, 0], None),
    "gain - 2 * cost": ([1, -2, 0], None),
    "gain / work": ([1, 0, 0], [0, 0, 1]),
    "(gain - cost) / (work + 0.5 * cost)": ([1, -1, 0], [0, 0.5, 1]),
    "cost / work": ([0, 1, 0], [0, 0, 1]),
}
TARGETS = {
    "cost": ([0, 1, 0], None),
    "work - cost": ([0, -1, 1], None),
    "gain / (cost + work)": ([1, 0, 0], [0, 1, 1]),
}


@dataclass
class Problem:
    """Arrays are by state, action and next state. Under "total" the last state is terminal."""

    clock: str
    criterion: str
    discount: float
    weights: np.ndarray  # probabilities, or rates
    paid: np.ndarray  # (J, S, A, S)
    hours: np.ndarray
    flow: np.ndarray  # (J, S, A)

    def model(self) -> sd.MDP:
        size, actions, _ = self.weights.shape

        def step(state, action):
            for after in np.flatnonzero(self.weights[state, action]).tolist():
                paid = dict(zip(NAMES, self.paid[:, state, action, after], strict=True))
                if self.clock == "duration":
                    paid["hours"] = self.hours[state, action, after]
                yield self.weights[state, action, after], after, paid

        options = {"average": True} if self.criterion == "average" else {"discount": self.discount}
        options |= {"terminal": [size - 1]} if self.criterion == "total" else {}
        options |= {"duration": "hours"} if self.clock == "duration" else {}
        if self.clock == "rates":
            options |= {"rates": True, "flow": lambda s, a: dict(zip(NAMES, self.flow[:, s, a], strict=True))}
        return sd.MDP.from_function(step, actions=range(actions), start=0, **options)

    def program(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Equations on how often each pair is taken, their right side, and (J, pairs) what each pays."""
        size, actions, _ = self.weights.shape
        if self.clock == "rates":
            leaving = self.weights.sum(axis=2) - np.log(self.discount)
            onward, time = self.weights / leaving[..., None], 1 / leaving
            rewards = ((self.weights * self.paid).sum(axis=3) + self.flow) / leaving
        else:
            hours = self.hours if self.clock == "duration" else np.ones_like(self.hours)
            onward, time = self.weights * self.discount**hours, (self.weights * hours).sum(axis=2)
            rewards = (self.weights * self.paid).sum(axis=3)
        balance = np.repeat(np.eye(size), actions, axis=1) - onward.reshape(-1, size).T
        rewards, right = rewards.reshape(len(NAMES), -1), np.eye(size)[0]
        if self.criterion == "average":
            return np.vstack([balance, time.ravel()]), np.append(0 * right, 1), rewards
        if self.criterion == "total":
            return balance[:-1, :-actions], right[:-1], rewards[:, :-actions]
        return balance, right, rewards

    def best(self, objective: tuple, sign: int, targets: list[tuple]) -> float | None:
        """By Charnes and Cooper's change of variables, whose last is the scale. None if it is infeasible."""
        balance, right, rewards = self.program()
        above, below = objective
        scale = np.append(0 * rewards[0], 1) if below is None else np.append(below @ rewards, 0)
        rows = [
            -side
            * np.append(top @ rewards - (number * (under @ rewards) if under else 0), -number * (not under))
            for (top, under), side, number in targets
        ]
        found = linprog(
            -sign * np.append(above @ rewards, 0),
            rows or None,
            [0] * len(rows) or None,
            np.vstack([np.column_stack([balance, -right]), scale]),
            np.append(0 * right, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        return -sign * found.fun if found.status == 0 else None


def problem(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    clock, criterion = CLOCKS[seed % 3], CRITERIA[seed // 3 % 3]
    size, actions = rng.integers(3, 13), rng.integers(2, 5)
    shape = (size, actions, size)
    weights = rng.random(shape) * (rng.random(shape) < 0.35)
    weights[:, :, -1 if criterion == "total" else 0] += 0.1
    if clock == "rates":
        weights *= 10 ** rng.uniform(-1.5, 1.5, (size, actions, 1))
    else:
        weights /= weights.sum(axis=2, keepdims=True)
    hours = rng.random(shape) * 10 ** rng.uniform(-1, 1.5, (size, actions, 1))
    hours[1:, 0] *= rng.random((size - 1, 1)) < 0.7  # Some actions take no time.
    paid, flow = rng.random((3, *shape)), rng.random((3, size, actions))
    paid[0] -= 0.3
    if seed % 4 == 0:  # An idle action, whose ratios are 0 / 0.
        paid[:, :, -1], flow[:, :, -1] = 0, 0
    discount = rng.choice([0.5, 0.9, 0.995]) if criterion == "discounted" else 1.0
    return Problem(clock, criterion, discount, weights, paid, hours, flow)


def judged(seed: int) -> str:
    """ "right", or what went wrong."""
    posed, rng = problem(seed), np.random.default_rng([seed, 1])
    model, objective, sign = posed.model(), str(rng.choice(list(OBJECTIVES))), int(rng.choice([1, -1]))
    goal = {"maximize" if sign > 0 else "minimize": objective, "at_least": {}, "at_most": {}}
    targets = []
    for text in rng.choice(list(TARGETS), rng.integers(3), replace=False).tolist():
        low, high = (posed.best(TARGETS[text], each, []) for each in (-1, 1))
        side, number = int(rng.choice([1, -1])), low + rng.uniform(0.05, 0.95) * (high - low)
        goal["at_least" if side > 0 else "at_most"][text] = number
        targets.append((TARGETS[text], side, number))
    best = posed.best(OBJECTIVES[objective], sign, targets)
    try:
        result = sd.solve(model, **goal)
    except sd.InputError as error:
        return "right" if best is None and "divides by 0 under every policy" in str(error) else "raised"
    if result.status == "undecided":
        # The program admits the idle policy, under which a target's ratio is 0 / 0 and is not met.
        unattained = best is not None and abs(best) < 1e-9 and "no best policy" in result.reason
        return "right" if unattained else "undecided"
    if (best is None) != (result.status == "infeasible"):
        return "wrong"
    if best is not None:
        found = result.values[objective], sd.evaluate(model, result.policy)[objective]
        if not np.allclose(found, best, rtol=2e-6, atol=1e-8):
            return "wrong"
    return "right" if sd.verify(model, result) else "not verified"
