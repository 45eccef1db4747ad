import itertools
from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.checks.verify import objection
from tests.forms.test_trees import GOAL, shop


def up_to(stock, s, level):
    return max(round(level) - stock, 0) if stock <= s else 0


def test_the_best_listed_setting_is_found(tmp_path):
    model, settings = shop(discount=0.9), itertools.product(range(4), range(7))
    values = [sd.evaluate(model, {x: up_to(x, *each) for x in model.states}) for each in settings]
    best = min(each["cost"] for each in values if each["lost"] <= 0.5)
    for rule in (sd.Rule(up_to, s=range(4), level=range(7)), sd.Rule(up_to, s=(0, 3), level=(0, 6))):
        sd.save(sd.solve(model, **GOAL, form=rule), tmp_path / "r.json")
        result = sd.load(tmp_path / "r.json")
        assert result.values["cost"] == pytest.approx(best)
        assert result.policy(0) == up_to(0, **result.policy.parameters)
        assert objection(model, result) is None


def test_infeasible_needs_every_setting_tried():
    model = shop(discount=0.9)
    result = sd.solve(model, **GOAL, form=sd.Rule(up_to, s=[0], level=[0, 1]))
    assert "no listed setting of the rule has lost at most 0.5" in result.summary()
    assert objection(model, result) is None
    ample = np.array([[up_to(stock, 6, 6) for stock in model.states]], np.int32)
    assert not sd.verify(model, replace(result, form=replace(result.form, tables=ample)))
    assert sd.solve(model, **GOAL, form=sd.Rule(up_to, s=[0], level=(0, 1))).status == "undecided"


def test_a_rule_may_ask_for_the_step():
    rule = sd.Rule(lambda stock, step, last: up_to(stock, 1, 2) * (step < last), last=range(5))
    result = sd.solve(shop(horizon=4), minimize="cost", at_most={"lost": 0.01}, form=rule)
    assert result.policy.parameters == {"last": 4}


def test_a_faulty_rule_is_named_with_its_state_and_parameters():
    model = shop(discount=0.9)
    with pytest.raises(sd.InputError, match="with k=2 raised ZeroDivisionError in state 2"):
        sd.solve(model, **GOAL, form=sd.Rule(lambda stock, k: 0 // (stock - k), k=[2]))
    with pytest.raises(sd.InputError, match=r"with k=4 names action 4 in state [345], where it is not avail"):
        sd.solve(model, **GOAL, form=sd.Rule(lambda stock, k: k, k=[4]))


@pytest.mark.parametrize("values", [3, "abc", [], (1, 2, 3), (2, 1), (0, np.inf)])
def test_bad_parameters_are_refused(values):
    with pytest.raises(sd.InputError, match='parameter "s"'):
        sd.Rule(up_to, s=values)


def test_evaluate_says_which_targets_a_function_meets():
    model = shop(average=True)
    values = sd.evaluate(model, lambda stock: 0, at_most={"cost": 0, "lost": 1})
    assert values["lost"] == pytest.approx(1.1)
    assert values.met == {("cost", "at_most"): True, ("lost", "at_most"): False}
    assert str(values).startswith("Missed: the policy meets 1 of 2 targets.")
