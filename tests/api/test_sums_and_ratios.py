from dataclasses import replace

import gymnasium
import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.problems.combinations import measure

# Ratios of 0 / 0, 3, 2 and 1.5: neither the most gain nor the least cost has the best.
PAYS = {"gain": [0.0, 3, 8, 9], "cost": [0.0, 1, 4, 6]}
RANGES = {"gain": (0, 9), "cost": (0, 6)}


def shop(pays=PAYS, **options):
    rewards = {name: np.array([paid]) for name, paid in pays.items()}
    return sd.MDP(np.ones((1, len(pays["gain"]), 1)), rewards, **{"discount": 0.5, "start": 0} | options)


class Shop(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, np.array([paid[action] for paid in PAYS.values()]), True, False, {}


def log():
    action = np.random.default_rng(0).integers(4, size=6000)
    columns = {"episode": np.arange(6000), "state": 0, "action": action, "next_state": 0, "terminated": True}
    return sd.Log(pl.DataFrame(columns | {name: np.take(paid, action) for name, paid in PAYS.items()}))


def test_a_ratio_is_best_though_an_idle_policy_ties_with_it():
    result = sd.solve(shop(), maximize="gain / cost")
    assert dict(result.values) == pytest.approx({"gain": 6, "cost": 2, "gain / cost": 3})
    assert result.status == "met" and sd.verify(shop(), result)
    assert sd.solve(shop(), minimize="cost / gain").values["cost / gain"] == pytest.approx(1 / 3)


def test_a_ratio_under_a_target_has_its_price_and_survives_a_file(tmp_path):
    """Between the second and third actions, each unit of gain costs 0.6."""
    result = sd.solve(shop(), maximize="gain / cost", at_least={"gain": 5}, per_step=True)
    cost = 1 + 0.6 * (5 - 3)
    assert result.values["gain / cost"] == pytest.approx(5 / cost)
    assert result.prices["gain", "at_least"] == pytest.approx((cost - 5 * 0.6) / cost**2, rel=1e-5)
    sd.save(result, tmp_path / "result.json")
    assert sd.verify(shop(), sd.load(tmp_path / "result.json"))
    assert "gain / cost is the most" in str(result)
    sd.write_report(result, tmp_path / "page.html", model=shop())


def test_verify_rejects_a_worse_ratio_and_a_misstated_one():
    best = sd.solve(shop(), maximize="gain / cost")
    worse = sd.solve(shop(), maximize="gain")
    assert not sd.verify(shop(), replace(best, closest=worse.closest, values=worse.values))
    assert not sd.verify(shop(), replace(best, values=best.values | {"gain / cost": 3.1}))


def test_the_best_ratio_is_found_however_small_its_totals():
    model = shop({"gain": [3, 3.001e-9], "cost": [1, 1e-9]})
    assert sd.solve(model, maximize="gain / cost").values["gain / cost"] == pytest.approx(3.001)


@pytest.mark.parametrize(("gain", "best"), [([0, 2, 8], 2), ([0, 0, 0], 0), ([0, 0, -1], 0)])
def test_a_ratio_that_ties_or_is_zero_is_met(gain, best):
    model = shop({"gain": gain, "cost": [0, 1, 4]})
    result = sd.solve(model, maximize="gain / cost")
    assert result.values["gain / cost"] == pytest.approx(best) and sd.verify(model, result)


@pytest.mark.parametrize(
    ("pays", "words"),
    [
        ({"gain": [1, 3], "cost": [0, 1]}, "has no best"),
        ({"gain": [0, -3], "cost": [0, 0]}, "divides by 0 under every policy"),
        ({"gain": [1, 3], "cost": [-1, 1]}, "at least 0"),
    ],
)
def test_a_ratio_without_a_best_is_refused(pays, words):
    with pytest.raises(sd.InputError, match=words):
        sd.solve(shop(pays), maximize="gain / cost")


def test_a_sum_is_an_objective_a_target_and_an_axis():
    result = sd.solve(shop(), maximize="gain - cost", at_least={"gain - 2*cost": 1})
    assert dict(result.values) == pytest.approx({"gain": 11, "cost": 5, "gain - cost": 6, "gain - 2*cost": 1})
    assert sd.verify(shop(), result) and result.state_values == pytest.approx([6])
    swept = sd.sweep(shop(), maximize="gain - cost", at_least={"gain - 2*cost": [0, 2, 3]})
    assert [each.status for each in swept] == ["met", "met", "infeasible"]
    front = sd.frontier(shop(), ["gain - cost", "cost"], minimize="cost")
    assert front.points == pytest.approx(np.array([[0, 0], [4, 2], [8, 8]]))
    assert sd.spread(shop(), result, seed=0).figures["gain - cost"].mean() == pytest.approx(6, rel=0.02)


def test_a_sum_that_is_a_key_does_not_bracket_its_terms_elsewhere():
    values = {"a": 5.0, "b": 2.0, "a + b": 7.0, "-a + b": -3.0, "a - b": 3.0}
    found = [measure(text, values) for text in ("2 * a + b", "-a - b", "a+b", "b - a + b", "(a + b) / b")]
    assert found == [12, -7, 7, -1, 3.5]


def test_evaluate_answers_sums_and_ratios():
    values = sd.evaluate(shop(), [2], quantities=["gain / cost"])
    assert values == pytest.approx({"gain": 16, "cost": 8, "gain / cost": 2})
    assert values["-cost"] == -8
    with pytest.raises(sd.InputError, match="gian"):
        sd.evaluate(shop(), [2], quantities="gian / cost")
    sampled = sd.evaluate(log(), {0: 2}, quantities="gain - cost", discount=1, ranges=RANGES, episode_limit=1)
    low, high = sampled.intervals["gain - cost"]
    assert 2 < low <= 4 <= high < 6 and "gain - cost" in str(sampled)


@pytest.mark.parametrize("source", ["simulator", "log"])
def test_sums_and_ratios_are_learned_from_samples(source):
    opened = log() if source == "log" else Shop
    terms = {"discount": 1, "ranges": RANGES, "seed": 0, "episode_limit": 1}
    own = {} if source == "log" else {"steps": 6000}
    named = {} if source == "log" else {"objectives": list(PAYS)}
    ratio = sd.learn(opened, maximize="gain / cost", **terms, **own, **named)
    low, high = ratio.intervals["gain / cost"]
    assert ratio.values["gain / cost"] == pytest.approx(3) and low <= 3 <= high
    result = sd.learn(opened, maximize="gain / cost", at_least={"gain - cost": 2.5}, **terms, **own, **named)
    assert result.status == "met" and result.intervals["gain - cost"][0] >= 2.5
    assert 2.05 < result.values["gain / cost"] < 2.45 and "gain - cost" in str(result)
    named = {} if source == "log" else {"reward_names": list(PAYS)}
    front = sd.frontier(opened, ["gain - cost", "cost"], minimize="cost", **terms, **own, **named)
    assert front.points[-1] == pytest.approx([4, 4])
    assert np.all((front.intervals[..., 0] <= front.points) & (front.points <= front.intervals[..., 1]))


def test_a_frontier_with_a_ratio_follows_its_curve(tmp_path):
    """Cost grows by 0.6 for each unit of gain from 3 to 8, and then by 2."""
    front = sd.frontier(shop(), ["gain", "gain / cost"], per_step=True, tol=0.05)
    gain, ratio = front.points.T
    assert ratio == pytest.approx(gain / np.interp(gain, [3, 8, 9], [1, 4, 6]), rel=1e-5)
    assert [gain[0], gain[-1]] == pytest.approx([3, 9], rel=1e-5) and front.status == "met"
    assert np.minimum(np.diff(gain) / 6, -np.diff(ratio) / 1.5).max() <= front.gap * 1.001 <= 0.0501
    sd.save(front, tmp_path / "front.json")
    loaded = sd.load(tmp_path / "front.json")
    values = sd.evaluate(shop(), loaded.policy_at({"gain": 5}), per_step=True)
    assert values["gain"] >= 5 and values["gain / cost"] == pytest.approx(
        loaded.point_at({"gain": 5})["gain / cost"]
    )
    sd.write_report(loaded, tmp_path / "page.html")
    assert sd.frontier(shop(), ["gain", "gain / cost"], at_least={"gain": 99}).status == "infeasible"
    with pytest.raises(sd.InputError, match="only of a known model"):
        sd.frontier(log(), ["gain", "gain / cost"], discount=1)


@pytest.mark.parametrize(("looping", "status"), [(1, "met"), (2, "met"), (3, "undecided")])
def test_a_loop_with_a_better_ratio_leaves_no_best_policy(looping, status):
    def step(state, action):
        yield (1, 0, {"a": looping, "b": 1}) if action else (1, "end", {"a": 2, "b": 1})

    model = sd.MDP.from_function(step, actions=[0, 1], start=0, terminal=["end"], discount=1)
    result = sd.solve(model, maximize="a / b")
    assert result.status == status and sd.verify(model, result) == (status == "met")


def test_signs_in_an_objectives_own_name_are_not_arithmetic():
    rewards = {"time (up)": np.array([[1.0, 2.0]]), "km/h": np.array([[4.0, 1.0]])}
    model = sd.MDP(np.ones((1, 2, 1)), rewards, state_names=["up"], start="up", discount=0.5)
    assert sd.solve(model, maximize="time (up)").values == pytest.approx({"time (up)": 4, "km/h": 2})
    assert sd.solve(model, maximize="km/h / time (up)").values["km/h / time (up)"] == pytest.approx(4)


def test_experience_that_was_gathered_for_a_sum_serves_another_goal():
    first = sd.learn(shop(), maximize="gain / cost", at_least={"gain - cost": 5}, steps=20_000, seed=0)
    assert first.status == "met" and sd.verify(shop(), first)
    assert (
        sd.learn(shop(), maximize="gain", at_most={"cost": 5}, resume=first, steps=9000, seed=0).status
        == "met"
    )
