"""Verdicts from a simulator.

100 seeded random problems of 20 states, 4 actions and 3 objectives at discount 0.9, with 2,000,000 steps at
confidence 0.95, judged by exact evaluation. Half have five successors a pair, half all twenty. The targets
are set so that the best margin is as stated. Then public environments, with the median steps of 9 seeds.
"""

import numpy as np

import saddlepoint as sd
from benchmarks import families
from benchmarks.measure import Figure

PROBLEMS, STEPS = 100, 2_000_000

ENVIRONMENTS = {
    "deep-sea-treasure, treasure at least 12 and time at least -8": (
        "deep-sea-treasure-v0",
        {"objectives": ["treasure", "time"], "discount": 0.99, "at_least": {"treasure": 12, "time": -8}},
    ),
    "resource-gathering, gold and gem at least 0.75, deaths at least -0.05": (
        "resource-gathering-v0",
        {
            "objectives": ["death", "gold", "gem"],
            "discount": 0.99,
            "at_least": {"death": -0.05, "gold": 0.75, "gem": 0.75},
        },
    ),
    "the same, with deaths in an episode stated to be at most one": (
        "resource-gathering-v0",
        {
            "objectives": ["death", "gold", "gem"],
            "discount": 0.99,
            "at_least": {"death": -0.05, "gold": 0.75, "gem": 0.75},
            "total_ranges": {"death": (-1, 0)},
        },
    ),
    "fishwood, fish at least 0.4 and wood at least 4, which needs a random choice": (
        "fishwood-v0",
        {"objectives": ["fish", "wood"], "discount": 0.9, "at_least": {"fish": 0.4, "wood": 4}},
    ),
}


def posed(seed, margin):
    """A model and targets whose best margin is `margin`: they scale a point of its frontier."""
    model = families.garnet(20, 3, 0.9, actions=4, successors=5 if seed % 2 else 60, seed=seed).model()
    best = sd.solve(model, at_least=dict.fromkeys(model.objectives, 5.0))
    return model, dict.fromkeys(model.objectives, 5.0 * (1 + best.margin) / (1 + margin))


def judged(seed, margin, steps=STEPS, **objective):
    """The verdict, and whether it is wrong."""
    model, targets = posed(seed, margin)
    result = sd.learn(model, at_least=targets, steps=steps, seed=seed, **objective)
    values = sd.evaluate(model, result.closest)
    wrong = {"met": any(values[name] < targets[name] for name in targets), "infeasible": margin >= 0}
    return result.status, wrong.get(result.status, False), result.steps


def run():
    cases = [(0.05, "met", 0.95, {}), (0.05, "met", 0.95, {"maximize": "r0"}), (-0.1, "infeasible", 0.9, {})]
    for margin, wanted, goal, objective in cases:
        verdicts = [judged(seed, margin, **objective) for seed in range(PROBLEMS)]
        share = np.mean([status == wanted for status, _, _ in verdicts])
        job = f"best margin {margin:+.0%}{', with an objective' * bool(objective)}"
        yield Figure(
            job,
            f"{sum(each[1] for each in verdicts)} wrong; median "
            f"{np.median([each[2] for each in verdicts]):,.0f} steps",
            "",
            f"{share:.1%} {wanted}",
            f"{goal:.0%}",
            share >= goal,
        )
    near = [judged(seed, (0.005, 0.001, -0.001, -0.005)[seed // 2 % 4]) for seed in range(PROBLEMS)]
    share, decided = (
        np.mean([wrong for _, wrong, _ in near]),
        sum(status != "undecided" for status, _, _ in near),
    )
    yield Figure(
        "best margin ±0.1% and ±0.5%",
        f"{decided} decided",
        "",
        f"{share:.1%} wrong",
        "5% at most",
        share <= 0.05,
    )
    for job, (name, terms) in ENVIRONMENTS.items():
        runs = [sd.learn(name, **terms, seed=seed) for seed in range(9)]
        steps, met = np.median([each.steps for each in runs]), sum(each.status == "met" for each in runs)
        yield Figure(job, f"{steps:,.0f} steps", "", f"{met} of 9 met", "9 of 9", met == 9)
    model, doses = sd.example("icu-sepsis"), {"fluids": 17.010893, "vasopressors": 3.235949}
    result = sd.learn(model, maximize="survival", at_most=doses, steps=5_000_000, seed=0)
    survival = sd.evaluate(model, result.closest)["survival"]
    job = f"ICU-Sepsis, doses at most the clinicians': true survival {survival:.3f}"
    yield Figure(job, f"{result.steps:,} steps", "", result.status, "met", result.status == "met")
