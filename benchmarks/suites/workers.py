"""Workers.

Wall-clock time of a whole `learn` call on joblib's workers against one process, with equal results checked.
Each step of the simulator either burns 1 ms of CPU or waits 4 ms. The workers are started beforehand, and
that time is shown on its own. With 16 workers the run is longer, and one process is not run: its time is at
least the sum of the waits, which is the figure used, so that ratio is a lower bound.
"""

import time
from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure, fastest, seconds, speedup, timed

BURN, WAIT = 1e-3, 4e-3


class Tank(gymnasium.Env):
    """Pumping earns the level, which is continuous, or rounded for the tabular learner."""

    action_space = gymnasium.spaces.Discrete(2)
    reward_space = gymnasium.spaces.Box(0, 1, (2,))

    def __init__(self, continuous: bool, burn: float = 0.0, wait: float = 0.0) -> None:
        self.continuous, self.burn, self.wait = continuous, burn, wait
        spaces = gymnasium.spaces
        self.observation_space = spaces.Box(0, 1, (1,)) if continuous else spaces.Discrete(11)

    def observe(self):
        return np.float32([self.level]) if self.continuous else round(10 * self.level)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = 0.0
        return self.observe(), {}

    def step(self, action):
        until = time.thread_time() + self.burn
        while time.thread_time() < until:
            pass
        if self.wait:
            time.sleep(self.wait)
        rewards = np.array([action * self.level, action], dtype=float)
        self.level = min(1.0, (1 - action) * self.level + 0.4 * self.np_random.random())
        self.level = self.level if self.continuous else round(self.level, 1)
        return self.observe(), rewards, False, False, {}


def _learn(steps: int, n_jobs: int, **tank) -> sd.Result:
    return sd.learn(
        lambda: gymnasium.wrappers.TimeLimit(Tank(**tank), 10),
        objectives=["water", "pumping"],
        maximize="water",
        at_most={"pumping": 2},
        assume=["observed-ranges"],
        discount=0.9,
        steps=steps,
        seed=0,
        n_jobs=n_jobs,
    )


def _acting() -> Figure:
    from benchmarks.control_tasks import TASKS
    from benchmarks.suites.continuous_states import learned

    task = TASKS["CartPole"]
    act, observation = learned(task, 0, steps=4_000)[0].closest.episode(0), task.make().reset(seed=0)[0]
    took = fastest(lambda: [act(observation) for _ in range(1000)])[0] / 1000
    return Figure("one action of a fitted CartPole policy", seconds(took), "", "", "100 µs", took < 100e-6)


def run() -> Iterator[Figure]:
    yield _acting()
    for n_jobs, steps, cost, goal in ((2, 12_000, {"burn": BURN}, 1.7), (16, 64_000, {"wait": WAIT}, 12)):
        starting = timed(partial(_learn, 4_000, n_jobs, continuous=True, wait=1e-3))[0]
        yield Figure(f"a first small call, which starts {n_jobs} workers", seconds(starting))
        for learner, continuous in (("fitted", True), ("tabular", False)):
            alone = _learn(steps, 1, continuous=continuous)
            _learn(4_000, n_jobs, continuous=continuous)
            took, result = timed(partial(_learn, steps, n_jobs, continuous=continuous, **cost))
            if (result.values, result.steps) != (alone.values, alone.steps):
                raise AssertionError(f"{n_jobs} workers changed the result")
            if "burn" in cost:
                one = timed(partial(_learn, steps, 1, continuous=continuous, **cost))[0]
            else:
                one = result.steps * WAIT
            job = f"{learner}, {n_jobs} workers, {result.steps:,} steps that {next(iter(cost))}"
            yield speedup(job, took, "one process", one, goal)
