import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.awkward_logs import short_limit
from benchmarks.logged import simulate

RANGES = {"gain": (0, 3), "wear": (0, 1)}


def orchard(**criterion):
    """Picking pays 1 at once. Waiting a step lets the next pick pay 3, so it pays until the last step."""
    moves = [[[1, 0], [0, 1]], [[1, 0], [0, 1]]]
    return sd.MDP(moves, {"gain": [[1, 0], [3, 0]], "wear": [[0, 1], [0, 1]]}, start=0, **criterion)


@pytest.fixture(scope="module")
def log():
    return sd.Log(simulate(orchard(discount=0.9), np.full((2, 2), 0.5), 4000, 12, seed=0), actions=[0, 1])


@pytest.mark.parametrize("discount", [1, 0.9])
def test_a_limit_holds_in_the_policy_its_values_and_the_gap(log, discount):
    model, terms = orchard(discount=discount, horizon=3), {"discount": discount, "episode_limit": 3}
    result = sd.learn(log, maximize="gain", ranges=RANGES, **terms)
    best = sd.solve(model, maximize="gain").values["gain"]
    assert result.horizon == result.policy.horizon == 3
    assert sd.evaluate(model, result)["gain"] == pytest.approx(best) == result.values["gain"]
    assert 0 < result.gap < 0.1
    assert result.behaviour == pytest.approx(sd.evaluate(model, np.full((2, 2), 0.5)), rel=0.03)
    low, high = sd.evaluate(log, result, ranges=RANGES, **terms).intervals["gain"]
    assert 0.95 * best < low <= best <= high < 1.05 * best
    assert sd.learn(log, at_least={"gain": 1.1 * best}, ranges=RANGES, **terms).status == "infeasible"
    with pytest.raises(sd.InputError, match="Add episode_limit=3"):
        sd.evaluate(log, result, discount=0.9)


def test_a_policy_ignores_the_step_where_that_loses_nothing():
    case = short_limit(0)
    result = sd.learn(case.log, **case.goal, **case.stated)
    assert result.policy.horizon is None
    assert result.values["cost"] == pytest.approx((1 - 0.95**5) / 0.05, rel=0.02)


def test_a_frontier_keeps_to_the_limit(log):
    front = sd.frontier(log, minimize="wear", discount=1, episode_limit=3, ranges=RANGES)
    assert front.horizon == 3
    assert front.points == pytest.approx(np.array([[3, 0], [4, 1]]))


@pytest.mark.parametrize("limit", [25, 10**6])
def test_a_long_limit_under_a_discount_is_kept(log, limit):
    terms = {"discount": 0.9, "episode_limit": limit, "start": 0, "ranges": RANGES}
    values, total = sd.evaluate(log, [0, 0], **terms), 10 * (1 - 0.9**limit)
    assert values["gain"] == pytest.approx(total)
    assert 0.93 * total < values.intervals["gain"][0] <= total <= values.intervals["gain"][1] < 1.07 * total
