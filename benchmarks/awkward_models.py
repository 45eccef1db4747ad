"""Seeded, structured and badly scaled problems, and how `solve` and `verify` do on them.

`python -m benchmarks.awkward_models FIRST LAST` prints which seeds from FIRST to LAST - 1 are not right.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import saddlepoint as sd
from benchmarks.awkward_families import END, FAMILIES, rare
from benchmarks.exact_judge import Judge
from benchmarks.exact_lp import ExactModel
from saddlepoint.checks.verify import objection

NAMES = ("gain", "cost", "risk")
CRITERIA = (
    "discounted",
    "total",
    "average",
    "discounted",
    "endless",
    "average",
    "total",
    "horizon",
    "discounted",
)


@dataclass(frozen=True)
class Problem:
    """Solve it with `sd.solve(problem.model, **problem.goal)`."""

    family: str
    criterion: str
    model: sd.MDP
    goal: dict[str, Any]

    def __str__(self) -> str:
        discount = f" {self.model.discount:g}" * (self.model.discount < 1)
        return (
            f"{self.family}, {self.criterion}{discount}{', no start' * (self.model.start is None)}, "
            f"{self.goal}"
        )


@dataclass(frozen=True)
class Judgement:
    outcome: Literal["right", "undecided", "wrong", "raised", "not verified"]
    why: str = ""


def problem(seed: int) -> Problem:
    rng = np.random.default_rng([seed, 12])
    family, criterion = FAMILIES[seed % len(FAMILIES)], CRITERIA[seed // len(FAMILIES) % len(CRITERIA)]
    while True:
        transitions, rewards, ordinary = _arrays(list(family(rng)), rng, criterion)
        size, options = len(transitions), _options(rng, criterion, len(transitions))
        if seed // 1000 % 2 and (options["terminal"] or criterion == "horizon") and rng.random() < 0.4:
            paying = np.ones(size) if criterion == "horizon" else np.eye(size)[END]
            name, prize = str(rng.choice(NAMES)), rng.choice([1, 100, 1e12, rare(rng)])
            options["final_rewards"] = {name: paying * rng.integers(1, 9, size) * prize}
        available = transitions.any(axis=2)
        model = sd.MDP(transitions, dict(zip(NAMES, rewards, strict=True)), available=available, **options)
        # Targets lie around what some ordinary policy earns. A model in which it never ends is drawn again.
        shares = ordinary * rng.choice([1, 1, 1e-3, 1e-9], ordinary.shape)
        totals = ExactModel(model).values(shares / shares.sum(axis=1, keepdims=True))[0]
        if None not in totals.values():
            break
    goal = _goal(rng, {name: float(total) for name, total in totals.items()}, model)
    if not goal.keys() & {"at_least", "at_most"} and size > 1 and rng.random() < 0.4:
        model = model.changed(start=None)
    return Problem(family.__name__, criterion, model, goal)


def _arrays(
    rows: list, rng: np.random.Generator, criterion: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transitions (S, A, S), rewards (3, S, A), and the pairs without a penalty. The last state is `END`."""
    size, actions = max(row[0] for row in rows) + 2, max(row[1] for row in rows) + 2
    transitions, rewards = np.zeros((size, actions, size)), np.zeros((3, size, actions))
    # Averages are of no interest if all ends for good, so the end mostly leads back to the start.
    renewed = criterion == "average" and rng.random() < 0.7
    end = (END, 0, {0: rng.choice([1.0, 0.01, rare(rng)])} if renewed else {}, (0, renewed, 0))
    for state, action, moves, paid in [*rows, end]:
        row = transitions[state, action]
        row[list(moves)] = list(moves.values())
        row[state] = 0
        row /= max(1, row.sum())
        row[state], rewards[:, state, action] = (1 - row.sum()) * (row.sum() < 1 - 1e-15), paid
    ordinary = transitions.any(axis=2)
    rewards *= rng.choice([1, 1, 1, 1e-6, 1e6], (3, 1, 1)) ** np.array([1, 1, 0])[:, None, None]
    if rng.random() < 0.6:  # A tempting shortcut, forbidden by a penalty on some of the objectives.
        penalty = 10.0 ** rng.choice([6, 9, 12, 15, 20, 20])
        fined = rng.permutation([True, rng.random() < 0.5, rng.random() < 0.5])
        for state in np.flatnonzero(rng.random(size - 1) < 0.6):
            transitions[state, -1, rng.integers(size)] = 1
            rewards[:, state, -1] = np.array([-penalty, penalty, penalty]) * fined
    return transitions, rewards, ordinary


