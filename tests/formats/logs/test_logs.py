import pickle
import random
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import saddlepoint as sd
from benchmarks.logged import random_model, simulate
from saddlepoint.formats.logs import columns as log_columns
from saddlepoint.formats.logs import order as log_order
from saddlepoint.formats.logs import sample as log_sample
from saddlepoint.problems.limits import LIMITS
from saddlepoint.sources.log.summary import ENDED, UNRECORDED

PLAIN = """episode,state,action,next_state,terminated,profit
1,new,run,worn,false,2.5
1,worn,repair,new,false,-1
1,new,run,scrap,true,2
2,new,run,worn,false,3.5
"""
OUTCOMES = {
    ("new", "run", "worn"): (2, 6.0),
    ("worn", "repair", "new"): (1, -1.0),
    ("new", "run", ENDED): (1, 2.0),
}


def outcomes(log):
    """The count and the first objective's sum, by state, action and successor."""
    counts = log.counts
    rows = zip(counts.state, counts.action, counts.successor, counts.count, counts.sums[0], strict=True)
    return {
        (log.states[state], log.actions[action], log.states[to] if to >= 0 else to): (count, round(total, 6))
        for state, action, to, count, total in rows
    }


@pytest.fixture
def read(tmp_path):
    def from_text(text, *arguments, **options):
        (tmp_path / "log.csv").write_text(text, "utf-8")
        return sd.read_log(tmp_path / "log.csv", *arguments, **options)

    return from_text


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(log_columns, "BATCH_ROWS", 37)
    monkeypatch.setattr(log_order, "BATCH_ROWS", 37)
    monkeypatch.setattr(log_order, "SORTED_CELLS", 2000)


@pytest.fixture(scope="module")
def frame():
    rows = simulate(random_model(0, 6), np.full((6, 4), 0.25), 40, 15, seed=0, noise="normal")
    return rows.with_columns(pl.int_range(pl.len()).over("episode").alias("tick"))


def test_every_format_gives_the_same_sums(read, tmp_path):
    log = read(PLAIN)
    assert outcomes(log) == OUTCOMES
    assert repr(log) == "Log(4 rows in 2 episodes, 3 states, 2 actions, objectives profit)"
    assert outcomes(pickle.loads(pickle.dumps(log))) == OUTCOMES
    rows = pl.read_csv(tmp_path / "log.csv")
    rows.write_parquet(tmp_path / "log.parquet")
    rows.write_excel(tmp_path / "log.xlsx")
    categories = rows.with_columns(pl.col(pl.String).cast(pl.Categorical))
    frames = rows, rows.lazy(), categories, pd.DataFrame(rows.to_dict(as_series=False))
    for source in (tmp_path / "log.parquet", tmp_path / "log.xlsx", *frames):
        assert outcomes(sd.Log(source)) == OUTCOMES


def test_a_log_is_read_as_a_spreadsheet_saves_it(read):
    text = (
        PLAIN.replace(",", ";").replace(".", ",").replace("next_state", " Next State").replace("true", "TRUE")
    )
    assert outcomes(read("\ufeffLine 4\n\n" + text.replace("\n2;", "\n;;;;;\n2;"))) == OUTCOMES


def test_columns_may_have_the_users_own_names(read):
    text = "Run,Condition,Choice,Then,Done,profit" + PLAIN[PLAIN.index("\n") :]
    names = {
        "episode": "run",
        "state": "condition",
        "action": "choice",
        "next_state": "then",
        "terminated": "done",
    }
    assert outcomes(read(text, **names)) == OUTCOMES


def test_names_stay_as_typed_and_remarks_and_dates_are_not_objectives(read):
    log = read("state,action,note,day,gain\n007,NA,fine,2024-01-01,1\n7,1.0,ok,2024-01-02,2\n", start="007")
    assert (list(log.states), list(log.actions), log.objectives) == (["007", "7"], ["1.0", "NA"], ("gain",))


def test_a_state_may_be_built_from_several_columns(read):
    text = "stock,day,action,gain\n1,mon,buy,1\n2,tue,sell,2\n1,tue,sell,3\n"
    log = read(text, state=["stock", "day"], start="2, tue")
    assert outcomes(log) == {
        ((1, "mon"), "buy", (2, "tue")): (1, 1),
        ((2, "tue"), "sell", (1, "tue")): (1, 2),
        ((1, "tue"), "sell", UNRECORDED): (1, 3),
    }
    assert log.given_start(None).tolist() == [0, 0, 1]


