import numpy as np
import pytest

import saddlepoint as sd


def earned(transitions, rewards, discount, strategy):
    """Each objective's total from state 0. Terminal states must pay nothing and stay put."""
    chain = np.einsum("sa,sat->st", strategy, transitions)
    paid = np.einsum("sa,jsa->sj", strategy, rewards)
    return np.linalg.solve(np.eye(len(chain)) - discount * chain, paid)[0]


def test_the_slides_example_is_worth_0_and_played_evenly():
    rewards = {f"r{j}": np.eye(3)[[j]] / 2 for j in range(3)}
    model = sd.MDP(np.ones((1, 3, 1)), rewards, discount=0.5, start=0)
    found = sd.equilibrium(sd.target_game(model, at_least=dict.fromkeys(rewards, 1 / 3)))
    assert found.values[0] == pytest.approx(0, abs=1e-12)
    assert found.strategies[0][0] == pytest.approx([1 / 3] * 3)
    assert found.actions[1][0] == "r0 at least 0.3333333"


def test_the_per_step_game_misses_a_reachable_target_after_a_head_start():
    transitions, rewards = np.eye(2)[[[1, 1], [1, 1]]], np.array([[[1, 1], [1, 0]], [[0, 0], [0, 1]]])
    named, targets = dict(zip("ab", rewards, strict=True)), {"a": 1, "b": 0.9}
    model = sd.MDP(transitions, named, discount=0.5, start=0, available=[[1, 0], [1, 1]])
    found = sd.equilibrium(sd.target_game(model, at_least=targets))
    assert found.strategies[0][1] == pytest.approx([0.525, 0.475])
    assert earned(transitions, rewards, 0.5, found.strategies[0]) == pytest.approx([1.525, 0.475])
    assert found.values[0] < 0
    assert sd.solve(model, at_least=targets).status == "met"


def test_the_per_step_game_misses_reachable_targets_after_a_coin_flip():
    transitions = np.eye(4)[np.full((4, 2), 3)]
    transitions[0] = [0, 0.5, 0.5, 0]
    rewards = np.array([[[0, 0], [1, 0.2], [0, 0.2], [0, 0]], [[0, 0], [0, 0.2], [1, 0.2], [0, 0]]])
    model = sd.MDP(transitions, dict(zip("ab", rewards, strict=True)), discount=0.9, start=0, terminal=[3])
    found = sd.equilibrium(sd.target_game(model, at_least={"a": 0.4, "b": 0.4}))
    assert earned(transitions, rewards, 0.9, found.strategies[0]) == pytest.approx([0.18, 0.18])
    assert sd.solve(model, at_least={"a": 0.4, "b": 0.4}).status == "met"


@pytest.mark.parametrize(("kind", "sign"), [("at_least", 1), ("at_most", -1)])
@pytest.mark.parametrize("per_step", [False, True])
def test_one_targets_value_is_its_slack_although_episodes_end(kind, sign, per_step):
    """2 a step, going on with probability 1/2 at discount 0.8, totals 10/3."""
    model = sd.MDP([[[0.5, 0.5]], [[0, 1]]], [[2], [2]], discount=0.8, start=0, terminal=[1])
    game = sd.target_game(model, **{kind: {"reward": 0.6 if per_step else 3}}, per_step=per_step)
    assert sd.equilibrium(game).values[0] == pytest.approx(sign / 3)


@pytest.mark.parametrize(
    ("options", "goal", "message"),
    [
        ({"discount": 0.5}, {}, "takes at_least and at_most"),
        ({"discount": 0.5}, {"maximize": "reward", "at_most": {"reward": 1}}, "nothing to maximize"),
        ({"discount": 0.5}, {"at_least": {"rewrad": 1}}, 'Did you mean "reward"'),
        ({"horizon": 3}, {"at_least": {"reward": 1}}, "discount below 1"),
    ],
)
def test_goals_that_the_reduction_cannot_state_are_refused(options, goal, message):
    with pytest.raises(sd.InputError, match=message):
        sd.target_game(sd.MDP([[[1]]], [[1]], **options), **goal)


def test_a_ratio_whose_denominator_can_be_negative_is_refused():
    model = sd.MDP([[[1.0], [1.0]]], {"revenue": [[1, 2]], "cost": [[1, -1]]}, discount=0.9, start=0)
    with pytest.raises(sd.InputError, match='needs rewards "cost" of at least 0'):
        sd.target_game(model, at_least={"revenue / cost": 3})
