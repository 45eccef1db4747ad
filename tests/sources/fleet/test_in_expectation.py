from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.fleet_lp import CRITERIA, agreement, best, fleet_of, random_units, units_of
from saddlepoint.checks.verify import objection

GOAL = {"minimize": "user_cost", "at_most": {"spend each step": 12}}


@pytest.fixture(scope="module")
def roads():
    return sd.example("roads", sections=40, years=6)


def coin(horizon=3, **options):
    """Acting gains 2 and spends 1."""
    rewards = {"gain": [[0, 2]], "spend": [[0, 1]]}
    return sd.MDP(np.ones((1, 2, 1)), rewards, start=0, horizon=horizon, **options)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 6, 8, 9, 12, 15])
def test_fleets_equal_the_occupancy_program(seed):
    fleet, result, optimum = agreement(seed)
    assert result.status == ("infeasible" if optimum is None else "met")
    assert optimum is None or result.values["gain"] == pytest.approx(optimum, rel=2e-6)
    assert objection(fleet, result) is None


def test_each_step_has_a_value_and_a_price():
    result = sd.solve(coin(discount=0.5), maximize="gain", at_most={"spend each step": [0.5, None, 0.25]})
    assert result.values["spend each step"] == pytest.approx([0.5, 1, 0.25])
    assert result.prices["spend each step", "at_most"] == pytest.approx([2, 0, 0.5], abs=1e-6)
    assert result.policy.probabilities[:, 0, 1] == pytest.approx([0.5, 1, 0.25])
    assert sd.verify(coin(discount=0.5), result)
    assert sd.evaluate(coin(discount=0.5), result)["spend each step"] == pytest.approx([0.5, 1, 0.25])


def test_a_step_keeps_its_own_units_beside_rates():
    result = sd.solve(coin(4), maximize="gain", at_most={"spend each step": 0.5}, per_step=True)
    assert (result.values["gain"], result.values["spend at step 2"]) == pytest.approx((1, 0.5))
    assert result.prices["spend at step 2", "at_most"] == pytest.approx(0.5)
    assert sd.verify(coin(4), result)


def test_many_targets_on_one_model_equal_the_program():
    criterion = {"horizon": 60}
    units = [(*random_units(np.random.default_rng(1), 1, criterion)[0][:3], 1)]
    model = fleet_of(units, criterion).models[0]
    result = sd.solve(model, maximize="gain", at_most={"spend each step": 0.3})
    assert result.values["gain"] == pytest.approx(
        best(units, criterion, {"gain": 1}, {}, {"spend": [0.3] * 60})
    )
    assert sd.verify(model, result)


def test_unlike_units_equal_the_program(roads):
    optimum = best(units_of(roads), {"horizon": 6}, {"user_cost": -1}, {}, {"spend": [12] * 6})
    assert sd.solve(roads, **GOAL).values["user_cost"] == pytest.approx(-optimum, rel=1e-6)


def test_time_final_rewards_and_ends_count_as_on_one_model():
    def step(state, action, t):
        yield 0.7, min(state + action, 2), {"gain": action * (1 + t), "spend": action}
        yield 0.3, state, {"gain": 0, "spend": 2 * action}

    model = sd.MDP.from_function(step, actions=[0, 1], start=0, terminal=[2], horizon=4)
    plain = sd.MDP(
        np.eye(3)[[[0, 1], [1, 2], [2, 2]]], {"gain": np.ones((3, 2)), "spend": [[0, 1]] * 3}, horizon=3,
        discount=0.9, start=[0.5, 0.3, 0.2], terminal=[2], final_rewards={"gain": [0, 3, 7]},
    )  # fmt: skip
    for unit in (model, plain):
        one, fleet = sd.solve(unit, maximize="gain", at_most={"spend": 0.6}), sd.Fleet([(unit, 5), unit])
        six = sd.solve(fleet, maximize="gain", at_most={"spend": 3.6})
        assert six.values["gain"] == pytest.approx(6 * one.values["gain"])
        assert objection(fleet, six) is None
        runs = sd.spread(fleet, six, episodes=4000, seed=0).outcomes["gain"]
        assert runs.mean() == pytest.approx(six.values["gain"], abs=4 * runs.std() / 60)
        stepwise = sd.solve(unit, maximize="gain", at_most={"spend each step": 0.2})
        assert objection(unit, stepwise) is None
        assert stepwise.policy.episode(0)(0) in (0, 1)


