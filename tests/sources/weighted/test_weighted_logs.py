import re
import runpy
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks.campaigns import (
    RANGES,
    STATE,
    Campaign,
    campaign_trial,
    episode_trial,
    hidden_episodes,
    over,
    width_ratio,
)
from benchmarks.logged import random_model, simulate, targets_with_margin
from saddlepoint.api import logs
from saddlepoint.runtime import threads
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.weighted.outcomes import OutcomeModel
from saddlepoint.sources.weighted.scores import _COMPLEMENT, _GUESSED, Acting, Scorer, _score
from saddlepoint.sources.weighted.source import WeightedLog

UNIT = dict.fromkeys("abc", (0, 1))
BETTER = {"at_least": {"bought - logged bought": 0}, "at_most": {"cost - logged cost": 0}}


@pytest.fixture(scope="module")
def campaign():
    return Campaign.of("even", size=20_000)


@pytest.mark.parametrize(("trial", "count"), [(campaign_trial, 18), (episode_trial, 12)])
def test_verdicts_and_intervals_agree_with_the_truth(trial, count):
    counts = sum(map(trial, range(count)), Counter())
    assert counts["wrong"] == counts["rejected"] == 0 and counts["missed"] <= 1
    assert counts["met"] >= count / 3


@pytest.mark.parametrize(("logging", "most"), [("even", 1.15), ("two arms", 1.15), ("hidden cause", 1.5)])
def test_intervals_are_little_wider_than_normal_ones(logging, most):
    assert 0.95 < np.mean([width_ratio(logging, seed) for seed in range(4)]) <= most


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize("credit", [0.0, 0.3, 4.0])
def test_scores_keep_their_floor_and_never_overrate_a_policy(arms, credit):
    model, _, frame = hidden_episodes(1, 30_000, 3, arms)
    episodes = Episodes(
        Setting.of(sd.Log(frame, propensity="p"), {"discount": 0.9, "episode_limit": 3, "ranges": UNIT})
    )
    chances, fit = (
        np.random.default_rng(0).dirichlet(np.ones(arms), 3),
        OutcomeModel(episodes, 500, np.ones(3, bool)),
    )
    truth = over(model, chances.repeat(2, axis=0), 3)
    for row in ([1.0, 0, 0], [0, -1.0, 0.5]):
        scorer = Scorer(episodes, np.array(row), np.zeros(3))
        scores, forgone, _ = scorer.scores(
            Acting(chances, episodes.state), fit, credit, slice(500, len(episodes))
        )
        excess, error = scorer.worst + scores.mean() - np.dot(row, list(truth.values())), scores.std() / 170
        assert scores.min() >= -credit - 1e-12
        assert -forgone.mean() - 4 * error < excess < 4 * error


def test_a_policy_by_segments_beats_the_log_and_runs_on_raw_states(campaign, tmp_path):
    result = sd.learn(campaign.log(10_000, 0), maximize="bought", ranges=RANGES, **BETTER)
    assert result.status == "met" and not result.assumed
    sd.save(result, tmp_path / "result.json")
    loaded = sd.load(tmp_path / "result.json")
    assert str(loaded) == str(result) and "region" in str(result)
    people = campaign.people.head(2000)
    chances = np.array(
        [[loaded.policy.chances_for(each).get(arm, 0) for arm in range(3)] for each in people.to_dicts()]
    )
    bought = (chances * campaign.means["bought"][:2000]).sum(axis=1).mean()
    assert result.intervals["bought"][0] < bought < result.intervals["bought"][1] and bought > 0.37
    assert loaded.policy((25, 1000, "north"), 0) == 1 and loaded.policy((70, 1000, "elsewhere"), 0) == 0
    with pytest.raises(sd.InputError, match='"age" must be a number'):
        loaded.policy(("old", 1, "north"))
    fresh = sd.evaluate(campaign.log(10_000, 1), loaded, ranges=RANGES, quantities="bought - logged bought")
    truth = campaign.truth(result.policy)
    low, high = fresh.intervals["bought - logged bought"]
    assert 0 < low < truth["bought"] - truth["logged bought"] < high


