"""ICU-Sepsis from logs.

Logs are simulated under the clinicians' policy, which has survival 0.782 and doses 17.01 and 3.24. The goal
is the most survival with no larger doses. Each policy is then evaluated exactly; the table gives means over
seeded logs as survival / fluids / vasopressors. The baseline estimates a model from the same log, with every
action that was tried, and solves that. It is a benchmark, not medical advice.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.logged import simulate
from benchmarks.measure import Figure
from saddlepoint.examples.icu_sepsis import clinicians_policy, icu_sepsis

# The stays in each log, whether it has propensities, and the number of logs.
LOGS = ((1_000, False, 5), (20_000, True, 10), (50_000, False, 10), (200_000, False, 2))
LIMIT = 200  # steps
RANGES = {"ranges": {"fluids": (0, 4), "vasopressors": (0, 4)}, "total_ranges": {"survival": (0, 1)}}


def estimate_then_solve(frame: pl.DataFrame, model: sd.MDP, goal: dict) -> sd.Result:
    outcomes = frame.group_by("state", "action", "next_state").agg(pl.len(), pl.col(model.objectives).mean())
    outcomes = outcomes.sort("state", "action", "next_state")
    size = len(model.states)
    starts = np.bincount(frame.unique("episode", keep="first")["state"], minlength=size)
    estimated = sd.MDP.from_outcomes(
        *outcomes.select("state", "action", "next_state").to_numpy().T,
        outcomes.select(pl.col("len") / pl.col("len").sum().over("state", "action"))["len"].to_numpy(),
        {name: outcomes[name].to_numpy() for name in model.objectives},
        discount=1,
        start=starts / starts.sum(),
        terminal=np.bincount(frame["state"], minlength=size) == 0,
        state_names=range(size),
        action_names=model.actions,
    )
    return sd.solve(estimated, tol=1e-4, **goal)


def run() -> Iterator[Figure]:
    model, clinicians = icu_sepsis(all_actions=True), clinicians_policy()
    doses = sd.evaluate(model, clinicians)
    goal = {"maximize": "survival", "at_most": {name: doses[name] for name in ("fluids", "vasopressors")}}
    limits = np.array(list(goal["at_most"].values()))

    def truth(policy) -> list[float]:
        return list(sd.evaluate(model, policy).values())

    def summary(values: np.ndarray) -> tuple[str, np.ndarray]:
        return "{:.3f} / {:.2f} / {:.2f}".format(*values.mean(axis=0)), (values[:, 1:] > limits).any(axis=1)

    for stays, known, logs in LOGS:
        ours, plain, promised, met, rows = [], [], [], [], 0
        for seed in range(logs):
            frame = simulate(model, clinicians, stays, 1000, seed)
            chances = clinicians[frame["state"], frame["action"]]
            log = sd.Log(frame.with_columns(p=chances), propensity="p") if known else sd.Log(frame)
            result = sd.learn(log, discount=1, episode_limit=LIMIT, **goal, **RANGES)
            baseline = estimate_then_solve(frame, model, goal)
            ours.append(truth(result))
            plain.append(truth(baseline.closest.probabilities))
            promised.append(baseline.values["survival"])
            met.append(result.status == "met")
            rows += len(frame)
        (our_means, our_broken), (plain_means, plain_broken) = (
            summary(np.array(ours)),
            summary(np.array(plain)),
        )
        wrong = int((our_broken & met).sum())
        better = int((np.array(ours)[met, 0] > doses["survival"]).sum())
        yield Figure(
            f"{stays:,} stays, about {round(rows / logs, -3):,.0f} rows{', with propensities' * known}",
            f"{our_means}; met in {sum(met)} of {logs}, {better} of them with more survival; "
            f"breaks a limit in {our_broken.sum()}",
            f"baseline {plain_means}; promises survival {np.mean(promised):.3f}; "
            f"breaks a limit in {plain_broken.sum()} of {logs}",
            f"{wrong} wrong verdicts",
            "at most 5 %",
            wrong <= 0.05 * logs,
        )
