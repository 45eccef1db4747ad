from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.enumeration import structured_problem
from saddlepoint.checks.verify import objection
from saddlepoint.policies.tree import AtMost, DecisionTree, Formula, Split
from saddlepoint.problems.labels import Labels


def shop(**options):
    """Order up to 6 units of stock, which arrive at once."""

    def step(stock, order):
        for demand, chance in enumerate((0.2, 0.5, 0.3)):
            left = max(stock + order - demand, 0)
            yield chance, left, {"cost": 2 * (order > 0) + 0.5 * left, "lost": max(demand - stock - order, 0)}

    return sd.MDP.from_function(step, actions=lambda stock: range(7 - stock), start=0, **options)


GOAL = {"minimize": "cost", "at_most": {"lost": 0.5}}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_four_leaves_do_as_well_as_any_tree_of_depth_two(seed):
    problem = structured_problem(seed)
    best, result = (
        problem.best(problem.shallow_trees),
        sd.solve(problem.model, **problem.goal, form=sd.Tree(4)),
    )
    assert result.policy.leaves <= 4
    assert result.values["r0"] >= best - 0.005 * abs(best)
    assert objection(problem.model, result) is None


@pytest.mark.parametrize(
    "options", [{"discount": 0.9}, {"horizon": 6, "final_rewards": {"cost": lambda s: s}}]
)
def test_a_tree_is_saved_verified_and_never_better_than_its_gap_allows(options, tmp_path):
    model = shop(**options)
    sd.save(found := sd.solve(model, **GOAL, form=sd.Tree(2)), tmp_path / "r.json")
    result, ideal = sd.load(tmp_path / "r.json"), sd.solve(model, **GOAL).values["cost"]
    assert str(result) == str(found)
    assert objection(model, result) is None
    assert result.values["cost"] * (1 - result.gap) == pytest.approx(ideal, rel=1e-5)
    assert sd.evaluate(model, result.policy)["lost"] <= 0.5
    costs = [rung.values["cost"] for rung in result.form.ladder if rung.met]
    assert costs == sorted(costs, reverse=True)


def test_states_without_parts_are_split_by_name():
    moves = np.full((3, 2, 3), 1 / 3)
    model = sd.MDP(
        moves, [[1.0, 0], [0, 1], [1, 0]], discount=0.5, start="new", state_names=["new", "worn", "old"]
    )
    assert 'if state is "worn"' in str(sd.solve(model, form=sd.Tree(2)).policy)


def test_a_tree_that_misses_is_undecided_not_infeasible():
    model = sd.MDP(np.full((2, 2, 2), 0.5), np.eye(2), average=True, start=0)
    result = sd.solve(model, at_least={model.objectives[0]: 0.9}, form=sd.Tree(1))
    assert result.status == "undecided"
    assert "another form meets them" in result.reason


def test_a_tree_must_end_the_episode():
    def step(place, move):
        yield 1, (min(place[0] + (move == "right"), 3), min(place[1] + (move == "up"), 2)), {"time": 1}

    model = sd.MDP.from_function(step, actions=["right", "up"], start=(0, 0), terminal=[(3, 2)], discount=1)
    result = sd.solve(model, minimize="time", form=sd.Tree(2))
    assert result.values["time"] == pytest.approx(5)
    assert objection(model, result) is None
    with pytest.raises(sd.InputError, match="Allow more leaves"):
        sd.solve(model, minimize="time", form=sd.Tree(1))


@pytest.mark.parametrize("leaves", [0, 2.5, "8", 1000])
def test_bad_sizes_are_refused(leaves):
    with pytest.raises(sd.InputError, match="leaves"):
        sd.Tree(leaves=leaves)


@pytest.mark.parametrize("form", [sd.Tree(1), "deterministic"])
def test_verify_refuses_a_price_of_simplicity_that_is_too_low(form):
    model = shop(discount=0.9)
    result = sd.solve(model, **GOAL, form=form)
    free = replace(result, form=replace(result.form, ideal=result.values["cost"]))
    assert objection(model, result) is None
    assert objection(model, free) == "the best of any form is not as stated"


def test_a_formula_that_gives_one_action_in_its_leaf_becomes_that_action():
    formula = Formula(12.8, (-4.0,))
    tree = DecisionTree(("stock",), Labels([0, 3, 6], "action"), Split(AtMost((1.0,), 1), formula, formula))
    assert tree.without_idle_formulas([np.arange(6.0)]).lines() == [
        "if stock <= 1:",
        "    action 6",
        "else:",
        "    action nearest to 12.8 - 4 * stock",
    ]
