from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.exact_algebra import maximum
from saddlepoint.games.matrix import coordination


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


def penalised(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 7, 2))
    A, B = rng.normal(size=(2, *shape)) if seed % 2 else 1.0 * rng.integers(-5, 6, (2, *shape))
    A[rng.random(shape) < 0.15] = -1e9
    B[rng.random(shape) < 0.15] = -1e9
    return A, B


def exact_best(payoffs, losses):
    limits = [[*(-each for each in row), Fraction(0)] for row in losses]
    return maximum(list(payoffs), [[Fraction(1)] * (len(payoffs) + 1)], limits)


@pytest.mark.parametrize("seed", [33, 43, 103, 141, 143])
def test_a_huge_penalty_leaves_the_best_commitment(seed):
    A, B = penalised(seed)
    own, other = np.frompyfunc(Fraction, 1, 1)([A, B])
    best = max(exact_best(own[:, reply], other.T - other[:, reply]) for reply in range(A.shape[1]))
    assert sd.equilibrium(sd.MatrixGame(A, B), leader=0).values[0] == pytest.approx(float(best))
    assert sd.equilibrium(sd.MatrixGame(B.T, A.T), leader=1).values[1] == pytest.approx(float(best))


@pytest.mark.parametrize("seed", [37, 103, 107])
def test_a_huge_penalty_leaves_the_best_correlated_equilibrium(seed):
    A, B = np.frompyfunc(Fraction, 1, 1)(payoffs := penalised(seed))
    rows, columns = np.indices(A.shape)
    losses = [(A[swap] - A) * (rows == told) for told, swap in np.ndindex(len(A), len(A))]
    losses += [(B[:, [swap]] - B) * (columns == told) for told, swap in np.ndindex(len(B.T), len(B.T))]
    best = exact_best((A + B).ravel(), [each.ravel() for each in losses])
    assert sum(sd.equilibrium(sd.MatrixGame(*payoffs), correlated=True).values) == pytest.approx(float(best))


@pytest.mark.parametrize("kind", [{"leader": 0}, {"correlated": True}])
def test_past_the_reach_of_whole_numbers_an_answer_is_right_or_refused(kind, monkeypatch):
    def value(game):
        values = sd.equilibrium(game, **kind).values
        return values[0] if "leader" in kind else sum(values)

    answered = 0
    for seed in range(2, 150, 5):
        rng = np.random.default_rng(seed)
        shape = 2, *rng.integers(2, 7, 2)
        payoffs = rng.normal(size=shape) if seed % 2 else 1.0 * rng.integers(-5, 6, shape)
        payoffs[rng.random(shape) < 0.6] = -(10.0 ** rng.choice([6, 9, 12, 15]))
        with monkeypatch.context() as patch:
            patch.setattr(coordination._Program, "solve", lambda program: program)
            exact = value(game := sd.MatrixGame(*payoffs))
        with monkeypatch.context() as patch, suppress(sd.SolverError):
            patch.setattr(coordination, "_EXACT_COMMITMENT", 0)
            patch.setattr(coordination, "_EXACT_CORRELATED", 0)
            assert value(game) == pytest.approx(exact, rel=2e-6, abs=1e-8)
            answered += 1
    assert answered >= 20
