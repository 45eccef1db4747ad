"""Every option is used or refused."""

import json
import shlex
from pathlib import Path

import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main

FILES = {
    "plant.csv": "state,action,next_state,probability,gain,cost\nstart,go,worn,1,1,0\nworn,go,sold,1,2,1\n"
    "sold,go,sold,1,0,0\n",
    "game.csv": ",L,R\nU,3,-1\nD,-2,4\n",
    "log.csv": "state,action,terminated,gain,cost\ns,go,true,1,0\n",
    "rule.csv": "state,action\nstart,go\nworn,go\nsold,go\ns,go\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve plant.csv --discount 0.5 --maximize gain --maximize cost", "--maximize is given 2 times"),
        ("solve plant.csv --discount 0.5 --discount=0.9", "--discount is given 2 times"),
        ("solve example:coin-flip,discount=0.5 --discount 0.9", "discount is given twice"),
        ("solve plant.csv --horizon 2 --final-reward gain=3", "NAME@STATE=NUMBER"),
        ("equilibrium game.csv --discount 0.9", "played once, so leave out discount"),
        ("equilibrium game.csv --start U", "played once, so leave out start"),
        ("equilibrium game.csv --all --time-limit 5", "--time-limit does not apply to --all"),
        ("equilibrium game.csv --all --tol 0.1", "--tol does not apply to --all"),
        ("frontier plant.csv --discount 0.5 --jobs 2", "--jobs does not apply to a model"),
        ("frontier log.csv --discount 0.5 --steps 9", "--steps does not apply to a log"),
        ("learn log.csv --discount 0.5 --maximize gain --steps 9", "--steps does not apply to a log"),
        ("learn log.csv --discount 0.5 --maximize gain --horizon 0", "--horizon does not apply to a log"),
        ("evaluate plant.csv rule.csv --discount 0.5 --seed 0", "--seed does not apply to a model"),
        ("evaluate plant.csv rule.csv --discount 0.5 --range gain=0:2", "--range does not apply to a model"),
        ("evaluate plant.csv rule.csv --discount 0.5 --confidence 0.9", "--confidence does not apply"),
    ],
)
def test_an_option_that_would_be_dropped_is_refused(run, line, message):
    status, out, error = run(line)
    assert (status, out) == (2, "") and message in error


def test_verify_uses_the_saved_changes_to_the_model_and_says_so(run):
    changes = "--start worn --terminal sold"
    _, out, _ = run(f"solve plant.csv --discount 0.5 --maximize gain {changes} --out a.json --json")
    assert json.loads(out)["values"]["gain"] == pytest.approx(2)
    status, out, _ = run("verify plant.csv a.json")
    assert status == 0 and f"holds on plant.csv with {changes}." in out
    assert run("verify plant.csv a.json --start start")[0] == 1


def test_a_final_reward_is_paid_and_saved(run):
    line = "solve plant.csv --discount 0.5 --maximize gain --terminal sold --final-reward gain@sold=10"
    assert json.loads(run(f"{line} --out a.json --json")[1])["values"]["gain"] == pytest.approx(1 + 1 + 2.5)
    assert json.loads(run("verify plant.csv a.json --json")[1])["final_reward"] == ["gain@sold=10"]


def test_an_equilibrium_is_printed_although_it_cannot_be_saved(run, monkeypatch):
    def full_disk(*_):
        raise sd.InputError("The disk is full.")

    monkeypatch.setattr(sd, "save", full_disk)
    status, out, error = run("equilibrium game.csv --out a.json --json")
    assert status == 2 and "disk is full" in error
    assert json.loads(out)["values"] == pytest.approx([1, -1])
