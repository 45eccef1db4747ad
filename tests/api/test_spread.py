import json

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binom, geom

import saddlepoint as sd
from saddlepoint.cli.app import main
from saddlepoint.policies.mixture import MixturePolicy


def coins(**criterion):
    """Each step tosses a coin, which comes up heads 3 times in 10, or rests."""

    def step(state, action):
        if action == "rest":
            yield 1.0, state, {"heads": 0, "tosses": 0}
        else:
            yield 0.3, state, {"heads": 1, "tosses": 1}
            yield 0.7, state, {"heads": 0, "tosses": 1}

    return sd.MDP.from_function(step, start="here", actions=["toss", "rest"], **criterion)


def test_totals_over_a_horizon_are_binomial():
    found = sd.spread(
        coins(horizon=20), ["toss"], at_least={"heads": 6}, at_most={"heads / tosses": 0.4}, seed=0
    )
    assert found.quantiles()["heads"].tolist() == binom.ppf([0.05, 0.25, 0.5, 0.75, 0.95], 20, 0.3).tolist()
    below, above = binom.cdf(5, 20, 0.3), binom.sf(8, 20, 0.3)
    expected = {("heads", "at_least"): below, ("heads / tosses", "at_most"): above}
    assert found.missed == pytest.approx(expected, abs=0.015)
    assert found.missed_any == pytest.approx(below + above, abs=0.015)


def test_a_policy_that_depends_on_time_and_draws_lots_is_followed():
    policy = np.array([[[1, 0]], [[0, 1]], [[0.25, 0.75]]])
    tosses = sd.spread(coins(horizon=3), policy, seed=0).outcomes["tosses"]
    assert set(tosses) == {1, 2} and tosses.mean() == pytest.approx(1.25, abs=0.015)


def test_discounted_totals_have_the_mean_and_variance_of_their_series():
    heads = sd.spread(coins(discount=0.9), ["toss"], per_step=True, seed=0).outcomes["heads"]
    assert heads.mean() == pytest.approx(0.3, abs=0.004)
    assert heads.var() == pytest.approx(0.01 * 0.21 / (1 - 0.81), rel=0.05)


def test_a_target_that_every_episode_earns_exactly_is_never_missed():
    model = coins(discount=0.99)
    assert sd.spread(model, sd.solve(model, at_least={"tosses": 100}), episodes=10).missed_any == 0


def test_episodes_that_end_by_chance_are_geometric():
    model = sd.MDP([[[0.9, 0.1]], [[0, 1]]], [[1], [0]], discount=1, start=0, terminal=[1])
    found = sd.spread(model, sd.solve(model), seed=0)
    assert found.quantiles([0.25, 0.5])["reward"].tolist() == geom.ppf([0.25, 0.5], 0.1).tolist()
    assert found.cut_off == 0


def test_episodes_that_never_end_are_stopped_and_said_to_be():
    found = sd.spread(coins(discount=1), ["rest"], episodes=2)
    assert found.cut_off == 2 and "2 episodes had not ended" in repr(found)


def test_long_run_outcomes_leave_out_the_start():
    model = sd.MDP([[[0.99, 0.01]], [[0, 1]]], [[100], [1]], average=True, start=0)
    assert sd.spread(model, [0, 0], length=5, episodes=50).outcomes["reward"] == pytest.approx(1)


def test_a_mixture_keeps_to_one_member_for_an_episode():
    model = coins(horizon=4)
    members = tuple(sd.solve(model, **{way: "tosses"}).policy for way in ("maximize", "minimize"))
    tosses = sd.spread(model, MixturePolicy(members, np.array([0.2, 0.8])), seed=0).outcomes["tosses"]
    assert set(tosses) == {0, 4} and tosses.mean() == pytest.approx(0.8, abs=0.05)


def test_a_ratio_leaves_out_episodes_with_no_denominator():
    found = sd.spread(
        coins(horizon=1), [[0.5, 0.5]], at_least={"heads / tosses": 0.5}, episodes=10**5, seed=0
    )
    assert found.figures["heads / tosses"].mean() == pytest.approx(0.3, abs=0.01)
    assert found.missed_any == pytest.approx(0.35, abs=0.01)


class Tosses(gym.Env):
    """Pays 1 for each toss of a fair coin, until it comes up heads."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, self.np_random.random() < 0.5, False, {}


def test_an_environment_is_simulated_too():
    found = sd.spread(Tosses, lambda _: 0, discount=1, at_most={"reward": 2}, seed=0)
    assert (found.episodes, found.cut_off) == (10_000, 0)
    assert found.missed_any == pytest.approx(0.25, abs=0.015)


def test_a_time_limit_is_no_end_of_a_discounted_total_but_ends_an_undiscounted_one():
    class Tails(Tosses):
        def step(self, action):
            return 0, 1.0, False, False, {}

    limited = gym.wrappers.TimeLimit(Tails(), 1)
    assert sd.spread(limited, [0], discount=0.9, episodes=50).outcomes["reward"] == pytest.approx(10)
    assert sd.spread(limited, [0], discount=1, episodes=50).outcomes["reward"].tolist() == [1] * 50


def test_no_episode_begins_after_the_steps_are_used():
    assert sd.spread(coins(horizon=10), ["toss"], steps=255).episodes == 26


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"episodes": 0}, "at least 1"),
        ({"episodes": 10**9}, "past the limit"),
        ({"length": 5}, "long-run averages"),
        ({"at_least": {"head": 1}}, 'Did you mean "heads"'),
    ],
)
def test_bad_settings_are_refused(keywords, message):
    with pytest.raises(sd.InputError, match=message):
        sd.spread(coins(horizon=2), ["toss"], **keywords)


def test_the_command_takes_its_targets_from_a_saved_result_and_repeats_with_a_seed(tmp_path, capsys):
    saved = str(tmp_path / "result.json")
    main(["solve", "example:coin-flip", "--out", saved])
    capsys.readouterr()
    for _ in range(2):
        assert main(["spread", "example:coin-flip", saved, "--json", "--seed", "3"]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert first == second and first["missed_any"] == 1
    assert first["missed"]["at_least"] == pytest.approx({"first": 0.5, "second": 0.5}, abs=0.02)
