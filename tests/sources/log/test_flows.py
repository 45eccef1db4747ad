import math

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

import saddlepoint as sd
from benchmarks.logged import random_model, simulate
from benchmarks.suites.log_propensities import well_covered
from saddlepoint.sources.log.choices import SupportedActions
from saddlepoint.sources.log.flows import Staking, _two_points, flow_bound
from saddlepoint.sources.log.queues import Queues
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.wealth import Bets, least_wealth

# From the first state, one step in 200 falls into a state that pays nothing for ever.
TRAP = sd.MDP([[[0.995, 0.005]], [[0, 1]]], {"a": [[1], [0]]}, discount=0.9, start=0)
# Episodes end, so the policy forgoes rewards that lie far from 0.
ENDING = sd.MDP(
    [[[0.5, 0.3, 0.2]], [[0.6, 0.35, 0.05]], [[0, 0, 1]]],
    {"a": [[-1e6], [-1e6 - 1], [0]]},
    discount=0.8,
    start=[0.5, 0.5, 0],
    terminal=[2],
)
RING = sd.MDP(np.roll(np.eye(30), 1, axis=1)[:, None], {"a": np.eye(30)[:, -1:]}, discount=0.99, start=0)


def bounds(model, frame, stake, risk, seed, cap=math.inf, values=None, **terms):
    """Both ends for the model's only policy, from these `values`, or else guesses that are far off."""
    rng, (low, high) = np.random.default_rng(seed), np.percentile(model.pairs.rewards, [0, 100])
    terms = {"discount": model.discount, "ranges": {"a": (low, high)}} | terms
    setting = Setting.of(sd.Log(frame, objectives=["a"]), terms)
    states = np.flatnonzero(setting.log.visits)
    stacks = Queues(setting, setting.log.sample).stacks(SupportedActions.steady(states, 0 * states), rng)
    size, ends = len(setting.log.states) + 1, setting.ranges.ends[:, 0]
    guess = (high - low) / (1 - model.discount) * rng.uniform(0.3, 0.6, size) if values is None else values
    staking = Staking(guess.min() / 50, guess, np.full(size, stake), cap)
    found = [flow_bound(stacks, setting, staking, (side, 0), ends, rng)(math.log(risk)) for side in (0, 1)]
    return found[0], -found[1]


def truth(model):
    return sd.solve(model, maximize="a").values["a"]


@pytest.mark.parametrize(
    ("model", "episodes", "length", "dropped"),
    [
        (TRAP, 20, 10, []),
        (TRAP, 200, 3, ["next_state"]),
        (ENDING, 150, 4, ["next_state"]),
        (RING, 6, 200, []),
    ],
)
def test_each_end_misses_no_more_often_than_its_risk(model, episodes, length, dropped):
    true, always, seeds = truth(model), np.ones((len(model.states), 1)), range(60)
    frames = (simulate(model, always, episodes, length, seed).drop(dropped) for seed in seeds)
    low, high = np.array([bounds(model, frame, 0.5, 0.2, seed) for seed, frame in enumerate(frames)]).T
    assert np.mean(low > true) <= 0.2 and np.mean(high < true) <= 0.2
    assert np.mean(high - low) < np.ptp(model.pairs.rewards) / (1 - model.discount)


@pytest.mark.parametrize("model", [TRAP, ENDING])
def test_many_rows_close_in_on_the_total(model):
    frame = simulate(model, np.ones((len(model.states), 1)), 3000, 20, 0).drop("next_state")
    true, ends = truth(model), np.percentile(model.pairs.rewards, [0, 100])
    goal = {"at_least": {"a": true - 0.05 * abs(true)}, "at_most": {"a": true + 0.05 * abs(true)}}
    result = sd.learn(sd.Log(frame), discount=model.discount, ranges={"a": tuple(ends)}, **goal)
    assert result.status == "met" and result.intervals["a"][0] < true < result.intervals["a"][1]


def test_a_trap_that_the_log_never_met_is_allowed_for():
    frame = simulate(TRAP, np.ones((2, 1)), 20, 10, 1).filter(pl.col("a").min().over("episode") == 1)
    assert 5 < bounds(TRAP, frame, 0.98, 0.05, 0, start=0)[0] < truth(TRAP)


