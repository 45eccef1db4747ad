import numpy as np
import pytest

import saddlepoint as sd


def grid(**options):
    """Russell and Norvig's 4 by 3 world."""
    moves = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}

    def step(cell, action):
        x, y = moves[action]
        for chance, (right, up) in ((0.8, (x, y)), (0.1, (y, x)), (0.1, (-y, -x))):
            to = cell[0] + right, cell[1] + up
            yield chance, to if 1 <= to[0] <= 4 and 1 <= to[1] <= 3 and to != (2, 2) else cell, -0.04

    exits = {(4, 3): 1, (4, 2): -1}
    return sd.MDP.from_function(
        step, actions=list(moves), terminal=list(exits), final_rewards={"reward": exits}, **options
    )


def machine(timed=False, start=None, **options):
    """Running pays 1 and wears the machine with chance 1/2. A good one sells for 8 in the end."""

    def step(state, action):
        if action == "idle":
            yield 1.0, state, {"output": 0}
        else:
            yield 0.5, state, {"output": 1}
            yield 0.5, "worn" if state == "good" else "scrap", {"output": 1}

    return sd.MDP.from_function(
        (lambda state, action, t: step(state, action)) if timed else step,
        start=start or "good",
        actions=["idle", "run"],
        terminal=["scrap"],
        final_rewards={"resale": {"good": 8, "worn": 2, "scrap": 1}.get},
        **{"horizon": 2, "discount": 0.5} | options,
    )


def test_the_textbook_grid_is_worth_its_published_value():
    result = sd.solve(model := grid(start=(1, 1), discount=1))
    assert result.values["reward"] == pytest.approx(0.7053, abs=5e-5)
    assert result.state_values[model.states.index((4, 2))] == -1


@pytest.mark.parametrize("options", [{"discount": 1}, {"discount": 0.9}, {"horizon": 6, "discount": 0.9}])
def test_a_start_in_a_terminal_state_is_paid_its_final_reward(options):
    inside = sd.solve(grid(start=(1, 1), **options)).values["reward"]
    model = grid(start={(1, 1): 0.75, (4, 2): 0.25}, **options)
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(0.75 * inside - 0.25)
    assert sd.evaluate(model, result)["reward"] == pytest.approx(0.75 * inside - 0.25)


def test_a_start_in_a_terminal_state_counts_for_that_state_as_an_objective():
    transitions = np.array([[[0, 1.0, 0]]] * 3)
    options = {"state_names": ["on", "done", "fail"], "terminal": ["done", "fail"], "discount": 1}
    model = sd.MDP(transitions, np.ones((3, 1)), start={"on": 0.75, "fail": 0.25}, **options)
    result = sd.solve(model, at_most={"fail": 0.01})
    assert (result.status, result.values["fail"]) == ("infeasible", pytest.approx(0.25))
    assert sd.learn(model, at_most={"fail": 0.01}, steps=20_000, seed=0).status == "infeasible"


@pytest.mark.parametrize("timed", [False, True])
def test_every_verb_pays_at_the_horizon(timed):
    model = machine(timed)
    # Running, and again if worn, gives output 1.25 and resale 4.75 / 4; idling gives 0 and 8 / 4.
    result = sd.solve(model, maximize="resale", at_least={"output": 0.5})
    assert result.values == pytest.approx({"output": 0.5, "resale": 1.675})
    assert sd.evaluate(model, result) == pytest.approx(result.values)
    ends = sd.frontier(model, ["output", "resale"]).points[[0, -1]]
    assert ends == pytest.approx(np.array([[0, 2], [1.5, (8 / 4 + 2 / 2 + 1 / 4) / 4]]))
    assert sd.spread(model, result, seed=0).outcomes["resale"].mean() == pytest.approx(1.675, abs=0.03)


@pytest.mark.parametrize("start, best", [("good", 2), ({"good": 0.5, "scrap": 0.5}, 1.5)])
def test_learning_on_a_model_sees_its_final_rewards(start, best):
    model = machine(start=start)
    result = sd.learn(model, maximize="resale", steps=20_000, seed=0)
    assert result.intervals["resale"][0] <= best <= result.intervals["resale"][1]
    assert sd.evaluate(model, result)["resale"] == pytest.approx(best)


def test_an_environment_pays_on_its_last_step():
    environment = sd.to_gymnasium(machine(discount=1))
    environment.reset(seed=0)
    assert [environment.step(0)[1].tolist() for _ in range(2)] == [[0, 0], [0, 8]]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"discount": 0.9, "final_rewards": {"reward": [1, 2]}}, "give a horizon"),
        ({"average": True, "terminal": [1], "final_rewards": {"reward": [1, 2]}}, "long-run average"),
        ({"horizon": 2, "final_rewards": {"reward": [1, 2, 3]}}, "has shape"),
        ({"horizon": 2, "final_rewards": {"reward": [1, np.nan]}}, "state 1 is nan"),
        ({"horizon": 2, "final_rewards": {1: 5}}, "dict by objective"),
        ({"discount": 1, "terminal": [1], "final_rewards": {"reward": {0: 5}}}, "never paid"),
    ],
)
def test_final_rewards_that_cannot_be_paid_are_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.MDP(np.full((2, 1, 2), 0.5), np.ones((2, 1)), **options)


def test_a_sweep_counts_final_rewards():
    swept = sd.sweep(machine(), maximize="resale", at_least={"output": [0.25, 0.5]})
    assert [each.values["resale"] for each in swept.results] == pytest.approx([1.8375, 1.675])
