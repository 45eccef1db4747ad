import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList

import saddlepoint as sd
from saddlepoint.environments.simulator import Simulator


class Shop(gymnasium.Env):
    """Pays the sum of the action at each of `length` steps, and reports `info`."""

    observation_space = spaces.Discrete(9)

    def __init__(self, space=None, length=1, **info):
        self.action_space, self.length, self.info = (
            spaces.Discrete(3) if space is None else space,
            length,
            info,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        return 0, {key: each for key, each in self.info.items() if key != "cost"}

    def step(self, action):
        self.now += 1
        return self.now, float(np.sum(action)), self.now == self.length, False, dict(self.info)


def flags(*entries):
    return np.array(entries, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.Discrete(3, start=-1), flags(0, 1, 1)),
        (spaces.Discrete(3), flags(0, 0, 0)),
        (spaces.MultiBinary(3), flags(0, 1, 2)),
        (spaces.MultiBinary([2, 2]), flags([2, 1], [0, 2])),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), (flags(1, 1), flags(1, 0, 1))),
        (spaces.MultiDiscrete([2, 2]), (flags(0, 0), flags(0, 1))),
        (spaces.MultiDiscrete([[2], [3]]), ((flags(0, 1),), (flags(1, 1, 0),))),
    ],
)
def test_a_mask_allows_what_gymnasium_samples_under_it(space, mask):
    space.seed(0)
    sampled = {tuple(np.ravel(space.sample(mask))) for _ in range(100)}
    simulator = Simulator(env := Shop(space, action_mask=mask))
    assert {tuple(np.ravel(simulator.actions[each])) for each in simulator.allowed()} == sampled
    assert sd.learn(env, discount=0.5, steps=500, seed=0).values["reward"] == max(map(sum, sampled))


@pytest.mark.parametrize("method", ["model-based", "q-learning"])
@pytest.mark.parametrize("info", [{"action_mask": flags(1, 1, 0)}, {"admissible_actions": [0, 1]}])
@pytest.mark.parametrize("actions", [[2, 1, 0], [2, 1]])
def test_a_mask_indexes_the_space_and_not_the_chosen_actions(method, info, actions):
    result = sd.learn(Shop(**info), actions=actions, method=method, discount=0.5, steps=500, seed=0)
    assert result.policy(0) == result.values["reward"] == 1


@pytest.mark.parametrize(
    ("space", "mask", "actions", "message"),
    [
        (spaces.Discrete(3), flags(1, 1), None, "needs 3 entries"),
        (spaces.Discrete(3), flags(1, 0, 0), [1, 2], "allows none of the actions"),
        (spaces.MultiBinary(2), flags(1, 1, 1, 1), None, "2 for a free one"),
        (spaces.MultiDiscrete([2, 2]), flags(1, 1, 1, 1), None, "a tuple of 2 masks"),
        (spaces.MultiDiscrete([2, 2]), None, [(0, 2)], "not in the action space"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(space, mask, actions, message):
    with pytest.raises(sd.InputError, match=message):
        Simulator(Shop(space, action_mask=mask), actions=actions)


@pytest.mark.parametrize(
    ("cost", "objectives", "expected"),
    [
        (np.array([2, 3]), None, {"reward": 1, "cost0": 2, "cost1": 3}),
        ([2, 3], ["gain", "wear", "fuel"], {"gain": 1, "wear": 2, "fuel": 3}),
        ({"wear": 2, "fuel": 3}, None, {"reward": 1, "wear": 2, "fuel": 3}),
        (np.array([2.0]), None, {"reward": 1, "cost": 2}),
    ],
)
def test_each_cost_is_an_objective(cost, objectives, expected):
    values = sd.evaluate(Shop(cost=cost), lambda state: 1, objectives=objectives, discount=0.5, steps=200)
    assert dict(values) == expected


def test_a_cost_that_changes_its_length_is_refused():
    simulator = Simulator(env := Shop(cost=[1, 2]))
    env.info["cost"] = [1, 2, 3]
    with pytest.raises(sd.InputError, match="Report every cost"):
        simulator.step(0)


class Metered(VectorWrapper):
    def step(self, actions):
        *outcome, infos = self.env.step(actions)
        return *outcome, infos | {"cost": np.ones(self.num_envs)}


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("wrap", "info"), [(DictInfoToList, {"cost": 1}), (Metered, {})])
def test_a_wrapped_vector_gives_its_first_copy_though_others_end_sooner(mode, wrap, info):
    copies = [lambda: Shop(length=3, **info), lambda: Shop(length=1, **info)]
    vector = wrap(SyncVectorEnv(copies, autoreset_mode=mode))
    values = sd.evaluate(vector, lambda state: 2, discount=0.5, steps=200, seed=0)
    assert dict(values) == {"reward": 3.5, "cost": 1.75}
