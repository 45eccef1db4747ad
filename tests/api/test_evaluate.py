import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest

import saddlepoint as sd

# "start" pays (1, 0) and leads to "later", where an action pays 1 to its objective, worth 1 in all.
MODEL = sd.example("head-start")
MIXED = {
    "state": ["later", "start", "later"],
    "action": ["second", "begin", "first"],
    "probability": [0.75, 1, 0.25],
}


@pytest.mark.parametrize(
    "policy",
    [
        [[1, 0, 0], [0, 0.25, 0.75]],
        {"start": "begin", "later": {"first": 0.25, "second": 0.75}},
        pl.DataFrame(MIXED),
        pd.DataFrame(MIXED),
    ],
    ids=["array", "dict", "polars", "pandas"],
)
def test_every_form_of_a_mixed_policy_earns_the_same(policy):
    assert sd.evaluate(MODEL, policy) == pytest.approx({"first": 1.25, "second": 0.75})
    assert sd.evaluate(MODEL, policy, per_step=True) == pytest.approx({"first": 0.625, "second": 0.375})


@pytest.mark.parametrize("policy", [np.array([0, 2]), ["begin", "second"], np.array(["begin", "second"])])
def test_an_action_for_each_state_is_a_policy(policy):
    assert sd.evaluate(MODEL, policy) == pytest.approx({"first": 1, "second": 1})


def test_files_and_results_are_policies(tmp_path):
    result = sd.solve(MODEL, maximize="first", at_least={"second": 0.75})
    sd.save(result, tmp_path / "a.json")
    (tmp_path / "a.csv").write_text(
        "State;Action;Probability\nstart;begin;1\nlater;first;25%\nlater;second;0,75\n"
    )
    for policy in (result, result.policy, tmp_path / "a.json", str(tmp_path / "a.csv")):
        assert sd.evaluate(MODEL, policy) == pytest.approx({"first": 1.25, "second": 0.75})


def test_a_policy_may_depend_on_the_step():
    model = sd.example("three-targets", horizon=3)
    assert sd.evaluate(model, np.eye(3)[[0, 0, 2], None]) == pytest.approx(
        {"first": 1, "second": 0, "third": 0.5}
    )
    with pytest.raises(sd.InputError, match="horizon of 2 steps, but the model has a horizon of 3"):
        sd.evaluate(model, np.eye(3)[:2, None])


def test_values_agree_with_a_dense_linear_solve():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(9), (9, 4)), rng.normal(size=(9, 4))
    policy, start = rng.dirichlet(np.ones(4), 9), rng.dirichlet(np.ones(9))
    chain = np.einsum("sa,sat->st", policy, transitions)
    expected = start @ np.linalg.solve(np.eye(9) - 0.95 * chain, (policy * rewards).sum(axis=1))
    model = sd.MDP(transitions, rewards, discount=0.95, start=start)
    shuffled = {str(state): dict(enumerate(policy[state])) for state in rng.permutation(9)}
    assert sd.evaluate(model, policy)["reward"] == pytest.approx(expected, rel=1e-9)
    assert sd.evaluate(model, shuffled)["reward"] == pytest.approx(expected, rel=1e-9)


def test_a_state_that_is_never_reached_needs_no_action():
    assert sd.evaluate(sd.example("head-start", start="later"), {"later": "first"})["first"] == pytest.approx(
        2
    )


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"start": "begin"}, 'comes to state "later", but has no action'),
        ({"start": "first", "later": "first"}, 'action "first" in state "start", where it is not available'),
        ({"start": "begin", "latr": "first"}, 'Did you mean "later"'),
        ({"start": "begin", "later": "frist"}, 'Did you mean "first"'),
        ({"start": "begin", "later": {"first": 0.5}}, 'state "later" sum to 0.5'),
        (pl.DataFrame(MIXED).drop("probability"), 'the frame, rows 0, 2: .* state "later" sum to 2'),
        (
            pl.DataFrame(MIXED).with_columns(step=pl.Series([0, 0, 1])),
            'state "later" at step 0 sum to 0.75',
        ),
        (np.ones((2, 2)) / 2, r"shape \(2, 2\)"),
        ([0, 1, 1], "3 actions, not one for each of 2 states"),
        ([0, 7], "outside 0 to 2"),
        (len, "names action 5 in state"),
        (None, "shape"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(policy, message):
    with pytest.raises(sd.InputError, match=message):
        sd.evaluate(MODEL, policy)


def test_a_simulator_takes_arrays_and_functions_too():
    def make():
        return gymnasium.make("FrozenLake-v1", is_slippery=False)

    # Down, down, right, down, right, right: the goal is reached on the sixth step.
    actions = np.array([1, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 2, 2, 0])
    for policy in (actions, np.eye(4)[actions], dict(enumerate(actions)), actions.__getitem__):
        values = sd.evaluate(make, policy, discount=0.9, steps=1000, seed=0)
        assert values["reward"] == pytest.approx(0.9**5)
        assert values.intervals["reward"][0] <= 0.9**5 + 1e-9 <= values.intervals["reward"][1] + 2e-9
