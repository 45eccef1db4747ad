import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import saddlepoint as sd


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(4), (4, 3)) * (rng.random((4, 3, 4)) < 0.6) + np.eye(4)[:, None] / 10
    return transitions / transitions.sum(axis=2, keepdims=True), rng.normal(size=(4, 3))


@given(st.integers(0, 1000), st.permutations(range(12)))
def test_every_constructor_and_row_order_gives_the_same_model(seed, order):
    transitions, rewards = arrays(seed)
    rewards[2] = 0
    options = {"discount": 0.9, "start": {0: 0.25, 1: 0.25, 2: 0.25, 3: 0.25}, "terminal": [2]}

    def step(state, action):
        return [(chance, to, rewards[state, action]) for to, chance in enumerate(transitions[state, action])]

    rows = sparse.csr_array(transitions.reshape(12, 4)[order])
    others = [
        sd.MDP(transitions, np.repeat(rewards[:, :, None], 4, axis=2), **options),
        sd.MDP(transitions.swapaxes(0, 1), rewards, layout="ASS", **options),
        sd.MDP(
            [sparse.csr_array(each) for each in transitions.swapaxes(0, 1)], rewards, layout="ASS", **options
        ),
        sd.MDP.from_pairs(*np.divmod(order, 3), rows, rewards.ravel()[order], **options),
        sd.MDP.from_function(step, actions=range(3), **options),
    ]
    expected = sd.MDP(transitions, rewards, **options).pairs
    for other in others:
        np.testing.assert_allclose(other.pairs.transitions.toarray(), expected.transitions.toarray())
        np.testing.assert_array_equal(other.pairs.rewards, expected.rewards)


def test_a_model_does_not_change_with_the_arrays_it_was_built_from():
    transitions, rewards = arrays()
    rows, flat = sparse.csr_array(transitions.reshape(12, 4)), rewards.ravel()
    model = sd.MDP.from_pairs(*np.divmod(np.arange(12), 3), rows, flat, discount=0.9)
    before = sd.solve(model).state_values
    rows.data[:], rows.indices[:], flat[:] = 0, 0, 0
    np.testing.assert_array_equal(sd.solve(model).state_values, before)
    with pytest.raises(AttributeError):
        model.discount = 0.5


@pytest.mark.parametrize("rewards", [[[2], [2]], [[[0, 2]], [[np.nan, np.inf]]]])
@pytest.mark.parametrize("terminal", [[1], np.array(1)])
def test_a_terminal_state_pays_nothing_for_the_filler_in_its_rows(rewards, terminal):
    transitions = np.array([[[0, 1.0]], [[np.nan, -3]]])
    model = sd.MDP(transitions, rewards, discount=0.9, start=0, terminal=terminal)
    assert sd.solve(model).values["reward"] == pytest.approx(2)


def test_names_go_in_and_come_out():
    names = {"state_names": ["idle", (1, 2)], "action_names": ["rest", "run"]}
    model = sd.MDP(np.full((2, 2, 2), 0.5), [[0, 1], [1, 0]], discount=0.5, start=(1, 2), **names)
    policy = sd.solve(model).policy
    assert (policy("idle"), policy(np.array([1, 2]))) == ("run", "rest")
    assert policy.to_frame().rows() == [("idle", "run", 1.0), ("(1, 2)", "rest", 1.0)]
    with pytest.raises(sd.InputError, match='Did you mean "idle"'):
        policy("idel")


def test_single_precision_probabilities_are_accepted():
    assert sd.solve(
        sd.MDP(np.full((3, 1, 3), 1 / 3, np.float32), np.ones((3, 1)), discount=0.9999)
    ).state_values == pytest.approx(1e4)


