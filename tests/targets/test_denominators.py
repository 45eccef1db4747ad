"""Ratios that only a policy which does nothing would meet."""

from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.awkward_models import judged, problem

ROI = ("sales / spend", "at_least")
CRITERIA = [{"discount": 0.9}, {"horizon": 3}, {"average": True}, {"discount": 1}]


def campaign(scale=1, **options):
    """Sales for each unit spent are 2.5 by post and 1.5 by telephone. Resting is free."""

    def step(state, action):
        sales, spend = {"rest": (0, 0), "post": (5, 2), "call": (9, 6)}[action] if state < 3 else (0, 0)
        after = min(state + 1, 3) if options.get("discount") == 1 else (state + 1) % 3
        yield 1, after, {"sales": sales * scale, "spend": spend * scale, "hours": 1 + (action == "call")}

    ends = {"terminal": [3]} if options.get("discount") == 1 else {}
    return sd.MDP.from_function(step, actions=["rest", "post", "call"], start=0, **options, **ends)


def refuted(model, best=2.5, **goal):
    result = sd.solve(model, **goal | {"at_least": {"sales / spend": 3} | goal.get("at_least", {})})
    assert (result.status, result.conflict) == ("infeasible", (ROI,))
    assert result.relaxed["at_least"]["sales / spend"] == pytest.approx(best)
    assert sd.verify(model, result)
    return result


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
@pytest.mark.parametrize("options", CRITERIA)
def test_a_ratio_beyond_the_best_is_infeasible_though_resting_is_free(options, scale):
    result = refuted(campaign(scale, **options), maximize="sales")
    assert result.certificate.denominator == "spend"


def test_the_conflict_leaves_out_a_target_that_only_rules_out_resting():
    refuted(campaign(discount=0.9), at_least={"sales": 1})


@pytest.mark.parametrize(
    "goal",
    [
        {"maximize": "sales / hours"},
        {"form": "deterministic", "maximize": "sales"},
        {"at_most": {"P(spend > 99)": 0.5}},
    ],
)
def test_so_it_is_beside_other_kinds_of_goal(goal):
    refuted(campaign(horizon=3), **goal)


def test_so_it_is_for_a_fleet_and_in_time():
    refuted(sd.Fleet([(campaign(horizon=3), 4), campaign(2, horizon=3)]), maximize="sales")
    refuted(campaign(average=True, duration="hours"), maximize="sales")


def test_a_target_of_0_can_be_what_leaves_nothing_to_divide_by():
    model = campaign(discount=0.9)
    result = sd.solve(model, at_least={"sales / spend": 2}, at_most={"spend": 0, "hours": 50})
    assert set(result.conflict) == {ROI, ("spend", "at_most")}
    assert sd.verify(model, result)


def test_the_certificate_is_saved_and_cannot_be_bent(tmp_path):
    model = campaign(discount=0.9)
    sd.save(refuted(model, maximize="sales"), tmp_path / "result.json")
    result = sd.load(tmp_path / "result.json")
    assert sd.verify(model, result)
    proof, goal = result.certificate, result.goal
    for bent in (
        replace(proof, denominator=None),
        replace(proof, denominator="hours"),
        replace(proof, denominator="sales"),
        replace(proof, weights={ROI: proof.weights[ROI] / 100}, values=np.zeros_like(proof.values)),
    ):
        assert not sd.verify(model, replace(result, certificate=bent))
    easier = replace(goal, targets=(replace(goal.targets[0], number=2.5),))
    assert not sd.verify(model, replace(result, goal=easier))


@pytest.mark.parametrize("seed", [139, 1357, 1477, 1527, 2298, 3527, 3977, 4579])
def test_conflicts_over_zero_agree_with_exact_arithmetic(seed):
    assert (judged(seed).outcome, judged(seed).why) == ("right", "infeasible")


def of_rows(rows, **options):
    """Rows of state, action, next state, probability, sales and spend."""

    def step(state, action):
        for *pair, after, chance, sales, spend in rows:
            if pair == [state, action]:
                yield chance, after, {"sales": sales, "spend": spend}

    def actions(state):
        return list(dict.fromkeys(row[1] for row in rows if row[0] == state))

    return sd.MDP.from_function(step, actions=actions, start="s", **options)


def test_the_relaxed_ratio_is_the_best_ratio_and_not_that_of_the_least_spending():
    rows = [("s", "small", "s", 1, 1, 1), ("s", "large", "s", 1, 25, 10)]
    refuted(of_rows(rows, discount=0.9))


