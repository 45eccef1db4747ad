import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main
from saddlepoint.examples.catalogue import EXAMPLES

# At discount 1/2 there are two steps' worth to share out between fast and slow.
PLANT = "state,action,next_state,probability,Profit,late\nstart,fast,start,1,10,2\nstart,slow,start,1,4,0\n"
SOLVE = "solve plant.csv --discount 0.5 --maximize profit"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("plant.csv").write_text(PLANT)

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    return run


def test_json_holds_the_verdict_and_the_policy(run):
    status, out, _ = run(f"{SOLVE} --at-most late=1 --json")
    fields = json.loads(out, parse_constant=pytest.fail)
    assert (status, fields["status"]) == (0, "met")
    assert fields["values"] == pytest.approx({"Profit": 11, "late": 1})
    assert fields["prices"]["at_most"] == pytest.approx({"late": 3})
    assert {row["action"]: row["probability"] for row in fields["policy"]} == pytest.approx(
        {"fast": 0.25, "slow": 0.75}
    )


@pytest.mark.parametrize(
    ("options", "profit"),
    [
        ("--discount 0.5 --per-step --at-most late=50%", 5.5),
        ("--horizon 4 --at-most late=2", 22),
        ("--average --at-most late=1/2", 5.5),
        ('--discount 0.5 --at-least "profit / late=11"', 11),
    ],
)
def test_each_way_of_stating_a_goal(run, options, profit):
    _, out, _ = run(f"solve plant.csv --maximize profit --json {options}")
    assert json.loads(out)["values"]["Profit"] == pytest.approx(profit)


def test_what_solve_saves_can_be_evaluated_and_verified(run):
    assert run(f"{SOLVE} --at-most late=1 --out result.json --policy policy.csv")[0] == 0
    for arguments in ("policy.csv --discount 0.5", "result.json"):
        assert json.loads(run(f"evaluate plant.csv {arguments} --json")[1])["values"][
            "Profit"
        ] == pytest.approx(11)
    assert run("evaluate plant.csv result.json")[1].split()[2:] == ["Profit", "11", "late", "1"]
    assert "--range" in run("evaluate plant.csv result.json --range sales=0:1")[2]
    assert run("verify plant.csv result.json")[0] == 0
    Path("plant.csv").write_text(PLANT.replace("10,2", "10,3"))
    status, out, _ = run("verify plant.csv result.json")
    assert (status, out[:12]) == (1, "Not verified")


def test_infeasible_targets_exit_with_3_and_write_no_policy(run):
    status, _, error = run(f"{SOLVE} --at-most late=-1 --policy policy.csv --out result.json")
    assert (status, sd.load("result.json").status) == (3, "infeasible")
    assert "policy.csv was not written" in error
    assert not Path("policy.csv").exists()


def test_running_out_of_time_exits_with_4(run):
    assert run("solve gym:FrozenLake8x8-v1 --discount 0.999 --time-limit 0")[0] == 4


