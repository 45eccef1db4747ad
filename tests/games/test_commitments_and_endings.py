from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd


@pytest.mark.parametrize("leader", [0, 1])
def test_a_leader_mixes_until_the_follower_is_indifferent(leader, tmp_path):
    own, other = np.array([[2, 4], [1, 3]]), np.array([[1, 0], [0, 1]])
    game = sd.MatrixGame(other.T, own.T) if leader else sd.MatrixGame(own, other)
    sd.save(sd.equilibrium(game, leader=leader), tmp_path / "found.json")
    found = sd.load(tmp_path / "found.json")
    assert found.values[leader] == pytest.approx(3.5)
    assert found.strategies[leader] == pytest.approx([0.5, 0.5])
    assert sd.exploitability(game, found) == pytest.approx(0, abs=1e-12)
    assert sd.exploitability(game, found.strategies) == pytest.approx(0.5)


def test_a_mediator_beats_every_nash_equilibrium_of_chicken():
    game = sd.MatrixGame([[6, 2], [7, 0]], [[6, 7], [2, 0]])
    found = sd.equilibrium(game, correlated=True)
    assert found.joint == pytest.approx(np.array([[0.5, 0.25], [0.25, 0]]))
    assert sd.exploitability(game, found) == pytest.approx(0, abs=1e-12)
    assert sd.exploitability(game, replace(found, joint=np.array([[1.0, 0], [0, 0]]))) == pytest.approx(1)
    assert "mediator" in str(found)


def test_a_repeated_dilemma_unravels_from_its_horizon():
    paid = np.array([[[3.0, 0], [5, 1]]])
    game = sd.MarkovGame(np.ones((1, 2, 2, 1)), (paid, paid.transpose(0, 2, 1)), horizon=4, start=0)
    assert sd.equilibrium(game).values == pytest.approx((4, 4))
    assert sd.exploitability(game, [[[1, 0]], [[1, 0]]]) == pytest.approx(8)


def test_pennies_that_stop_by_chance_have_a_total():
    moves, paid = np.zeros((2, 2, 2, 2)), np.array([np.eye(2), np.zeros((2, 2))])
    moves[...] = 0.75, 0.25
    game = sd.MarkovGame(moves, paid, discount=1, terminal=[1], start=0)
    assert sd.equilibrium(game).values == pytest.approx((2, -2))
    assert sd.exploitability(game, [[[1, 0]] * 2, [[1, 0]] * 2]) == pytest.approx(4)
    named = sd.MarkovGame(moves, {"wins": paid}, discount=1, terminal=[1], start=0)
    assert sd.solve(named).values["wins"] == pytest.approx(2)
    moves[0, :, 1] = 1, 0
    with pytest.raises(sd.InputError, match="never end"):
        sd.solve(sd.MarkovGame(moves, {"wins": paid}, discount=1, terminal=[1], start=0))