def test_a_paired_difference_is_sharper_than_two_intervals(campaign):
    nearly_as_logged = {0: 0.3, 1: 0.4, 2: 0.3}
    values = sd.evaluate(
        campaign.log(5000, 0),
        lambda state: nearly_as_logged,
        ranges=RANGES,
        quantities="bought - logged bought",
    )
    assert np.ptp(values.intervals["bought - logged bought"]) < np.ptp(values.intervals["bought"]) / 2


def test_a_file_with_hashes_and_blanks_is_read_as_it_is(campaign, tmp_path):
    frame = campaign.frame(6000, 0).with_columns(
        age=pl.when(pl.col("spent") % 10 > 0).then("age"), customer=pl.col("spent").hash().cast(str) + "x"
    )
    frame.write_csv(tmp_path / "export.csv")
    results = [
        sd.learn(
            sd.Log(each, state=[*STATE, "customer"], propensity="p", one_step=True), ranges=RANGES, **BETTER
        )
        for each in (frame, tmp_path / "export.csv")
    ]
    for result in results:
        assert result.status == "met" and result.policy((None, 5, "south", "new"), 0) in range(3)


def test_a_hidden_cause_of_the_logged_choices_does_not_mislead():
    """The ill are treated more often, and die more often. Treatment saves one in ten."""
    rng = np.random.default_rng(0)
    ill = rng.random(20_000) < 0.5
    treated = rng.random(20_000) < 0.2 + 0.6 * ill
    lived = rng.random(20_000) < 0.8 - 0.5 * ill + 0.1 * treated
    frame = pl.DataFrame({"action": 1 * treated, "p": np.where(treated == ill, 0.8, 0.2), "lived": 1 * lived})
    result = sd.learn(
        sd.Log(frame, propensity="p", one_step=True), at_least={"lived": 0.6}, ranges={"lived": (0, 1)}
    )
    assert result.policy(()) == 1 and result.values["lived"] == pytest.approx(0.65, abs=0.02)


def test_an_action_with_no_chance_is_named(campaign):
    with pytest.raises(sd.InputError, match="action 7, which the log gives no chance"):
        sd.evaluate(campaign.log(500, 0), lambda state: 7)
    frame = pl.DataFrame(
        {"state": ["a", "a", "b", "b"] * 50, "action": [0, 1, 1, 2] * 50, "p": 0.5, "gain": 1}
    )
    with pytest.raises(sd.InputError, match='action 2 in state "a", where it had no chance'):
        sd.evaluate(sd.Log(frame, propensity="p", one_step=True), {"a": 2, "b": 2})
    withheld = Campaign.of("no chance", size=20_000)
    values = sd.evaluate(withheld.log(30_000, 0), lambda state: 1, ranges=RANGES)
    assert "action 1 where it seems to have had little or no chance" in values.warnings[0]
    assert values.intervals["bought"][0] < withheld.means["bought"][:, 1].mean()


def test_no_verdict_without_ranges_or_propensities_or_after_a_drift(campaign):
    frame = campaign.frame(5000, 0)
    assert 'Add ranges={"bought"' in sd.learn(campaign.log(5000, 0), at_most={"bought": 0.9}).reason
    bare = sd.learn(
        sd.Log(frame.drop("p"), state=STATE, one_step=True), at_least={"bought": 0.1}, ranges=RANGES
    )
    assert bare.intervals is None and "propensity=" in bare.reason and bare.values["bought"] > 0.35
    fading = frame.with_row_index("day").with_columns(bought=pl.col("bought") * (pl.col("day") < 2500))
    log = sd.Log(fading, state=STATE, time="day", propensity="p", one_step=True)
    assert "early and late" in sd.learn(log, at_least={"bought": 0.1}, ranges=RANGES).reason


def test_the_bounds_of_a_large_log_are_the_same_on_any_number_of_cores(campaign, monkeypatch):
    log, found = campaign.log(200_000, 0), []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "_cores", lambda cores=cores: cores)
        found.append(sd.learn(log, at_least={"bought": 0.3}, ranges=RANGES))
    assert found[0].intervals == found[1].intervals
    truth = campaign.truth(found[1].policy)
    assert all(low <= truth[name] <= high < low + 0.03 for name, (low, high) in found[1].intervals.items())


