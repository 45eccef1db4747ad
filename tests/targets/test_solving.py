import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.families import Arrays, garnet, grid


def one_state(discount=0.5, **rewards):
    actions = len(next(iter(rewards.values())))
    return sd.MDP(
        np.ones((1, actions, 1)), {name: [row] for name, row in rewards.items()}, discount=discount, start=0
    )


THIRDS = {"a": [0.5, 0, 0], "b": [0, 0.5, 0], "c": [0, 0, 0.5]}


def test_three_thirds_are_met_only_by_equal_probabilities():
    result = sd.solve(one_state(**THIRDS), at_least=dict.fromkeys("abc", 1 / 3))
    assert result.status == "met"
    assert result.margin == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(result.policy.probabilities, [[1 / 3] * 3])


def test_more_than_thirds_conflict_all_three_and_give_no_policy():
    result = sd.solve(one_state(**THIRDS), at_least=dict.fromkeys("abc", 0.34))
    assert result.status == "infeasible"
    assert set(result.conflict) == {(name, "at_least") for name in "abc"}
    assert result.relaxed["at_least"] == pytest.approx(dict.fromkeys("abc", 1 / 3))
    assert "a at least 0.34, b at least 0.34 and c at least 0.34 together" in str(result)
    with pytest.raises(sd.NoPolicyError, match="closest"):
        _ = result.policy


def test_a_target_outside_the_conflict_is_not_relaxed():
    model = one_state(0, volume=[1, 1, 0], late=[5, 0, 0])
    result = sd.solve(model, at_least={"volume": 100}, at_most={"late": 4})
    assert result.conflict == (("volume", "at_least"),)
    assert result.relaxed == {"at_least": {"volume": pytest.approx(1)}, "at_most": {"late": 4}}


@pytest.mark.parametrize(("sense", "sign"), [("maximize", 1), ("minimize", -1)])
def test_a_price_is_the_slope_in_the_users_units(sense, sign):
    model = one_state(0.9, gain=[0, sign * 6.0], cost=[0, 2.0], idle=[1, 1])
    result = sd.solve(model, **{sense: "gain"}, at_most={"cost": 0.5, "idle": 3}, per_step=True)
    assert result.values == pytest.approx({"gain": sign * 1.5, "cost": 0.5, "idle": 1})
    assert result.prices == pytest.approx({("cost", "at_most"): sign * 3, ("idle", "at_most"): 0})
    np.testing.assert_allclose(result.q_values, sign * np.array([[1.35, 1.95]]))
    assert "binds" in str(result)
    assert "2 to spare" in str(result)


def test_one_name_in_both_kinds_pins_it():
    result = sd.solve(
        one_state(0, gain=[0, 1, 0], cost=[0, 1, 4]),
        maximize="gain",
        at_least={"cost": 2},
        at_most={"cost": 2},
    )
    assert result.values == pytest.approx({"gain": 2 / 3, "cost": 2})


def test_a_target_of_zero_is_met_exactly():
    result = sd.solve(one_state(0.999, gain=[1, 2], harm=[0, 1e-3]), maximize="gain", at_most={"harm": 0})
    assert result.values == pytest.approx({"gain": 1000, "harm": 0}, abs=1e-9)


def test_a_huge_reward_elsewhere_does_not_excuse_a_miss():
    assert sd.solve(one_state(0, volume=[39.9, -1e9]), at_least={"volume": 40}).status == "infeasible"


def test_a_ratio_target_limits_the_ratio_of_expectations():
    model = one_state(0, revenue=[4, 10], cost=[1, 5])
    result = sd.solve(model, maximize="revenue", at_least={"revenue / cost": 3})
    assert result.values == pytest.approx({"revenue": 5, "cost": 5 / 3})
    # revenue = 4 + 6 (4 - ratio) / (4 ratio - 6), whose slope at 3 is -5/3.
    assert result.prices["revenue / cost", "at_least"] == pytest.approx(-5 / 3)
    refused = sd.solve(model, at_least={"revenue / cost": 5})
    assert refused.relaxed["at_least"] == pytest.approx({"revenue / cost": 4})
    assert refused.margin == pytest.approx(-0.2)
    assert sd.verify(model, result)
    assert sd.verify(model, refused)


def test_unvisited_states_get_the_best_action_at_the_prices():
    transitions = np.zeros((2, 2, 2))
    transitions[:, :, 0] = 1
    model = sd.MDP(transitions, {"gain": [[0, 1], [0, 9]], "cost": [[0, 1], [0, 1]]}, discount=0.9, start=0)
    assert sd.solve(model, maximize="gain", at_most={"cost": 5}).policy(1) == 1


def test_where_every_action_ties_the_policy_still_randomises_in_few_states():
    maze = grid(20)
    model = Arrays(maze.states, maze.actions, maze.transitions, np.tile(np.eye(4), 400), 0.99).model()
    result = sd.solve(model, maximize="r0", at_least={"r1": 10, "r2": 20, "r3": 30})
    assert result.values["r0"] == pytest.approx(40)
    assert len(result.policy.randomised) <= 3


