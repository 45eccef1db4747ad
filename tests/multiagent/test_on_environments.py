import numpy as np
import pytest
from gymnasium import spaces

import saddlepoint as sd

pettingzoo = pytest.importorskip("pettingzoo")


class Scripted(pettingzoo.ParallelEnv):
    """`move(state, a, b)` gives the next state, a's and b's reward, and who is terminated."""

    def __init__(self, move, actions=None, seen=None, limit=None, observe=None, mask=None):
        self.possible_agents, self.move, self.limit, self.steps = ["a", "b"], move, limit, 0
        self.actions, self.seen = actions or spaces.Discrete(2), seen or spaces.Discrete(50)
        self.observe, self.mask = observe or (lambda state, agent: state), mask

    def action_space(self, agent):
        return self.actions

    def observation_space(self, agent):
        return self.seen

    def reset(self, seed=None, options=None):
        self.agents, self.now, self.clock = ["a", "b"], 0, 0
        return self.view()

    def view(self):
        infos = {each: {"action_mask": self.mask(self, each)} if self.mask else {} for each in self.agents}
        return {each: self.observe(self.now, each) for each in self.agents}, infos

    def step(self, actions):
        assert list(actions) == self.agents
        self.steps, self.clock = self.steps + 1, self.clock + 1
        self.now, first, second, ended = self.move(self.now, actions.get("a"), actions.get("b"))
        (observations, infos), cut = self.view(), self.clock == self.limit
        flags = {each: each in ended for each in self.agents}, dict.fromkeys(self.agents, cut)
        self.agents = [each for each in self.agents if each not in ended and not cut]
        return observations, {"a": first, "b": second}, *flags, infos


def pennies(state, a, b, ended="ab"):
    """Value 1/5 a round, with each player's first action played 2/5 of the time."""
    paid = [[2, -1], [-1, 1]][a][b]
    return 0, paid, -paid, ended


@pytest.mark.parametrize("method", ["auto", "minimax-q", "nash-q"])
@pytest.mark.parametrize(("ended", "limit", "value"), [("ab", None, 0.2), ("", 3, 0.4), ("", None, 0.4)])
def test_a_time_limit_is_not_an_ending(method, ended, limit, value):
    env = Scripted(lambda *step: pennies(*step, ended), limit=limit)
    found = sd.learn_equilibrium(env, steps=1500, seed=0, method=method, discount=0.5)
    assert found.values == pytest.approx((value, -value), abs=1e-3)
    assert np.array(found.strategies)[:, 0, 0] == pytest.approx(0.4, abs=1e-3)
    assert found.steps == env.steps == 1500


def test_raw_observations_and_actions_numbered_from_minus_one():
    seen = spaces.Dict({"at": spaces.Box(0, 1, (2,), np.int64), "who": spaces.Discrete(2)})
    env = Scripted(
        lambda state, a, b: (1 - state, float(a == state - 1), float(b == -state), ""),
        spaces.Discrete(2, start=-1),
        seen,
        observe=lambda state, agent: {"at": np.array([state, 7]), "who": int(agent == "b")},
    )
    found = sd.learn_equilibrium(env, steps=200, seed=0)
    assert found.act(*env.reset()) == {"a": -1, "b": 0}
    assert found.act(env.step({"a": 0, "b": 0})[0]) == {"a": 0, "b": -1}
    never = {"observation": 99, "action_mask": np.array([0, 1], np.int8)}
    assert found.act({"a": never, "b": never}) == {"a": 0, "b": 0}
    with pytest.raises(sd.InputError, match='by agent: "a", "b"'):
        found.act({"c": 0})


@pytest.mark.parametrize("method", ["auto", "nash-q"])
def test_masks_are_obeyed_even_where_the_observation_does_not_decide_them(method):
    def move(state, a, b):
        assert a != 2 or env.clock % 2 == 0
        return 0, a, b, ""

    env = Scripted(move, spaces.Discrete(3), mask=lambda env, _: np.array([1, 1, env.clock % 2], np.int8))
    found = sd.learn_equilibrium(env, steps=2000, seed=0, method=method, discount=0.5)
    assert found.act(*env.reset()) == {"a": 1, "b": 1}
    assert found.act(*env.step({"a": 0, "b": 0})[::4]) == {"a": 2, "b": 2}


