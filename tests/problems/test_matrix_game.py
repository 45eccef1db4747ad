import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import saddlepoint as sd


@pytest.mark.parametrize(
    ("payoffs", "message"),
    [
        (([[1, 2], [3]],), "A are ragged"),
        (([[1, 2]], [[1, np.nan]]), r"B\[0, 1\] is nan"),
        (([[1], [-np.inf]],), r"A\[1, 0\] is -inf"),
        (([[1, "2"]],), r'A\[0, 1\] is "2", not a real number'),
        (([[1, None]],), r"A\[0, 1\] is None"),
        (([[1j]],), "not a real number"),
        (([[10**400]],), "payoffs A"),
        (([1, 2],), r"shape \(2,\)"),
        (([[]],), "at least one row"),
        ((np.zeros((2, 2, 2)),), "two players"),
        ((np.zeros((2, 3)), np.zeros((3, 2))), r"A has shape \(2, 3\) but B has shape \(3, 2\)"),
    ],
)
def test_bad_payoffs_are_refused_with_their_place(payoffs, message):
    with pytest.raises(sd.InputError, match=message):
        sd.MatrixGame(*payoffs)


def test_names_must_fit_the_payoffs():
    with pytest.raises(sd.InputError, match="2 columns but 1 column names"):
        sd.MatrixGame([[1, 2]], action_names=(["a"], ["b"]))
    with pytest.raises(sd.InputError, match="player_names must be a pair"):
        sd.MatrixGame([[1, 2]], player_names=["a", "b", "c"])


def test_a_game_never_changes():
    payoffs = np.eye(2)
    game = sd.MatrixGame(payoffs)
    payoffs[0, 0] = 7
    assert game.A[0, 0] == 1
    assert not game.A.flags.writeable
    assert not game.B.flags.writeable
    with pytest.raises(AttributeError):
        game.A = payoffs


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int8, np.float32, np.longdouble, Fraction, Decimal])
def test_every_kind_of_number_gives_the_same_game(kind):
    game = pickle.loads(pickle.dumps(sd.MatrixGame([[kind(1), kind(0)], [kind(0), kind(1)]])))
    assert game.zero_sum
    assert game.B.tolist() == [[-1, 0], [0, -1]]
    assert sd.equilibrium(game).values == sd.equilibria(game)[0].values == (0.5, -0.5)


def test_an_equilibrium_prints_in_the_users_names_and_escapes_control_characters():
    game = sd.MatrixGame(
        [[2, 0], [0, 1]], action_names=(["up", "down\x1b"], None), player_names=("Row", "Column")
    )
    assert str(sd.equilibria(game, exact=True)[0]).splitlines()[1:] == [
        "  Row     value 2/3   plays up: 1/3, down\\x1b: 2/3",
        "  Column  value -2/3  plays 0: 1/3, 1: 2/3",
    ]


def test_a_markov_equilibrium_prints_its_first_states():
    game = sd.MarkovGame(np.full((12, 1, 1, 12), 1 / 12), np.ones((12, 1, 1)), discount=0.5, start=0)
    lines = str(sd.equilibrium(game)).splitlines()
    assert lines[1] == "  Values from the start: Player 1 2, Player 2 -2"
    assert lines[3].split() == ["0", "2", "0", "-2", "0"]
    assert lines[-1] == "  ... and 2 more states"
