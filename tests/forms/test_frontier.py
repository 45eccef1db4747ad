import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.enumeration import small_problem

DEPTHS, TREASURES = (1, 2, 3, 4, 4, 4, 7, 7, 9, 10), (1, 2, 3, 5, 8, 16, 24, 50, 74, 124)
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def deep_sea(**options):
    """The concave deep-sea treasure, whose hull has only its two ends."""

    def step(place, move):
        row, column = place[0] + MOVES[move][0], place[1] + MOVES[move][1]
        row, column = (row, column) if 0 <= column < 10 and 0 <= row <= DEPTHS[column] else place
        yield 1, (row, column), {"treasure": TREASURES[column] * (row == DEPTHS[column]), "time": 1}

    ends = [(depth, column) for column, depth in enumerate(DEPTHS)]
    return sd.MDP.from_function(step, actions=list(MOVES), start=(0, 0), terminal=ends, **options)


@pytest.mark.parametrize("options", [{"discount": 1}, {"discount": 0.99}, {"horizon": 25}])
def test_all_ten_treasures_are_found(options, tmp_path):
    model = deep_sea(**options)
    sd.save(sd.frontier(model, minimize="time", form="deterministic"), tmp_path / "f.json")
    front, steps = sd.load(tmp_path / "f.json"), np.add(DEPTHS, range(10))
    assert front.points[:, 0] == pytest.approx(TREASURES * model.discount ** (steps - 1))
    assert front.gap == 0
    chosen = front.policy_at({"time": 8.5})
    assert sd.evaluate(model, chosen)["treasure"] == pytest.approx(front.points[4, 0])


@pytest.mark.parametrize("seed", [2, 6, 8])
def test_the_points_are_those_of_enumeration(seed):
    problem = small_problem(seed)
    values = problem.values(problem.every_table)[:, :2]
    front = sd.frontier(problem.model, ["r0", "r1"], form="deterministic")
    ahead = (front.points[:, None] - values) / front.sizes
    assert ahead.min(axis=2).max(axis=0).min() >= -1e-6  # No policy is left undominated,
    assert np.abs(ahead).max(axis=2).min(axis=1).max() <= 1e-6  # and every point is some policy's.
    assert front.gap <= 1e-6
