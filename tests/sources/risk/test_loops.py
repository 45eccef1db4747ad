from dataclasses import replace

import pytest

import saddlepoint as sd
from tests.sources.risk.test_risks import gamble, solved, walk


def door():
    """Half of all runs fall at once. Past the door lies a mine, and half of those who try it fall too."""
    moves = {
        ("start", "wait"): [(0.5, "pit", 0), (0.5, "door", 0)],
        ("door", "wait"): [(1, "out", 1)],
        ("door", "try"): [(0.5, "pit", 0), (0.5, "mine", 0)],
        ("mine", "try"): [(1, "mine", 1)],
    }

    def step(state, action):
        for chance, reached, gold in moves.get((state, action), [(1, "out", 0)]):
            yield chance, reached, {"gold": gold}

    def actions(state):
        return ["wait"] if state == "start" else ["wait", "try"]

    return sd.MDP.from_function(step, actions=actions, start="start", terminal=["pit", "out"], discount=1)


@pytest.mark.parametrize(
    "targets",
    [
        {"at_most": {"P(cost > 2)": 0}},
        {"at_least": {"P(cost <= 2)": 1}},
        {"at_most": {"CVaR(cost, high 10%)": 2}},
    ],
)
def test_a_loop_beyond_a_target_does_not_count(targets):
    # Two costs can be afforded, and each takes two tries on average.
    result = solved(gamble(discount=1), maximize="gain", **targets)
    assert result.values["gain"] == pytest.approx(4)
    assert result.status == "met" and not result.warnings


def test_verify_rules_a_loop_out_only_for_a_sure_target():
    model = walk(discount=1)
    result = solved(model, maximize="gold", at_most={"P(reach pit)": 0})
    assert result.status == "met" and result.values["gold"] == 0
    eased = tuple(replace(each, number=0.1) for each in result.goal.targets)
    assert not sd.verify(model, replace(result, goal=replace(result.goal, targets=eased)))


def test_a_target_at_its_limit_keeps_a_loop_out():
    result = sd.solve(door(), maximize="gold", at_most={"P(reach pit)": 0.5})
    assert result.status == "undecided" and result.values["gold"] == pytest.approx(0.5)
    with pytest.raises(sd.InputError, match=r'unbounded.*state "mine", action "try"'):
        sd.solve(door(), maximize="gold", at_most={"P(reach pit)": 0.6})


def test_a_frontier_leaves_out_a_loop_beyond_a_target_or_names_it():
    model, axes = gamble(discount=1), {"objectives": ["gain", "P(cost > 0)"], "minimize": "P(cost > 0)"}
    assert sd.frontier(model, **axes, at_most={"P(cost > 2)": 0}).points[:, 0].max() == pytest.approx(4)
    with pytest.raises(sd.InputError, match='state 0, action "bold"'):
        sd.frontier(model, **axes)


@pytest.mark.parametrize("objective", [{"minimize": "cost"}, {"maximize": "gain"}])
def test_a_loop_beyond_a_target_meets_no_other(objective):
    model = gamble(discount=1)
    result = solved(model, **objective, at_most={"P(cost > 2)": 0}, at_least={"gain": 5})
    assert result.status == "infeasible" and len(result.conflict) == 2
    assert not sd.verify(model, replace(result, conflict=(("gain", "at_least"),)))
