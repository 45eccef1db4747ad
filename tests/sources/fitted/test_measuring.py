import gymnasium
import numpy as np

from saddlepoint.policies.mixture import FunctionPolicy
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.fitted.episodes import GatheredEpisodes
from saddlepoint.sources.fitted.measuring import MeasuringOracle
from saddlepoint.sources.simulator.sampler import sampling


class Quitting(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), action == 0, False, {}


class Constant(MeasuringOracle):
    def propose(self, weights):
        return FunctionPolicy(lambda _: int(weights[0]))

    def explore(self):
        pass


def test_the_shortlist_goes_by_steps_so_a_policy_that_quits_at_once_sets_no_bar():
    terms = {"discount": 1, "episode_limit": 20, "steps": 10_000, "seed": 0}
    with sampling(Quitting(), Goal(), terms, counting=False) as sampler:
        oracle = Constant(GatheredEpisodes(sampler, None, None), 0.5)
        for action in (0, 1, 1):
            oracle.best_response(np.array([action]), 0.0)
        quits, first, second = oracle.measured
        oracle.shortlist([])
        assert oracle.measured == [quits, first, second] and len(quits.episodes) > 10 * len(first.episodes)
        oracle.measure_again(first, 3_000)
        oracle.shortlist([quits])
        assert oracle.measured == [quits, first]