def test_one_agent_plays_on_after_the_other_has_ended():
    env = Scripted(lambda state, a, b: (1, a, 0, "a") if state == 0 else (2, 0, 4 * b, "b"))
    found = sd.learn_equilibrium(env, steps=100, seed=0, discount=0.5)
    assert found.values == pytest.approx((1, 2))
    assert found.act({"b": 1}) == {"b": 1}


def test_the_default_opens_a_combination_lock_that_random_play_would_not():
    def move(state, a, b):
        right = (a, b) == (state % 2, state // 2 % 2)
        return (state + 1) * right, *[float(right and state == 19)] * 2, "" if right and state < 19 else "ab"

    found = sd.learn_equilibrium(Scripted(move), steps=10_000, seed=0, discount=0.9)
    assert found.values == pytest.approx((0.9**19, 0.9**19))


def test_the_estimated_exploitability_covers_the_true_one_which_is_not_zero():
    rng = np.random.default_rng(0)
    transitions, rewards = (
        rng.dirichlet(np.ones(3), (3, 2, 2)),
        rng.random((3, 2, 2, 3)) + np.eye(2)[..., None],
    )
    game = sd.MarkovGame(transitions, rewards, discount=0.8)
    found = [sd.learn_equilibrium(sd.to_pettingzoo(game), steps=600, seed=seed) for seed in range(8)]
    ratios = [each.exploitability / sd.exploitability(game, each) for each in found]
    assert sum(ratio >= 1 for ratio in ratios) >= 7
    assert np.median(ratios) < 4
    assert "estimate, not a bound" in str(found[0])


def test_noise_in_the_rewards_alone_shows_in_the_estimate():
    rng = np.random.default_rng(0)
    env = Scripted(lambda *step: (0, *(np.array(pennies(*step)[1:3]) + rng.normal(size=2)), "ab"))
    found = sd.learn_equilibrium(env, steps=400, seed=0)
    true = sd.exploitability(sd.MatrixGame([[2, -1], [-1, 1]]), [each[0] for each in found.strategies])
    assert true <= found.exploitability < 0.5


def test_there_is_no_figure_until_every_joint_action_has_had_some_tries():
    assert sd.learn_equilibrium(Scripted(pennies), steps=8, seed=0).exploitability is None
    found = sd.learn_equilibrium(Scripted(pennies), steps=3, seed=0)
    assert found.exploitability is None
    assert found.warnings[0].startswith("1 of the joint actions")


@pytest.mark.parametrize("method", ["auto", "minimax-q"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: (0, np.nan, 0, ""), 'reward of "a" must be a finite number'),
        (lambda: (0, 0, [1, 2], ""), 'reward of "b" must be a finite number'),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_experience_outlives_a_failing_environment(method, fault, message, tmp_path):
    env = Scripted(lambda *step: fault() if env.steps > 100 else pennies(*step))
    with pytest.raises(sd.InputError, match=message) as caught:
        sd.learn_equilibrium(env, steps=500, seed=0, method=method)
    sd.save(caught.value.experience, tmp_path / "kept.json")
    found = sd.learn_equilibrium(Scripted(pennies), steps=1, resume=sd.load(tmp_path / "kept.json"))
    assert found.steps == 101
    assert found.values[0] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Scripted(pennies, actions=spaces.Box(0, 1)), "not Discrete"),
        (Scripted(pennies, seen=spaces.Tuple([spaces.Box(0, 1)])), "continuous"),
        (Scripted(pennies, mask=lambda *_: [1, 1, 1]), "longer than its 2 actions"),
        (Scripted(lambda *_: (0, 1, 1, "")), "needs a zero-sum game"),
    ],
)
def test_unsuitable_environments_are_refused(env, message):
    with pytest.raises(sd.InputError, match=message):
        sd.learn_equilibrium(env, steps=10, method="minimax-q")


def test_pettingzoos_own_games():
    found = sd.learn_equilibrium(lambda: pettingzoo.make("parallel", "classic/rps-v2"), steps=500, seed=0)
    assert np.array(found.strategies) == pytest.approx(1 / 3)
    with pytest.raises(sd.InputError, match="takes turns"):
        sd.learn_equilibrium(pettingzoo.make("aec", "classic/rps-v2"), steps=10)
