import numpy as np
import pytest

import saddlepoint as sd

SIZE = 9
WHERE = {"terminal": ["goal"], "state_names": [*map("s{}".format, range(SIZE - 1)), "goal"], "start": "s0"}


def arrays(seed):
    """Every policy ends in the one terminal state, so the chance of that is 1."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(SIZE), (SIZE, 2))
    cost, wear = (np.arange(SIZE) < SIZE - 1)[:, None] * (1 + rng.random((2, SIZE, 2)))
    return moves, {"cost": cost, "wear": wear}


def assert_certain(*chances):
    found = np.hstack([np.ravel(each) for each in chances])
    assert found.max() <= 1 and found.min() >= 1 - 1e-12


@pytest.mark.parametrize("name", ["goal", "P(reach goal)", "P(cost > 0.5)"])
def test_rounding_takes_no_chance_past_one(name):
    for seed in range(6):
        model = sd.MDP(*arrays(seed), discount=1, **WHERE)
        result = sd.solve(model, minimize="cost", at_least={name: 0.5})
        assert_certain(result.values[name], result.intervals[name], sd.evaluate(model, result)[name])
        assert sd.verify(model, result)
        refused = sd.solve(model, at_least={name: 1.5})
        assert_certain(refused.values[name], refused.relaxed["at_least"][name])
        assert sd.verify(model, refused)
        curve = sd.frontier(model, [name, "cost"], minimize="cost")
        assert_certain(curve.points[:, 0], curve.ranges[name])


def test_no_state_has_a_chance_past_one():
    for seed in range(6):
        result = sd.solve(sd.MDP(*arrays(seed), discount=1, **WHERE), maximize="goal")
        assert_certain(result.state_values, result.q_values)


def test_no_case_of_an_uncertain_model_has_a_chance_past_one():
    for seed in range(3):
        moves, rewards = arrays(seed)
        model = sd.MDP.from_intervals(0.9 * moves, np.minimum(1.1 * moves, 1), rewards, discount=1, **WHERE)
        result = sd.solve(model, at_least={"goal": 0.5})
        assert_certain(result.intervals["goal"], sd.evaluate(model, result).intervals["goal"])


def test_an_objective_that_shares_a_states_name_is_no_chance():
    moves, rewards = arrays(0)
    model = sd.MDP(moves, {"goal": rewards["cost"]}, discount=1, **WHERE)
    assert sd.solve(model, maximize="goal").values["goal"] > 2


def test_a_loose_limit_on_a_chance_is_not_relaxed():
    model = sd.MDP(*arrays(0), discount=1, **WHERE)
    assert sd.solve(model, at_most={"goal": 5, "cost": 0.1}).relaxed["at_most"]["goal"] == 5


def test_a_sampled_interval_of_a_chance_ends_at_one():
    model = sd.MDP(*arrays(0), discount=1, **WHERE)
    result = sd.learn(model, at_least={"goal": 0.5}, steps=3000, seed=0)
    assert result.intervals["goal"][1] == 1


def test_a_chance_is_learned_on_a_discounted_model_that_ends():
    model = sd.MDP(*arrays(0), discount=0.5, **WHERE)
    result = sd.learn(model, at_least={"P(reach goal)": 0.5}, steps=3000, seed=0)
    assert result.status == "met"
    assert_certain(sd.evaluate(model, result)["P(reach goal)"])
