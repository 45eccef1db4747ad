import json

import pytest

from saddlepoint.cli.app import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn example:soccer", "Use: saddlepoint learn-equilibrium example:soccer"),
        ("frontier example:soccer", "Use: saddlepoint equilibrium example:soccer"),
        ("learn gym:FrozenLake-v1 --start 3", "--start does not apply to a sampled environment"),
        ("frontier gym:FrozenLake-v1 --average", "--average does not apply to a sampled environment"),
        ("learn gym:FrozenLake-v1 --time-column t", "--time-column does not apply to a sampled environment"),
        ("frontier example:coin-flip --objective-column a", "--objective-column does not apply to a model"),
        ("learn example:coin-flip --actions 0,1", "--actions does not apply to a model"),
    ],
)
def test_a_source_of_the_wrong_kind_is_named(capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("header", "row", "start", "end"),
    [
        ("jobs,next_jobs", "{0},{1}", "2", "0"),
        ("jobs,mode,next_jobs,next_mode", "{0},up,{1},up", "2,up", "0, up"),
        ("jobs,open,next_jobs,next_open", "{0}.5,true,{1}.5,true", "2.5,true", "0.5,True"),
    ],
)
def test_a_state_is_named_by_the_values_of_its_parts(tmp_path, capsys, header, row, start, end):
    rows = [f"{row.format(jobs, jobs - 1)},serve,1,{jobs}" for jobs in (3, 2, 1)]
    (path := tmp_path / "queue.csv").write_text("\n".join([f"{header},action,probability,cost", *rows]))
    options = ["solve", str(path), "--discount", "1", "--terminal", end, "--minimize", "cost", "--json"]
    assert main([*options, "--start", start, "--final-reward", f"cost@{end}=10"]) == 0
    assert json.loads(capsys.readouterr().out)["values"]["cost"] == 13
    assert main([*options, "--start", f"{start},1"]) == 2
