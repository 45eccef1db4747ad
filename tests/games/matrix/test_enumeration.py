import json
import shutil
from fractions import Fraction as F
from itertools import combinations

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.lrsnash import profiles_in, profiles_of, run_lrsnash, write_game
from saddlepoint.games.matrix import enumeration, faces, polytope


def listed(A, B=None):
    return sorted(profiles_of(sd.equilibria(sd.MatrixGame(A, B), exact=True)))


def degenerate_games(count, seed, largest=6):
    rng = np.random.default_rng(seed)
    return [rng.integers(0, 3, (2, *rng.integers(1, largest + 1, 2))) for _ in range(count)]


@pytest.fixture
def lrsnash(tmp_path):
    if not shutil.which("lrsnash"):
        pytest.skip("lrsnash is not installed")

    def solve(A, B):
        if A.shape[0] > A.shape[1]:  # lrsnash is slow unless the first player has the fewer actions.
            return sorted((x, y) for y, x in solve(B.T, A.T))
        write_game(A, B, tmp_path / "game")
        return sorted(profiles_in(run_lrsnash(tmp_path / "game")))

    return solve


def vertices_by_brute_force(payoffs):
    """Labels and strategy of each vertex of {z >= 0: payoffs z <= 1}, from every square system."""
    rows, columns = payoffs.shape
    constraints, limits = np.vstack([-np.eye(columns), payoffs]), np.repeat([0, 1], [columns, rows])
    vertices = {}
    for tight in map(list, combinations(range(rows + columns), columns)):
        if abs(np.linalg.det(constraints[tight])) > 0.5:
            z = np.linalg.solve(constraints[tight], limits[tight])
            slack = limits - constraints @ z
            if slack.min() > -1e-9 and z.sum() > 1e-9:
                vertices[tuple(F(share).limit_denominator(10_000) for share in z / z.sum())] = slack < 1e-9
    return vertices


def test_small_degenerate_games_match_brute_force():
    for A, B in degenerate_games(100, seed=0, largest=4):
        xs, ys = vertices_by_brute_force(B.T + 1), vertices_by_brute_force(A + 1)
        expected = [(x, y) for x in xs for y in ys if (xs[x] | np.roll(ys[y], len(x))).all()]
        assert listed(A, B) == sorted(expected)


def test_a_thousand_degenerate_games_match_lrsnash(lrsnash):
    for A, B in degenerate_games(1000, seed=1):
        assert listed(A, B) == lrsnash(A, B)


@pytest.mark.parametrize("shape", [(9, 9), (2, 90), (25, 6), (5, 70)])
@pytest.mark.parametrize("payoffs", [2, 5, 100, 2**53])
def test_larger_and_lopsided_games_match_lrsnash(lrsnash, shape, payoffs):
    A, B = np.random.default_rng(payoffs).integers(0, payoffs + (shape != (9, 9)) * 20, (2, *shape))
    assert listed(A, B) == lrsnash(A, B)


@pytest.mark.parametrize("bits", [20, 30, 36, 42, 50, 56])
def test_nearly_degenerate_games_match_lrsnash(lrsnash, bits):
    rng = np.random.default_rng(bits)
    for game in degenerate_games(25, seed=bits):
        nudges = rng.integers(-1, 2, game.shape) * (rng.random(game.shape) < 0.3)
        A, B = game.astype(object) + nudges.astype(object) * F(1, 2**bits)
        assert listed(A, B) == lrsnash(A, B)


@pytest.mark.parametrize("shape", [(4, 5), (6, 3)])
def test_sieving_and_searching_face_by_face_loses_nothing(monkeypatch, shape):
    rng = np.random.default_rng(2)
    games = [rng.integers(0, payoffs, (2, *shape)) for payoffs in (2, 3, 5, 1000) for _ in range(25)]
    expected = [listed(A, B) for A, B in games]
    monkeypatch.setattr(faces, "_WORTH_SIEVING", 0)
    monkeypatch.setattr(faces, "_COST_OF_A_FACE", 0)
    monkeypatch.setattr(faces, "most_vertices", lambda dimension, facets: 1000**dimension)
    assert [listed(A, B) for A, B in games] == expected


def test_repeated_actions_among_arbitrary_floats_match_lrsnash(lrsnash):
    A, B = np.random.default_rng(3).random((2, 4, 4))[:, [0, 1, 2, 3, 0, 1]][:, :, [0, 1, 2, 3, 3]]
    assert listed(A, B) == lrsnash(A, B)


def test_the_search_in_whole_numbers_alone_finds_the_same(monkeypatch):
    games = degenerate_games(40, seed=4)
    expected = [listed(A, B) for A, B in games]

    def always_in_doubt(origin, names, rows, span, table, zeros, steps, sieve):
        _, _, stack, counts = table
        counts[1] -= 1
        return stack[counts[1]]

    monkeypatch.setattr(polytope, "search_vertices", always_in_doubt)
    assert [listed(A, B) for A, B in games] == expected


@pytest.mark.parametrize(
    ("scale", "offset"),
    [
        (1e-9, 0),
        (1e-6, 1),
        (0.1, 0),
        (0.1, 0.7),
        (1 / 3, -5),
        (np.pi, 1e6),
        (1e9, 0),
        (1e12, 1),
        (1, 1e12),
        (1e-40, 0),
    ],
)
def test_a_change_of_units_changes_no_equilibrium(scale, offset):
    rng = np.random.default_rng(5)
    for A, B in degenerate_games(20, seed=5) + [rng.integers(-4, 5, (2, 4, 4)) for _ in range(20)]:
        assert listed(A * scale + offset, B * scale - offset) == listed(A, B)