def test_the_rows_that_are_asked_for_settle_it(campaign):
    goal = {"at_least": {"bought": 0.375}, "ranges": RANGES}
    reason = sd.learn(campaign.log(4000, 1), **goal).reason
    asked = 4000 + int(re.search(r"about ([\d,]+) more rows", reason)[1].replace(",", ""))
    assert sum(sd.learn(campaign.log(2 * asked, seed), **goal).status == "met" for seed in range(3)) >= 2


def test_the_optimum_lies_between_the_two_estimates_that_ask_for_rows(campaign, monkeypatch):
    """On average: one is of a policy on rows that did not choose it, and the other on rows that did."""
    seen, optimum = [], campaign.means["bought"].max(axis=1).mean()

    def needed_growth(slack, error, flattery, width):
        seen.append((slack[0], slack[0] + flattery[0]))
        return advice.Growth()

    monkeypatch.setattr(advice, "needed_growth", needed_growth)
    for seed in range(30):
        sd.learn(campaign.log(2000, seed), at_least={"bought": optimum}, ranges=RANGES)
    held_out, flattered = np.mean(seen, axis=0)
    assert held_out < 0 < flattered


def test_long_episodes_are_replayed_where_weights_show_nothing():
    model = random_model(1, 5)
    frame = simulate(model, np.full((5, 4), 0.25), 600, 50, 0).with_columns(p=0.25)
    result = sd.learn(
        sd.Log(frame, propensity="p"), discount=0.9, ranges=UNIT, **targets_with_margin(model, 0.1)
    )
    assert result.summary().startswith("Met, assuming the state holds all that matters")


