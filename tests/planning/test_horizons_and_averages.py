import numpy as np
import pytest

import saddlepoint as sd

# Action 0 stays and action 1 switches.
TWO_ROOMS = np.stack([np.eye(2), np.eye(2)[::-1]], axis=1)


def test_a_policy_under_a_horizon_depends_on_the_step():
    model = sd.MDP(TWO_ROOMS, [[1, 0], [2.5, 0]], horizon=4, start=0)
    result = sd.solve(model, per_step=True)
    assert result.values["reward"] == pytest.approx(7.5 / 4)
    assert [result.policy(0, step=step) for step in range(4)] == [1, 1, 1, 0]
    act = result.policy.episode(0)
    assert [act(0) for _ in range(4)] == [1, 1, 1, 0]
    with pytest.raises(sd.InputError, match="depends on time"):
        result.policy(0)


def test_a_step_function_may_depend_on_time():
    def step(held, action, t):
        yield 1, held and action == "keep", [1, 5, 3][t] * (held and action == "sell")

    model = sd.MDP.from_function(step, start=True, actions=["keep", "sell"], horizon=3)
    result = sd.solve(model, per_step=True)
    assert result.values["reward"] == pytest.approx(5 / 3)
    assert [result.policy(True, step=step) for step in (0, 1)] == ["keep", "sell"]
    assert sd.verify(model, result)


def test_a_periodic_chain_has_the_mean_of_its_cycle():
    model = sd.MDP(np.roll(np.eye(5), 1, axis=1)[:, None], np.arange(5.0)[:, None], average=True, start=0)
    result = sd.solve(model)
    np.testing.assert_allclose(result.state_values, 2)
    assert sd.verify(model, result)


def test_a_start_between_two_classes_divides_itself_to_meet_both_targets():
    transitions = np.zeros((3, 2, 3))
    transitions[0, [0, 1], [1, 2]] = transitions[1, :, 1] = transitions[2, :, 2] = 1
    rewards = {"left": [[0, 0], [1, 1], [0, 0]], "right": [[0, 0], [0, 0], [1, 1]]}
    result = sd.solve(
        sd.MDP(transitions, rewards, average=True, start=0), maximize="left", at_least={"right": 0.3}
    )
    np.testing.assert_allclose(result.policy.probabilities[0], [0.7, 0.3])


def test_classes_are_joined_where_moving_between_them_is_free():
    model = sd.MDP(TWO_ROOMS, {"left": [[1, 1], [0, 0]], "right": [[0, 0], [1, 1]]}, average=True, start=0)
    result = sd.solve(model, maximize="left", at_least={"right": 0.3})
    assert result.values["left"] == pytest.approx(0.7)
    assert sd.verify(model, result)


def test_an_optimum_that_no_stationary_policy_attains_is_met_by_drawing_a_table():
    model = sd.MDP(TWO_ROOMS, {"left": [[1, 0], [0, 0]], "right": [[0, 0], [1, 0]]}, average=True, start=0)
    result = sd.solve(model, at_least={"left": 0.5, "right": 0.5})
    assert result.status == "met"
    assert sd.evaluate(model, result) == pytest.approx({"left": 0.5, "right": 0.5})


def test_no_time_under_a_horizon_leaves_a_gap_that_holds():
    rng = np.random.default_rng(0)
    model = sd.MDP(rng.dirichlet(np.ones(6) / 9, (6, 3)), {"a": rng.random((6, 3))}, horizon=9, start=0)
    hurried, best = sd.solve(model, time_limit=0), sd.solve(model).values["a"]
    assert hurried.status == "undecided" and "time limit" in hurried.reason
    rounding = 1e-12  # Here the hurried policy happens to be the best, summed in another order.
    assert hurried.values["a"] - rounding <= best <= hurried.certificate.values[0, 0]
    assert best - hurried.values["a"] <= hurried.gap * best < best
