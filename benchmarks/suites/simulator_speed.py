"""Overhead on Gymnasium environments.

A whole `learn` call of 200,000 steps, planning and checking included, beside the bare environment stepped as
often with random actions that were drawn beforehand.
"""

import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure, fastest
from saddlepoint.environments.registry import make

STEPS = 200_000
ENVIRONMENTS = {"deep-sea-treasure-v0": "r0", "fruit-tree-v0": "r0", "fishwood-v0": "r0", "Taxi-v4": "reward"}


def bare(env, steps):
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist():
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def run():
    for name, objective in ENVIRONMENTS.items():
        env = make(name)

        def learn(steps, env=env, objective=objective):
            return sd.learn(env, maximize=objective, discount=0.99, steps=steps, seed=0)

        learn(5000)
        took, result = fastest(lambda learn=learn: learn(STEPS), within=3)
        alone = fastest(lambda env=env, result=result: bare(env, result.steps), within=3)[0]
        rates = [f"{result.steps / each:,.0f} steps/s" for each in (took, alone)]
        yield Figure(name, rates[0], f"alone {rates[1]}", f"{alone / took:.0%}", "60%", alone / took >= 0.6)
