from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

import saddlepoint as sd
from saddlepoint.games.matrix.exact_path import by_exact_path
from saddlepoint.games.matrix.lemke_howson import lemke_howson
from saddlepoint.games.matrix.linear_program import by_highs
from saddlepoint.games.matrix.simplex import advance, solve_zero_sum
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.runtime.budget import Budget


def regret(A, B, x, y):
    assert min(*x, *y) >= 0
    assert (x.sum(), y.sum()) == pytest.approx((1, 1), abs=1e-12)
    return max((A @ y).max() - x @ A @ y, (x @ B).max() - x @ B @ y)


def value_by_linear_program(A):
    return -1 / linprog(-np.ones(A.shape[1]), A - A.min() + 1, np.ones(len(A))).fun + A.min() - 1


def games(count, noise, largest=8):
    rng = np.random.default_rng(0)
    shapes = [(2, *rng.integers(1, largest + 1, 2)) for _ in range(count)]
    return [rng.integers(0, 3, shape) + noise * rng.random(shape) for shape in shapes]


def test_zero_sum_values_hold_at_every_scale_and_offset():
    for A, _ in games(20, noise=0) + games(20, noise=1):
        value = value_by_linear_program(A)
        for scale, offset in [(1e-9, 0), (1e-6, 0), (1, 0), (1, 1e6), (1e9, -1e9), (1e12, 0), (1e-200, 0)]:
            found = sd.equilibrium(sd.MatrixGame(A * scale + offset))
            assert (found.values[0] - offset) / scale == pytest.approx(value, abs=1e-8)
            assert found.values[1] == pytest.approx(-found.values[0], rel=1e-12, abs=1e-12 * scale)
            assert regret(A, -A, *found.strategies) < 1e-8


@pytest.mark.parametrize("noise", [0, 1e-14, 1e-11, 1e-9, 1e-7, 1])
def test_the_kernels_cope_with_ties_and_near_ties_and_report_their_error(noise):
    work, x, y = workspace(12, 12), np.zeros(12), np.zeros(12)
    for number, (A, B) in enumerate(games(300, noise, largest=12)):
        m, n = A.shape
        value, gap = solve_zero_sum(A.ravel(), m, n, x, y, number % 2 == 0, work)
        floor, ceiling = (x[:m] @ A).min(), (A @ y[:n]).max()
        assert (value, gap) == pytest.approx(((floor + ceiling) / 2, ceiling - floor), abs=1e-14)
        assert regret(A, -A, x[:m], y[:n]) < 1e-7
        assert lemke_howson(A.ravel(), B.ravel(), m, n, x, y, number, 10_000, work) <= 1e-9
        assert regret(A, B, x[:m], y[:n]) <= 3e-9


def test_a_warm_start_keeps_to_the_previous_optimal_basis():
    pennies_twice, work = np.tile([[1.0, -1], [-1, 1]], (2, 2)).ravel(), workspace(4, 4)
    for played in ([0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]):
        x, y = np.array(played), np.array(played)
        assert solve_zero_sum(pennies_twice, 4, 4, x, y, True, work) == pytest.approx((0, 0))
        assert list(x) == list(y) == pytest.approx(played)


def test_lemke_howson_says_so_when_its_pivots_run_out():
    A, B = np.random.default_rng(1).random((2, 60, 60))
    x, y = np.empty(60), np.empty(60)
    reported = lemke_howson(A.ravel(), -A.ravel() + B.ravel() / 99, 60, 60, x, y, 0, 1, workspace(60, 60))
    assert reported == pytest.approx(regret(A, B / 99 - A, x, y), rel=0.05)
    assert reported > 1e-3


@pytest.mark.parametrize("shape", [(150, 150), (5, 400), (400, 5)])
def test_large_games_are_solved(shape):
    A, B = np.random.default_rng(2).normal(size=(2, *shape))
    assert regret(A, -A, *sd.equilibrium(sd.MatrixGame(A)).strategies) < 1e-9
    assert regret(A, B, *sd.equilibrium(sd.MatrixGame(A, B)).strategies) < 1e-9


def test_a_large_game_of_wins_and_losses_does_not_stall():
    A = np.random.default_rng(2).integers(0, 2, (600, 600)).astype(float)
    x, y = np.empty(600), np.empty(600)
    assert advance(A.ravel(), x, y, True, 2_400, workspace(600, 600))
    assert regret(A, -A, x, y) < 1e-10


def test_large_games_of_opposed_or_nearly_opposed_players_are_solved():
    A, noise = np.random.default_rng(2).random((2, 150, 150))
    for B, method in [(100 - 3 * A, "simplex"), (noise / 10 - A, "Lemke-Howson")]:
        found = sd.equilibrium(sd.MatrixGame(A, B))
        assert found.method == method
        assert regret(A, B, *found.strategies) < 1e-8


def test_a_large_sparse_game_goes_to_highs():
    prizes = np.arange(1.0, 601)
    found = sd.equilibrium(sd.MatrixGame(np.diag(prizes) * 1e-9))
    assert found.method == "HiGHS"
    assert found.values[0] == pytest.approx(1e-9 / (1 / prizes).sum(), rel=1e-8)


