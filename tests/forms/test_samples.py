import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from tests.forms.test_rules import up_to
from tests.forms.test_trees import shop

RANGES = {"cost": (0, 5), "lost": (0, 2)}
GOAL = {"minimize": "cost", "at_most": {"lost": 1.0}}
FORMS = [sd.Tree(2), sd.Rule(up_to, s=range(3), level=range(5)), "deterministic"]


@pytest.fixture(scope="module")
def log():
    rng, size = np.random.default_rng(0), 40_000
    stock = rng.integers(4, size=size)
    order, demand = rng.integers(5 - stock), rng.choice(3, size, p=(0.2, 0.5, 0.3))
    left = np.maximum(stock + order - demand, 0)
    rows = {"state": stock, "action": order, "next_state": left.clip(0, 3)}
    return pl.DataFrame(
        rows | {"cost": 2.0 * (order > 0) + 0.5 * left, "lost": 1.0 * (demand - stock - order).clip(0)}
    )


@pytest.mark.parametrize("form", FORMS)
def test_from_a_model_that_is_only_simulated(form, tmp_path):
    model = shop(discount=0.7)
    sd.save(sd.learn(model, **GOAL, form=form, steps=60_000, seed=0), tmp_path / "r.json")
    result = sd.load(tmp_path / "r.json")
    assert not len(result.policy.randomised)
    assert sd.evaluate(model, result.policy)["lost"] <= 1.0
    assert sd.verify(model, result)


@pytest.mark.parametrize("form", FORMS[:2])
def test_from_an_environment(form):
    model = shop(discount=0.7)
    terms = {"discount": 0.7, "ranges": RANGES, "steps": 30_000, "seed": 0}
    result = sd.learn(sd.to_gymnasium(model), at_most={"lost": 1.5}, form=form, **terms)
    assert result.status == "met"
    assert result.form.kind in repr(type(result.policy)).lower()


@pytest.mark.parametrize("form", [sd.Tree(2), sd.Rule(lambda x, s: (2 - x) * (x <= s), s=range(-1, 3))])
def test_from_a_log(form, log):
    terms = {"discount": 0.7, "ranges": RANGES, "start": 0, "seed": 0}
    result = sd.learn(sd.Log(log), **GOAL, form=form, **terms)
    assert result.form.kind in repr(type(result.policy)).lower()
    assert sd.evaluate(shop(discount=0.7), lambda stock: result.policy(min(stock, 3)))["lost"] <= 1.0


def test_evaluate_leaves_open_what_the_intervals_do(log):
    targets = {"at_most": {"lost": 1, "cost": 1}, "at_least": {"lost": 1e-6}}
    values = sd.evaluate(
        sd.Log(log), lambda x: max(2 - x, 0), discount=0.7, ranges=RANGES, start=0, **targets
    )
    assert values.met == {("lost", "at_most"): True, ("cost", "at_most"): False, ("lost", "at_least"): None}


def test_another_method_refuses_a_form():
    with pytest.raises(sd.InputError, match="Leave the method out"):
        sd.learn(shop(discount=0.7), **GOAL, form="deterministic", method="q-learning")
