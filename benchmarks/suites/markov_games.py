"""Markov games.

Our times run from the arrays to a checked equilibrium, building the game included. The soccer baseline is
Shapley's iteration, compiled over QuantEcon's `minmax`, updating in place and stopping once its bound on the
values is 1e-6; the values must agree. General-sum games have 4 by 4 actions, discount 0.95, uniform rewards
and Dirichlet(1) transitions. sgamesolver's time is that of the faster of its two methods, without its
imports, and its strategies must be exploitable by less than 1e-3.
It needs NumPy 1: the suite builds an environment for it in the
temporary folder, or uses the interpreter named in `SGAMESOLVER_PYTHON`.
"""

import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
from scipy import sparse

import saddlepoint as sd
from benchmarks.game_families import GameArrays, random_game
from benchmarks.measure import Figure, fastest, seconds, speedup
from saddlepoint.examples.markov_games import nosde, soccer

PEER_SECONDS = 25


def run() -> Iterator[Figure]:
    for rows, columns, discount, goal in [(4, 5, 0.9, 3), (8, 10, 0.99, None)]:
        yield soccer_beside_shapley(soccer(rows, columns, discount), goal)
    yield alone("zero-sum, 20,000 states, 5 successors", random_game(20_000, successors=5, players=1))
    python = sgamesolver_python()
    sd.equilibrium(nosde())  # It needs both general-sum methods, so this compiles them.
    for size, goal in [(10, None), (50, 10)]:
        yield beside_sgamesolver(python, random_game(size), goal)
    took = max(solve(random_game(200, seed=seed))[0] for seed in range(5))
    yield Figure("general-sum, 200 states, slowest of 5", seconds(took), goal="60 s", reached=took <= 60)
    yield alone("general-sum, 2,000 states, 10 successors", random_game(2_000, successors=10))


def solve(arrays: GameArrays) -> tuple[float, sd.Equilibrium]:
    return fastest(lambda: sd.equilibrium(arrays.game()), within=1.0)


def alone(job: str, arrays: GameArrays) -> Figure:
    took, found = solve(arrays)
    return Figure(job, seconds(took), measured=f"exploitability {found.exploitability:.0e}")


def soccer_beside_shapley(game: sd.MarkovGame, goal: float | None) -> Figure:
    from quantecon.optimize import minmax

    @numba.njit
    def shapley(edges, successor, probability, rewards, size, discount):
        values, stage, change = np.zeros(size + 1), np.empty((5, 5)), np.inf
        while change * discount / (1 - discount) > 1e-6:
            change = 0.0
            for state in range(size):
                for joint in range(25):
                    pair, future = 25 * state + joint, 0.0
                    for outcome in range(edges[pair], edges[pair + 1]):
                        future += probability[outcome] * values[successor[outcome]]
                    stage[joint // 5, joint % 5] = rewards[pair] + discount * future
                value = minmax(stage)[0]
                change, values[state] = max(change, abs(value - values[state])), value
        return values

    size = len(game.states) - 1
    matrix, rewards = sparse.csr_array(game.pairs.transitions[:-1]), game.pairs.rewards[0, :-1].copy()
    matrix.sum_duplicates()
    arrays = (*np.indices((size, 5, 5)).reshape(3, -1), matrix, rewards)

    def ours() -> sd.Equilibrium:
        return sd.equilibrium(
            sd.MarkovGame.from_pairs(*arrays, discount=game.discount, terminal=[size]), 1e-6
        )

    def theirs() -> np.ndarray:
        return shapley(matrix.indptr, matrix.indices, matrix.data, rewards, size, game.discount)

    difference = np.abs(ours().state_values[0] - theirs()).max()
    job = f"soccer, {size:,} states, discount {game.discount}"
    if difference > 2e-6:
        raise AssertionError(f"{job}: the values differ by {difference:.1e}.")
    return speedup(job, fastest(ours, 30)[0], "compiled Shapley", fastest(theirs, 30)[0], goal)


def sgamesolver_python() -> str | None:
    """An interpreter that has sgamesolver, or None if none can be set up."""
    if named := os.environ.get("SGAMESOLVER_PYTHON"):
        return named
    folder = Path(tempfile.gettempdir()) / f"saddlepoint-sgamesolver-{sys.version_info.minor}"
    python = str(folder / ("Scripts" if os.name == "nt" else "bin") / "python")
    if not (folder / "ready").exists():
        install = [python, "-m", "pip", "install", "--quiet", "numpy<2"]
        try:
            venv.create(folder, with_pip=True)
            subprocess.run([*install, "scipy<1.14", "cython<3", "setuptools", "wheel"], check=True)
            subprocess.run([*install, "--no-build-isolation", "sgamesolver==1.0.2"], check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        (folder / "ready").touch()
    return python


def beside_sgamesolver(python: str | None, arrays: GameArrays, goal: float | None) -> Figure:
    job, took = f"general-sum, {arrays.shape[0]} states", solve(arrays)[0]
    if python is None:
        return Figure(job, seconds(took), "skipped: sgamesolver could not be installed")
    peer = min(sgamesolver_seconds(python, method, arrays) for method in ("LogTracing", "QRE"))
    return speedup(job, took, "sgamesolver" + ", cut off at" * (peer == PEER_SECONDS), peer, goal)


def sgamesolver_seconds(python: str, method: str, arrays: GameArrays) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "game.npz", Path(folder) / "answer.npz"
        transitions, rewards = (
            arrays.transitions.reshape(*arrays.shape, -1),
            arrays.rewards.reshape(2, *arrays.shape),
        )
        np.savez(source, transitions=transitions, rewards=rewards, discount=arrays.discount)
        script = Path(__file__).parents[1] / "sgamesolver_peer.py"
        try:
            subprocess.run([python, script, source, method, target], check=True, timeout=PEER_SECONDS + 10)
        except subprocess.TimeoutExpired:
            return PEER_SECONDS
        with np.load(target) as answer:
            took, gain = float(answer["seconds"]), sd.exploitability(arrays.game(), answer["strategies"])
    if gain > 1e-3:
        raise AssertionError(f"The strategies of sgamesolver's {method} can be exploited by {gain:.1e}.")
    return min(took, PEER_SECONDS)
