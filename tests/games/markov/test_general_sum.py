from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.families import grid
from benchmarks.game_families import random_game
from benchmarks.suites.markov_reliability import dense_exploitability, random_arrays
from saddlepoint.examples.markov_games import grid_game_1, grid_game_2, nosde
from saddlepoint.games.markov import linearisation, solving
from saddlepoint.games.markov.homotopy import homotopy_candidates
from saddlepoint.games.markov.stages import StageGames, StrategyProfile
from saddlepoint.runtime.budget import Budget


def repeated(first, second):
    return sd.MarkovGame(np.ones((1, *np.shape(first), 1)), ([first], [second]), discount=0.9, start=0)


def test_nosde_has_its_one_mixed_equilibrium():
    found = sd.equilibrium(nosde())
    assert found.strategies[0] == pytest.approx(np.array([[1 / 3, 2 / 3], [1, 0]]), abs=1e-10)
    assert found.strategies[1] == pytest.approx(np.array([[1, 0], [7 / 12, 5 / 12]]), abs=1e-10)
    assert found.state_values[0] == pytest.approx([4, 16 / 3])
    assert found.bound is None


def test_in_the_first_grid_game_both_arrive_in_four_steps():
    assert sd.equilibrium(grid_game_1()).values == pytest.approx((100 * 0.99**3,) * 2)


def test_in_the_second_grid_game_one_takes_the_middle_and_one_the_barrier():
    assert sorted(sd.equilibrium(grid_game_2()).values) == pytest.approx([50 * 0.99**2, 100 * 0.99**2])


def test_prisoners_defect_for_ever():
    payoffs = np.array([[-1, -10], [0, -5]])
    assert sd.equilibrium(repeated(payoffs, payoffs.T)).values == pytest.approx((-50, -50))


def test_players_with_the_same_payoffs_reach_the_joint_optimum():
    arrays = random_game(30, successors=1, players=1, discount=0.99)
    values = np.zeros(30)
    for _ in range(3000):
        values = (arrays.rewards[0] + 0.99 * arrays.transitions @ values).reshape(30, -1).max(axis=1)
    found = sd.equilibrium(replace(arrays, rewards=arrays.rewards[[0, 0]]).game())
    assert found.state_values[1] == pytest.approx(values)


@pytest.mark.parametrize("payoff", [0, 7])
def test_equal_payoffs_make_anything_an_equilibrium(payoff):
    found = sd.equilibrium(repeated(np.full((2, 3), payoff), np.full((2, 3), 2 * payoff)))
    assert (*found.values, found.exploitability) == pytest.approx((10 * payoff, 20 * payoff, 0))


@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-40, 0), (2.0**40, 0), (1, 1e12), (2.0**-20, -1e3)])
def test_units_change_nothing(players, scale, offset):
    arrays = random_game(8, successors=2, players=players)
    arrays = replace(arrays, rewards=np.floor(arrays.rewards * 1024))
    scales = np.array([[scale], [1.0]])[:players]
    found = sd.equilibrium(replace(arrays, rewards=arrays.rewards * scales + offset).game())
    assert sd.exploitability(arrays.game(), found) < 1e-8
    assert found.state_values[0] == pytest.approx(
        sd.equilibrium(arrays.game()).state_values[0] * scale + offset / 0.05, rel=1e-9, abs=0
    )


@pytest.mark.parametrize("family", ["dense", "sparse", "deterministic", "degenerate"])
def test_random_games_pass_an_independent_check(family):
    for seed in range(15):
        arrays = random_arrays(family, seed)
        assert dense_exploitability(arrays, sd.equilibrium(arrays.game()).strategies)[0] < 1e-7


COORDINATION, CYCLIC = np.eye(3), np.roll(np.eye(3), 1, axis=0)


@pytest.mark.parametrize(
    "make",
    [
        nosde,
        grid_game_1,
        grid_game_2,
        lambda: repeated(COORDINATION, COORDINATION),
        lambda: repeated(CYCLIC, CYCLIC.T),
        lambda: repeated([[0, 2], [2, 1]], [[2, 1], [0, 0]]),
        lambda: random_game(12).game(),
        lambda: random_game(8, (3, 2), 1, discount=0.999).game(terminal=[0]),
    ],
)
@pytest.mark.parametrize("dense", [True, False])
def test_the_homotopy_alone_reaches_an_equilibrium(make, dense):
    game = make()
    system = linearisation.Linearisation(StageGames(game))
    system._dense = dense
    prior = np.random.default_rng(0).uniform(1, 2, len(system.owner))
    x, y, _ = next(homotopy_candidates(system, prior, 2000, Budget()))
    strategies = game.choices[0].table(x), game.choices[1].table(y)
    assert sd.exploitability(game, strategies) < 1e-6 * game.payoff_ranges.max()


def test_a_lone_mover_on_a_slowly_mixing_grid_plays_the_best_policy():
    arrays = grid(40, objectives=2, discount=0.999)
    pairs = arrays.states, arrays.actions, 0 * arrays.actions, arrays.transitions
    game = sd.MarkovGame.from_pairs(*pairs, tuple(arrays.rewards), discount=0.999, start=arrays.start)
    assert sd.equilibrium(game).values[0] == pytest.approx(
        sd.solve(arrays.model(), maximize="r0").values["r0"]
    )


def test_a_large_sparse_game_is_solved():
    game = random_game(1000, successors=10).game()
    assert sd.exploitability(game, sd.equilibrium(game)) < 1e-7


def test_running_out_of_time_raises_and_says_how_near_it_came():
    with pytest.raises(sd.SolverError, match=r"in 0 s \(the time_limit\).* could gain \d\.\d+ times"):
        sd.equilibrium(nosde(), time_limit=0)


def test_a_wrong_proposal_is_never_returned(monkeypatch):
    cooperate = StrategyProfile(np.array([1.0, 0]), np.array([1.0, 0]), np.zeros((2, 1)))
    monkeypatch.setattr(solving, "_candidates", lambda *_: [("wishful", cooperate)])
    payoffs = np.array([[-1, -10], [0, -5]])
    with pytest.raises(sd.SolverError, match="could gain 1 times the size"):
        sd.equilibrium(repeated(payoffs, payoffs.T))


def test_a_tolerance_that_rounding_hides_is_refused():
    with pytest.raises(sd.SolverError, match="cannot be checked"):
        sd.equilibrium(nosde(), tol=1e-17)
