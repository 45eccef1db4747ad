import json

import pytest

import saddlepoint as sd
from saddlepoint.cli.app import main


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        status = main(["equilibrium", *map(str, arguments)])
        return status or 0, *capsys.readouterr()

    return run_command


def test_all_equilibria_are_printed_as_fractions(run):
    status, text, _ = run("example:battle-of-the-sexes", "--all")
    assert (status, text.splitlines()[0]) == (0, "3 extreme equilibria")
    assert "U: 2/3, D: 1/3" in text


def test_json_holds_numbers_and_with_all_also_fractions(run, tmp_path):
    (tmp_path / "game.nfg").write_text('NFG 1 R "" { "A" "B" } { 2 2 } 2 -2 0 0 0 0 1 -1')
    one = json.loads(run(tmp_path / "game.nfg", "--json")[1])
    (only,) = json.loads(run(tmp_path / "game.nfg", "--json", "--all")[1])
    assert one["values"] == pytest.approx([2 / 3, -2 / 3])
    assert one["strategies"][0] == pytest.approx(only["strategies"][0]) == [1 / 3, 2 / 3]
    assert (only["exact_strategies"], only["saddle_point"]) == ([["1/3", "2/3"]] * 2, True)


def test_a_markov_game_is_solved_from_its_table_and_saved(run, tmp_path):
    (tmp_path / "game.csv").write_text(
        "state,action_1,action_2,next_state,probability,pay\nstart,a,c,start,1,1\nstart,b,c,start,1,2\n"
    )
    fields = json.loads(
        run(tmp_path / "game.csv", "--discount", 0.5, "--json", "--out", tmp_path / "out.json")[1]
    )
    assert fields["values"] == pytest.approx([4, -4])
    assert (fields["states"], fields["strategies"][0]) == (["start"], [[0, 1]])
    assert list(sd.load(tmp_path / "out.json").values) == fields["values"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["example:nosde", "--all"], "--all takes only a matrix game"),
        (["example:head-start"], "saddlepoint solve"),
        (["missing.nfg"], "no file"),
        (["example:dominance", "--tol", 0], "tol"),
    ],
)
def test_bad_input_ends_with_status_2_and_the_cause(run, arguments, message):
    status, text, errors = run(*arguments)
    assert (status, text) == (2, "")
    assert message in errors


def test_an_equilibrium_is_printed_even_if_it_cannot_be_saved(tmp_path, capsys, monkeypatch):
    def full_disk(found, path):
        raise sd.InputError("No space left.")

    monkeypatch.setattr(sd, "save", full_disk)
    assert main(["equilibrium", "example:soccer", "--out", str(tmp_path / "found.json")]) == 2
    assert capsys.readouterr().out.startswith("Equilibrium (")
