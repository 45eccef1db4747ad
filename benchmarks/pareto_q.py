"""Run under MORL-Baselines: the steps and seconds that Pareto Q-learning takes to find a whole front.

Arguments: the environment, the steps between looks at the front, the most steps, and the seeds.
"""

import json
import sys
import time

import mo_gymnasium
import numpy as np
from morl_baselines.multi_policy.pareto_q_learning.pql import PQL


def until_whole(name: str, stride: int, most: int, seed: int) -> dict:
    env = mo_gymnasium.make(name)
    front = np.array(env.unwrapped.pareto_front(0.99))
    agent = PQL(
        env,
        ref_point=front.min(axis=0) - 5,
        gamma=0.99,
        initial_epsilon=1.0,
        final_epsilon=0.2,
        epsilon_decay_steps=50_000,
        seed=seed,
        log=False,
    )
    seconds, whole = 0.0, False
    while not whole and agent.global_step < most:
        began = time.perf_counter()
        found = np.array(list(agent.train(agent.global_step + stride, env)))
        seconds += time.perf_counter() - began
        whole = bool(np.abs(front[:, None] - found).max(axis=2).min(axis=1).max() < 1e-3)
    return {"steps": agent.global_step, "seconds": seconds, "whole": whole}


if __name__ == "__main__":
    stride, most, *seeds = map(int, sys.argv[2:])
    print(json.dumps([until_whole(sys.argv[1], stride, most, seed) for seed in seeds]))