def test_decimals_tie_as_typed_beside_a_huge_penalty_or_an_irrational():
    tenths = np.array([[1, 3, 5], [2, 2, 5], [3, 1, 5]])
    for stray in (-1e12, -np.pi):
        floats, exact = tenths / 10, tenths * F(1, 10)
        floats[0, 2], exact[0, 2] = stray, F(stray)
        assert listed(floats, floats.T) == listed(exact, exact.T)
    assert listed(np.float32(tenths / 10), np.float32(tenths.T / 10)) == listed(tenths, tenths.T)


@pytest.mark.parametrize("one", [np.nextafter(1, 2), 1 + 1e-12, F(10**30 + 1, 10**30)])
def test_the_least_difference_between_two_payoffs_counts(one):
    assert listed([[1], [one], [0]], [[0], [0], [0]]) == [((0, 1, 0), (1,))]
    assert len(listed([[1, 0], [one, 0], [0, 1]], [[0, 0]] * 3)) == 4  # a tie would give 6


def test_integers_too_large_for_floats_are_kept():
    assert listed([[2**60], [2**60 + 1]]) == [((0, 1), (1,))]


def test_the_known_degenerate_game_has_two_extreme_equilibria():
    assert listed([[0, 2], [2, 1]], [[2, 1], [0, 0]]) == [((0, 1), (F(1, 3), F(2, 3))), ((0, 1), (1, 0))]


def test_every_pure_pair_is_extreme_in_an_all_zero_game():
    found = sd.equilibria(sd.MatrixGame(np.zeros((30, 40))))
    assert len(set(profiles_of(found))) == len(found) == 1200
    assert all(each.pure and each.global_optimum and each.saddle_point for each in found)


def test_a_coordination_game_has_an_equilibrium_for_every_set_of_actions():
    found = listed(np.eye(8), np.eye(8))
    assert len(set(found)) == len(found) == 2**8 - 1
    assert all(x == y and len(set(x) - {0}) == 1 for x, y in found)


def test_a_large_game_that_dominance_solves_is_not_refused():
    effort = np.arange(300.0)
    (only,) = sd.equilibria(sd.MatrixGame(effort[:, None] - 2 * effort, effort - 2 * effort[:, None]))
    assert only.values == (-299, -299)


def test_floats_are_the_exact_answer_rounded():
    game = sd.MatrixGame(*np.random.default_rng(6).normal(size=(2, 7, 7)))
    for rounded, exact in zip(sd.equilibria(game), sd.equilibria(game, exact=True), strict=True):
        x, y = rounded.strategies
        assert [list(x), list(y)] == [list(map(float, each)) for each in exact.strategies]
        assert rounded.values == pytest.approx((x @ game.A @ y, x @ game.B @ y), abs=1e-14)
        assert rounded.exploitability < 1e-14


def test_marks_agree_with_their_definitions():
    from scipy.optimize import linprog

    seen = set()
    for A, B in degenerate_games(40, seed=7, largest=3):
        outcomes = np.array([A.ravel(), B.ravel()])
        for each in sd.equilibria(sd.MatrixGame(A, B), exact=True):
            (x, y), (one, other) = each.strategies, each.values
            best = linprog(-outcomes.sum(axis=0), -outcomes, [-one, -other], np.ones((1, A.size)), [1])
            marks = (each.pareto_dominated, each.global_optimum, each.saddle_point)
            assert marks == (
                -best.fun > one + other + 1e-7,
                (one, other) == (A.max(), B.max()),
                min(x @ A) >= one and min(B @ y) >= other,
            )
            seen |= set(enumerate(marks))
    assert len(seen) == 6


def test_every_public_gambit_file_gives_its_listed_equilibria(shared_data):
    expected = json.loads((shared_data / "nfg" / "equilibria.json").read_text())
    assert {path.name for path in (shared_data / "nfg").glob("*.nfg")} == {*expected, "2x2x2.nfg"}
    for name, profiles in expected.items():
        found = profiles_of(sd.equilibria(sd.read(shared_data / "nfg" / name), exact=True))
        assert sorted(found) == sorted(tuple(tuple(map(F, each)) for each in pair) for pair in profiles), name
    with pytest.raises(sd.InputError, match="3 players"):
        sd.read(shared_data / "nfg" / "2x2x2.nfg")


@pytest.mark.parametrize(
    ("shape", "cause"), [((100, 100), "vertices"), ((300, 300), "undominated"), ((2, 5000), "actions")]
)
def test_a_game_too_large_is_refused_with_the_cause(shape, cause):
    game = sd.MatrixGame(*np.random.default_rng(8).random((2, *shape)))
    with pytest.raises(sd.InputError, match=f"too large to enumerate.*{cause}.*equilibrium\\(game\\)"):
        sd.equilibria(game)


def test_too_many_equilibria_are_refused_and_not_cut_short(monkeypatch):
    monkeypatch.setattr(enumeration, "MOST_EQUILIBRIA", 14)
    with pytest.raises(sd.InputError, match="more than 14"):
        listed(np.eye(4), np.eye(4))


def test_only_a_matrix_game_is_taken():
    with pytest.raises(sd.InputError, match="MatrixGame"):
        sd.equilibria([[1, 2]])