@pytest.mark.parametrize("chance", [1e-3, 1e-9, 1e-14])
def test_the_relaxed_ratio_may_be_that_of_a_rare_event(chance):
    rows = [("s", "rest", "end", 1, 0, 0), ("s", "sure", "end", 1, 1, 1), ("lead", "call", "end", 1, 5, 2)]
    rows += [("s", "try", "lead", chance, 0, 0), ("s", "try", "end", 1 - chance, 0, 0)]
    refuted(of_rows(rows, discount=1, terminal=["end"]))


@pytest.mark.parametrize("entry", [[], [("s", "open", "shop", 1, 0, 1), ("shop", "stop", "end", 1, 0, 0)]])
def test_a_loop_that_can_be_repeated_at_will_bounds_a_ratio_by_its_own(entry):
    shop = "shop" if entry else "s"
    rows = [("s", "stop", "end", 1, 0, 0), (shop, "post", shop, 1, 5, 2), *entry]
    model = of_rows(rows, discount=1, terminal=["end"])
    for goal, best in (({"maximize": "sales / spend"}, 2.5), ({"minimize": "spend / sales"}, 0.4)):
        result = sd.solve(model, **goal)
        assert result.values[next(iter(goal.values()))] == pytest.approx(best)
        assert sd.verify(model, result)
    refuted(model)
    if not entry:
        assert sd.verify(model, sd.solve(model, at_least={"sales / spend": 2.5}))


def test_the_relaxed_ratio_is_that_of_the_best_loop_though_stopping_costs():
    rows = [("s", "stop", "end", 1, -2, 1), ("s", "call", "s", 1, 1, 2), ("s", "open", "shop", 1, 0, 2)]
    rows += [("shop", "post", "shop", 1, 5, 2), ("shop", "stop", "end", 1, -1, 1)]
    refuted(of_rows(rows, discount=1, terminal=["end"]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_target_at_the_end_of_double_precision_is_not_met_and_does_not_raise():
    assert sd.solve(problem(7409).model, at_least={"gain": 0, "gain / cost": 1e-300}).status != "met"


def test_a_loop_is_entered_though_the_way_to_it_spends_nothing():
    rows = [("s", "buy", "end", 1, 0, 4), ("s", "open", "shop", 1, 0, 0)]
    rows += [("shop", "sell", "shop", 1, 3, 0), ("shop", "stop", "end", 1, 0, 0)]
    model = of_rows(rows, discount=1, terminal=["end"])
    result = sd.solve(model, at_least={"sales / spend": 0.5})
    assert result.status == "met" and sd.verify(model, result)


def test_a_frontier_that_begins_at_doing_nothing_is_whole():
    front = sd.frontier(campaign(discount=0.9), ["sales", "spend"], minimize="spend", at_least={ROI[0]: 2})
    assert front.points == pytest.approx(np.array([[0, 0], [50, 20], [60, 30]]), abs=1e-5)
    assert front.points[0, 1] > 0 and 0 < front.gap < 1e-6


IDLE = [("s", "rest", "end", 1, 1, 0), ("s", "call", "end", 1, 0, 2), ("s", "post", "end", 1, -3, 1)]


def test_branch_and_bound_rules_out_the_policies_that_divide_by_0(tmp_path):
    model = of_rows(IDLE, discount=1, terminal=["end"])
    best = sd.solve(model, maximize="sales", at_least={ROI[0]: -1}, form="deterministic")
    assert (best.status, best.values["sales"], best.gap) == ("met", 0, 0) and sd.verify(model, best)
    sd.save(sd.solve(model, at_least={ROI[0]: 1}, form="deterministic"), tmp_path / "result.json")
    none = sd.load(tmp_path / "result.json")
    assert (none.status, none.conflict) == ("infeasible", (ROI,)) and sd.verify(model, none)
    bent = tuple(replace(end, denominator="spend", weights=0 * end.weights) for end in none.form.ends)
    assert not sd.verify(model, replace(none, form=replace(none.form, ends=bent)))


def test_a_value_of_0_below_the_best_has_no_gap():
    model = of_rows(IDLE, discount=1, terminal=["end"])
    result = sd.solve(model, maximize="sales", form=sd.Rule(lambda state, way: way, way=["call", "post"]))
    assert (result.status, result.gap, result.form.ideal) == ("met", None, 1) and sd.verify(model, result)
