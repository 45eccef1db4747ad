from collections import Counter

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks import awkward_logs
from benchmarks.suites.log_awkward import is_rejected, trial

DECIDED = {
    awkward_logs.short_limit: "met",
    awkward_logs.within_reach: "met",
    awkward_logs.short_limit_out_of_reach: "infeasible",
    awkward_logs.out_of_reach: "infeasible",
}


def one_step(**columns):
    return pl.DataFrame({"state": "s", "action": "go", "terminated": True, **columns})


@pytest.mark.parametrize("make", awkward_logs.CASES)
def test_an_awkward_log_gets_no_wrong_verdict_or_interval(make):
    cases = [make(seed) for seed in range(2)]
    plain, stated = (sum((trial(case, ranged) for case in cases), Counter()) for ranged in (False, True))
    assert plain["undecided"] == stated[DECIDED.get(make, "undecided")] == 2
    assert not (plain + stated)["wrong"] and not (plain + stated)["missed"]
    assert stated["rejected"] == 2 * (not cases[0].sound)


def test_sound_logs_pass_the_tests_of_their_assumptions():
    assert not any(is_rejected(awkward_logs.sound_log(seed)) for seed in range(20))


def test_a_log_that_fails_a_test_has_no_intervals_from_any_verb():
    case = awkward_logs.shared_shocks(0)
    values = sd.evaluate(case.log, {0: 0}, discount=0.5, **case.stated)
    assert values.intervals is None and "standard errors" in values.warnings[0]
    log = sd.Log(one_step(episode=range(100), a=1, b=2).drop("terminated"))
    front = sd.frontier(log, discount=0.5, assume="observed-ranges")
    assert (front.status, front.intervals) == ("undecided", None) and '"terminated"' in front.reason


def test_shocks_with_no_trend_are_named():
    rng, day = np.random.default_rng(0), np.arange(10_000) % 500
    rows = one_step(episode=range(10_000), day=day, sold=rng.random(10_000) < np.where(day % 2, 0.3, 0.7))
    assert "rows of the same time" in sd.learn(sd.Log(rows, time="day"), discount=1, maximize="sold").reason


def test_without_a_range_there_is_a_policy_with_room_and_the_line_to_add():
    rng = np.random.default_rng(0)
    push = rng.random(8000) < 0.5
    log = sd.Log(one_step(action=push * 1, gain=push * 1, cost=push * (rng.random(8000) < 0.5)))
    goal = {"discount": 0.5, "maximize": "gain", "at_most": {"cost": 0.3}}
    result = sd.learn(log, **goal)
    assert result.status == "undecided" and 'Add ranges={"cost": (0, 1)}' in result.reason
    share = result.closest.probabilities[0, 1]
    assert 0.4 < share < 0.59
    assert result.errors["cost"] == pytest.approx(share * 0.5 / np.sqrt(4000 * 0.75), rel=0.1)
    assert sd.learn(log, **goal, ranges={"cost": (0, np.inf)}).status == "undecided"
    assert sd.learn(log, **goal, ranges={"cost": (-np.inf, 1)}).status == "met"
    assert sd.learn(log, **goal, total_ranges={"cost": (None, 1)}).status == "met"
    assert "the observed ranges hold" in sd.learn(log, **goal, assume="observed-ranges").summary()


def test_observed_ranges_never_bound_an_untried_action():
    case = awkward_logs.untried_price(0)
    assert sd.learn(case.log, **case.goal, assume="observed-ranges").status == "undecided"
    assert sd.learn(case.log, **case.goal, ranges={"profit": (0, 2)}).status == "infeasible"


def test_only_a_stated_total_says_that_a_reward_is_paid_once():
    case = awkward_logs.paid_at_the_end(0)
    assert sd.learn(case.log, **case.goal, total_ranges={"gain": (0, 1)}).status == "infeasible"


