import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks.logged import random_model, simulate
from saddlepoint.formats.logs import sample
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.source import LogSource

RANGES = {"cost": (0, 1), "reach": (0, 1)}


def pilots(seed, rows=250_000, states=500, pilot=100):
    """An offer costs 1 half of the time. After a pilot, a state keeps it only if it cost more than that."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"state": rng.integers(states, size=rows), "coin": rng.random(rows) < 0.5})
    early = pl.int_range(pl.len()).over("state") < pilot
    frame = frame.with_columns(early=early, day=pl.int_range(pl.len()) // 100)
    offered = pl.col("early") | ((pl.col("coin") & pl.col("early")).sum().over("state") > pilot / 2)
    action = pl.when(offered).then(pl.lit("offer")).otherwise(pl.lit("none"))
    return frame.select(
        "state", "day", action=action, cost=(pl.col("coin") & offered).cast(int), reach=offered.cast(int)
    )


def read(frame, **names):
    return sd.Log(frame, one_step=True, objectives=["cost", "reach"], **names)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_rule_that_kept_what_was_lucky_does_not_bias_the_bounds(shuffled):
    intervals = []
    for seed in range(5):
        frame = pilots(seed)
        log = read(frame.sample(fraction=1, shuffle=True, seed=0), time="day") if shuffled else read(frame)
        intervals.append(sd.evaluate(log, lambda _: "offer", ranges=RANGES).intervals)
        goal = {"at_least": {"reach": 0.9}, "at_most": {"cost / reach": 0.4999}}
        assert sd.learn(log, ranges=RANGES, **goal).status == "undecided"
    assert all(each["cost"][0] <= 0.5 <= each["cost"][1] for each in intervals)


def test_a_real_drift_still_shows_under_a_rule_that_learns():
    frame = pilots(0).with_columns(
        cost=pl.col("cost") * ((pl.col("day") < 1500) | (pl.int_range(pl.len()) % 4 > 0))
    )
    assert "early and late" in sd.learn(read(frame, time="day"), maximize="cost", ranges=RANGES).reason


@pytest.mark.parametrize("most_rows", [sample.SAMPLE_ROWS, 40_000])
def test_the_policy_is_not_chosen_by_rows_that_know_of_those_that_check_it(most_rows, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", most_rows)
    log = read(pilots(0))
    source = LogSource(Setting.of(log, {}), Goal())
    checking, choosing = source._replay.sample, source._split[0].counts
    assert choosing.count.sum() == np.count_nonzero(log.sample.position < checking.position.min()) > 0


def learning_campaign(seed, rows=20_000):
    """The better of two offers is shown ever more often. They pay 0.3 and 0.6."""
    rng, second = np.random.default_rng(seed), np.linspace(0.2, 0.9, rows)
    taken = rng.random(rows) < second
    columns = {
        "age": rng.uniform(20, 70, rows),
        "action": taken * 1,
        "bought": rng.random(rows) < 0.3 + 0.3 * taken,
    }
    return pl.DataFrame(columns).with_columns(chance=np.where(taken, second, 1 - second))


def campaign_log(frame):
    return sd.Log(frame, one_step=True, state="age", propensity="chance", objectives=["bought"])


def test_what_was_logged_is_the_average_over_a_changing_rule():
    log, terms = campaign_log(learning_campaign(0)), {"ranges": {"bought": (0, 1)}}
    assert log.chronological
    result = sd.learn(log, at_least={"bought - logged bought": 0.08}, **terms)
    assert result.status == "met"
    assert result.intervals["logged bought"][0] < 0.465 < result.intervals["logged bought"][1]
    assert sd.learn(log, at_least={"bought - logged bought": 0.14}, **terms).status == "undecided"


@pytest.mark.parametrize("column", ["action", "age", "bought", "chance"])
@pytest.mark.parametrize("within", [20_000, 500])
def test_a_file_that_was_sorted_is_not_taken_for_the_order_of_time(column, within):
    frame = learning_campaign(1).with_columns(day=pl.int_range(pl.len()) // within).sort("day", column)
    log = campaign_log(frame.drop("day"))
    low, high = sd.evaluate(log, lambda _: 1, ranges={"bought": (0, 1)}).intervals["bought"]
    assert not log.chronological and low < 0.6 < high


def test_steady_rules_are_left_shuffled():
    for seed in range(30):
        behaviour = np.random.default_rng(seed).dirichlet(np.full(4, 0.5), 20)
        frame = simulate(random_model(seed), behaviour, 30 * (seed + 1), 10, seed)
        assert not sd.Log(frame).chronological