@pytest.mark.parametrize(("level", "weighed"), [(1.25, True), (9.0, False)])
def test_a_large_log_is_weighed_only_for_a_target_within_reach(level, weighed, monkeypatch):
    """One action in 8 pays. To earn 9 of 10, a policy diverges by 1.6 a step, and is lost within 5."""
    action = np.random.default_rng(0).integers(8, size=160_000)
    frame = pl.DataFrame({"episode": np.arange(160_000) // 80, "state": 0, "action": action, "p": 1 / 8})
    log = sd.Log(frame.with_columns(a=1 * (action < 1), next_state=0, terminated=False), propensity="p")
    tried = []
    monkeypatch.setattr(logs, "WeightedLog", lambda *given: tried.append(1) or WeightedLog(*given))
    result = sd.learn(log, discount=0.9, ranges={"a": (0, 1)}, at_least={"a": level})
    assert result.status == "met" and bool(tried) == weighed
    assert ("the state holds all that matters" in result.summary()) != weighed


def test_whole_numbers_that_seldom_repeat_are_measurements(campaign):
    frame = campaign.frame(500, 0).select("action", "bought", state="spent").with_columns(terminated=True)
    assert sd.Log(frame).measured and not sd.Log(frame.with_columns(pl.col("state") % 50)).measured


def test_segments_can_be_evaluated_on_a_model_of_their_states():
    rng = np.random.default_rng(0)
    row, column, action = rng.integers([20, 20, 2], size=(4000, 3)).T
    frame = pl.DataFrame(
        {"row": row, "column": column, "action": action, "p": 0.5, "gain": 1 * ((row < 10) == action)}
    )
    result = sd.learn(sd.Log(frame, state=["row", "column"], propensity="p", one_step=True))
    states = [(row, column) for row in range(20) for column in range(20)]
    gain = [[row >= 10, row < 10] for row, _ in states]
    stay = np.eye(400)[:, None].repeat(2, axis=1)
    model = sd.MDP(
        stay, {"gain": 1.0 * np.array(gain)}, discount=0, start=np.full(400, 1 / 400), state_names=states
    )
    assert len(result.policy.to_frame()) == 2 and sd.evaluate(model, result)["gain"] == pytest.approx(1)


def test_a_log_whose_choices_show_a_hidden_cause_is_not_replayed_unasked():
    log = sd.Log(hidden_episodes(0, 200)[2], propensity="p")
    with pytest.raises(sd.InputError, match="propensities vary for the same state"):
        sd.frontier(log, discount=0.9, ranges=UNIT)


def rounded_log(chances, rows, by_group=False):
    """Every action gains 90 on average. The propensities have two decimals."""
    rng, chances = np.random.default_rng(0), np.array(chances)
    drawn, group = rng.choice(len(chances), rows, p=chances), rng.integers(2, size=rows)
    columns = {
        "x": rng.random(rows),
        "group": group,
        "action": (drawn + by_group * group) % len(chances),
        "p": chances[drawn].round(2),
        "gain": rng.uniform(85, 95, rows),
    }
    return sd.Log(pl.DataFrame(columns), state=["x", "group"], propensity="p", one_step=True)


@pytest.mark.parametrize(
    ("chances", "by_group"),
    [
        ([1 / 3] * 3, False),
        ([1 / 6] * 6, False),
        ([1 / 8] * 8, False),
        ([13 / 30, 10 / 30, 7 / 30], True),
        ([4 / 6, 1 / 6, 1 / 6], True),
    ],
)
def test_rounded_propensities_neither_shift_nor_widen_an_interval(chances, by_group):
    values = sd.evaluate(rounded_log(chances, 20_000, by_group), lambda state: 1, ranges={"gain": (0, 200)})
    low, high = values.intervals["gain"]
    assert 89 < low < 90 < high < 91


def test_rounded_propensities_do_not_meet_a_target_that_no_policy_does():
    result = sd.learn(rounded_log([1 / 3] * 3, 20_000), at_least={"gain": 90.3}, ranges={"gain": (0, None)})
    assert result.status == "undecided" and result.intervals["gain"][0] < 90


@pytest.mark.parametrize("step", [0.1, 0.05])
def test_a_smooth_score_in_coarse_steps_does_not_meet_a_target_that_no_policy_does(step):
    """Within each step the likelier buyers are treated more often, which no frequency shows."""
    rng = np.random.default_rng(0)
    keen, tier = rng.random(40_000), rng.integers(3, size=40_000)
    chance = step * (0.51 + tier + 0.98 * keen)
    action = rng.random(40_000) < chance
    written = (np.where(action, chance, 1 - chance) / step).round() * step
    frame = pl.DataFrame({"state": tier, "action": 1 * action, "p": written, "gain": keen * action})
    log = sd.Log(frame, propensity="p", one_step=True)
    result = sd.learn(log, at_least={"gain": 0.505}, ranges={"gain": (0, 1)})
    assert result.status == "undecided" and "export more digits" in result.reason


def test_rows_are_not_pooled_by_short_propensities_that_the_frequencies_put_in_doubt():
    action = 1 * (np.random.default_rng(0).random(6000) < 0.335)
    columns = {"state": 0, "action": action, "p": np.where(action, 0.3, 0.7), "a": action, "b": 1 - action}
    log = sd.Log(pl.DataFrame(columns), propensity="p", one_step=True)
    result = sd.learn(log, at_least={"a": 0.4, "b": 0.45}, ranges=dict.fromkeys("ab", (0, 1)), start=0)
    low, high = result.intervals["a"]
    assert low < result.policy.probabilities[0, 1] < high


@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.9, 0.1], [0.5, 0.3, 0.2], [0.9, 0.05, 0.05]])
def test_the_short_propensities_of_a_design_are_exact(chances):
    assert not Setting.of(rounded_log(chances, 5000, chances[0] == 0.9), {}).rounding.any()


def test_what_propensities_leave_to_an_action_not_yet_seen_is_not_taken_for_rounding():
    frame = pl.DataFrame({"state": ["a"] * 100 + ["b"], "action": [0, 1] * 50 + [2], "p": 0.496, "gain": 1})
    assert set(sd.Log(frame, propensity="p", one_step=True).sample.propensity) == {0.496}


def test_a_function_may_give_chances_when_the_log_is_replayed():
    frame = pl.DataFrame({"state": "a", "action": [0, 1] * 500, "gain": [0, 1] * 500})
    values = sd.evaluate(
        sd.Log(frame, one_step=True), lambda state: {0: 0.25, 1: 0.75}, ranges={"gain": (0, 1)}
    )
    low, high = values.intervals["gain"]
    assert values["gain"] == pytest.approx(0.75) and 0.6 < low < 0.75 < high < 0.9


