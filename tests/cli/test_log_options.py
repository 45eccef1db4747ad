import json

import polars as pl
import pytest

from benchmarks.campaigns import Campaign
from saddlepoint.cli.app import main

COLUMNS = "--state-column stock --state-column day --action-column move --terminated-column done --one-step"
RANGES = "--range gain=0:1 --range risk=0:1"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Selling pays 1 at a risk of 1, and holding pays nothing."""
    monkeypatch.chdir(tmp_path)
    rows = {"stock": 3, "day": "mon", "move": ["sell", "hold"] * 2000, "done": "yes", "gain": [1, 0] * 2000}
    pl.DataFrame(rows).with_columns(risk="gain").write_csv("log.csv", separator=";")

    def command(line):
        status = main([*line.split(), *COLUMNS.split(), *RANGES.split(), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return command


def test_a_log_goes_to_a_policy_that_evaluate_takes_back(run):
    status, learned = run(
        "learn log.csv --maximize gain --at-most risk=0.4 --start 3,mon --policy policy.csv"
    )
    assert status == 0 and 0.3 < learned["values"]["gain"] <= 0.4
    status, evaluated = run("evaluate log.csv policy.csv")
    assert evaluated["values"] == pytest.approx(learned["values"])
    assert evaluated["behaviour"] == pytest.approx({"gain": 0.5, "risk": 0.5})


def test_the_exit_status_is_infeasible_only_with_the_available_actions(run):
    impossible = "learn log.csv --at-least gain=0.6 --at-most risk=0.4"
    assert run(impossible)[0] == 4
    assert run(f"{impossible} --actions sell,hold")[0] == 3
    assert run(f"{impossible} --actions sell,hold,wait")[0] == 4


def test_a_campaign_is_compared_with_what_was_logged(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Campaign.of("two arms", size=20_000).frame(6000, 0).write_csv("export.csv")
    reading = (
        "--state-column age --state-column region --objective-column bought --propensity-column p --one-step"
    )
    terms = [*reading.split(), "--range", "bought=0:1"]
    outputs = ["--out", "result.json", "--policy", "policy.csv", "--report", "report.html"]
    assert main(["learn", "export.csv", *terms, "--at-least", "bought - logged bought=0.02", *outputs]) == 0
    assert capsys.readouterr().out.startswith("Met: every target holds")
    assert pl.read_csv("policy.csv").columns == ["segment", "action", "probability"]
    assert "logged bought" in (tmp_path / "report.html").read_text()
    assert main(["evaluate", "export.csv", "result.json", *terms]) == 0