def test_a_total_that_the_rows_can_pass_withdraws_the_verdict():
    """No logged episode wins twice, but nothing in the state says so."""
    rows = one_step(episode=range(3000), next_state="s", terminated=np.arange(3000) % 2 == 0)
    log = sd.Log(rows.with_columns(win=1))
    result = sd.learn(log, discount=1, at_least={"win": 0.5}, total_ranges={"win": (0, 1)})
    assert result.status == "undecided" and "outside its stated range" in result.reason


def test_at_discount_1_only_the_user_can_say_how_long_episodes_last():
    log, terms = sd.Log(one_step(cost=[1] * 500), ["go"]), {"discount": 1, "ranges": {"cost": (0, 1)}}
    unsure = sd.learn(log, at_most={"cost": 2}, **terms)
    assert unsure.status == "undecided" and "episode_limit=" in unsure.reason and "one_step" in unsure.reason
    assert unsure.intervals["cost"][0] > 0.95 and unsure.intervals["cost"][1] == np.inf
    assert sd.learn(log, at_least={"cost": 3}, **terms).status == "undecided"
    assert sd.learn(log, at_least={"cost": 0.9}, **terms).status == "met"
    for stated in ({"episode_limit": 3}, {"total_ranges": {"cost": (0, 5)}}):
        met = sd.learn(log, at_most={"cost": 2}, **terms, **stated)
        assert met.status == "met" and "episodes end" not in met.summary()
    terms["assume"] = "observed-ranges"
    assert "episodes end within 1 step" in sd.learn(log, at_most={"cost": 2}, **terms).summary()
    refused = sd.learn(log, at_least={"cost": 3}, **terms)
    assert refused.status == "infeasible" and "no policy averages more than 2 steps" in refused.summary()


def test_one_start_in_few_episodes_is_not_taken_for_the_only_one():
    rows = one_step(episode=np.arange(6000) // 1000, next_state="s", terminated=False, cost=0)
    goal = {"discount": 0.5, "at_most": {"cost": 0.2}, "ranges": {"cost": (0, 1)}}
    assert "add start='s'" in sd.learn(sd.Log(rows), **goal).reason
    assert sd.learn(sd.Log(rows), **goal, start="s").status == "met"


@pytest.mark.parametrize("recorded", [False, True])
def test_episodes_that_were_cut_off_at_their_first_loss_do_not_hide_the_losses(recorded):
    rng = np.random.default_rng(0)
    loss, ended = rng.random((2, 20_000)) < [[0.2], [0.1]]
    columns = {"state": 0, "action": 0, "loss": 1 * loss, "terminated": ended, "truncated": loss & ~ended}
    log = sd.Log(pl.DataFrame(columns | {"next_state": 0} if recorded else columns))
    truth = 0.2 / (1 - 0.9 * 0.9)
    result = sd.learn(log, discount=0.9, at_most={"loss": 0.9 * truth}, ranges={"loss": (0, 1)})
    assert result.status == "undecided"
    if recorded:
        assert result.intervals["loss"][0] < truth < result.intervals["loss"][1]
    else:
        assert result.intervals is None and "Add a column of next states" in result.reason


def test_rows_are_not_pooled_where_one_action_is_cut_off_more_often():
    action, unlucky = np.random.default_rng(0).random((2, 20_000)) < [[0.5], [0.6]]
    columns = {"state": 0, "action": 1 * action, "p": 0.5, "a": 1 * action, "b": 1 - action}
    log = sd.Log(pl.DataFrame(columns | {"terminated": False, "truncated": action & unlucky}), propensity="p")
    terms = {"discount": 0.5, "start": 0, "ranges": dict.fromkeys("ab", (0, 1))}
    result = sd.learn(log, at_least={"a": 0.5, "b": 0.9}, **terms)
    low, high = result.intervals["b"]
    assert low < 2 * result.policy.probabilities[0, 0] < high


def test_a_start_is_refused_for_its_true_cause_where_states_are_not_listed():
    rows = {"episode": 0, "state": range(30), "action": [0, 1] * 15, "x": 1.0, "p": 0.5}
    with pytest.raises(sd.InputError, match="states seldom repeat"):
        sd.learn(sd.Log(pl.DataFrame(rows), propensity="p"), discount=0.9, start=2, assume=["markov"])
