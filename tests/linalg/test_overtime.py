import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.linalg import overtime

SIZE = 600


def stiff_and_widely_linked(**criterion):
    """Ten clusters, between which a step moves once in 1e9. So does one to the last state."""
    rng, moves = np.random.default_rng(0), np.zeros((SIZE, 2, SIZE))
    for state, action in np.ndindex(SIZE, 2):
        moves[state, action, state // 60 * 60 + rng.integers(59, size=4)] = 1
        moves[state, action, [rng.integers(SIZE), -1]] += 1e-9
    paid = {"steps": np.ones((SIZE, 2)), "wear": rng.random((SIZE, 2))}
    for each in paid.values():
        each[-1] *= "terminal" not in criterion
    return sd.MDP(moves / moves.sum(axis=2, keepdims=True), paid, start=0, **criterion)


@pytest.mark.parametrize("targets", [{}, {"at_least": {"steps": 0.5}}])
@pytest.mark.parametrize(
    "criterion", [{"discount": 1, "terminal": [SIZE - 1]}, {"discount": 1 - 1e-9}, {"average": True}]
)
def test_a_policy_too_dear_to_evaluate_after_the_time_limit_has_no_values(criterion, targets, monkeypatch):
    monkeypatch.setattr(overtime, "_PER_SECOND", 1e3)  # So a small model stands for a large one.
    monkeypatch.setattr(overtime, "_PASSES", 5)
    result = sd.solve(stiff_and_widely_linked(**criterion), minimize="wear", time_limit=1e-3, **targets)
    assert result.status == "undecided" and "time limit" in result.reason
    assert np.isnan(result.values["steps"]) and result.closest is not None


def test_a_policy_that_is_cheap_to_evaluate_has_its_values_after_the_time_limit():
    result = sd.solve(stiff_and_widely_linked(discount=1 - 2.0**-30), minimize="wear", time_limit=1e-9)
    assert result.values["steps"] == pytest.approx(2.0**30)
