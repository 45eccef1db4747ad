from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import saddlepoint as sd
from saddlepoint.policies.formed import acting_in
from saddlepoint.policies.tree import Leaf
from saddlepoint.problems.labels import Labels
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


def test_a_rule_with_workers_is_the_one_without():
    form = sd.Rule(lambda stock, s: (3 - stock) * (stock <= s), s=range(3))
    one, two = (
        sd.learn(shop(discount=0.7), **GOAL, form=form, steps=30_000, seed=0, n_jobs=jobs) for jobs in (1, 2)
    )
    assert two.policy.parameters == one.policy.parameters == {"s": 0}


def test_a_function_is_told_the_step_in_a_simulator():
    def rule(stock, step):
        return 6 if step == 0 else 0

    model = shop(horizon=2)
    sampled = sd.evaluate(sd.to_gymnasium(model), rule, episode_limit=2, discount=1, steps=4_000, seed=0)
    assert sampled["cost"] == pytest.approx(2 + 0.5 * (4.9 + 3.8), rel=0.02)


def test_verify_holds_a_sampled_table_to_its_tree():
    model = shop(discount=0.7)
    result = sd.learn(model, **GOAL, form=sd.Tree(2), steps=30_000, seed=0)
    idle = replace(result.policy.tree, root=Leaf(model.actions.index(0)))
    assert sd.verify(model, result)
    assert not sd.verify(model, replace(result, closest=replace(result.policy, tree=idle)))


def matching_log(size=1.0, states=(0, 1), **columns):
    """It pays to take action 1 in the states from 1 on, and action 0 below."""
    rng = np.random.default_rng(0)
    state, action = rng.choice(states, 2000), rng.integers(2, size=2000)
    return pl.DataFrame({"state": state, "action": action, "x": size * (action == (state > 0))} | columns)


MATCHING = {"discount": 0.5, "start": 0, "maximize": "x"}
THRESHOLDS = [sd.Tree(2), sd.Rule(lambda state, s: int(state >= s), s=range(3))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e-90, 1e15, 1e40, 1e90])
@pytest.mark.parametrize("form", [None, sd.Tree(2)])
def test_the_size_of_rewards_changes_no_policy_and_overflows_nothing(form, size):
    result = sd.learn(sd.Log(matching_log(size)), **MATCHING, ranges={"x": (0, size)}, form=form)
    assert [result.policy(0), result.policy(1)] == [0, 1]


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("form", THRESHOLDS)
def test_a_form_fills_in_a_table_for_other_states(form, limit):
    policy = sd.learn(sd.Log(matching_log()), **MATCHING, episode_limit=limit, form=form).policy
    table = acting_in(policy, Labels([7, "nowhere", 0, -3, 9], "state"), np.arange(5) == 4)
    assert list(table.states) == [7, 0, -3]
    assert [table(state, step=1) for state in table.states] == [1, 0, 0]


def test_a_tree_keeps_to_what_is_offered_in_other_states():
    policy = sd.learn(sd.Log(matching_log()), **MATCHING, form=sd.Tree(2)).policy
    table = acting_in(policy, Labels([7, 8], "state"), offered=[[0], [0, 1]].__getitem__)
    assert [table(7), table(8)] == [0, 1]


@pytest.mark.parametrize("form", THRESHOLDS)
def test_a_form_is_evaluated_in_states_that_its_log_never_saw(form, tmp_path):
    result = sd.learn(sd.Log(matching_log()), **MATCHING, form=form)
    for size in (1, 4):
        paid = {"x": [[1, 0]] + [[0, 1]] * (size - 1)}
        model = sd.MDP(np.full((size, 2, size), 1 / size), paid, discount=0.5, start=0)
        assert sd.evaluate(model, result)["x"] == pytest.approx(2)
    other, terms = matching_log(states=(-1, 0, 5), p=0.5), {"discount": 0.5, "ranges": {"x": (0, 1)}}
    other.drop("p").write_csv(tmp_path / "other.csv")
    assert sd.evaluate(sd.read_log(tmp_path / "other.csv"), result, start=5, **terms)["x"] == pytest.approx(2)
    weighted = sd.Log(other, propensity="p", one_step=True)
    assert sd.evaluate(weighted, result, **terms)["x"] == pytest.approx(1, abs=0.05)
