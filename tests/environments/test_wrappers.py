import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import (
    RecordEpisodeStatistics,
    TimeAwareObservation,
    TimeLimit,
    TransformObservation,
    TransformReward,
)
from gymnasium.wrappers.vector import DictInfoToList

import saddlepoint as sd
from saddlepoint.environments.simulator import Simulator


class Clock(gymnasium.Env):
    """Pays 1 a step. At step `last` it ends, cuts itself off or breaks."""

    observation_space, action_space, reward_range = spaces.Discrete(1), spaces.Discrete(1), (0, np.inf)

    def __init__(self, last=20, how="cut"):
        self.last, self.how = last, how

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        return 0, {}

    def step(self, action):
        self.now += 1
        over = self.now == self.last
        if over and self.how == "break":
            raise IndexError("no more prices")
        return 0, 1.0, over and self.how == "end", over and self.how == "cut", {}


class Changed(gymnasium.Wrapper):
    def __init__(self, env, change=lambda paid, ended, cut: (paid - 0.5, ended, cut)):
        super().__init__(env)
        self.change = change

    def step(self, action):
        seen, *outcome, info = self.env.step(action)
        return seen, *self.change(*outcome), info


def episode(simulator):
    """Its length, and whether it ended and was cut off."""
    simulator.reset(0)
    return next((n, *flags) for n in range(1, 100) if any(flags := simulator.step(0)[2:]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: env,
        lambda env: TimeLimit(env, 7),
        RecordEpisodeStatistics,
        lambda env: RecordEpisodeStatistics(Changed(env)),
    ],
)
def test_episodes_go_on_beneath_a_time_limit_and_leave_it_in_place(wrap):
    simulator = Simulator(env := wrap(TimeLimit(Clock(), 5)))
    assert (simulator.limit, episode(simulator)) == (5, (5, False, True))
    simulator.obeys_limit = False
    for each in (simulator, cloudpickle.loads(cloudpickle.dumps(simulator))):
        assert (each.limit, episode(each)) == (None, (20, False, True))
    env.reset()
    assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize(
    "wrap",
    [
        TimeAwareObservation,
        lambda env: Changed(env, lambda paid, ended, cut: (paid - 9 * cut, ended, cut)),
        lambda env: Changed(env, lambda paid, ended, cut: (-9 if cut else paid, ended, cut)),
        lambda env: Changed(env, lambda paid, ended, cut: (paid, ended or cut, False)),
        lambda env: Changed(env, lambda paid, ended, cut: (paid / env._elapsed_steps, ended, cut)),
    ],
)
def test_a_time_limit_that_a_wrapper_makes_part_of_the_problem_stays(wrap):
    simulator = Simulator(wrap(TimeLimit(Clock(), 5)))
    simulator.obeys_limit = False
    assert simulator.limit == episode(simulator)[0] == 5


def test_a_failure_beyond_the_time_limit_names_the_way_out():
    simulator = Simulator(TimeLimit(Clock(6, "break"), 5))
    simulator.obeys_limit = False
    with pytest.raises(sd.InputError, match=r"no more prices\n.*step 6, beyond.*episode_limit=5"):
        episode(simulator)


def test_an_end_on_the_last_step_of_an_inner_time_limit_is_an_end():
    env = RecordEpisodeStatistics(TimeLimit(Clock(1, "end"), 1))
    assert episode(Simulator(env)) == (1, True, False)
    assert sd.evaluate(env, lambda state: 0, discount=0.9, steps=500, seed=0)["reward"] == 1


def test_a_declared_range_holds_only_through_wrappers_that_leave_rewards_alone():
    class Forwarding(Changed):
        def __getattr__(self, name):
            return getattr(self.env, name)

    class Declaring(Changed):
        reward_range = (-0.5, 0.5)

    kept = RecordEpisodeStatistics(TransformObservation(TimeLimit(Clock(), 5), int, None))
    np.testing.assert_array_equal(Simulator(kept).declared, [[0], [np.nan]])
    np.testing.assert_array_equal(Simulator(Declaring(Clock())).declared, [[-0.5], [0.5]])
    for env in (Changed(Clock()), Forwarding(Clock()), TransformReward(Clock(), lambda paid: -paid)):
        assert np.isnan(Simulator(env).declared).all()


class Fined(VectorWrapper):
    def step(self, actions):
        seen, paid, ended, cut, infos = self.env.step(actions)
        return seen, paid - cut, ended, cut, infos


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_time_limit_inside_a_wrapped_vector_is_lifted_or_else_its_rest_is_counted_at_its_worst(mode):
    def measured(wrap, discount):
        vector = wrap(SyncVectorEnv([lambda: TimeLimit(Clock(None), 3)] * 2, autoreset_mode=mode))
        return sd.evaluate(
            vector, lambda _: 0, discount=discount, ranges={"reward": (0, 1)}, steps=1500, seed=0
        )

    assert measured(DictInfoToList, 0.5)["reward"] == pytest.approx(2, abs=0.01)
    low, high = measured(DictInfoToList, 1).intervals["reward"]
    assert 2.9 < low <= high == 3
    low, high = measured(Fined, 0.5).intervals["reward"]
    assert 1.4 < low <= 1.5 and 1.75 <= high < 1.8  # Two steps pay, the third is fined, and the rest is open.
