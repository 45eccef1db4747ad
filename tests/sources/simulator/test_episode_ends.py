import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import saddlepoint as sd
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.simulator.advice import why_not
from saddlepoint.sources.simulator.sampler import sampling


class Scripted(gymnasium.Env):
    """`script(self, action)` returns what a step does."""

    def __init__(self, script):
        self.observation_space, self.action_space = spaces.Discrete(5000), spaces.Discrete(2)
        self.script, self.steps = script, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        return self.script(self, action)


COSTS = {"reward": (-2, -1)}


def timed(env, action):
    return 0, -1.0 - action, False, env.time == 10, {}


def interrupted(env, action):
    return 0, -1.0 - action, False, env.np_random.random() < 0.1, {}


@pytest.mark.parametrize("script", [timed, interrupted])
def test_an_environment_that_cuts_itself_off_is_not_refuted_by_longer_episodes(script):
    result = sd.learn(
        Scripted(script),
        at_least={"reward": -100},
        episode_limit=1000,
        ranges=COSTS,
        assume=["markov"],
        discount=1,
        steps=20_000,
        seed=0,
    )
    assert result.status == "met"
    assert result.values["reward"] == pytest.approx(-10, rel=0.2)


def test_an_undeclared_time_limit_once_stated_bounds_what_any_policy_earns():
    result = sd.learn(
        Scripted(timed),
        at_least={"reward": -7},
        ranges=COSTS,
        assume=["markov"],
        discount=1,
        episode_limit=10,
        steps=20_000,
        seed=0,
    )
    assert result.status == "infeasible"


def test_an_end_on_a_time_limits_last_step_is_an_end():
    def walk(env, action):
        return env.time, -1.0, env.time == 3, False, {}

    result = sd.learn(
        TimeLimit(Scripted(walk), 3),
        at_least={"reward": -3.5},
        ranges=COSTS,
        discount=0.9,
        steps=20_000,
        seed=0,
    )
    assert result.status == "met"
    assert result.values["reward"] == pytest.approx(-2.71)


def test_short_episodes_are_checked_at_a_discount_near_one():
    env = Scripted(lambda env, action: (0, float(action), True, False, {}))
    assert (
        sd.learn(
            env, at_least={"reward": 0.5}, ranges={"reward": (0, 1)}, discount=0.99999, steps=20_000, seed=0
        ).status
        == "met"
    )


def test_an_action_that_is_masked_out_is_not_taken_in_a_new_state(tmp_path):
    def scatter(env, action):
        if env.time == 2:
            assert action == env.place % 2
            return 0, 1.0, True, False, {}
        env.place = place = int(env.np_random.integers(1, 5000))
        return place, 0.0, False, False, {"action_mask": np.eye(2, dtype=np.int8)[place % 2]}

    result = sd.learn(Scripted(scatter), discount=0.5, steps=2000, seed=0)
    sd.save(result, tmp_path / "result.json")
    policy = sd.load(tmp_path / "result.json").policy
    places = result.experience.states.items[1:]
    assert len(places) > 500
    assert [policy(place) for place in places] == [place % 2 for place in places]


def test_an_objective_uses_the_steps_that_an_easy_target_leaves():
    env = Scripted(lambda env, action: (0, float(action), True, False, {"cost": action}))
    result = sd.learn(
        env,
        maximize="reward",
        at_most={"cost": 5},
        ranges={"cost": (0, 1)},
        discount=0.5,
        steps=10_000,
        seed=0,
    )
    assert result.values["reward"] == 1
    assert 9900 <= result.steps == env.steps <= 10_000


def test_a_target_at_the_end_of_its_range_is_told_to_leave_room():
    env = Scripted(lambda env, action: (0, float(action), True, False, {"cost": action}))
    assert (
        "a little room"
        in sd.learn(
            env, at_most={"cost": 0}, ranges={"cost": (0, 1)}, discount=0.5, steps=2000, seed=0
        ).reason
    )


@pytest.mark.parametrize(("reward", "info", "cause"), [([1e300, -1e300], {}, "finite"), (1, None, "a dict")])
def test_a_malformed_step_is_refused(reward, info, cause):
    with pytest.raises(sd.InputError, match=cause):
        sd.learn(Scripted(lambda env, action: (0, reward, True, False, info)), maximize="r0", discount=0.5)


def test_a_model_without_a_start_is_learned_in_every_state():
    model = sd.MDP(np.repeat(np.eye(2)[:, None], 2, axis=1), [[1, 0], [0, 2]], discount=0.5)
    result = sd.learn(model, steps=5000, seed=0)
    assert result.state_values == pytest.approx([2, 4], rel=1e-3)
    assert "no start" in result.warnings[0]


def test_an_episode_is_rejoined_only_on_the_users_word():
    def fork(env, action):
        if env.time == 1:
            return 1, 0.0, env.np_random.random() < 0.5, False, {}
        return 1, 1.0, False, env.time == 5, {}

    terms = {"discount": 0.8, "ranges": {"reward": (0, 1)}, "steps": 40_000, "seed": 0}
    values = sd.evaluate(Scripted(fork), lambda state: 0, assume=["markov"], **terms)
    assert values["reward"] == pytest.approx(2, abs=0.12)
    assert values.intervals["reward"][0] <= 2 <= values.intervals["reward"][1]
    low, high = sd.evaluate(Scripted(fork), lambda state: 0, **terms).intervals["reward"]
    assert low < 2 * (1 - 0.8**4) < 2 < high


def test_a_reason_names_the_target_that_is_missed():
    def wide(env, action):
        return 0, np.array([1.0, 0.49]), True, False, {}

    goal = Goal.parse({"at_least": {"r0": 0.9, "r1": 0.5}})
    terms = {"ranges": {"r0": (-100, 100), "r1": (0, 1)}, "discount": 0.5, "steps": 500, "seed": 0}
    with sampling(Scripted(wide), goal, terms, counting=False) as sampler:
        linear, evidence = sampler.ranges.linear(goal, sampler.criterion), sampler.check(lambda state: 0, 400)
        assert "r1 is about 0.49, which misses 0.5" in why_not(sampler, goal, linear, evidence, 0.02, True)


def test_totals_are_not_refuted_by_a_limit_that_no_episode_was_seen_to_keep():
    model = sd.MDP([[[1 - 1e-4, 1e-4]], [[0, 1]]], [[1], [0]], discount=1, start=0, terminal=[1])
    assert sd.learn(model, at_least={"reward": 5000}, steps=900, seed=0).status == "undecided"
