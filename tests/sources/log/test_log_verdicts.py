from collections import Counter

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks import families
from benchmarks.logged import random_model, simulate, targets_with_margin
from benchmarks.suites.log_verdicts import KINDS, large_log_is_met, trial

UNIT = {"ranges": dict.fromkeys("abc", (0, 1))}
WIN = {"ranges": {"win": (0, 1)}}


def single_steps(**rewards_by_action):
    """Episodes of one step, sorted by action and as given."""
    parts = [
        pl.DataFrame(rewards).with_columns(action=pl.lit(name)) for name, rewards in rewards_by_action.items()
    ]
    return pl.concat(parts, how="vertical_relaxed").with_columns(state=pl.lit("s"), terminated=True)


@pytest.fixture(scope="module")
def model():
    return random_model(1, 8)


@pytest.fixture(scope="module")
def frame(model):
    return simulate(model, np.full((8, 4), 0.25), 4000, 50, seed=0, noise="coin")


@pytest.mark.parametrize(("kind", "met", "infeasible"), list(zip(KINDS, (5, 2, 4), (3, 0, 0), strict=True)))
def test_verdicts_and_intervals_agree_with_exact_evaluation(kind, met, infeasible):
    counts = sum((trial(kind, seed) for seed in range(20)), Counter())
    assert counts["wrong"] <= 1 and counts["missed"] <= 1
    assert counts["met"] >= met and counts["infeasible"] >= infeasible


@pytest.mark.parametrize("level", [0.8, 1.8])
def test_no_verdict_rests_on_bounds_that_have_crossed(level, monkeypatch):
    monkeypatch.setattr("saddlepoint.sources.log.examiner.contradictions", lambda log, columns: {})
    rows = single_steps(play={"win": [1] * 3000 + [0] * 3000}).with_columns(next_state=pl.lit("s"))
    log = sd.Log(rows.with_columns(episode=0, terminated=False), ["play"], start="s")
    result = sd.learn(log, discount=0.5, at_least={"win": level}, **WIN)
    assert result.status == "undecided" and "have crossed" in result.reason
    values = sd.evaluate(log, {"s": "play"}, discount=0.5, **WIN)
    assert values.intervals is None and any("have crossed" in warning for warning in values.warnings)


def test_a_million_noisy_rows_meet_a_margin_of_a_tenth():
    assert large_log_is_met(0, 50, 0.95, "coin")


def test_the_objective_comes_near_its_best_and_within_the_gap(model, frame):
    goal = {"maximize": "a", "at_most": targets_with_margin(model, 0.2)["at_most"]}
    result = sd.learn(sd.Log(frame, range(4)), discount=0.9, **goal, **UNIT)
    truth, best = sd.evaluate(model, result.policy), sd.solve(model, **goal).values["a"]
    assert truth["c"] <= goal["at_most"]["c"]
    assert best - truth["a"] <= min(0.05 * best, result.gap * result.values["a"])
    assert result.behaviour == pytest.approx(sd.evaluate(model, np.full((8, 4), 0.25)), rel=0.02)
    assert model.start @ result.state_values == pytest.approx(truth["a"], rel=0.02)
    assert not result.warnings and result.steps == 200_000


def test_infeasible_needs_the_available_actions_and_all_of_them_tried(model, frame):
    goal = {
        "at_least": {"a": 1.15 * sd.solve(model, maximize="a").values["a"], "b": 1},
        "discount": 0.9,
        **UNIT,
    }
    refused = sd.learn(sd.Log(frame, range(4)), **goal)
    assert (refused.status, refused.conflict) == ("infeasible", (("a", "at_least"),))
    assert sd.solve(model, **refused.relaxed).status == "met"
    assert "never yields" in sd.learn(sd.Log(frame), **goal).reason
    assert "action 4 (never tried)" in sd.learn(sd.Log(frame, range(5)), **goal).reason


def test_targets_that_clash_only_together_are_both_in_the_conflict():
    rows = single_steps(left={"x": [1] * 3000, "y": 0, "z": 1}, right={"x": 0, "y": [1] * 3000, "z": 1})
    log, ranges = sd.Log(rows, ["left", "right"]), dict.fromkeys("xyz", (0, 1))
    refused = sd.learn(
        log, discount=1, episode_limit=1, at_least={"x": 0.6, "y": 0.6, "z": 0.5}, ranges=ranges
    )
    assert refused.conflict == (("x", "at_least"), ("y", "at_least"))
    met = sd.learn(log, discount=1, episode_limit=1, at_least={"x": 0.4, "y": 0.4}, ranges=ranges)
    assert met.policy.probabilities[0] == pytest.approx([0.5, 0.5], abs=0.02)


def test_picking_the_luckiest_of_many_equal_actions_does_not_flatter_it():
    values = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = single_steps(**{f"arm {arm}": {"win": rng.integers(2, size=150)} for arm in range(60)})
        result = sd.learn(sd.Log(rows), discount=1, episode_limit=1, maximize="win", **WIN)
        assert result.intervals["win"][0] <= 0.5
        values.append(result.values["win"])
    assert np.mean(values) == pytest.approx(0.5, abs=0.04)  # The best of 60 sample means is about 0.595.


def test_a_lucky_action_with_few_rows_is_not_taken():
    rows = single_steps(usual={"gain": [0, 1] * 500}, lucky={"gain": [1, 1, 1]})
    assert sd.learn(sd.Log(rows), discount=1, maximize="gain").policy.to_frame()["action"].to_list() == [
        "usual"
    ]


