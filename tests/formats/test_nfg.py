import random
from fractions import Fraction as F

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.formats.nfg import parse_nfg, read_nfg, write_nfg
from saddlepoint.games.matrix.rationals import exact_payoffs

PAYOFF_FORM = 'NFG 1 R "Two by three" { "Row" "" } { 2 3 }\n\n1 -1 2 -2  1/3 .5 4 -4\n5e0 -5 6.25 +6\n'
OUTCOME_FORM = """NFG 1 R "A \\"quoted\\" { title }" { "Row" "Column" }
{ { "up" "down" } { "same" "same" } } "A comment
of two lines"
{ { "win" 3, -1/7 } { "" 0.1 2 } }
1 0 2 1
"""


def test_the_first_players_action_changes_fastest():
    game = parse_nfg(PAYOFF_FORM, "game.nfg")
    assert [each.tolist() for each in game.given] == [
        [[1, F(1, 3), 5], [2, 4, 6.25]],
        [[-1, 0.5, -5], [-2, -4, 6]],
    ]
    assert (game.players, list(game.actions[1])) == (("Row", "Player 2"), [1, 2, 3])


def test_outcomes_are_looked_up_and_outcome_zero_pays_nothing():
    game = parse_nfg(OUTCOME_FORM, "game.nfg")
    assert [each.tolist() for each in game.given] == [[[3, F(1, 10)], [0, 3]], [[F(-1, 7), 2], [0, F(-1, 7)]]]
    assert game.title == 'A "quoted" { title }'
    assert [list(each) for each in game.actions] == [["up", "down"], ["same 1", "same 2"]]


def test_digits_beyond_a_float_are_kept():
    game = parse_nfg('NFG 1 R "" { "" "" } { 2 1 } 1 0 1.00000000000000000001 0', "game.nfg")
    assert [list(each.strategies[0]) for each in sd.equilibria(game)] == [[0, 1]]


@pytest.mark.parametrize("outcomes", [False, True])
@pytest.mark.parametrize(
    "payoffs",
    [
        ([[F(1, 3), 2, 10**30], [0, F(-5, 7), 2]],),
        np.arange(12).reshape(2, 2, 3) * 0.1,
        np.random.default_rng(0).normal(size=(2, 2, 3)) * 1e-20,
        (np.eye(2, 3, dtype=bool), np.eye(2, 3, dtype=np.uint8)),
    ],
)
def test_a_written_game_is_read_back_exactly(tmp_path, payoffs, outcomes):
    names = (['say "hi"', "back\\"], ["é", "{", "a\nb"])
    game = sd.MatrixGame(*payoffs, action_names=names, player_names=("A", "B"), title="T")
    write_nfg(game, tmp_path / "game.nfg", outcomes=outcomes)
    again = read_nfg(tmp_path / "game.nfg")
    assert (again.actions, again.players, again.title) == (game.actions, game.players, game.title)
    assert np.array_equal([again.A, again.B], [game.A, game.B])
    assert exact_payoffs(again) == exact_payoffs(game)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'line 1: expected "NFG 1".*the file ends'),
        ('EFG 2 R "tree"', "found 'EFG'"),
        ('NFG 1 R "" { "a" "b" "c" } { 1 1 1 } 0 0 0', "3 players"),
        ('NFG 1 R "never closed', "the title in quotes"),
        (PAYOFF_FORM.replace("6.25", "nan"), "line 4: .*found 'nan'"),
        (PAYOFF_FORM.replace("1/3", "1/00"), "line 3: .*found '1/00'"),
        (PAYOFF_FORM.replace("5e0", "1e999999999"), "line 4"),
        (PAYOFF_FORM.replace("5e0", "1e999"), r"A\[0, 2\] is inf"),
        (PAYOFF_FORM.replace("+6", ""), "12 payoffs, not 11"),
        (PAYOFF_FORM + "7", "12 payoffs, not 13"),
        (PAYOFF_FORM.replace("2 3 }", "0 3 }"), "not 0 by 3"),
        (PAYOFF_FORM.replace("2 3 }", "999999999 999999999 }"), "pairs of strategies"),
        (OUTCOME_FORM.replace("1 0 2 1", "1 0 3 1"), "outcome 3 is used, but 2 are listed"),
        (OUTCOME_FORM.replace("0.1 2", "0.1 2 3"), "line 4: expected an outcome with two payoffs"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(text, message):
    with pytest.raises(sd.InputError, match=f"^game.nfg.*{message}"):
        parse_nfg(text, "game.nfg")


def test_a_file_that_is_not_text_is_refused(tmp_path):
    (tmp_path / "game.nfg").write_bytes(b"NFG 1 R \xff\xfe")
    with pytest.raises(sd.InputError, match="UTF-8"):
        read_nfg(tmp_path / "game.nfg")


def test_every_damaged_file_gives_a_solvable_game_or_an_input_error():
    rng, games = random.Random(0), 0
    pieces = [
        *'{}"\\,/.-+eE0129 \n\0\x1c٣²',
        "1e-999",
        "1e99",
        "9" * 300,
        "9" * 5000,
        "{" * 5000,
        '\\"' * 5000,
    ]
    for _ in range(5000):
        text = rng.choice([PAYOFF_FORM, OUTCOME_FORM, PAYOFF_FORM.replace("R", "D").replace("/", "")])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at] + rng.choice(["", text[at // 2 : at], *pieces]) + text[at + rng.choice([0, 1, 9]) :]
            )
        try:
            game = parse_nfg(text, "game.nfg")
        except sd.InputError:
            continue
        games += 1
        assert sd.equilibria(game)
        assert sd.equilibrium(game)
    assert 200 < games < 4000


def test_written_names_are_ones_that_gambit_takes(tmp_path):
    """Its labels are printable ASCII with single spaces, and a backslash escapes only a quotation mark."""
    names = (["a\\b", "end\\", "two  spaces"], ["two spaces ", "two spaces", "é"])
    path = tmp_path / "game.nfg"
    write_nfg(sd.MatrixGame(np.eye(3), action_names=names), path)
    assert path.read_text("ascii").splitlines()[1:3] == [
        '{ { "a\\b" "end/" "two spaces" }',
        '  { "two spaces 1" "two spaces 2" "e 3" } }',
    ]
    assert read_nfg(path).actions == names
    path.write_text(path.read_text().replace('"end/"', '"stop"'))
    assert read_nfg(path).actions[0] == ["a\\b", "stop", "two spaces"]


def test_a_faulty_outcome_is_quoted_in_full(tmp_path):
    path = tmp_path / "game.nfg"
    path.write_text('NFG 1 R "" { "A" "B" } { 1 1 }\n{\n{ "" 1,000, 2 }\n}\n1\n')
    with pytest.raises(sd.InputError, match=r"""line 3: .* found '\{ "" 1,000, 2 \}'"""):
        sd.read(path)
