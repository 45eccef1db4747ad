import numpy as np
import pytest

import saddlepoint as sd
from tests.forms.test_trees import shop


def test_under_averages_a_detour_costs_what_it_loses_in_all():
    """From home, "away" pays 0 and then 0.5 on the way back, in place of 1 and 1."""
    moves = np.array([[[1.0, 0], [0, 1]], [[1, 0], [1, 0]]])
    model = sd.MDP(
        moves, {"pay": [[1.0, 0], [0.5, 0.5]]}, average=True, start=0, action_names=["stay", "away"]
    )
    found = sd.explain(model, sd.solve(model))
    assert found.frequencies == pytest.approx([1, 0])
    assert found.at(0)["change in pay"].to_list() == pytest.approx([0, -1.5])
    assert "comes to 1 of 2 states" in str(found)


def test_leaving_for_good_is_an_infinite_change():
    moves = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]]])
    model = sd.MDP(moves, {"pay": [[1.0, 9], [0, 0]]}, average=True, start=0)
    assert sd.explain(model, lambda state: 0).at(0)["change in pay"].to_list() == [0, -np.inf]


@pytest.mark.parametrize("options", [{"average": True}, {"discount": 0.9}, {"horizon": 5}])
def test_at_the_prices_no_action_beats_the_best_policy(options):
    model = shop(**options)
    found = sd.explain(model, sd.solve(model, minimize="cost", at_most={"lost": 0.05}, per_step=True))
    frame = found.to_frame()
    assert frame["frequency"].is_sorted(descending=True)
    table = found.at(frame["state"][0], frame["step"][0] if model.horizon else None)
    assert table["at prices"].min() == pytest.approx(0, abs=1e-6)
    assert table["at prices"].max() > 0.1