def test_ties_under_a_horizon_are_thinned_too():
    transitions = np.random.default_rng(0).dirichlet(np.ones(30), (30, 2))
    rewards = {"gain": np.tile([0.0, 2], (30, 1)), "cost": np.tile([0.0, 1], (30, 1))}
    result = sd.solve(
        sd.MDP(transitions, rewards, horizon=20, start=0), maximize="gain", at_most={"cost": 7.3}
    )
    assert result.values["gain"] == pytest.approx(14.6)
    assert len(result.policy.randomised) <= 1


def test_a_warm_start_gives_the_same_answer_with_fewer_new_policies():
    arrays = garnet(3000, 4)
    model, goal = arrays.model(), arrays.goal()
    first = sd.solve(model, **goal)
    goal["at_least"] = {name: 0.995 * number for name, number in goal["at_least"].items()}
    cold, warm = sd.solve(model, **goal), sd.solve(model, **goal, warm_start=first)
    assert warm.values["r0"] == pytest.approx(cold.values["r0"], rel=1e-6)
    assert len(warm.found.responses) - len(first.found.responses) < len(cold.found.responses)


def test_a_warm_start_from_another_model_lends_no_stale_values():
    earlier = sd.solve(one_state(0, gain=[0, 9], cost=[0, 1]), maximize="gain", at_most={"cost": 0.5})
    result = sd.solve(
        one_state(0, gain=[0, 1], cost=[0, 1]), maximize="gain", at_most={"cost": 0.5}, warm_start=earlier
    )
    assert result.values["gain"] == pytest.approx(0.5)


@pytest.mark.parametrize("with_targets", [False, True])
def test_no_time_leaves_it_undecided_with_true_values(with_targets):
    arrays = grid(30, 4)
    model = arrays.model()
    result = sd.solve(model, **(arrays.goal() if with_targets else {"maximize": "r0"}), time_limit=0)
    assert result.status == "undecided"
    assert "time limit" in result.reason
    assert result.values == pytest.approx(sd.evaluate(model, result.closest))


def test_threads_get_the_same_answer_as_one_caller():
    arrays = garnet(500, 3)
    model, goal = arrays.model(), arrays.goal()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: sd.solve(model, **goal).values, range(4)))
    assert answers == [sd.solve(model, **goal).values] * 4


def test_a_result_can_be_sent_to_another_process():
    result = pickle.loads(pickle.dumps(sd.solve(one_state(gain=[1, 2]))))
    np.testing.assert_allclose(result.q_values, [[3, 4]])


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"maximize": "proft"}, 'Did you mean "profit"'),
        ({"at_most": {"cots": 1}}, 'Did you mean "cost"'),
        ({"maximise": "profit"}, 'Did you mean "maximize"'),
        ({}, "several objectives"),
        ({"maximize": "profit", "minimize": "cost"}, "not both"),
        ({"at_most": {"cost": float("nan")}}, "finite number"),
        ({"at_most": 3}, "must be a dict"),
        ({"at_most": {"cost / profit": 3}}, "at least 0"),
        ({"maximize": "profit", "tol": 0}, "tol must be"),
    ],
)
def test_a_bad_goal_is_named(goal, message):
    with pytest.raises(sd.InputError, match=message):
        sd.solve(one_state(profit=[-1, 2], cost=[1, 3]), **goal)


def test_targets_need_a_start():
    with pytest.raises(sd.InputError, match="A target needs a start"):
        sd.solve(sd.MDP(np.ones((1, 1, 1)), [[1.0]], discount=0.5), at_least={"reward": 1})


@pytest.mark.parametrize("discount", [0.999, 0.99999])
@pytest.mark.parametrize("targets", [{}, {"gain": 1}])
def test_a_cost_of_zero_is_proved_best_beside_a_trap_that_costs_for_ever(discount, targets):
    transitions = [[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]]
    rewards = {"risk": [[0, 0], [1, 1]], "gain": [[1, 2], [0, 0]]}
    model = sd.MDP(transitions, rewards, discount=discount, start=0)
    result = sd.solve(model, minimize="risk", at_least=targets)
    assert (result.status, result.values["risk"]) == ("met", 0)
    assert sd.verify(model, result)


def test_where_no_stationary_policy_is_best_one_with_memory_is():
    # Staying pays for ever and leaving is final, so a stationary policy averages 1 or 0.
    rewards = {"gain": [[1, 0], [0, 0]], "cost": [[1, 0], [0, 0]]}
    model = sd.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], rewards, average=True, start=0)
    result = sd.solve(model, maximize="gain", at_most={"cost": 0.5})
    assert (result.status, result.values["cost"]) == ("met", pytest.approx(0.5))


def test_a_share_short_of_one_is_not_printed_as_all():
    model = sd.MDP(np.ones((1, 2, 1)), {"gain": [[1, 0]], "cost": [[1, 0]]}, discount=0, start=0)
    assert "0 (0.01 %) or 1 (otherwise)" in str(sd.solve(model, maximize="gain", at_most={"cost": 1e-4}))
