"""Stable-Baselines3 PPO with a Lagrange multiplier: `python -m benchmarks.ppo_lagrangian TASK SEED STEPS`.

It needs PyTorch, so it runs from an environment of its own. It prints, as JSON, the steps and CPU seconds
of training until a policy first meets the task's targets. Judging the policy is not counted.
"""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.control_tasks import DISCOUNT, TASKS, Task

ROLLOUT, COPIES = 2048, 4
MULTIPLIER_STEP = 0.2


class Priced(gymnasium.Wrapper):
    """Pays `weights @ rewards`, on the task's grid of actions, and lists each episode's discounted totals."""

    def __init__(self, task: Task, weights: np.ndarray, totals: list[np.ndarray]) -> None:
        super().__init__(task.make())
        self.grid, self.weights, self.totals = task.actions, weights, totals
        if task.actions:
            self.action_space = gymnasium.spaces.Discrete(len(task.actions))

    def reset(self, **options):
        self.total, self.worth = 0.0, 1.0
        return self.env.reset(**options)

    def step(self, action):
        action = np.float32([self.grid[action]]) if self.grid else int(action)
        observation, rewards, terminated, truncated, info = self.env.step(action)
        self.total, self.worth = self.total + self.worth * rewards, self.worth * DISCOUNT
        if terminated or truncated:
            self.totals.append(self.total)
        return observation, float(self.weights @ rewards), terminated, truncated, info


def judged(task: Task, model: PPO, episodes: int, deterministic: bool) -> np.ndarray:
    """The mean totals of one episode in each of `episodes` environments, side by side."""
    totals = [[] for _ in range(episodes)]
    weights = np.zeros(len(task.objectives))
    copies = DummyVecEnv([lambda each=each: Priced(task, weights, each) for each in totals])
    copies.seed(10**6 + model.num_timesteps + episodes)
    observations = copies.reset()
    while not all(totals):
        scaled = model.get_vec_normalize_env().normalize_obs(observations)
        observations = copies.step(model.predict(scaled, deterministic=deterministic)[0])[0]
    return np.mean([each[0] for each in totals], axis=0)


def train(task: Task, seed: int, most_steps: int) -> dict:
    torch.set_num_threads(1)
    direction = 1.0 * (np.array(task.objectives) == task.maximize)
    (limited,) = (task.at_least.keys() | task.at_most.keys()) - {task.maximize}
    column = task.objectives.index(limited)
    sign, limit = (1, task.at_least[limited]) if limited in task.at_least else (-1, task.at_most[limited])
    weights, totals, multiplier, spent = direction.copy(), [], 0.0, 0.0
    copies = VecNormalize(DummyVecEnv([lambda: Priced(task, weights, totals)] * COPIES), gamma=DISCOUNT)
    model = PPO("MlpPolicy", copies, n_steps=ROLLOUT // COPIES, gamma=DISCOUNT, seed=seed)
    met = False
    while model.num_timesteps < most_steps and not met:
        began = time.process_time()
        model.learn(ROLLOUT, reset_num_timesteps=False)
        values = np.mean(totals, axis=0)
        shortfall = np.clip(sign * (limit - values[column]) / abs(limit), -1, 1)
        multiplier = max(0.0, multiplier + MULTIPLIER_STEP * shortfall)
        weights[column] = sign * multiplier
        totals.clear()
        spent += time.process_time() - began
        # The peer passes if either its greedy or its random policy does, at any look.
        met = (task.holds(values) and task.holds(judged(task, model, 100, False))) or all(
            task.holds(judged(task, model, episodes, True)) for episodes in (4, 100)
        )
    return {"met": met, "steps": model.num_timesteps, "seconds": spent, "values": values.tolist()}


if __name__ == "__main__":
    print(json.dumps(train(TASKS[sys.argv[1]], int(sys.argv[2]), int(sys.argv[3]))))