def test_a_game_solved_in_parts_has_the_same_value_and_heeds_the_time_limit(monkeypatch):
    monkeypatch.setattr("saddlepoint.games.equilibrium._WORK_PER_CALL", 5_000)
    A = np.random.default_rng(4).random((40, 50))
    found = sd.equilibrium(sd.MatrixGame(A))
    assert (found.method, found.values[0]) == ("simplex", pytest.approx(value_by_linear_program(A)))
    with pytest.raises(sd.SolverError, match=r"in 0 s .the time_limit.*could gain"):
        sd.equilibrium(sd.MatrixGame(A), time_limit=0)


def test_highs_stops_when_time_is_up():
    assert by_highs(np.random.default_rng(4).random((300, 300)), Budget(0)) is None


def test_a_terminal_state_is_shown_without_an_action(tmp_path):
    names = (["stay"], ["go"])
    game = sd.MarkovGame([[[[0, 1]]]] * 2, [[[3]]] * 2, discount=0.5, terminal=[1], action_names=names)
    sd.save(sd.equilibrium(game), tmp_path / "found.json")
    assert [line.split() for line in str(sd.load(tmp_path / "found.json")).splitlines()[-2:]] == [
        ["0", "3", "stay", "-3", "go"],
        ["1", "0", "(ended)", "0", "(ended)"],
    ]


def test_each_fallback_finds_an_equilibrium_of_a_degenerate_game():
    for A, B in games(40, noise=0):
        assert regret(A, B, *by_exact_path(sd.MatrixGame(A, B), pivots=1000)) < 1e-14
        assert regret(A, -A, *by_highs(A * 1e-9 + 1e-3, Budget())) < 1e-8


def test_a_huge_penalty_does_not_blur_the_payoffs_that_matter():
    for A, B in games(200, noise=1):
        A, B = (np.pad(each, (0, 1), constant_values=-1e9) for each in (A, B))
        assert regret(A, B, *sd.equilibrium(sd.MatrixGame(A, B)).strategies) < 1e-6


def test_each_player_is_measured_in_their_own_units():
    for A, B in games(50, noise=1):
        assert regret(A, B, *sd.equilibrium(sd.MatrixGame(A * 1e12, B * 1e-9)).strategies) < 1e-9


def test_a_player_with_small_units_is_not_hidden_behind_the_other(monkeypatch):
    def gives_up(A, B, x, y, done):
        x[:], y[:] = 1 / len(x), 1 / len(y)
        return 1.0

    monkeypatch.setattr("saddlepoint.games.equilibrium._follow_paths", gives_up)
    A, B = np.eye(21), np.tile(np.arange(21.0), (21, 1))
    x, y = sd.equilibrium(sd.MatrixGame(A, B * 1e-9)).strategies
    assert x[-1] == y[-1] == 1


@pytest.mark.parametrize(("unit", "offset"), [(1, 2**62), (1, -(10**30)), (Fraction(1, 10**20), 1)])
def test_exact_payoffs_that_floats_cannot_tell_apart_still_decide_the_game(unit, offset):
    A = [[offset + unit * payoff for payoff in row] for row in [[3, -1], [-2, 1]]]
    for game in (sd.MatrixGame(A), sd.MatrixGame(A, [[-payoff for payoff in row] for row in A])):
        found = sd.equilibrium(game)
        assert np.array(found.strategies) == pytest.approx(np.array([[3, 4], [2, 5]]) / 7)
        assert found.values == pytest.approx((offset, -offset))
        assert sd.exploitability(game, ([1, 0], [1, 0])) / unit == pytest.approx(4)


def test_a_tight_tolerance_is_met_on_nearly_degenerate_games():
    for A, B in games(100, noise=1e-10):
        for game in (sd.MatrixGame(A), sd.MatrixGame(A, B)):
            found = sd.equilibrium(game, tol=1e-14)
            assert regret(game.A, game.B, *found.strategies) < 3e-14


def test_a_tolerance_below_rounding_raises_and_says_how_near_it_came():
    with pytest.raises(sd.SolverError, match=r"could gain \d.*e-1\d"):
        sd.equilibrium(sd.MatrixGame(np.random.default_rng(3).random((15, 15))), tol=1e-30)


def test_a_markov_game_of_one_state_repeats_its_matrix_game():
    A = np.array([[3.0, -1], [-2, 1]])
    found = sd.equilibrium(sd.MarkovGame(np.ones((1, 2, 2, 1)), A[None], discount=0.5, start=0))
    assert found.values == pytest.approx((2 / 7, -2 / 7))


@pytest.mark.parametrize("options", [{"tol": 0}, {"tol": np.nan}, {"tol": "1e-3"}, {"time_limit": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(sd.InputError, match=next(iter(options))):
        sd.equilibrium(sd.MatrixGame([[1]]), **options)


def test_bare_payoffs_are_refused_with_the_way_out():
    with pytest.raises(sd.InputError, match=r"MatrixGame\(A, B\)"):
        sd.equilibrium(np.eye(2))
