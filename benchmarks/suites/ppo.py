"""Beside PPO with a Lagrange multiplier.

The steps and CPU seconds, on one thread, until a policy first meets the targets on 100 separate episodes,
which are not counted: medians of 3 seeds. Stable-Baselines3 PPO has its default network, with normalised
observations and rewards; it is judged after every 2,048 steps, greedy and random, and is cut off at 40,960.
`learn` starts afresh with `steps` of 4,000, 8,000 and so on, and the first call whose `closest` passes is
counted, its own check included. Neither side has a certificate at that point: suite `continuous_states`
gives the cost of "met". Set `SB3_PYTHON` to a Python with stable-baselines3 and mo-gymnasium.
"""

import json
import os
import subprocess
from collections.abc import Iterator

import numpy as np

from benchmarks.control_tasks import TASKS, Task
from benchmarks.measure import Figure, seconds
from benchmarks.suites.continuous_states import learned, separate_means

SEEDS, CUT_OFF = range(3), 40_960


def ppo(name: str, seed: int) -> dict:
    command = [os.environ["SB3_PYTHON"], "-m", "benchmarks.ppo_lagrangian", name, str(seed), str(CUT_OFF)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])


def ours(task: Task, seed: int) -> dict:
    for steps in (4_000, 8_000, 16_000, 32_000):
        result, spent = learned(task, seed, steps=steps)
        if met := task.holds(separate_means(task, result.closest, 100)):
            break
    return {"met": met, "steps": result.steps, "seconds": spent}


def _median(runs: list[dict], key: str, show) -> tuple[float, bool, str]:
    """The median, whether that run passed, and both in words."""
    middle = sorted(runs, key=lambda run: (not run["met"], run[key]))[len(runs) // 2]
    passed = f"{sum(run['met'] for run in runs)} of {len(runs)} passed"
    return middle[key], middle["met"], f"{'' if middle['met'] else 'over '}{show(middle[key])} ({passed})"


def run() -> Iterator[Figure]:
    if "SB3_PYTHON" not in os.environ:
        yield Figure("every task", "not run: SB3_PYTHON is not set")
        return
    learned(TASKS["mountain car"], 0, steps=4_000)  # so that imports are not timed, as they are not for PPO
    for name, task in TASKS.items():
        mine, theirs = [ours(task, seed) for seed in SEEDS], [ppo(name, seed) for seed in SEEDS]
        for key, show in (("steps", "{:,}".format), ("seconds", seconds)):
            our_cost, we_passed, our_text = _median(mine, key, show)
            their_cost, they_passed, their_text = _median(theirs, key, show)
            ratio = np.round(their_cost / our_cost, 1)
            measured = f"{'' if they_passed else 'over '}{ratio}x" if we_passed else "not settled"
            reached = we_passed and their_cost >= 2 * our_cost
            yield Figure(f"{name}, {key}", our_text, f"PPO {their_text}", measured, "2x", reached)
