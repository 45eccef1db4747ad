"""Verdicts from logs.

Seeded logs come from random models with 4 actions and 3 objectives, whose rewards are exact, coin flips or
normal with deviation 0.5. Verdicts and intervals at 95 % confidence are judged by exact evaluation. The best
margins of the targets run from -30 % to 60 %, and half of the goals also have an objective. A thin log has
500 to 20,000 rows of lopsided behaviour; in the third kind, one action is never tried in each state. The
ranges are stated, but normal rewards have none, so there the observed ones are assumed.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

import saddlepoint as sd
from benchmarks.logged import random_model, simulate, targets_with_margin
from benchmarks.measure import Figure

KINDS = ("well covered", "thinly covered", "with actions never tried")
NOISES = ("none", "coin", "normal")


def ranges_for(noise: str) -> dict:
    return {"assume": ["observed-ranges"]} if noise == "normal" else {"ranges": dict.fromkeys("abc", (0, 1))}


def trial(kind: str, seed: int) -> Counter:
    """The verdict on one log, and whether it or an interval was wrong."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    model = random_model(seed, int(rng.integers(5, 13)), discount=rng.choice([0.7, 0.9]))
    behaviour = rng.dirichlet(np.full(4, 0.5 if kind == KINDS[1] else 20), len(model.states))
    if kind == KINDS[2]:
        behaviour[np.arange(len(behaviour)), rng.integers(4, size=len(behaviour))] = 0
    episodes = rng.integers(20, 800) if kind == KINDS[1] else 4000
    frame = simulate(model, behaviour, episodes, 25, seed, NOISES[seed % 3])
    margin = rng.choice([-0.3, -0.1, -0.01, 0.001, 0.03, 0.1, 0.3, 0.6])
    goal = targets_with_margin(model, margin)
    result = sd.learn(
        sd.Log(frame, actions=range(4)),
        discount=model.discount,
        maximize="a" if seed % 2 else None,
        **goal,
        **ranges_for(NOISES[seed % 3]),
    )
    truth = sd.evaluate(model, result)
    holds = all(target.sign * (truth[target.name] - target.number) >= 0 for target in result.goal.targets)
    wrong = {"met": not holds, "undecided": False}.get(result.status)
    if wrong is None:
        wrong = sd.solve(model, **goal).status != "infeasible"
    missed = any(not low <= truth[name] <= high for name, (low, high) in (result.intervals or {}).items())
    return Counter({result.status.value: 1, "wrong": int(wrong), "missed": int(missed)})


def large_log_is_met(seed: int, states: int, discount: float, noise: str) -> bool:
    model = random_model(seed, states, discount=discount)
    frame = simulate(model, np.full((states, 4), 0.25), 10_000, 100, seed, noise)
    return (
        sd.learn(
            sd.Log(frame), discount=discount, **targets_with_margin(model, 0.1), **ranges_for(noise)
        ).status
        == "met"
    )


def run() -> Iterator[Figure]:
    for kind in KINDS:
        counts = sum((trial(kind, seed) for seed in range(100)), Counter())
        yield Figure(
            f"100 logs, {kind}",
            ", ".join(f"{counts[status]} {status}" for status in ("met", "infeasible", "undecided")),
            measured=f"{counts['wrong']} wrong verdicts, {counts['missed']} with an interval that misses",
            goal="at most 5",
            reached=max(counts["wrong"], counts["missed"]) <= 5,
        )
    for states, discount in ((20, 0.9), (50, 0.95)):
        for noise in NOISES:
            met = sum(large_log_is_met(seed, states, discount, noise) for seed in range(5))
            yield Figure(
                f"1,000,000 rows, best margin 10 %: {states} states, discount {discount}, noise {noise}",
                f"{met} of 5 met",
                measured=f"{20 * met} %",
                goal="90 %",
                reached=met == 5,
            )
