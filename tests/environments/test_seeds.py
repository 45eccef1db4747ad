import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from saddlepoint.environments.simulator import Simulator


class Plain(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, ()), gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def draw(self):
        return self.np_random.random()

    def step(self, action):
        return 0.0, 0.0, True, False, {}


class OwnGenerator(Plain):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.random.default_rng(seed or 1).random(), {}


class FromTheLastSeed(Plain):
    def draw(self):
        return np.random.default_rng(self.np_random_seed).random()


class Rewinding(Plain):
    def draw(self):
        drawn, self.np_random = self.np_random.random(), np.random.default_rng(0)
        return drawn


class Defaulting(gymnasium.Wrapper):
    def reset(self, **keywords):
        return self.env.reset(seed=keywords.get("seed") or 1)


def starts(env):
    simulator = Simulator(env)
    return [simulator.reset(seed, following=seed > 2) for seed in range(2, 8)]


def test_an_environment_that_uses_its_seed_only_for_np_random_draws_on_from_one_stream():
    assert starts(TimeLimit(Plain(), 5)) == np.random.default_rng(2).random(6).tolist()


@pytest.mark.parametrize("make", [OwnGenerator, FromTheLastSeed, Rewinding, lambda: Defaulting(Plain())])
def test_any_other_gets_a_new_seed_for_every_episode(make):
    assert starts(make) == [np.random.default_rng(seed).random() for seed in range(2, 8)]