def test_without_next_state_episodes_do_not_run_into_each_other(read):
    log = read("episode,state,action,terminated,gain\n1,a,go,0,1\n1,b,go,0,2\n2,a,go,1,4\n")
    assert outcomes(log) == {
        ("a", "go", "b"): (1, 1),
        ("b", "go", UNRECORDED): (1, 2),
        ("a", "go", ENDED): (1, 4),
    }


def test_sums_across_batches_agree_with_a_group_by(frame, small_batches):
    groups = frame.group_by("state", "action", "next_state").agg(pl.len(), pl.col("a").sum())
    log = sd.Log(frame)
    assert outcomes(log) == {row[:3]: (row[3], round(row[4], 6)) for row in groups.iter_rows()}
    assert dict(enumerate(log.starts)) == Counter(frame.filter(tick=0)["state"])
    assert log.extremes[:, 0].tolist() == [frame["a"].min(), frame["a"].max()]
    assert not log.warnings


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_the_order_of_the_rows_changes_nothing(frame, small_batches, dropped):
    frame = frame.drop(dropped)
    dated = pl.format("2024-03-{}T08:00:00Z", (pl.col("tick") + 1).cast(pl.String).str.zfill(2))
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    plain = sd.Log(frame.drop("tick"))
    for other in (
        sd.Log(frame.sort("tick", "episode").drop("tick")),
        sd.Log(shuffled, time="tick"),
        sd.Log(shuffled.with_columns(pl.col("episode", "state").cast(pl.String), tick=dated), time="tick"),
    ):
        assert outcomes(other) == outcomes(plain)
        assert np.array_equal(other.sample.rewards, plain.sample.rewards)


@pytest.mark.parametrize("order", [("episode", "tick"), ("tick", "episode")])
def test_episodes_numbered_with_a_point_are_shuffled_as_whole_numbers_are(frame, read, small_batches, order):
    frame = frame.sort(order).drop("tick").with_columns(pl.col("episode") - 3)
    pointed, plain = frame.with_columns(pl.col("episode").cast(pl.Float64)), sd.Log(frame)
    for other in (sd.Log(pointed), read(pointed.write_csv())):
        assert np.array_equal(other.sample.rewards, plain.sample.rewards)


def test_episodes_whose_names_spell_one_number_stay_apart(read):
    names = ("1", "1.0", "1.00", "01.0", "x.0")
    log = read("episode,state,action,gain\n" + "".join(f"{name},a,go,1\n{name},b,go,2\n" for name in names))
    assert outcomes(log) == {("a", "go", "b"): (5, 5), ("b", "go", UNRECORDED): (5, 10)}
    assert log.sample.first.tolist() == [True, False] * 5


def test_the_sample_is_the_end_of_the_same_order_however_small_it_is(frame, small_batches, monkeypatch):
    one_run = frame.select("state", "action", "a")
    whole = sd.Log(frame)
    monkeypatch.setattr(log_sample, "SAMPLE_ROWS", 50)
    assert np.array_equal(sd.Log(frame).sample.rewards, whole.sample.rewards[-50:])
    assert outcomes(sd.Log(frame)) == outcomes(whole)
    assert np.array_equal(sd.Log(one_run).sample.rewards[:, 0], frame["a"][-50:])


def test_a_gap_in_an_episode_is_a_warning(read):
    assert "log.csv, row 2, the next state is not" in read(PLAIN.replace("1,worn,", "1,new,")).warnings[0]


def test_names_that_differ_only_in_letter_case_are_a_warning(read):
    assert read(PLAIN.replace("2,new,run", "2,new,RUN")).warnings == (
        '"RUN" and "run" count as different actions.',
    )


def test_available_actions_may_be_a_list_a_dict_or_a_function(read):
    assert list(read(PLAIN, ["wait", "run", "repair"]).actions) == ["wait", "run", "repair"]
    by_state = {"new": ["run"], "worn": ["run", "repair"]}
    assert read(PLAIN, by_state).offered == ((0,), None, (0, 1))
    assert read(PLAIN, lambda state: by_state.get(state, [])).offered == ((0,), (), (0, 1))


