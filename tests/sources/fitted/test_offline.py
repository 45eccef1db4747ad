import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import saddlepoint as sd


def offers(rows=6_000, takes=lambda size, coin: coin, unit=1.0, decoys=0):
    """Offers of uniform size arrive; taking one earns its size and uses 1. Episodes last 1 / 0.2 steps.

    With use at most 1.5, the best rule takes the top 30 %, and earns 5 * (1 - 0.7 ** 2) / 2 = 1.275.
    """
    rng = np.random.default_rng(0)
    size, ends = rng.random(rows), rng.random(rows) < 0.2
    take = takes(size, rng.random(rows) < 0.5)
    state = {**{f"decoy {each}": rng.random(rows) for each in range(decoys)}, "size": unit * size}
    steps = {
        "action": np.where(take, "take", "pass"),
        "terminated": ends,
        "income": size * take,
        "use": 1.0 * take,
    }
    frame = pl.DataFrame({"episode": np.cumsum(ends) - ends, **state, **steps})
    return sd.Log(frame, state=list(state))


def learned(log):
    return sd.learn(log, maximize="income", at_most={"use": 1.5}, discount=1, seed=0)


def share_taken(result, state):
    rng = np.random.default_rng(0)
    return np.mean([result.closest.episode(rng)(state) == "take" for _ in range(200)])


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_log_of_measurements_gives_the_best_rule_in_any_units_but_no_verdict(unit):
    result = learned(offers(unit=unit))
    assert result.status == "undecided"
    assert "no certificate" in result.reason
    assert result.intervals is None
    assert result.values == pytest.approx({"income": 1.275, "use": 1.5}, rel=0.06)
    assert result.behaviour == pytest.approx({"income": 1.25, "use": 2.5}, rel=0.06)
    assert (share_taken(result, {"size": 0.5 * unit}), share_taken(result, {"size": 0.9 * unit})) == (0, 1)


def test_an_action_is_not_taken_where_the_log_never_shows_it():
    result = sd.learn(
        offers(takes=lambda size, coin: coin & (size > 0.5)), maximize="use", discount=1, seed=0
    )
    assert (share_taken(result, [0.3]), share_taken(result, [0.7])) == (0, 1)


def test_the_one_measurement_that_matters_is_found_among_many():
    result = learned(offers(rows=3_000, decoys=7))
    assert (share_taken(result, [0.5] * 7 + [0.4]), share_taken(result, [0.5] * 7 + [0.95])) == (0, 1)


def test_a_users_regressor_gives_a_rule_that_survives_saving(tmp_path):
    """At discount 1/2 an episode is worth 1 / 0.6 steps, so use at most 0.5 again means the top 30 %."""
    regressor = DecisionTreeRegressor(max_depth=3, min_samples_leaf=100)
    goal = {"maximize": "income", "at_most": {"use": 0.5}}
    sd.save(sd.learn(offers(), **goal, discount=0.5, seed=0, regressor=regressor), tmp_path / "rule.json")
    result = sd.load(tmp_path / "rule.json")
    assert result.values["income"] == pytest.approx(0.255 / 0.6, rel=0.06)
    assert (share_taken(result, [0.4]), share_taken(result, [0.95])) == (0, 1)
