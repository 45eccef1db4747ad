"""Continuous states.

`learn` with default settings on the tasks of `benchmarks/control_tasks.py`, whose targets were fixed before
the learner was written. A seed counts if the verdict is "met" and the means of 300 separate episodes, run
by a plain Gymnasium loop, meet every target too. Acrobot played no part in tuning. Times are CPU seconds on
one thread.
"""

import time
from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import saddlepoint as sd
from benchmarks.control_tasks import DISCOUNT, TASKS, UNTUNED_TASKS, Task
from benchmarks.measure import Figure, seconds


def learned(task: Task, seed: int, **options) -> tuple[sd.Result, float]:
    goal = {"maximize": task.maximize, "at_least": task.at_least, "at_most": task.at_most}
    source = {"objectives": task.objectives, "actions": task.actions, "episode_limit": task.episode_limit}
    with threadpool_limits(1):
        began = time.process_time()
        return sd.learn(
            task.make, **goal, **source, assume=task.assume, discount=DISCOUNT, seed=seed, **options
        ), time.process_time() - began


def separate_means(task: Task, policy: sd.Policy, episodes: int) -> np.ndarray:
    environment, rng, totals = task.make(), np.random.default_rng(12345), 0.0
    for episode in range(episodes):
        observation, _ = environment.reset(seed=10**6 + episode)
        act, worth, over = policy.episode(rng), 1.0, False
        while not over:
            observation, rewards, terminated, truncated, _ = environment.step(act(observation))
            totals, worth, over = (
                totals + worth * rewards.astype(float),
                worth * DISCOUNT,
                terminated or truncated,
            )
    return totals / episodes


def _one_seed(task: Task, seed: int) -> tuple[bool, np.ndarray, int, float]:
    result, spent = learned(task, seed)
    means = separate_means(task, result.closest, 300)
    return result.status == "met" and task.holds(means), means, result.steps, spent


def _study(name: str, task: Task, seeds: range, goal: int | None) -> Figure:
    runs = Parallel(n_jobs=-1)(delayed(_one_seed)(task, seed) for seed in seeds)
    confirmed, means = sum(run[0] for run in runs), [run[1] for run in runs]
    values = ", ".join(
        f"{objective} {value:.1f}"
        for objective, value in zip(task.objectives, np.mean(means, axis=0), strict=True)
    )
    steps, spent = np.median([run[2:] for run in runs], axis=0)
    return Figure(
        f"{name}: met and confirmed",
        f"{values}; median {steps:,.0f} steps, {seconds(spent)}",
        "",
        f"{confirmed} of {len(seeds)}",
        "" if goal is None else f"{goal} of {len(seeds)}",
        None if goal is None else confirmed >= goal,
    )


def run() -> Iterator[Figure]:
    for name, task in TASKS.items():
        yield _study(name, task, range(100, 110), 9)
    for name, task in UNTUNED_TASKS.items():
        yield _study(f"{name}, untuned", task, range(100, 102), None)
