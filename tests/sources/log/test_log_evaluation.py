import math

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks.logged import random_model, simulate
from saddlepoint.sources.confidence import lower_bound

EVEN = np.full((6, 4), 0.25)
UNIT = {"ranges": dict.fromkeys("abc", (0, 1))}
OBSERVED = {"assume": ["observed-ranges"]}


def covers(values, truth):
    return all(low <= truth[name] <= high for name, (low, high) in values.intervals.items())


@pytest.fixture(scope="module")
def model():
    return random_model(2, 6)


@pytest.fixture(scope="module")
def frame(model):
    return simulate(model, EVEN, 2000, 30, seed=0, noise="normal")


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.98])
def test_the_betting_bound_holds_at_every_sample_size_at_once(chance):
    wins = np.cumsum(np.random.default_rng(0).random((300, 400)) < chance, axis=1) + 0.0
    bounds = lower_bound(np.arange(1.0, 401), wins, wins, math.log(0.2))
    assert np.mean(bounds.max(axis=1) > chance) <= 0.2
    assert bounds[:, -1].mean() > chance - 4 * math.sqrt(chance * (1 - chance) / 400) - 0.02


@pytest.mark.parametrize(("episodes", "length", "start"), [(400, 20, None), (20, 1000, np.full(6, 1 / 6))])
def test_intervals_keep_their_confidence(model, episodes, length, start):
    policy = np.random.default_rng(0).dirichlet(np.ones(4), 6)
    logs = (sd.Log(simulate(model, EVEN, episodes, length, seed, "coin")) for seed in range(15))
    estimates = [sd.evaluate(log, policy, discount=0.9, confidence=0.7, start=start, **UNIT) for log in logs]
    assert sum(covers(values, sd.evaluate(model, policy)) for values in estimates) >= 11
    assert all(np.ptp(values.intervals["a"]) < 2.5 for values in estimates)


def test_every_form_of_a_policy_gets_the_same_values(model, frame):
    log, actions = sd.Log(frame), [0, 1, 2, 3, 0, 1]
    values = sd.evaluate(log, actions, discount=0.9, **OBSERVED)
    assert values == pytest.approx(sd.evaluate(model, actions), abs=0.15)
    assert values.behaviour == pytest.approx(sd.evaluate(model, EVEN), abs=0.1)
    table = pl.DataFrame({"state": list("543210"), "action": actions[::-1]})
    for policy in (dict(enumerate(actions)), actions.__getitem__, table):
        assert sd.evaluate(log, policy, discount=0.9, **OBSERVED).intervals == values.intervals


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_an_episode_that_was_cut_off_did_not_end(dropped):
    """Each step pays 1 and ends the episode with chance 1/5, and the log keeps two steps of each."""
    model = sd.MDP([[[0.8, 0.2]], [[0, 1]]], [[1], [0]], discount=1, start=0, terminal=[1])
    log = sd.Log(simulate(model, np.ones((2, 1)), 20_000, 2, seed=0).drop(dropped))
    values = sd.evaluate(log, {0: 0}, discount=1, episode_limit=80, ranges={"reward": (0, 1)})
    assert values["reward"] == pytest.approx(5, rel=0.04)
    assert 4.4 < values.intervals["reward"][0] < 5 < values.intervals["reward"][1] < 5.6


def test_an_action_that_was_never_tried_may_do_anything(model, frame):
    log = sd.Log(frame.filter(pl.col("action") < 3), actions=range(4))
    assert sd.evaluate(log, [3] * 6, discount=0.9, **OBSERVED).intervals["a"] == (-np.inf, np.inf)
    values = sd.evaluate(log, [3] * 6, discount=0.9, ranges={"a": (-4, 5)})
    assert values.intervals["a"] == pytest.approx((-40, 50))
    assert "action 3 (0 rows)" in values.warnings[-1]


def test_a_policy_that_does_not_fit_is_refused(frame):
    with pytest.raises(sd.InputError, match="comes to state 1, but has no action"):
        sd.evaluate(sd.Log(frame), {0: 0}, discount=0.9)
    with pytest.raises(sd.InputError, match='no action "up"'):
        sd.evaluate(sd.Log(frame), dict.fromkeys(range(6), "up"), discount=0.9)


def warnings_about(frame):
    return " ".join(sd.evaluate(sd.Log(frame), lambda state: 0, discount=0.9, **OBSERVED).warnings)


def test_a_sound_log_with_rare_events_raises_no_warning(frame):
    assert not warnings_about(frame.with_columns(rare=np.random.default_rng(0).random(len(frame)) < 0.002))


