import numpy as np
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


def test_a_terminal_state_pays_nothing_whatever_its_rows_say():
    transitions = np.array([[[0, 1.0]], [[np.nan, -3]]])
    model = sd.MDP(transitions, [[2], [7]], discount=0.9, start=0, terminal=[1])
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
        (with_row([0.5, 0.4, 0, 0]), r"state 1, action 2 sum to 0.9, not 1.$"),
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
