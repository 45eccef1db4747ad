"""Matrix games.

Games are random and seeded, and a time is the mean over several, from the arrays to the answer. QuantEcon's
`minmax` gets payoffs already in [0, 1], where it is fastest. "Compiled" rows call each solver's kernel in a
Numba loop, ours without a warm start. lrsnash runs as a command on a file that is already written, and is
compared with our exact fractions; QuantEcon's `vertex_enumeration` is compared with our floats. Answers are
checked to agree.
"""

import tempfile
from pathlib import Path

import numba
import numpy as np
from quantecon import game_theory
from quantecon.optimize import minmax

import saddlepoint as sd
from benchmarks.lrsnash import profiles_in, profiles_of, run_lrsnash, write_game
from benchmarks.measure import Figure, fastest, speedup
from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.tableau import workspace


def per_game(solve, games):
    solve(games[0])
    took, answers = fastest(lambda: [solve(game) for game in games], repeats=5, within=1.5)
    return took / len(games), answers


@numba.njit
def our_values(games, warm):
    count, m, n = games.shape
    values, x, y, work = np.empty(count), np.empty(m), np.empty(n), workspace(m, n)
    flat = games.reshape(count, m * n)
    for game in range(count):
        values[game] = solve_zero_sum(flat[game], m, n, x, y, warm, work)[0]
    return values


@numba.njit
def quantecon_values(games):
    values = np.empty(len(games))
    for game in range(len(games)):
        values[game] = minmax(games[game])[0]
    return values


def zero_sum(rng):
    for size in (3, 5, 10):
        games = rng.random((5000, size, size))
        ours, found = per_game(lambda games: our_values(games, False), [games])
        peer, expected = per_game(quantecon_values, [games])
        np.testing.assert_allclose(found, expected, atol=1e-6)
        yield speedup(f"zero-sum {size}x{size}, compiled", ours / 5000, "QuantEcon", peer / 5000, 2)
    for size, count, goal in [(3, 1000, None), (100, 20, 2), (500, 2, 2)]:
        games = rng.random((count, size, size))
        ours, found = per_game(lambda A: sd.equilibrium(sd.MatrixGame(A)).values[0], games)
        peer, expected = per_game(lambda A: minmax(A)[0], games)
        np.testing.assert_allclose(found, expected, atol=1e-6)
        yield speedup(f"zero-sum {size}x{size}, from Python", ours, "QuantEcon", peer, goal)


def quantecon_game(A, B):
    return game_theory.NormalFormGame((game_theory.Player(A), game_theory.Player(B.T)))


def one_equilibrium(rng):
    for size, count in [(10, 200), (100, 20)]:
        games = rng.random((count, 2, size, size))
        ours, found = per_game(lambda game: sd.equilibrium(sd.MatrixGame(*game)), games)
        peer, others = per_game(
            lambda game: game_theory.lemke_howson(quantecon_game(*game), capping=10), games
        )
        for game, *answers in zip(games, found, others, strict=True):
            assert max(sd.exploitability(sd.MatrixGame(*game), answer) for answer in answers) < 1e-8
        yield speedup(f"one equilibrium, {size}x{size}", ours, "QuantEcon", peer)


def beside_lrsnash(games):
    """Our time and lrsnash's, and on how many games the exact answers are the same."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(games))]
        for game, path in zip(games, paths, strict=True):
            write_game(*game, path)
        peer, outputs = per_game(run_lrsnash, paths)
    ours, found = per_game(lambda game: sd.equilibria(sd.MatrixGame(*game), exact=True), games)
    pairs = zip(found, outputs, strict=True)
    return ours, peer, sum(sorted(profiles_of(each)) == sorted(profiles_in(output)) for each, output in pairs)


def all_equilibria(rng):
    for m, n, top, count, goal in [
        (6, 6, 999, 50, None),
        (10, 10, 999, 20, 10),
        (12, 12, 999, 10, 10),
        (10, 10, 2, 20, 10),
        (12, 12, 2, 10, 10),
        (8, 60, 999, 2, None),
    ]:
        ours, peer, same = beside_lrsnash(rng.integers(0, top + 1, (count, 2, m, n)))
        assert same == count
        yield speedup(f"all equilibria, {m}x{n}, payoffs 0 to {top}", ours, "lrsnash", peer, goal)
    for size, count in [(6, 100), (10, 20), (12, 10)]:
        games = rng.random((count, 2, size, size))
        ours, found = per_game(lambda game: sd.equilibria(sd.MatrixGame(*game)), games)
        peer, expected = per_game(lambda game: game_theory.vertex_enumeration(quantecon_game(*game)), games)
        for each, others in zip(found, expected, strict=True):
            rows = (
                [np.concatenate(pair).round(7).tolist() for pair in pairs]
                for pairs in ([one.strategies for one in each], others)
            )
            np.testing.assert_allclose(*map(sorted, rows), atol=1e-6)
        yield speedup(f"all equilibria, {size}x{size}, random floats", ours, "QuantEcon", peer, 1)


def run():
    rng = np.random.default_rng(0)
    yield from zero_sum(rng)
    yield from one_equilibrium(rng)
    yield from all_equilibria(rng)
    same = beside_lrsnash([rng.integers(0, 3, (2, *rng.integers(2, 7, 2))) for _ in range(1000)])[2]
    job = "all equilibria of 1,000 games up to 6x6, payoffs 0 to 2"
    yield Figure(job, "", "lrsnash", f"{same:,} the same", "1,000", same == 1000)