def test_a_terminal_state_is_a_target_in_one_flag(run):
    Path("risk.csv").write_text(
        "state,action,next_state,probability,time\nstart,dash,fail,0.1,1\nstart,dash,end,0.9,1\nstart,walk,end,1,3\n"
    )
    _, out, _ = run("solve risk.csv --discount 1 --terminal fail --minimize time --at-most fail=0.01 --json")
    assert json.loads(out)["values"] == pytest.approx({"time": 2.8, "fail": 0.01})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve absent.csv --discount 0.5", "There is no file absent.csv"),
        ("solve plant.csv --maximize profit", "A discount is needed"),
        ("solve plant.csv --discount 0.5 --maximize proft", 'Did you mean "Profit"'),
        (f"{SOLVE} --at-most late", "takes NAME=NUMBER"),
        (f"{SOLVE} --at-most late=1,000", "must be a finite number"),
        (f"{SOLVE} --at-most late=1 --at-most late=2", "given twice"),
        (f"{SOLVE} --out absent/result.json", "there is no folder"),
        (f"{SOLVE} --out plant.csv", "must end in .json"),
        (f"{SOLVE} --policy plant.csv", "would overwrite"),
        (f"{SOLVE} --tol many", "--tol"),
        ("solve example:dominance", "saddlepoint equilibrium"),
        ("solve example:coin-flip --per-step", "state a goal"),
        ("solve gym:Absent-v0 --discount 0.5", "Absent"),
        ("verify example:coin-flip plant.csv", "not a policy"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(run, line, message):
    status, out, error = run(line)
    assert (status, out) == (2, "")
    assert message in error
    assert Path("plant.csv").read_text() == PLANT


def test_a_name_cannot_steer_the_terminal(run):
    Path("plant.csv").write_text(PLANT.replace("slow,start", "slow,\x1b[2Jstart"))
    assert r"\x1b[2Jstart" in run(SOLVE)[2]


@pytest.mark.parametrize(
    ("stop", "status"), [(KeyboardInterrupt, 130), (MemoryError, 2), (ZeroDivisionError, 1)]
)
def test_no_way_of_stopping_shows_a_traceback(run, monkeypatch, stop, status):
    def solve(*_, **__):
        raise stop

    monkeypatch.setattr(sd, "solve", solve)
    ended, _, error = run(SOLVE)
    assert ended == status
    assert "Traceback" not in error


def test_the_sepsis_example_needs_no_options(run):
    status, out, _ = run("solve example:icu-sepsis")
    assert status == 0
    assert "0.868978" in out
    assert "not medical advice" in out


def test_examples_are_listed_and_described(run):
    assert [line.split()[0] for line in run("example")[1].splitlines()[: len(EXAMPLES)]] == list(EXAMPLES)
    assert "--at-least second=0.9" in run("example head-start")[1]


@pytest.mark.parametrize("name", ["coin-flip", "three-targets", "van-der-wal", "prisoners-dilemma"])
def test_an_exported_example_runs_by_the_command_that_is_printed(run, name):
    command = run(f"example {name} --out edited.xlsx")[1].splitlines()[-1].removeprefix("  saddlepoint ")
    edited, original = (
        json.loads(run(f"{line} --json")[1]) for line in (command, f"{command.split()[0]} example:{name}")
    )
    assert edited["values"] == pytest.approx(original["values"])


def test_help_imports_nothing_heavy():
    code = "import sys; from saddlepoint.cli.app import main; main(['solve', '--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--at-least" in out
    assert not {"numpy", "polars", "rich", "numba"} & set(out.splitlines()[-1].split())


def test_a_policy_is_evaluated_on_a_log_beside_what_was_logged(run):
    rows = (f"{episode},a,{'xy'[episode % 2]},end,true,{episode % 2}\n" for episode in range(400))
    Path("log.csv").write_text("episode,state,action,next_state,terminated,sales\n" + "".join(rows))
    Path("policy.csv").write_text("state,action\na,y\n")
    fields = json.loads(run("evaluate log.csv policy.csv --discount 0.5 --range sales=0:1 --json")[1])
    assert [fields[part]["sales"] for part in ("values", "behaviour")] == pytest.approx([1, 0.5])
    assert 0.5 < fields["intervals"]["sales"][0] <= 1 <= fields["intervals"]["sales"][1]
    assert "95 % interval" in run("evaluate log.csv policy.csv --discount 0.5 --range sales=0:1")[1]
    assert "does not apply to a log" in run("evaluate log.csv policy.csv --horizon 3")[2]


def test_an_environment_is_evaluated_exactly_unless_steps_are_given(run):
    run("solve gym:CliffWalking-v1 --discount 0.99 --out result.json")
    exact, sampled = (
        json.loads(run(f"evaluate gym:CliffWalking-v1 result.json --json {options}")[1])
        for options in ("", "--steps 5000 --seed 0")
    )
    assert [each["values"]["reward"] for each in (exact, sampled)] == pytest.approx([-12.2478977] * 2)
    assert ("intervals" in exact, "intervals" in sampled) == (False, True)


def test_the_package_runs_as_the_command(run):
    line = f"{SOLVE} --at-most late=-1"
    done = subprocess.run(
        [sys.executable, "-m", "saddlepoint", *line.split()], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == run(line)[:2] and done.returncode