def _options(rng: np.random.Generator, criterion: str, size: int) -> dict[str, Any]:
    start = np.eye(size)[0]
    if rng.random() < 0.25:
        start += (np.eye(size)[rng.integers(size)] - start) * rng.choice([0.5, rare(rng)])
    ends = criterion == "total" or (criterion in ("discounted", "horizon") and rng.random() < 0.5)
    options = {"start": start, "terminal": [size - 1] * ends}
    if criterion == "horizon":
        return options | {"horizon": int(rng.integers(2, 5)), "discount": rng.choice([1, 0.9])}
    if criterion == "average":
        return options | {"average": True}
    return options | {
        "discount": rng.choice([0.9, 0.99, 0.999, 0.9999, 0.99999]) if criterion == "discounted" else 1
    }


def _goal(rng: np.random.Generator, totals: dict[str, float], model: sd.MDP) -> dict[str, Any]:
    aim = rng.choice(["gain", "gain", "cost", "risk", ""])
    goal: dict[str, Any] = {"maximize" if aim == "gain" else "minimize": str(aim)} if aim else {}
    unit = 1.0
    if model.discount < 1 and not model.horizon and rng.random() < 0.2:
        goal["per_step"], unit = True, 1 - model.discount
    others = [name for name in NAMES if name != aim]
    for name in rng.permutation(others)[: rng.choice([0, 1, 1, 2] if aim else [1, 2, 2, 3])].tolist():
        kind, number, style = "at_least" if name == "gain" else "at_most", unit * totals[name], rng.random()
        if style < 0.15 and name != "cost" and totals["cost"]:
            name, number = f"{name} / cost", totals[name] / totals["cost"]
        elif style > 0.9 or (style > 0.65 and name == "risk"):
            number = rng.choice([0, rare(rng), rare(rng)]) if name == "risk" else 0
        easing = rng.choice([0.1, 0.7, 0.95, 1, 1, 1.05, 1.5, 3]) ** (1 if kind == "at_most" else -1)
        goal.setdefault(kind, {})[name] = float(f"{number * easing:.3g}")
    return goal


def judged(seed: int, tol: float = 1e-6) -> Judgement:
    """How `solve` and `verify` do on `problem(seed)`, by the linear program in exact fractions."""
    posed = problem(seed)
    judge = Judge(posed.model, posed.goal, tol)
    try:
        result = sd.solve(posed.model, **posed.goal, tol=tol, time_limit=20)
        fault = judge.fault(result)
        if fault or result.status == "undecided":
            return Judgement("wrong", fault) if fault else Judgement("undecided", result.reason)
        doubt = objection(posed.model, result)
    except Exception as error:
        if isinstance(error, sd.InputError) and (
            judge.needs_a_sink() if "stay for ever" in str(error) else judge.has_no_answer()
        ):
            return Judgement("right", "refused")
        return Judgement("raised", f"{type(error).__name__}: {error}")
    return Judgement("not verified", doubt) if doubt else Judgement("right", result.status.value)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.awkward_models", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    arguments, counts = parser.parse_args(), Counter()
    for seed in range(arguments.first, arguments.last):
        judgement = judged(seed)
        counts[judgement.outcome] += 1
        if judgement.outcome != "right":
            print(f"{seed} {judgement.outcome}: {judgement.why} [{problem(seed)}]", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))


if __name__ == "__main__":
    main()