def test_real_numbered_states_that_seldom_repeat_are_measurements():
    level = np.random.default_rng(0).random(100)
    log = sd.Log(pl.DataFrame({"level": level, "action": 0, "gain": 1.0}), state="level")
    assert log.measured
    assert np.array_equal(log.measurements().next_states[:, 0], level[1:])
    assert not sd.Log(pl.DataFrame({"state": level.round(1), "action": 0, "gain": 1.0})).measured


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN.replace(",-1", ","), {}, 'row 3: the cell under "profit" is empty'),
        (PLAIN.replace("repair,new", "repair,"), {}, 'row 3: the cell under "next_state" is empty'),
        (
            PLAIN.replace("new,false", "new,true"),
            {},
            'row 3: episode "1" is terminated here, but has later rows',
        ),
        (PLAIN.replace("true", "maybe"), {}, 'row 4: the cell under "terminated" holds "maybe"'),
        (PLAIN.replace("-1", "1e200"), {}, 'row 3: the cell under "profit" is past the limit'),
        (PLAIN.replace(",state", ",stat"), {}, 'no column "state". Did you mean "stat"'),
        (PLAIN.splitlines()[0], {}, "no rows below its header"),
        ("state,action\na,go\n", {}, "no column of rewards"),
        ("state,action,next_state,probability,r\na,go,a,1,1\n", {}, "looks like a model"),
        ("state,action,day,r\na,go,01/02/2024,1\n", {"time": "day"}, 'row 2: .* holds "01/02/2024"'),
        (PLAIN, {"actions": ["run"]}, 'action "repair" is taken in state "worn"'),
        (PLAIN, {"actions": "run"}, "actions must list"),
        (PLAIN, {"actions": range(10**12)}, "past the limit"),
        (PLAIN, {"start": "neww"}, 'Did you mean "new"'),
        (PLAIN, {"objectives": "state"}, "two meanings"),
        (PLAIN, {"stat": "state"}, 'no keyword "stat"'),
    ],
)
def test_a_fault_is_named_with_its_place(read, text, options, message):
    with pytest.raises(sd.InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize("what", ["states", "actions", "distinct transitions"])
def test_a_log_past_a_limit_is_refused(read, monkeypatch, what):
    monkeypatch.setitem(LIMITS, f"{what} in a log", 1)
    with pytest.raises(sd.InputError, match=f"{what} in a log are past the limit of 1"):
        read(PLAIN)


def test_a_damaged_log_gives_a_verdict_or_an_input_error(read):
    rng, verdicts = random.Random(0), 0
    cells = [
        "",
        " ",
        "0",
        "-1e308",
        "nan",
        "1/0",
        "true",
        '"',
        "a,b",
        "\n",
        "\0",
        "é",
        "=1",
        "new",
        "2",
        "9" * 30,
    ]
    for _ in range(250):
        rows = [line.split(",") for line in PLAIN.splitlines()]
        for _ in range(rng.randint(1, 3)):
            row, column = rng.choice(rows), rng.randrange(len(rows[0]))
            match rng.randrange(5):
                case 0:
                    rows = [each[:column] + each[column + 1 :] for each in rows]
                case 1:
                    rows.insert(rng.randint(1, len(rows)), row.copy())
                case _:
                    row[column] = rng.choice(cells)
        try:
            log = read("\n".join(map(",".join, rows)), rng.choice([None, ["run", "repair"]]))
            result = sd.learn(
                log,
                discount=rng.choice([0, 0.9, 1]),
                at_least={log.objectives[0]: 2.9},
                assume="observed-ranges",
            )
        except sd.InputError:
            continue
        assert log.counts.count.sum() == log.rows <= len(rows) + 2
        intervals = (result.intervals or {}).items()
        assert all(low <= result.values[name] <= high for name, (low, high) in intervals)
        assert result.status == "undecided" or log.extremes.max() != 3.5
        verdicts += 1
    assert verdicts > 30


def test_many_distinct_transitions_are_each_counted_and_summed():
    rng, columns = np.random.default_rng(0), ["state", "action", "next_state"]
    frame = pl.DataFrame(rng.integers([300, 2, 300], size=(90_000, 3)), columns).with_columns(
        paid=rng.random(90_000)
    )
    counts = sd.read_log(frame).counts
    groups = frame.group_by(columns).agg(pl.len(), pl.col("paid").sum()).sort(columns)
    found = np.column_stack([counts.state, counts.action, counts.successor, counts.count])
    assert np.array_equal(found, groups.drop("paid").to_numpy())
    assert np.allclose(counts.sums[0], groups["paid"])


@pytest.mark.parametrize("spare", [1.15, 0.5])
def test_knowing_the_number_of_rows_changes_no_sample_even_if_it_aims_too_low(tmp_path, monkeypatch, spare):
    monkeypatch.setattr(log_sample, "SAMPLE_ROWS", 2500)
    monkeypatch.setattr(log_sample, "_SPARE", spare)
    rows = np.arange(10_000)
    frame = pl.DataFrame({"state": rows % 7, "action": 0, "terminated": rows % 2 == 1, "gain": rows})
    frame.write_csv(tmp_path / "log.csv")
    counted, streamed = sd.Log(frame).sample, sd.read_log(tmp_path / "log.csv").sample
    assert len(counted) == 2500 and np.array_equal(counted.rewards, streamed.rewards)
