import numpy as np
import pytest

import saddlepoint as sd


@pytest.fixture
def model():
    """One state, whose actions pay (4, 0), (3, 3) or (0, 4). At discount 1/2 the totals are twice that."""
    return sd.MDP(np.ones((1, 3, 1)), {"a": [[4, 3, 0]], "price": [[0, 3, 4]]}, discount=0.5, start=0)


def test_a_sweep_follows_the_frontier_and_runs_past_its_end(model):
    swept = sd.sweep(model, maximize="price", at_least={"a": np.array([3, 9, 7])})
    assert swept.target == ("a", "at_least") and swept.numbers == [3, 9, 7]
    assert [result.status for result in swept] == ["met", "infeasible", "met"]
    frame = swept.to_frame()
    assert frame["price"].to_list() == pytest.approx([7, None, 3])
    assert frame["price (sweep)"].to_list() == pytest.approx([-1 / 3, None, -3])
    assert all(sd.verify(model, result) for result in swept)


def test_other_targets_stay_as_they_are(model):
    swept = sd.sweep(model, maximize="price", at_least={"a": 3}, at_most={"price": range(6, 9)})
    assert [result.values["price"] for result in swept] == pytest.approx([6, 7, 7])


def test_a_saved_sweep_prints_the_same(model, tmp_path):
    swept = sd.sweep(model, at_least={"a": [3, 9]})
    sd.save(swept, tmp_path / "sweep.json")
    assert str(sd.load(tmp_path / "sweep.json")) == str(swept)
    assert "infeasible" in str(swept)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"a": 3}, "exactly one target"),
        ({"a": [3], "price": [1]}, "exactly one target"),
        ({"a": []}, "no numbers"),
        ({"a": [1, np.nan]}, "finite number"),
    ],
)
def test_a_sweep_needs_one_list_of_numbers(model, targets, message):
    with pytest.raises(sd.InputError, match=message):
        sd.sweep(model, at_least=targets)
