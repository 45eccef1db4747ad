import numpy as np
import pytest

import saddlepoint as sd


def model_of(moves, start="a", **options):
    """From {state: {action: (next state or probabilities by next state, rewards)}}."""

    def step(state, action):
        successors, rewards = moves[state][action]
        chances = successors if isinstance(successors, dict) else {successors: 1}
        return [(chance, successor, rewards) for successor, chance in chances.items()]

    return sd.MDP.from_function(
        step, start=start, actions=lambda state: moves[state], terminal=["end"], discount=1, **options
    )


@pytest.mark.parametrize("ending", [0.1, 1e-9])
def test_a_geometric_episode_has_its_closed_form(ending):
    model = model_of(
        {
            "a": {
                "go": ({"a": 1 - ending, "end": ending}, -10),
                "worse": ({"a": 1 - ending, "end": ending}, -10.001),
            }
        }
    )
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(-10 / ending)
    assert result.policy("a") == "go"


def test_a_free_loop_is_no_way_to_avoid_a_cost():
    model = model_of(
        {"a": {"circle": ("b", 0), "quit": ("end", -2)}, "b": {"circle": ("a", 0), "quit": ("end", -1)}}
    )
    result = sd.solve(model)
    assert result.values["reward"] == -1
    assert (result.policy("a"), result.policy("b")) == ("circle", "quit")
    assert sd.verify(model, result)


def test_a_trap_is_avoided_and_has_no_value():
    model = model_of(
        {"a": {"risk": ({"trap": 0.1, "end": 0.9}, 5), "safe": ("end", 1)}, "trap": {"stay": ("trap", 0)}}
    )
    result = sd.solve(model)
    assert result.values["reward"] == 1
    assert np.isnan(result.state_values[model.states.index("trap")])
    assert sd.verify(model, result)


def test_a_start_that_cannot_be_sure_to_end_names_the_loop():
    model = model_of({"a": {"risk": ({"trap": 0.1, "end": 0.9}, 5)}, "trap": {"stay": ("trap", -1)}})
    with pytest.raises(sd.InputError, match=r'undefined.*loop through state "trap", action "stay"'):
        sd.solve(model)


FARM = {"a": {"quit": ("end", {"profit": 0, "cost": 0}), "farm": ("a", {"profit": 3, "cost": 1})}}


def test_a_paying_loop_is_unbounded_until_a_target_limits_it():
    model = model_of(FARM)
    with pytest.raises(sd.InputError, match=r'unbounded.*state "a", action "farm"'):
        sd.solve(model, maximize="profit")
    with pytest.raises(sd.InputError, match="unbounded under these targets"):
        sd.solve(model, maximize="profit", at_least={"cost": 4})
    result = sd.solve(model, maximize="profit", at_most={"cost": 4})
    assert result.values == pytest.approx({"profit": 12, "cost": 4})
    assert result.prices["cost", "at_most"] == pytest.approx(3)
    assert sd.verify(model, result)


def test_targets_that_a_loop_can_exceed_at_will_are_met():
    assert sd.solve(model_of(FARM), at_least={"profit": 100}).values["profit"] >= 100


@pytest.mark.parametrize("toll", [0, 1])
def test_a_loop_off_the_best_path_is_entered(toll):
    moves = {
        "a": {"quit": ("end", {"profit": 0}), "enter": ("b", {"profit": -toll})},
        "b": {"quit": ("end", {}), "farm": ("b", {"profit": 3, "cost": 1})},
    }
    model = model_of(moves)
    result = sd.solve(model, maximize="profit", at_most={"cost": 4})
    assert result.status == "met"
    assert result.values["profit"] == pytest.approx(12, rel=1e-6)
    assert sd.verify(model, result)


def test_a_paying_loop_that_the_start_never_reaches_matters_only_when_every_state_is_asked_for():
    transitions = np.zeros((3, 2, 3))
    transitions[:, :, 2] = 1
    transitions[1, 1] = 0, 1, 0
    model = sd.MDP(transitions, np.ones((3, 2)), discount=1, start=0, terminal=[2])
    assert sd.solve(model, maximize="reward").values["reward"] == 1
    with pytest.raises(sd.InputError, match="unbounded"):
        sd.solve(model)


def test_a_long_fair_walk_takes_the_square_of_its_length():
    def step(place, action):
        return [(0.5, place - 1, 1.0), (0.5, place + 1, 1.0)]

    model = sd.MDP.from_function(step, start=0, actions=["step"], terminal=[-2000, 2000], discount=1)
    assert sd.solve(model).values["reward"] == pytest.approx(2000**2)


def test_arriving_in_a_terminal_state_is_an_objective():
    def step(state, action):
        return [(0.1, "fail", 5.0), (0.9, "end", 5.0)] if action == "rush" else [(1, "end", 1.0)]

    model = sd.MDP.from_function(
        step, start="a", actions=["rush", "crawl"], terminal=["end", "fail"], discount=1
    )
    result = sd.solve(model, maximize="reward", at_most={"fail": 0.01})
    assert result.values == pytest.approx({"reward": 1.4, "fail": 0.01})
    assert sd.verify(model, result)


def test_evaluating_a_policy_that_stays_in_a_paying_loop_names_it():
    with pytest.raises(sd.InputError, match=r'undefined.*action "farm"'):
        sd.evaluate(model_of(FARM), {"a": "farm"})


@pytest.mark.parametrize("steps", [1e3, 1e9])
def test_a_loop_is_taken_as_often_as_a_large_target_asks(steps):
    moves, paid = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]]]), np.array([[1.0, 0], [0, 0]])
    model = sd.MDP(moves, {"pay": paid, "cost": paid}, discount=1, start=0, terminal=[1])
    assert sd.solve(model, minimize="cost", at_least={"pay": steps}).values["cost"] == pytest.approx(steps)
    assert sd.solve(model, maximize="pay", at_most={"cost": steps}).values["pay"] == pytest.approx(steps)


def test_a_paying_loop_that_a_target_keeps_out_of_reach_is_not_called_unbounded():
    def step(state, action):
        if action == "stop":
            yield 1, "end", {"gain": 3 * (state == "gate"), "cost": 0}
        else:
            yield 1, "mine", {"gain": state == "mine", "cost": state == "gate"}

    model = sd.MDP.from_function(step, actions=["dig", "stop"], start="gate", terminal=["end"], discount=1)
    result = sd.solve(model, maximize="gain", at_most={"cost": 0})
    assert result.status == "undecided"
    assert (result.values["gain"], result.values["cost"]) == (3, 0)
    assert sd.evaluate(model, result.closest)["gain"] == 3
    plain = sd.solve(model, maximize="gain", at_most={"cost": 0}, form="deterministic")
    assert (plain.status, plain.values["gain"]) == ("undecided", 3)
    for form in (None, "deterministic"):
        front = sd.frontier(model, ["gain", "cost"], minimize="cost", at_most={"cost": 0}, form=form)
        assert (front.status, front.points.tolist()) == ("undecided", [[3, 0]])
    with pytest.raises(sd.InputError, match="no frontier"):
        sd.frontier(model, ["gain", "cost"], minimize="cost", at_most={"cost": 1e-6})
    with pytest.raises(sd.InputError, match="unbounded under these targets"):
        sd.solve(model, maximize="gain", at_most={"cost": 1e-6})
