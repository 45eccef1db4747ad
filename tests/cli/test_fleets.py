import json

import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


def test_from_a_table_to_a_work_list(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    models = sd.example("roads", sections=3, years=4).models
    fleet = sd.Fleet({"A1": (models[0], 2), "B2": models[1], "C3": models[2]})
    sd.write(fleet, "roads.csv")
    goal = {"minimize": "user_cost", "at_most": {"spend each step": 3}}
    assert sd.solve(sd.read("roads.csv", horizon=4), **goal).values == pytest.approx(
        sd.solve(fleet, **goal).values
    )
    asked = (
        "solve roads.csv --horizon 4 --minimize user_cost --capacity spend=7 --episodes 200 --out plan.json"
    )
    assert main([*asked.split(), "--report", "plan.html"]) == 0
    assert "Step by step" in (tmp_path / "plan.html").read_text()
    assert main(["verify", "roads.csv", "plan.json"]) == 0
    (tmp_path / "now.csv").write_text("unit,state\nC3,new\nA1,failed\nB2,new\nA1,new\n")
    assert main(["work-list", "plan.json", "now.csv", "--step", "0", "--out", "work.csv"]) == 0
    assert pl.read_csv("work.csv").select("rank", "unit", "state", "row").row(0) == (1, "A1", "failed", 3)
    (tmp_path / "now.csv").write_text("unit,state\nC3,new\nA1,failed\nB2,new\n")
    assert main(["work-list", "plan.json", "now.csv", "--step", "0"]) == 2
    assert '1 rows for unit "A1"' in capsys.readouterr().err


@pytest.mark.parametrize("limit", ["--at-most=spend each step=4", "--capacity=spend=7"])
def test_an_example_fleet_takes_its_saved_result(limit, tmp_path):
    source, saved = "example:roads,sections=3,years=3", str(tmp_path / "plan.json")
    assert main(["solve", source, "--minimize", "user_cost", limit, "--out", saved]) == 0
    assert [main([verb, source, saved]) for verb in ("verify", "evaluate", "spread")] == [0, 0, 0]


def test_a_table_of_uncertain_units_is_refused(tmp_path):
    rows = "unit,scenario,state,action,next_state,probability,gain\nA,x,ok,go,ok,1,1\nA,y,ok,go,ok,1,2\n"
    (tmp_path / "units.csv").write_text(rows)
    with pytest.raises(sd.InputError, match="units and uncertain probabilities"):
        sd.read(tmp_path / "units.csv", horizon=2, start="ok")


def test_one_unit_shows_what_a_comma_means_in_all(tmp_path):
    rows = "unit;state;action;next_state;probability;gain\nA;ok;go;ok;1;0,5\n\nB;ok;go;ok;1;1,500\n"
    (tmp_path / "units.csv").write_text(rows)
    assert sd.solve(sd.read(tmp_path / "units.csv", horizon=1, start="ok")).values["gain"] == 2


def test_the_command_sweeps_a_capacity_and_finds_the_least_budget(tmp_path, capsys):
    rows = "unit,units,state,action,next_state,probability,gain,spend\n"
    rows += "A,10,ok,wait,ok,1,0,0\nA,10,ok,go,ok,1,2,1\n"
    (tmp_path / "units.csv").write_text(rows)

    def answer(verb, *asked):
        assert main([verb, str(tmp_path / "units.csv"), *asked, "--horizon=3", "--start=ok", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["rows"]

    swept = answer("sweep", "--maximize=gain", "--capacity=spend=2..4", "--count=3", "--episodes=50")
    assert [(row["target"], row["values"]["gain"]) for row in swept] == [(2, 12), (3, 18), (4, 24)]
    least = answer("least-budget", "spend each step", "--at-least=gain=21")
    assert [row["status"] for row in least] == ["infeasible", "met"]
    assert least[-1]["target"] == pytest.approx(3.5, rel=1e-4)