def with_row(row):
    transitions, _ = arrays()
    transitions[1, 2] = row
    return {"transitions": transitions}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_row([0.5, 0.4, 0, 0]), r"state 1, action 2 sum to 0.9, not 1. They were read as .*`layout`"),
        (with_row([0.333, 0.333, 0.333, 0]), "state 1, action 2 sum to 0.999.*rounding"),
        (with_row([50, 50, 0, 0]), "percentages"),
        (with_row([1.1, -0.1, 0, 0]), "state 1, action 2.*negative"),
        (with_row([np.nan, 1, 0, 0]), "state 1, action 2.*NaN"),
        ({"rewards": np.where(np.eye(4, 3, -3), np.nan, 0)}, '"reward" of state 3, action 0 is nan'),
        ({"rewards": np.zeros((3, 4))}, r"shape \(3, 4\), not \(S, A\) = \(4, 3\)"),
        (
            {"rewards": np.where(np.arange(4)[:, None] == 2, -np.inf, np.zeros((4, 3)))},
            "State 2 has no action",
        ),
        ({"transitions": np.full((3, 4, 4), 0.25)}, 'layout="ASS"'),
        ({"transitions": [[[1.0]], [[0.5, 0.5]]]}, "equal length"),
        ({"discount": 1.5}, "discount must be from 0 to 1"),
        ({"discount": None}, "discount is needed"),
        ({"start": 9}, "no state 9"),
        ({"start": [0.5, 0.4, 0, 0]}, "start probabilities sum to 0.9"),
        ({"start": [0.5, 0.5]}, "2 probabilities, but there are 4 states"),
        ({"terminal": ["end"]}, 'no state "end"'),
        ({"state_names": "aabc"}, '"a" is given twice'),
        ({"state_names": 4}, "must be a list of names"),
        ({"state_names": [{0}, {1}, {2}, {3}]}, "not hashable"),
        ({"start": [[1, 0], [0], [0], [0]]}, "equal length"),
        ({"available": [[1, 0], [1]]}, "equal length"),
        ({"rewards": np.where(np.arange(48).reshape(4, 3, 4) == 21, np.nan, 0)}, "state 1, action 2 is nan"),
        ({"horizon": 2.5}, "whole number"),
        ({"average": True}, "not discounted"),
    ],
)
def test_bad_input_names_its_place_and_cause(change, message):
    transitions, rewards = arrays()
    with pytest.raises(sd.InputError, match=message):
        sd.MDP(**{"transitions": transitions, "rewards": rewards, "discount": 0.9, **change})


def test_a_pair_listed_twice_is_refused():
    with pytest.raises(sd.InputError, match="state 0, action 1 is listed twice"):
        sd.MDP.from_pairs([0, 0, 0], [1, 0, 1], np.ones((3, 1)), np.zeros(3), discount=0.5)


@pytest.mark.parametrize("outcomes", [[(1, 0)], [(1, 0, "much")], None, [], [(1, [0], 0)]])
def test_a_step_function_that_yields_the_wrong_thing_is_told_so(outcomes):
    with pytest.raises(sd.InputError, match=r"step\(0, 0\)|not hashable"):
        sd.MDP.from_function(lambda state, action: outcomes, start=0, actions=[0], discount=0.5)


@pytest.mark.parametrize(
    "start",
    [(0.25, 0.75), pl.Series([0.25, 0.75]), pd.Series([0.25, 0.75]), pd.Series({"b": 0.75, "a": 0.25})],
)
def test_a_start_distribution_comes_by_position_or_by_name(start):
    model = sd.MDP(np.full((2, 1, 2), 0.5), [[0], [1]], discount=0.5, start=start, state_names="ab")
    assert model.start.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    "change", [{"actions": 3}, {"actions": [[0], [1]]}, {"actions": lambda state: None}, {"start": [0]}]
)
def test_a_step_function_with_unusable_actions_or_start_is_told_so(change):
    options = {"start": 0, "actions": [0], "discount": 0.5, **change}
    with pytest.raises(sd.InputError, match="hashable"):
        sd.MDP.from_function(lambda state, action: [(1, 0, 0)], **options)


def test_a_horizon_bounds_states_that_would_grow_without_end():
    def step(wealth, stake):
        return [(0.6, wealth + stake, stake), (0.4, wealth - stake, -stake)]

    model = sd.MDP.from_function(step, start=0, actions=[0, 1, 1], horizon=10)
    result = sd.solve(model)
    assert len(model.states) == 11**2
    assert result.values["reward"] == pytest.approx(10 * 0.2)
    assert result.policy(-3, step=5) == 1
    assert sd.verify(model, result)


def test_a_short_horizon_keeps_few_states_as_they_are():
    model = sd.MDP.from_function(lambda at, go: [(1, (at + 1) % 50, at)], start=0, actions=[0], horizon=2)
    assert sd.solve(model).state_values[10] == pytest.approx(10 + 11)


def test_the_time_reaches_an_optional_argument_and_the_actions():
    def step(state, action, t=0):
        yield 1, state, action * t

    model = sd.MDP.from_function(step, start=0, actions=lambda state, t: range(t + 1), horizon=4)
    assert sd.solve(model).values["reward"] == pytest.approx(0 + 1 + 4 + 9)


def test_a_terminal_state_is_an_objective_where_steps_depend_on_time():
    def step(state, action, t):
        return [(0.5, "working", t), (0.5, "failed", 0)]

    model = sd.MDP.from_function(step, start="working", actions=[0], horizon=3, terminal="failed")
    assert sd.solve(model, minimize="failed").values["failed"] == pytest.approx(7 / 8)