def test_like_units_draw_their_lots_independently():
    fleet = sd.Fleet([(coin(), 2000)])
    result = sd.solve(fleet, maximize="gain", at_most={"spend each step": 500})
    assert sum(result.policy.episode(0)([0] * 2000)) == pytest.approx(500, abs=80)
    spent = sd.spread(fleet, result, episodes=2000, seed=0).outcomes["spend at step 1"]
    assert spent.std() == pytest.approx(np.sqrt(2000 * 0.25 * 0.75), rel=0.1)


def test_a_conflict_names_its_steps_and_the_relaxed_targets_hold():
    fleet = sd.Fleet([(coin(), 10)])
    result = sd.solve(fleet, at_least={"gain at step 1": 9}, at_most={"spend each step": 4})
    assert set(result.conflict) == {("gain at step 1", "at_least"), ("spend at step 1", "at_most")}
    assert sd.verify(fleet, result)
    assert sd.solve(fleet, **result.relaxed).status == "met"


def test_verify_rejects_what_is_not_so(roads, tmp_path):
    sd.save(sd.solve(roads, **GOAL), tmp_path / "r.json")
    result = sd.load(tmp_path / "r.json")
    assert sd.verify(roads, result)
    worse = sd.solve(roads, minimize="user_cost", at_most={"spend each step": 11})
    assert "best" in objection(roads, replace(worse, goal=result.goal, margin=1 / 12))
    assert not sd.verify(roads, replace(result, goal=worse.goal))
    assert not sd.verify(roads, replace(result, values=result.values | {"spend at step 2": 3.0}))
    assert not sd.verify(sd.example("roads", sections=40, years=6, seed=1), result)


def test_sweep_and_least_budget():
    fleet = sd.Fleet([(coin(), 10)])
    rows = sd.sweep(fleet, maximize="gain", at_most={"spend each step": [2, 4]}).rows()
    assert [(row["target"], row["values"]["gain"], row["price"]) for row in rows] == [
        pytest.approx(each) for each in [(2, 12, 6), (4, 24, 6)]
    ]
    least = sd.least_budget(fleet, "spend each step", at_least={"gain": 21})
    assert [each.status for each in least] == ["infeasible", "met"]
    assert least.numbers == pytest.approx([3.5, 3.5], rel=1e-4)
    assert sd.least_budget(fleet, "spend each step", at_least={"gain": 61}).status == "infeasible"


@pytest.mark.parametrize(("base", "lavish"), [(0, 1e13), (1e4, 2)])
def test_the_least_budget_is_not_blurred_by_large_numbers(base, lavish):
    paid = {"gain": [[base, base + 1, base + 1]], "spend": [[0, 1, lavish]]}
    fleet = sd.Fleet([(sd.MDP(np.ones((1, 3, 1)), paid, start=0, horizon=3, layout="SAS"), 10)])
    least = sd.least_budget(fleet, "spend each step", at_least={"gain": 30 * base + 12})
    assert [each.status for each in least] == ["infeasible", "met"]
    assert least.numbers == pytest.approx([4, 4], rel=1e-4)


def test_a_local_cluster_gives_the_same_answer_for_every_criterion():
    with pytest.importorskip("distributed").Client(
        processes=False, n_workers=2, dashboard_address=None
    ) as client:
        for criterion in CRITERIA[1:]:
            fleet = fleet_of(random_units(np.random.default_rng(0), 2, criterion), criterion)
            goal = {"maximize": "gain", "at_most": {"spend": 0.5}}
            there = sd.solve(fleet, **goal, scheduler=client)
            assert (there.values, there.warnings) == (sd.solve(fleet, **goal).values, ())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sd.Fleet({"a": coin(3), "b": coin(4)}), 'Unit "b" has .* 4 steps, but unit "a"'),
        (lambda: sd.Fleet([coin(), coin().changed(objectives=("x", "y"))]), "Unit 1 has the objectives x, y"),
        (lambda: sd.Fleet([(coin(), 0)]), "count of unit 0"),
        (lambda: sd.Fleet([]), "list of units"),
        (lambda: sd.solve(coin(), at_most={"spend each step": [1, 2]}), "2 numbers for 3 steps"),
        (lambda: sd.solve(coin(), at_most={"spent each step": 1}), 'Did you mean "spend"'),
        (lambda: sd.solve(coin(), at_most={"spend at step 3": 1}), "past the horizon"),
        (lambda: sd.solve(coin(None, discount=0.9), at_most={"spend each step": 1}), "needs a horizon"),
        (lambda: sd.solve(coin(), minimize="spend each step"), "least_budget"),
        (lambda: sd.solve(sd.Fleet([coin()]), maximize="gain", seed=1), "only with a capacity"),
        (lambda: sd.frontier(sd.Fleet([coin()])), "sweep"),
    ],
)
def test_bad_input_is_refused_in_words(call, words):
    with pytest.raises(sd.InputError, match=words):
        call()