def test_steps_past_the_limit_are_not_counted():
    steady = sd.MDP([[[1]]], {"a": [[1]]}, discount=0.5, start=0)
    frame = simulate(steady, np.ones((1, 1)), 20_000, 6, 0)
    setting = {"episode_limit": 6, "ranges": {"a": (0, 1)}, "discount": 0.5, "at_least": {"a": 1.98}}
    assert sd.learn(sd.Log(frame), **setting).intervals["a"][0] <= 2 - 0.5**5 + 1e-12


def test_a_low_cap_bounds_the_total_of_the_capped_rewards():
    coin = sd.MDP(np.full((2, 1, 2), 0.5), {"a": [[1], [0]]}, discount=0.9, start=0)
    frame = simulate(coin, np.ones((2, 1)), 1000, 20, 0)
    low = bounds(coin, frame, 0.5, 0.05, 0, 0.8, 0.8 * np.array([5.5, 4.5, 5.5]), start=0)[0]
    assert 0.7 * 5.5 < low < 0.8 * 5.5


@pytest.mark.parametrize(("chance", "limit"), [(0.8, 100), (0.8, 60), (0.03, 60)])
@pytest.mark.parametrize("top", [None, 1e4])
def test_a_late_limit_costs_little_where_rewards_have_no_near_top(chance, limit, top):
    rng, size = np.random.default_rng(0), 20_000
    frame = pl.DataFrame(
        {"state": rng.integers(3, size=size), "action": 0, "a": 1.0 * (rng.random(size) < chance)}
    )
    terms = {"discount": 0.9, "start": 0, "ranges": {"a": (0, top)}, "at_least": {"a": 7 * chance}}
    endless, limited = (
        sd.learn(sd.Log(frame), episode_limit=each, **terms).intervals["a"][0] for each in (None, limit)
    )
    # Twice the largest reward, at each step past the limit.
    assert 0.998 * endless - 20 * 0.9**limit < limited < 10 * chance * (1 - 0.9**limit)


@pytest.mark.parametrize("seed", range(5))
def test_the_least_wealth_is_that_of_a_direct_search(seed):
    rng = np.random.default_rng(seed)
    node, following = (
        np.append(rng.integers(4, size=30), [4] * 4),
        np.append(rng.integers(4, size=30), range(4)),
    )
    inner = node < 4
    bets = Bets(
        node, following, rng.uniform(1, 9, 34), np.full(34, 0.6), rng.random(34) * inner, 1 - 0.2 * inner
    )

    def searched(total):
        def won(logs):
            values = np.append(np.exp(logs), total)
            back = (bets.reward + bets.discount * values[following]) / values[node]
            return bets.count @ np.log(0.4 + 0.6 * back)

        return minimize(won, np.zeros(4), bounds=[np.log([1e-3, 5])] * 4).fun

    wealth = least_wealth(bets, np.full(5, 2.0), 1e-3, 5)
    assert wealth.won == pytest.approx(searched(wealth.near), abs=0.05)
    for total in (0.1, 1, 1.9, 2.1, 5):
        assert wealth.won - wealth.flow * math.log(total / wealth.near) <= searched(total) + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_two_points_win_no_more_than_the_rewards_that_they_stand_for(seed):
    paid = np.random.default_rng(seed).lognormal(0, seed, 50)
    count, points = _two_points(*np.array([[50.0], [paid.sum()], [paid @ paid], [paid.min()]]))
    assert count @ points == pytest.approx(paid.sum()) and count @ points**2 == pytest.approx(paid @ paid)
    for kept in (1e-6, 1, 100):
        assert count @ np.log(kept + points) <= np.log(kept + paid).sum() + 1e-9


def test_ten_thousand_rows_that_cover_a_model_well_show_a_tenth_to_spare():
    results = {seed: well_covered(seed, 10_000) for seed in range(200, 210)}
    assert sum(result.status == "met" for result in results.values()) >= 8
    for seed, result in results.items():
        true = sd.evaluate(random_model(seed), result)
        assert all(low <= true[name] <= high for name, (low, high) in result.intervals.items())