def aged(path, cell, digits, separator=","):
    """Action 1 suits those under 40. Ages to one digit repeat, so they are listed; to four they are not."""
    rng = np.random.default_rng(0)
    age, action = rng.uniform(18, 80, 6000).round(digits), rng.integers(2, size=6000)
    text = pl.Series(age).cast(pl.String).str.replace(".", "," if separator == ";" else ".", literal=True)
    columns = {"age": text.scatter(5000, cell), "action": action, "gain": 1 * (action == (age < 40))}
    pl.DataFrame(columns).with_columns(p=0.5).write_csv(
        path, separator=separator, decimal_comma=separator == ";"
    )
    return sd.read_log(path, state="age", propensity="p", one_step=True)


@pytest.mark.parametrize("digits", [1, 4])
@pytest.mark.parametrize(
    ("cell", "separator"), [("n/a", ","), ("NA", ";"), ("NULL", ","), ("inf", ","), ("1e20", ",")]
)
def test_one_blank_or_huge_cell_leaves_a_measurement_a_number(tmp_path, cell, separator, digits):
    result = sd.learn(aged(tmp_path / "log.csv", cell, digits, separator), ranges={"gain": (0, 1)})
    assert result.values["gain"] > 0.97 and not result.warnings
    assert [result.policy(age, 0) for age in (25.123, 60.123, cell)] == [1, 0, 0]


@pytest.mark.parametrize("digits", [1, 4])
@pytest.mark.parametrize("cell", ["#DIV/0!", "90+"])
def test_stray_text_in_a_measurement_is_named(tmp_path, cell, digits):
    result = sd.learn(aged(tmp_path / "log.csv", cell, digits), ranges={"gain": (0, 1)})
    assert f'"age" holds numbers, but also "{cell}"' in str(result).replace("\n  ", " ")


def coded(codes, state=("kind", "x"), path=None, propensity="p"):
    """Action 1 suits the first code alone. Returns the rows and their log."""
    rng = np.random.default_rng(len(codes))
    kind, action, side = rng.integers([len(codes), 2, 2], size=(3000, 3)).T
    columns = {"kind": [codes[each] for each in kind], "x": rng.random(3000), "side": side, "action": action}
    frame = pl.DataFrame(columns | {"p": 0.5, "gain": 1 * ((kind == 0) == action)})
    if path:
        frame.write_csv(path)
    options = {"state": state, "propensity": propensity, "objectives": "gain", "one_step": True}
    return frame.with_columns(best=kind == 0), sd.Log(path or frame, **options)


@pytest.mark.parametrize("state", [("kind", "x"), ("kind",), ("kind", "side")])
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["007", "12", "B4"], ["007", "7", "12"]),
        (["1.10", "12", "B4"], ["1.10", "1.1"]),
        (["NA", "EU", "12"], ["NA", None, "12"]),
        (["1.50", "NA", "2.00"], ["1.50", "NA", "2.00", None]),
        (["12E45", "AB123", "34567"], ["12E45", "34567"]),
        (["None", "x", "1"], ["None", "1", None]),
        (["7", "B4", "12"], [7.0, 12.0]),
        (["007", "B4", "12"], [7, 12]),
    ],
)
def test_a_later_log_judges_what_the_policy_does_on_its_cells(first, later, state):
    policy, (rows, log) = sd.learn(coded(first, state)[1]).policy, coded(later, state)
    done = [policy(each if len(state) > 1 else each[0], 0) for each in rows.select(state).iter_rows()]
    truth = np.mean(rows["best"].to_numpy() == done)
    assert sd.evaluate(log, policy, ranges={"gain": (0, 1)})["gain"] == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize(
    "codes", [["None", "NA", "1", "2"], ["12E345", "13E400"], ["01", "1", "NA"], ["01", "1", "None"]]
)
@pytest.mark.parametrize("filed", [False, True])
def test_a_few_codes_stay_apart_although_they_could_be_blanks_or_numbers(tmp_path, codes, filed):
    log = coded(codes, path=filed and tmp_path / "log.csv")[1]
    assert sd.learn(log, ranges={"gain": (0, 1)}).values["gain"] > 0.97