def test_a_state_with_few_rows_keeps_the_logged_behaviour():
    rare = single_steps(bad={"gain": [0, 0, 0]}, good={"gain": [1]}).with_columns(state=pl.lit("rare"))
    log = sd.Log(pl.concat([single_steps(bad={"gain": [0] * 500}, good={"gain": [1] * 500}), rare]))
    assert sd.learn(log, discount=1, maximize="gain").policy.probabilities.tolist() == [[0.75, 0.25], [0, 1]]


def test_a_file_sorted_by_outcome_gives_no_false_verdict():
    for rewards in ([1] * 3000 + [0] * 3000, [0] * 3000 + [1] * 3000):
        rows, goal = (
            single_steps(go={"win": rewards}),
            {"discount": 1, "episode_limit": 1, "at_least": {"win": 0.55}, **WIN},
        )
        assert "sorted by its outcomes" in sd.learn(sd.Log(rows), **goal).reason
        timed = rows.with_row_index("episode").with_columns(day=np.random.default_rng(0).permutation(6000))
        result = sd.learn(sd.Log(timed, time="day"), **goal)
        assert result.intervals["win"][0] < 0.5 < result.intervals["win"][1] < 0.55


def test_a_loss_that_was_never_seen_is_allowed_for():
    def verdict(rows, **ranges):
        log = sd.Log(single_steps(go={"loss": [0] * rows}))
        return sd.learn(log, discount=1, episode_limit=1, at_most={"loss": 1}, ranges=ranges)

    assert 'Add ranges={"loss": ' in verdict(5000).reason
    assert verdict(100, loss=(0, 100)).status == "undecided"  # A chance of 1 in 50 would often go unseen.
    assert 'state "s", action "go" (100 rows)' in verdict(100, loss=(0, 100)).reason
    assert verdict(5000, loss=(0, 100)).status == "met"


def test_a_state_that_was_never_left_may_hold_anything():
    rows = pl.DataFrame({"episode": range(500), "state": "a", "action": "go", "next_state": "b", "gain": 1})
    log, goal = sd.Log(rows.with_columns(terminated=False)), {"discount": 0.9, "at_least": {"gain": 2}}
    assert sd.learn(log, **goal, assume="observed-ranges").intervals["gain"] == (-np.inf, np.inf)
    result = sd.learn(log, **goal, ranges={"gain": (0, 1)})
    assert result.intervals["gain"] == pytest.approx((1, 10), abs=0.1)
    assert 'state "b", any action (0 rows)' in result.reason


def test_one_long_run_needs_a_start(model):
    run = simulate(model, np.full((8, 4), 0.25), 1, 20_000, seed=0).drop(
        "episode", "next_state", "terminated"
    )
    with pytest.raises(sd.InputError, match="Give `start`"):
        sd.learn(sd.Log(run), discount=0.9, maximize="a")
    result = sd.learn(sd.Log(run), discount=0.9, start=3, at_least={"a": 0.5}, per_step=True, **UNIT)
    truth = sd.evaluate(model.changed(start=np.eye(8)[3]), result.policy, per_step=True)
    assert 0.5 <= result.intervals["a"][0] <= truth["a"] <= result.intervals["a"][1]


def test_a_ratio_target_holds(model, frame):
    result = sd.learn(sd.Log(frame), discount=0.9, maximize="b", at_least={"a / c": 1.3}, **UNIT)
    truth = sd.evaluate(model, result.policy)
    assert 1.3 <= result.intervals["a / c"][0] <= truth["a"] / truth["c"] <= result.intervals["a / c"][1]


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_change_of_units_changes_nothing_else(model, frame, scale):
    floor = targets_with_margin(model, 0.2)["at_least"]["b"]
    plain, scaled = (
        sd.learn(
            sd.Log(frame.with_columns(pl.col("a", "b") * unit)),
            discount=0.9,
            maximize="a",
            at_least={"b": floor * unit},
            ranges=dict.fromkeys("ab", (0, unit)),
        )
        for unit in (1, scale)
    )
    assert plain.status == scaled.status == "met"
    assert np.array(scaled.intervals["a"]) / scale == pytest.approx(plain.intervals["a"], rel=0.01)


def test_a_result_survives_saving(frame, tmp_path):
    result = sd.learn(sd.Log(frame.with_columns(idle=0)), discount=0.9, maximize="a")
    sd.save(result, tmp_path / "result.json")
    assert str(sd.load(tmp_path / "result.json")) == str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "A discount is needed"),
        ({"discount": 1}, "no episode in this log is terminated"),
        ({"discount": 0.9, "confidence": 95}, "confidence must be"),
        ({"discount": 0.9, "ranges": {"a": (0, 0.5)}}, "outside its stated range"),
        ({"discount": 0.9, "assume": ["markov"]}, "does not apply to a log"),
        ({"discount": 0.9, "assume": ["noiseless"]}, "does not apply to a log"),
        ({"discount": 0.9, "episode_limit": 0}, "episode_limit must be"),
        ({"discount": 0.9, "episode_limit": 50, "total_ranges": {"a": (0, 1)}}, "An episode's total"),
        ({"discount": 0.9, "ranges": {"a": 1}}, r"must be \(low, high\)"),
    ],
)
def test_bad_terms_are_refused(frame, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.learn(sd.Log(frame.head(100)), maximize="a", **options)


def test_a_policy_that_would_lean_on_few_rows_is_blended_with_the_logged_behaviour():
    """The best policy on a grid keeps to a few cells, whose rows are too few to show what it earns."""
    model = families.grid(20, objectives=3).model()
    log = sd.Log(simulate(model, np.full((400, 4), 0.25), 5000, 200, seed=0))
    result = sd.learn(log, discount=0.99, at_least={"r1": 52}, assume="observed-ranges")
    assert result.behaviour["r1"] < 52 <= sd.evaluate(model, result.policy)["r1"]
