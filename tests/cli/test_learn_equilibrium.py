import json

import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


def test_a_run_is_saved_resumed_and_printed_as_json(tmp_path, capsys):
    command, saved = (
        ["learn-equilibrium", "example:van-der-wal", "--steps", "2e4", "--seed", "0"],
        str(tmp_path / "run.json"),
    )
    assert main([*command, "--method", "minimax-q", "--step-size", "delay=10,power=0.9", "--out", saved]) == 0
    assert "learned by minimax-q in 20,000 steps" in capsys.readouterr().out
    assert main([*command, "--resume", saved, "--json"]) == 0
    fields = json.loads(capsys.readouterr().out)
    assert (fields["steps"], fields["method"]) == (40_000, "minimax-q")
    assert fields["values"] == pytest.approx([8, -8])


def test_a_pettingzoo_environment_is_found_by_its_id(capsys):
    pytest.importorskip("pettingzoo")
    assert main(["learn-equilibrium", "pettingzoo:classic/rps-v2", "--steps", "500", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["strategies"][0][0] == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["example:head-start"], "saddlepoint learn example:head-start"),
        (["example:dominance"], "saddlepoint equilibrium example:dominance"),
        (["pettingzoo:nothing-v0"], "PettingZoo"),
        (["example:nosde", "--method", "nash-q", "--step-size", "big"], "must be a finite number"),
    ],
)
def test_bad_input_ends_with_status_2(arguments, message, capsys):
    assert main(["learn-equilibrium", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_run_that_is_stopped_keeps_its_steps_and_any_earlier_file(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pettingzoo")
    from saddlepoint.environments import parallel

    def stopped_after_ten_steps(name):
        env, left = sd.to_pettingzoo(sd.example("van-der-wal")), iter(range(10))
        step = env.step

        def limited(actions):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return step(actions)

        env.step = limited
        return env

    monkeypatch.setattr(parallel, "make_parallel", stopped_after_ten_steps)
    out, beside = tmp_path / "run.json", tmp_path / "run.experience.json"
    command = ["learn-equilibrium", "pettingzoo:stopped", "--seed", "0", "--out", str(out)]
    assert main(command) == 130
    earlier = out.read_bytes()
    assert main([*command, "--resume", str(out)]) == 130
    assert f"--resume {beside}" in capsys.readouterr().err
    assert out.read_bytes() == earlier
    assert (sd.load(out).steps, sd.load(beside).steps) == (10, 20)
