import numpy as np
import pytest
from scipy.optimize import linprog

import saddlepoint as sd
from benchmarks.families import grid
from benchmarks.game_families import random_game
from saddlepoint.examples.markov_games import soccer, van_der_wal
from saddlepoint.games.markov import zero_sum
from saddlepoint.runtime.progress import listening


def matrix_value(payoffs):
    m, n = payoffs.shape
    constraints = np.column_stack([-payoffs.T, np.ones(n)]), np.zeros(n), [[1] * m + [0]], [1]
    return -linprog([0] * m + [-1], *constraints, bounds=[(0, None)] * m + [(None, None)]).fun


def test_van_der_wals_game_is_worth_8():
    found = sd.equilibrium(van_der_wal())
    assert found.values == pytest.approx((8, -8), abs=1e-12)
    assert abs(found.values[0] - 8) <= found.bound < 1e-10


def test_soccer_has_littmans_states_and_its_known_value():
    game = soccer()
    found = sd.equilibrium(game)
    assert np.count_nonzero(~game.terminal) == 760
    assert found.values[0] == pytest.approx(0.2184844, abs=5e-8)
    assert [strategy.shape for strategy in found.strategies] == [(761, 5)] * 2
    assert sd.exploitability(game, found) < 1e-12


@pytest.mark.parametrize("discount", [0.999, 1 - 1e-6])
def test_soccer_is_fair_to_both_sides_at_discounts_near_1(discount):
    game = soccer(discount=discount)
    found = sd.equilibrium(game, time_limit=60)
    mirrored = [
        game.states.index(((b[0], 4 - b[1]), (a[0], 4 - a[1]), "AB"[holder == "A"]))
        for a, b, holder in game.states[:-1]
    ]
    assert (
        np.abs(found.state_values[0, :-1] + found.state_values[0, mirrored]).max() <= 2 * found.bound < 1e-6
    )


def test_values_solve_shapleys_equation_where_states_offer_different_actions():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(8), (8, 4, 3)), rng.normal(size=(8, 4, 3))
    rewards[2] = 0
    rows, columns = (rng.permuted(np.arange(k) <= rng.integers(k, size=(8, 1)), axis=1) for k in (4, 3))
    game = sd.MarkovGame(transitions, rewards, discount=0.9, available=(rows, columns), terminal=[2])
    found = sd.equilibrium(game)
    stages = rewards + 0.9 * transitions @ found.state_values[0]
    expected = [0 if s == 2 else matrix_value(stages[s][np.ix_(rows[s], columns[s])]) for s in range(8)]
    assert found.state_values[0] == pytest.approx(expected, abs=1e-9)
    assert not found.strategies[0][~rows].any() and not found.strategies[1][~columns].any()
    assert found.values is None


@pytest.mark.parametrize("discount", [0.5, 0.99, 1 - 1e-6])
def test_the_big_match_is_worth_half_a_unit_a_step(discount):
    """Blackwell and Ferguson's game: the first player stops it with probability (1 - d) / (2 - d)."""
    transitions = np.eye(3)[[[[0, 0], [1, 2]], [[1, 1], [1, 1]], [[2, 2], [2, 2]]]]
    rewards = [np.eye(2), np.zeros((2, 2)), np.ones((2, 2))]
    found = sd.equilibrium(sd.MarkovGame(transitions, rewards, discount=discount, start=0))
    assert found.values[0] * (1 - discount) == pytest.approx(0.5, rel=1e-9)
    assert found.strategies[0][0, 1] == pytest.approx((1 - discount) / (2 - discount), rel=1e-6)


def test_hoffman_and_karps_step_finds_the_same_values_when_newton_never_does(monkeypatch):
    games = [van_der_wal(), random_game(30, successors=2, players=1).game()]
    expected = [sd.equilibrium(game).state_values for game in games]
    monkeypatch.setattr(zero_sum._Search, "_newton", lambda *_: False)
    for game, values in zip(games, expected, strict=True):
        assert sd.equilibrium(game).state_values == pytest.approx(values, abs=1e-8)


def test_games_that_end_rarely_are_solved_at_a_discount_near_1():
    for seed in range(40):
        game = random_game(10, (5, 4), 1 + seed % 2, 1, 1 - 1e-6, seed).game(terminal=[9])
        assert sd.exploitability(game, sd.equilibrium(game)) <= 1e-7


def test_a_game_on_a_slowly_mixing_grid_takes_few_steps():
    arrays, steps = grid(60, discount=0.999), []
    actions = np.divmod(arrays.actions, 2)
    game = sd.MarkovGame.from_pairs(
        arrays.states, *actions, arrays.transitions, arrays.rewards[0], discount=0.999
    )
    with listening(lambda *step: steps.append(step)):
        assert sd.equilibrium(game).exploitability < 1e-8
    assert len(steps) < 60


def test_one_huge_penalty_does_not_blur_the_rest():
    rewards = np.array([[[2, 0], [0, 1], [-1e9, -1e9]]])
    found = sd.equilibrium(sd.MarkovGame(np.ones((1, 3, 2, 1)), rewards, discount=0.9, start=0))
    assert found.values[0] == pytest.approx(20 / 3, rel=1e-5)


def test_a_constant_sum_game_in_different_units_is_solved_as_zero_sum():
    arrays = random_game(6, players=1)
    transitions, rewards = arrays.transitions.reshape(6, 4, 4, 6), arrays.rewards.reshape(6, 4, 4)
    found = sd.equilibrium(sd.MarkovGame(transitions, (rewards, 100 - 3 * rewards), discount=0.95))
    assert found.method == "safeguarded Newton"
    assert found.state_values[1] == pytest.approx(2000 - 3 * sd.equilibrium(arrays.game()).state_values[0])
