"""Other libraries' tabular learners, on a simulator in plain Python that costs them as little as it can.

Run as a script, this times MORL-Baselines, whose environment does not have saddlepoint.
"""

import json
import random
import sys
import time
from bisect import bisect

import numpy as np

EXPLORATION = 0.5


class Dynamics:
    """From transitions (S, A, S) and rewards (players, S, A), where A may number joint actions."""

    def __init__(self, transitions: np.ndarray, rewards: np.ndarray) -> None:
        self.edges = transitions.cumsum(axis=2)[:, :, :-1].tolist()
        self.rewards = rewards.transpose(1, 2, 0).tolist()
        self.state, self.draw = 0, random.Random(0).random

    def step(self, action: int) -> list[float]:
        paid = self.rewards[self.state][action]
        self.state = bisect(self.edges[self.state][action], self.draw())
        return paid


def _time_step(dynamics: Dynamics, paid: list[float], legal: list[list[int]]):
    from open_spiel.python.rl_environment import StepType, TimeStep

    seen = {"info_state": [dynamics.state] * len(legal), "legal_actions": legal}
    return TimeStep(seen, paid, None, StepType.MID)


def open_spiel_q_learning(transitions, rewards, discount: float, steps: int) -> tuple[float, list[int]]:
    """The seconds taken, and the greedy action in each state."""
    from open_spiel.python.algorithms.tabular_qlearner import QLearner
    from open_spiel.python.rl_tools import ConstantSchedule

    np.random.seed(0)
    dynamics, (n_states, n_actions, _) = Dynamics(transitions, rewards), transitions.shape
    agent = QLearner(0, n_actions, 0.1, ConstantSchedule(EXPLORATION), discount)
    paid, legal, began = [0.0], [list(range(n_actions))], time.perf_counter()
    for _ in range(steps):
        paid = dynamics.step(agent.step(_time_step(dynamics, paid, legal)).action)
    took, greedy = time.perf_counter() - began, []
    for dynamics.state in range(n_states):
        greedy.append(int(agent.step(_time_step(dynamics, paid, legal), is_evaluation=True).action))
    return took, greedy


def open_spiel_nash_q(transitions, rewards, discount: float, actions: int, within: float) -> float:
    """Steps a second, over `within` seconds."""
    from open_spiel.python.algorithms.tabular_multiagent_qlearner import (
        MultiagentQLearner,
        TwoPlayerNashSolver,
    )
    from open_spiel.python.rl_tools import ConstantSchedule

    np.random.seed(0)
    dynamics, legal = Dynamics(transitions, rewards), [list(range(actions))] * 2
    agents = [
        MultiagentQLearner(
            k, 2, [actions] * 2, TwoPlayerNashSolver(), 0.1, ConstantSchedule(EXPLORATION), discount
        )
        for k in range(2)
    ]
    paid, played, steps, began = [0.0, 0.0], [None, None], 0, time.perf_counter()
    while (took := time.perf_counter() - began) < within:
        played = [agent.step(_time_step(dynamics, paid, legal), played).action for agent in agents]
        paid, steps = dynamics.step(played[0] * actions + played[1]), steps + 1
    return steps / took


def morl_q_learning(transitions, rewards, discount: float, steps: int) -> tuple[float, list[int]]:
    """The seconds taken, and the greedy action in each state."""
    import gymnasium
    from morl_baselines.single_policy.ser.mo_q_learning import MOQLearning

    dynamics, (n_states, n_actions, _) = Dynamics(transitions, rewards), transitions.shape

    class Environment(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, n_states - 1, (1,), np.int64)
        action_space = gymnasium.spaces.Discrete(n_actions, seed=0)
        reward_space = gymnasium.spaces.Box(0, 1, (1,))

        def reset(self, **options):
            return (dynamics.state,), {}

        def step(self, action):
            paid = dynamics.step(action)
            return (dynamics.state,), paid, False, False, {}

    exploring = {"initial_epsilon": EXPLORATION, "final_epsilon": EXPLORATION}
    agent = MOQLearning(Environment(), weights=np.ones(1), gamma=discount, log=False, seed=0, **exploring)
    began = time.perf_counter()
    agent.train(time.time(), total_timesteps=steps)
    return time.perf_counter() - began, [agent.eval((state,)) for state in range(n_states)]


if __name__ == "__main__":
    arrays = np.load(sys.argv[1])
    print(
        json.dumps(
            morl_q_learning(arrays["transitions"], arrays["rewards"], float(sys.argv[2]), int(sys.argv[3]))
        )
    )
