import json

import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(capsys, command):
    capsys.readouterr()
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_log_is_counted_and_its_result_remembers_how(capsys):
    rows = {"episode": range(10), "ward": "a", "action": "go", "next_state": "b", "terminated": True}
    pl.DataFrame(rows).with_columns(reward=2.0).write_csv("log.csv")
    asked = "solve log.csv --state-column ward --next-state-column next_state --discount 1"
    # The chance of ending is Beta(11, 1), and the mean of its inverse is 11 / 10.
    assert printed(capsys, f"{asked} --prior 1")["values"]["reward"] == pytest.approx(2.2, abs=0.03)
    seen = printed(capsys, f"{asked} --prior 1 --only-seen --out seen.json --report seen.html")
    assert seen["values"]["reward"] == pytest.approx(2)
    assert printed(capsys, "verify log.csv seen.json")["verified"]
    assert printed(capsys, "evaluate log.csv seen.json")["values"]["reward"] == pytest.approx(2)
    assert main(["influence", "log.csv", "seen.json"]) == 0
    for stray in ("", " --only-seen"):
        assert main((asked + stray).split()) == 2
        assert "--prior" in capsys.readouterr().err


@pytest.mark.parametrize("columns", [{"probability": 1.0}, {"low": 1.0, "high": 1.0}])
def test_evaluate_starts_where_the_saved_result_did(columns, capsys):
    rows = {"state": ["a", "b"], "action": "go", "next_state": ["a", "b"], "gain": [1.0, 3.0]}
    pl.DataFrame(rows | columns).write_csv("model.csv")
    printed(capsys, "solve model.csv --discount 0.5 --start b --out saved.json")
    assert sd.load("saved.json").values["gain"] == pytest.approx(6)
    assert printed(capsys, "evaluate model.csv saved.json")["values"]["gain"] == pytest.approx(6)
    assert printed(capsys, "evaluate model.csv saved.json --start a")["values"]["gain"] == pytest.approx(2)


def test_a_table_of_counts_is_no_log_with_or_without_a_prior(capsys):
    rows = {"state": "a", "action": "go", "next_state": ["won", "lost"], "count": [3, 1], "gain": [1.0, 0.0]}
    pl.DataFrame(rows).write_csv("counts.csv")
    terms = "--discount 1 --start a --terminal won --terminal lost"
    for prior, mean in (("", 3.5 / 5), ("--prior 4", 7 / 12)):
        found = printed(capsys, f"solve counts.csv {terms} {prior} --out saved.json")
        assert found["values"]["gain"] == pytest.approx(mean, abs=0.02)
        assert printed(capsys, "verify counts.csv saved.json")["verified"]
        again = printed(capsys, "evaluate counts.csv saved.json")
        assert again["values"]["gain"] == pytest.approx(mean, abs=0.02)
        assert main(["influence", "counts.csv", "saved.json"]) == 0
    pl.DataFrame({"state": ["a"], "action": "go"}).write_csv("policy.csv")
    own = printed(capsys, f"evaluate counts.csv policy.csv {terms}")
    assert own["values"]["gain"] == pytest.approx(0.7, abs=0.02)


def test_a_policy_from_counts_is_evaluated_on_another_model(capsys):
    rows = pl.DataFrame({"state": "a", "action": ["go", "rest"], "next_state": "a", "gain": [3.0, 1.0]})
    rows.with_columns(count=5).write_csv("counts.csv")
    rows.with_columns(probability=1.0).write_csv("model.csv")
    printed(capsys, "solve counts.csv --discount 0.5 --start a --maximize gain --out result.json")
    assert printed(capsys, "evaluate model.csv result.json")["values"]["gain"] == pytest.approx(6)
