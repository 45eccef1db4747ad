import json

import polars as pl
import pytest

from saddlepoint.cli.app import main

COLUMNS = "--state-column stock --state-column day --action-column move --terminated-column done --discount 1"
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