def test_a_segment_knows_its_category_by_value():
    policy = sd.learn(coded(["1.50", "B4", "2"])[1]).policy
    assert [policy((each, 0.5), 0) for each in ("1.50", 1.5, np.float32(1.5), "1.5", 2)] == [1, 1, 1, 0, 0]


def test_a_threshold_is_judged_on_a_later_log_with_a_few_numbers_and_blanks(tmp_path):
    policy = sd.learn(aged(tmp_path / "log.csv", "NA", 4)).policy
    rows = coded(["25", "60", "NA"])[0].rename({"kind": "age"})
    log = sd.Log(rows, state="age", propensity="p", objectives="gain", one_step=True)
    assert sd.evaluate(log, policy, ranges={"gain": (0, 1)})["gain"] > 0.97


def test_a_function_is_given_numbers_and_none_for_whole_numbers_beside_blanks(tmp_path):
    log = coded([*map(str, range(18, 45)), "NA"], ["kind"], tmp_path / "log.csv")[1]
    assert sd.evaluate(log, lambda age: int(age is not None and age < 19))["gain"] > 0.99


@pytest.mark.parametrize("propensity", ["p", None])
def test_two_spellings_of_a_state_are_both_judged_as_the_policy_acts(propensity):
    policy = sd.learn(coded([1.5, 2.5, 3.5], ["kind"], propensity=propensity)[1]).policy
    policy = replace(policy, unseen_action=0)
    log = coded(["1.50", "1.5", "2.5"], ["kind"], propensity=propensity)[1]
    assert policy("1.50") == policy("1.5") == 1
    assert sd.evaluate(log, policy, ranges={"gain": (0, 1)})["gain"] == pytest.approx(2 / 3, abs=0.04)


@pytest.mark.parametrize("propensity", ["p", None])
def test_states_that_a_policy_does_not_know_are_named(propensity):
    policy = sd.learn(coded(["1.50", "2.25"], ["kind"], propensity=propensity)[1]).policy
    values = sd.evaluate(coded(["1.5", "2.25"], ["kind"], propensity=propensity)[1], policy)
    assert any('does not know the state, such as "1.5"' in each for each in values.warnings)


def test_an_exported_tree_knows_its_states_by_value(tmp_path):
    rows = [
        f"{state},{action},2.00,1,{int((action == 'b') == (state == '1.50'))}"
        for state in ("1.50", "2.00", "2.50")
        for action in "ab"
    ]
    (tmp_path / "model.csv").write_text("\n".join(["state,action,next_state,probability,gain", *rows]))
    model = sd.read(tmp_path / "model.csv", start="1.50", discount=0.9)
    sd.save(sd.solve(model, form=sd.Tree(leaves=3)).policy, tmp_path / "rule.py")
    assert list(map(runpy.run_path(tmp_path / "rule.py")["action"], (1.5, 2))) == ["b", "a"]


@pytest.mark.parametrize("propensity", ["p", None])
@pytest.mark.parametrize(
    ("codes", "values"),
    [(["1.50", "2.00"], [1.5, 2]), (["1", "1.5"], [1.0, 1.5]), (["true", "false"], [True, False])],
)
def test_a_policy_from_a_file_knows_its_states_by_value(tmp_path, codes, values, propensity):
    one, two = (
        sd.learn(coded(codes, state, tmp_path / "log.csv", propensity)[1]).policy
        for state in (["kind"], ["kind", "side"])
    )
    assert [one(each) for each in values] == [two((each, 1)) for each in values] == [1, 0]
    for policy, states in ((one, values), (two, [(each, 1) for each in values])):
        sd.save(policy, tmp_path / "rule.py")
        assert list(map(runpy.run_path(tmp_path / "rule.py")["action"], states)) == [1, 0]


def test_a_blank_category_gets_its_own_action_however_it_is_given():
    rng = np.random.default_rng(0)
    kind, action = rng.integers([3, 2], size=(2000, 2)).T
    columns = {"kind": [(None, "a", "b")[each] for each in kind], "x": rng.random(2000), "action": action}
    frame = pl.DataFrame(columns | {"p": 0.5, "gain": 1 * ((kind == 0) == action)})
    policy = sd.learn(sd.Log(frame, state=["kind", "x"], propensity="p", one_step=True)).policy
    assert [policy((each, 0.5), 0) for each in (None, "", np.nan, "a")] == [1, 1, 1, 0]


