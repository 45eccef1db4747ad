import json

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main

TABLE = """state,action,next_state,probability,profit,late,waste
start,rush,end,1,4,3,1
start,usual,end,1,3,1,0
start,idle,end,1,0,0,0
"""


@pytest.fixture
def run(tmp_path, capsys):
    (tmp_path / "shop.csv").write_text(TABLE)

    def run(command, arguments, *more):
        status = main([command, str(tmp_path / "shop.csv"), "--discount", "1", *arguments.split(), *more])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_frontier_prints_json_and_saves_the_policies(run, tmp_path):
    status, text = run("frontier", "--maximize profit --minimize late --json --out", str(tmp_path / "f.json"))
    assert status == 0
    assert json.loads(text)["points"] == [[0, 0], [3, 1], [4, 3]]
    assert [policy("start") for policy in sd.load(tmp_path / "f.json").policies] == ["idle", "usual", "rush"]


def test_frontier_takes_targets_on_the_other_objectives(run):
    status, text = run("frontier", "--minimize late --at-most waste=0.5 --json")
    assert status == 0
    assert json.loads(text)["points"] == pytest.approx(np.array([[0, 0], [3, 1], [3.5, 2]]))


def test_frontier_exits_with_the_verdict_on_its_targets(run):
    status, text = run("frontier", "--at-least waste=2")
    assert status == 3 and "no policy has waste at least 2" in text


def test_sweep_solves_for_evenly_spaced_numbers(run):
    status, text = run("sweep", "--maximize profit --at-most late=-1..2 --count 4 --json")
    rows = json.loads(text)["rows"]
    assert status == 0 and [row["target"] for row in rows] == [-1, 0, 1, 2]
    assert [row["values"] and row["values"]["profit"] for row in rows] == pytest.approx([None, 0, 3, 3.5])


@pytest.mark.parametrize(("target", "expected"), [("late=1", 2), ("late=1..", 2), ("late=-2..-1", 3)])
def test_sweep_refuses_a_missing_range_and_reports_one_that_is_all_infeasible(run, target, expected):
    assert run("sweep", f"--maximize profit --at-most {target}")[0] == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_frontier_samples_an_environment(capsys):
    pytest.importorskip("mo_gymnasium")
    arguments = "frontier gym:deep-sea-treasure-v0 --discount 0.99 --objectives gold,time --steps 2000 --json"
    assert main([*arguments.split(), "--assume", "noiseless"]) == 0
    fields = json.loads(capsys.readouterr().out)
    assert fields["objectives"] == ["gold", "time"] and len(fields["points"]) == 10


def test_frontier_reads_a_log(tmp_path, capsys):
    rows = (f"{k},start,{k % 2},end,true,{k % 2},{1 - k % 2}" for k in range(200))
    (tmp_path / "log.csv").write_text("\n".join(["episode,state,action,next_state,terminated,a,b", *rows]))
    assert (
        main(
            [
                "frontier",
                str(tmp_path / "log.csv"),
                "--discount",
                "1",
                "--assume",
                "observed-ranges",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["points"] == pytest.approx(np.array([[0, 1], [1, 0]]))
    main(["frontier", str(tmp_path / "log.csv"), "--discount", "1", "--assume", "observed-ranges"])
    assert "Better policies are not ruled out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "goal"), [("frontier", "--minimize late"), ("sweep", "--maximize profit --at-most late=0..3")]
)
def test_a_file_that_cannot_be_written_does_not_cost_the_answer(run, tmp_path, monkeypatch, command, goal):
    def full_disk(*_):
        raise sd.InputError("Cannot write: the disk is full.")

    monkeypatch.setattr(sd, "save", full_disk)
    status, text = run(command, f"{goal} --out", str(tmp_path / "out.json"))
    assert status == 2 and "Cannot write" in text and "waste" in text


def test_a_ratio_is_an_axis_of_two_but_not_of_three(run):
    status, text = run("frontier", "--minimize late/profit --minimize waste --tol 0.2")
    assert status == 0 and "not convex" in " ".join(text.split())
    status, text = run("frontier", "--minimize late/profit --minimize waste --maximize profit")
    assert status == 2 and "Put a target on it" in " ".join(text.split())


def test_a_model_takes_no_steps(run):
    status, text = run("frontier", "--maximize profit --minimize late --steps 5")[:2]
    assert status == 2 and "--steps does not apply to a model" in text


def test_a_frontier_as_json_says_how_rewards_add_up(capsys):
    assert main(["frontier", "example:head-start", "--horizon", "4", "--discount", "0.5", "--json"]) == 0
    fields = json.loads(capsys.readouterr().out)
    assert (fields["discount"], fields["horizon"], fields["average"]) == (0.5, 4, False)