def test_a_state_that_leaves_something_out_is_noticed(frame):
    delayed = pl.col("a") + (pl.col("action").shift().over("episode") == 0).fill_null(False) / 2
    assert '"a" depends on the action before' in warnings_about(frame.with_columns(delayed))
    assert "leaves out" in warnings_about(frame.with_columns(pl.col("a") + pl.col("episode") % 2 / 2))
    assert "leaves out" in warnings_about(frame.with_columns(pl.col("state", "next_state") // 3))


def test_a_system_that_changed_is_noticed(frame):
    assert '"b" differs between early and late rows' in warnings_about(
        frame.with_columns(pl.col("b") + (pl.col("episode") > 1000) / 10)
    )


def test_a_column_that_the_goal_does_not_name_raises_no_warning(frame):
    assert not sd.learn(sd.Log(frame.with_row_index("line")), discount=0.9, maximize="a").warnings


def test_last_rows_without_a_next_state_raise_no_warning():
    chain = [[[0, 0.7, 0, 0.3]], [[0, 0.4, 0.3, 0.3]], [[0, 0.7, 0, 0.3]], [[0, 0, 0, 1]]]
    model = sd.MDP(chain, np.ones((4, 1)), discount=0.9, start=0, terminal=[3])
    assert not warnings_about(simulate(model, np.ones((4, 1)), 20_000, 4, seed=0).drop("next_state"))


def test_a_few_short_episodes_do_not_show_that_all_are_short():
    log = sd.Log(pl.DataFrame({"state": "s", "action": "go", "terminated": True, "cost": [1, 1, 1]}))
    assert sd.evaluate(log, {"s": "go"}, discount=0.9, **OBSERVED).intervals["cost"][1] > 5
    assert sd.evaluate(log, {"s": "go"}, discount=1, **OBSERVED).intervals["cost"][1] > 5


def test_a_replayed_policy_is_compared_with_the_logged_behaviour():
    """Action 1 pays 1, and the log takes it half of the time, for two steps."""
    action = np.random.default_rng(0).integers(2, size=4000)
    rows = {
        "episode": np.arange(4000) // 2,
        "state": "s",
        "action": action,
        "terminated": False,
        "gain": action,
    }
    log, terms = sd.Log(pl.DataFrame(rows)), {"discount": 1, "episode_limit": 2, "ranges": {"gain": (0, 1)}}
    low, high = sd.evaluate(log, {"s": 1}, quantities="gain - logged gain", **terms).intervals[
        "gain - logged gain"
    ]
    assert 0.85 < low < 1 < high < 1.15
    assert sd.learn(log, at_least={"gain / logged gain": 1.7}, **terms).status == "met"
    assert sd.learn(log, at_least={"gain / logged gain": 2.05}, **terms).status == "undecided"


def cut_after_ten_steps(episodes, **columns):
    """Action 1 pays 1, and the log takes it half of the time."""
    action = np.random.default_rng(0).integers(2, size=10 * episodes)
    rows = {"episode": np.arange(len(action)) // 10, "state": "s", "action": action, "gain": action}
    return pl.DataFrame(rows | {"terminated": False} | columns)


@pytest.mark.parametrize("names", [{}, {"propensity": "chance"}])
def test_the_unseen_rest_of_logged_episodes_is_named_with_the_limit_that_leaves_it_out(names):
    frame = cut_after_ten_steps(2000, chance=np.tile([0.49, 0.51], 10_000))
    log, goal = sd.Log(frame, objectives=["gain"], **names), {"at_least": {"gain - logged gain": 0}}
    terms = {"discount": 0.95, "ranges": {"gain": (0, 2)}}
    result = sd.learn(log, **goal, **terms)
    assert result.status == "undecided"
    assert "2,000 of 2,000 episodes were cut off" in result.reason and "episode_limit=10 " in result.reason
    assert sd.learn(log, **goal, **terms, episode_limit=10).status == "met"


@pytest.mark.parametrize(("discount", "lead"), [(0.5, 0.9), (0.95, 11)])
def test_cut_off_episodes_are_not_blamed_for_few_rows_or_a_target_out_of_reach(discount, lead):
    terms = {"discount": discount, "ranges": {"gain": (0, 2)}, "at_least": {"gain - logged gain": lead}}
    result = sd.learn(sd.Log(cut_after_ten_steps(30)), **terms)
    assert result.status == "undecided" and "cut off" not in result.reason