@pytest.mark.parametrize("seed", [2, 4, 9])
def test_tiny_propensities_leave_an_estimate_within_its_interval(seed):
    rng = np.random.default_rng(seed)
    chance = 10 ** rng.uniform(-6, -0.5, 3000)
    action = 1 * (rng.random(3000) < chance)
    columns = {"x": rng.random(3000), "action": action, "p": np.where(action, chance, 1 - chance)}
    frame = pl.DataFrame(columns | {"gain": -1 * (rng.random(3000) < 0.5)})
    log = sd.Log(frame, state="x", propensity="p", one_step=True)
    values = sd.evaluate(log, lambda state: 1, ranges={"gain": (-1, 0)})
    low, high = values.intervals["gain"]
    assert -1 <= low < -0.5 < high <= 0 and low <= values["gain"] <= high


def test_rounded_propensities_of_a_rule_that_is_guessed_badly_overrate_no_gain():
    rng = np.random.default_rng(3)
    drawn, x, y = rng.choice(3, 20_000, p=[28 / 30, 1 / 30, 1 / 30]), rng.random(20_000), rng.random(20_000)
    columns = {"x": x, "y": y, "action": (drawn + (x > 0.37) + (x + y > 1.4)) % 3}
    frame = pl.DataFrame(columns | {"p": np.where(drawn, 0.03, 0.93), "gain": rng.uniform(85, 95, 20_000)})
    log = sd.Log(frame, state=["x", "y"], propensity="p", one_step=True)
    assert 75 < sd.evaluate(log, lambda state: 1, ranges={"gain": (0, None)}).intervals["gain"][0] < 90


@pytest.mark.parametrize("arms", [2, 3, 5])
def test_no_rounding_and_no_guess_lets_the_exact_mean_of_a_score_pass_the_value(arms):
    """Episodes of two steps: every path is scored, and weighed by its true chance."""
    rng, paths = np.random.default_rng(arms), np.array(list(np.ndindex(arms, arms)), np.int32)
    action = paths.ravel()
    node = np.column_stack([0 * paths[:, 0], 1 + paths[:, 0]]).ravel()
    for _ in range(200):
        true = 0.006 + (1 - 0.006 * arms) * rng.dirichlet(np.full(arms, 0.5), 1 + arms)
        policy, wild = rng.dirichlet(np.full(arms, 0.3), (2, 1 + arms))
        guess = [true.round(2), wild][rng.integers(2)]
        gain, hoped = rng.random((2, 1 + arms, arms)) * [[[1]], [[rng.choice([1, 5])]]]
        credit, found = rng.choice([0, 0.5, 3, 1000]), np.zeros((3, len(paths)))
        _score(
            np.arange(0, len(action) + 1, 2),
            (action, node, node, node),
            (true.round(2)[node, action], np.full(len(action), 0.005), np.ones(len(action))),
            (policy, guess),
            (gain[node, action], np.zeros(len(action)), np.zeros(2), hoped),
            (_COMPLEMENT if arms == 2 else _GUESSED, 0.0, credit, 0.005),
            found,
        )
        value = policy[0] @ (gain[0] + (policy * gain)[1:].sum(axis=1))
        assert true[node, action].reshape(-1, 2).prod(axis=1) @ found[0] <= value + 1e-9
        assert found[0].min() >= -credit - 1e-9


def test_propensities_with_few_digits_may_be_vouched_for_as_exact():
    log, terms = rounded_log([0.98, 0.02], 20_000), {"ranges": {"gain": (0, 200)}}
    doubted = sd.evaluate(log, lambda state: 1, **terms)
    exact = sd.evaluate(log, lambda state: 1, assume="exact-propensities", **terms)
    assert 'assume=["exact-propensities"]' in doubted.warnings[0] and not exact.warnings
    assert doubted.intervals["gain"][0] < exact.intervals["gain"][0] < 90 < exact.intervals["gain"][1]
