from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import saddlepoint as sd


def test_threads_solve_large_sparse_games_and_targets_at_once():
    def game_value(size):
        prizes = np.arange(1.0, size + 1)
        found = sd.equilibrium(sd.MatrixGame(np.diag(prizes)))
        return found.method, found.values[0] * (1 / prizes).sum()

    def best_gain(level):
        rewards = {"gain": [[1, 0]], "cost": [[1, 0]], "wear": [[2, 0]]}
        model = sd.MDP(np.ones((1, 2, 1)), rewards, discount=0.5, start=0)
        return sd.solve(model, maximize="gain", at_most={"cost": level, "wear": 3}).values["gain"]

    levels = np.linspace(0.1, 1.4, 12)
    with ThreadPoolExecutor(4) as pool:
        games, gains = pool.map(game_value, [600, 650, 700]), pool.map(best_gain, levels)
        assert list(games) == [("HiGHS", pytest.approx(1))] * 3
        assert list(gains) == pytest.approx(levels)
