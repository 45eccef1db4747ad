from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.enumeration import small_problem
from saddlepoint.checks.verify import objection


def choice(**options):
    """One decision: the mixture of "rich" and "clean" beats "middling", the best that needs no dice."""
    rewards = {"gain": [[10.0, 3, 0]], "smoke": [[10.0, 4, 0]]}
    return sd.MDP(np.ones((1, 3, 1)), rewards, start=0, action_names=["rich", "middling", "clean"], **options)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_is_that_of_enumeration(seed):
    problem = small_problem(seed)
    best, result = (
        problem.best(problem.every_table),
        sd.solve(problem.model, **problem.goal, form="deterministic"),
    )
    assert result.status == ("infeasible" if best is None else "met")
    assert objection(problem.model, result) is None
    if best is not None:
        assert result.values["r0"] == pytest.approx(best, rel=2e-6)
        assert result.gap <= 1e-6


def test_the_verdict_names_the_form_and_its_price(tmp_path):
    model = choice(average=True)
    sd.save(sd.solve(model, maximize="gain", at_most={"smoke": 5}, form="deterministic"), tmp_path / "r.json")
    result = sd.load(tmp_path / "r.json")
    assert (result.policy(0), result.form.ideal) == ("middling", pytest.approx(5))
    assert "the most of any deterministic policy" in result.summary()
    assert "costs 2" in result.summary()
    assert sd.verify(model, result)


def test_verify_refuses_a_proof_that_leaves_policies_out():
    model = choice(discount=0.5)
    result = sd.solve(model, at_least={"gain": 9}, at_most={"smoke": 11}, form="deterministic")
    assert "no deterministic policy has gain at least 9 and smoke at most 11" in result.summary()
    assert sd.verify(model, result)
    form = result.form
    for forged in (replace(form, splits=form.splits[:-1]), replace(form, ends=form.ends[::-1]), None):
        assert not sd.verify(model, replace(result, form=forged))


def test_verify_refuses_a_gap_that_is_too_small():
    model = choice(horizon=1)
    result = sd.solve(model, maximize="gain", at_most={"smoke": 5}, form=sd.Tree(1))
    assert result.gap == pytest.approx(2 / 3)
    assert sd.verify(model, result)
    assert not sd.verify(model, replace(result, gap=0.6))


def test_a_ratio_as_the_objective():
    model = sd.MDP(np.ones((1, 3, 1)), {"a": [[10.0, 3, 1]], "b": [[5.0, 2, 1]]}, start=0, discount=0.5)
    result = sd.solve(model, maximize="a / b", at_most={"b": 6}, form="deterministic")
    assert result.values["a / b"] == pytest.approx(1.5)
    assert objection(model, result) is None


@pytest.mark.parametrize("form", ["tree", 3, lambda state: 0])
def test_an_unknown_form_is_refused(form):
    with pytest.raises(sd.InputError, match="form must be"):
        sd.solve(choice(average=True), maximize="gain", form=form)
