"""A factored model answers as the same model does when it is listed one outcome at a time."""

import itertools
import math
import pickle

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binom

import saddlepoint as sd
from saddlepoint.problems.factored import row_table
from saddlepoint.problems.factored.pairs import FactoredPairs
from saddlepoint.problems.input.dynamics import building, exploration
from saddlepoint.sources.known import source
from saddlepoint.sources.risk import spreading

DEMAND = dict(enumerate(binom.pmf(range(12), 11, 0.3)))


def pipeline(state, order, demand):
    """The noise acts apart from the action."""
    left = np.maximum(state.stock - demand, 0)
    paid = {"cost": 3 * order + left + 4 * (order > 0), "lost": np.maximum(demand - state.stock, 0)}
    return (np.minimum(left + state.due, 14), order), paid


def at_once(state, order, demand):
    """Many pairs share a post-decision state."""
    level = np.minimum(state.stock + order, 14)
    paid = {"cost": (2 + state.due % 3) * order + level, "lost": np.maximum(demand - level, 0)}
    return (np.maximum(level - demand, 0), (state.due + 1) % 8), paid  # The second part has a period.


def trapped(state, order, demand):
    """The second part never changes once it is set, so gains differ by state."""
    (stock, _), paid = at_once(state, order, demand)
    return (stock, np.where(state.due == 0, order, state.due)), paid


def penalised(state, order, demand):
    following, paid = pipeline(state, order, demand)
    return following, {"cost": 1e-6 * paid["cost"] + 1e12 * (order == 7), "lost": 1e7 * paid["lost"]}


def seasonal(state, order):
    chance = 0.2 + 0.03 * (state.due % 2)
    return {each: math.comb(11, each) * chance**each * (1 - chance) ** (11 - each) for each in range(12)}


def sticky(state, order):
    return {each: (1 - 1e-7) * (each == 0) + 1e-7 * chance for each, chance in DEMAND.items()}


MODELS = {
    "pipeline": (pipeline, DEMAND),
    "at once": (at_once, DEMAND),
    "seasonal": (at_once, seasonal),
    "trapped": (trapped, DEMAND),
    "penalised": (penalised, DEMAND),
    "stiff": (pipeline, sticky),
}
CRITERIA = {
    "average": {"average": True},
    "discounted": {"discount": 0.98},
    "ending": {
        "discount": 0.9,
        "terminal": lambda state: state.stock == 14,
        "final_rewards": {"cost": lambda state: 50},
    },
    "total": {"discount": 1, "terminal": lambda state: (state.stock < 3) | (state.stock > 9)},
    "horizon": {"horizon": 5},
    "final": {"horizon": 4, "final_rewards": {"cost": lambda state: -state.stock}},
}


@pytest.fixture(autouse=True)
def _factored_however_small(monkeypatch):
    monkeypatch.setattr(building, "LISTED_OUTCOMES", 0)
    monkeypatch.setattr(exploration, "_BLOCK", 2_000)


def factored(name, **options):
    step, noise = MODELS[name]
    parts = {"stock": range(15), "due": range(8)}
    return sd.MDP.from_dynamics(step, state=parts, actions=range(8), noise=noise, start=(3, 0), **options)


def listed(name, kind, **options):
    step, noise = MODELS[name]

    def outcomes(state, order):
        chances = noise(state, order) if callable(noise) else noise
        following, paid = step(state, order, np.arange(12))
        columns = [np.broadcast_to(each, 12).tolist() for each in (*following, paid["cost"], paid["lost"])]
        for chance, stock, due, cost, lost in zip(chances.values(), *columns, strict=True):
            yield chance, kind(stock, due), {"cost": cost, "lost": lost}

    return sd.MDP.from_function(outcomes, actions=range(8), start=kind(3, 0), **options)


@pytest.mark.parametrize(
    ("name", "criterion"),
    [(name, "average") for name in MODELS]
    + list(itertools.product(["pipeline", "at once"], list(CRITERIA)[1:]))
    + [("penalised", "discounted"), ("stiff", "discounted")],
)
def test_verdicts_and_values_are_those_of_the_listed_model(name, criterion):
    model = factored(name, **CRITERIA[criterion])
    plain = listed(name, type(model.states[0]), **CRITERIA[criterion])
    assert model.pairs.factors is not None
    assert sorted(plain.states) == list(model.states)
    most, least = (sd.solve(plain, minimize=each).values["lost"] for each in ("cost", "lost"))
    for goal in (
        {"minimize": "cost + 5 * lost"},
        {"minimize": "cost", "at_most": {"lost": 0.8 * least + 0.2 * most}},
        {"minimize": "cost", "at_most": {"lost": least / 2}},
    ):
        ours, theirs = sd.solve(model, **goal), sd.solve(plain, **goal)
        assert ours.status == theirs.status != "undecided"
        assert sd.verify(model, ours)
        assert sd.verify(plain, ours)
        if ours.status == "met":
            assert ours.values[goal["minimize"]] == pytest.approx(theirs.values[goal["minimize"]], rel=3e-6)


def _timed(step, hours):
    def with_hours(state, order, demand):
        following, paid = step(state, order, demand)
        return following, paid | {"hours": hours(order, demand)}

    return with_hours


def _rising(step):
    return lambda state, order, demand, t: step(state, order, demand // 2 + t)


_BY_ORDER, _HOURS = _timed(pipeline, lambda order, demand: 0.5 + order % 3), {"duration": "hours"}
SPECIAL = {
    "durations": (_timed(at_once, lambda order, demand: order + 0.1 * demand), _HOURS | {"average": True}),
    "unshared durations": (_BY_ORDER, _HOURS | {"average": True}),
    "fading": (_BY_ORDER, _HOURS | {"discount": 0.95}),
    "clock": (_rising(at_once), {"horizon": 4, "final_rewards": {"cost": lambda state: -state.stock}}),
    "unshared clock": (_rising(pipeline), {"horizon": 5, "terminal": lambda state: state.stock == 14}),
    "discounted clock": (_rising(at_once), {"horizon": 4, "discount": 0.9}),
    **{name: (pipeline, options) for name, options in CRITERIA.items()},
}


def _with_listed_twin(model, monkeypatch):
    """From now on, to list a factored model's outcomes fails the test."""
    plain = model.changed(pairs=model.pairs.keep(np.ones(len(model.pairs.action), bool)))
    monkeypatch.setattr(
        FactoredPairs, "_listed", property(lambda _: pytest.fail("The outcomes were listed."))
    )
    return model, plain


def _special(name):
    step, options = SPECIAL[name]
    parts = {"stock": range(15), "due": range(8)}
    return sd.MDP.from_dynamics(step, state=parts, actions=range(8), noise=DEMAND, start=(3, 0), **options)


@pytest.mark.parametrize("name", SPECIAL)
def test_no_verb_lists_the_outcomes_and_each_answers_as_if_it_had(name, tmp_path, monkeypatch):
    model, plain = _with_listed_twin(_special(name), monkeypatch)
    most, least = (sd.solve(model, minimize=each) for each in ("cost", "cost + 99 * lost"))
    goal = {"minimize": "cost", "at_most": {"lost": 0.7 * least.values["lost"] + 0.3 * most.values["lost"]}}
    result = sd.solve(model, **goal, warm_start=most)
    assert result.values["cost"] == pytest.approx(sd.solve(plain, **goal).values["cost"], rel=3e-6)
    sd.save(result, tmp_path / "result.json")
    assert sd.verify(model, sd.load(tmp_path / "result.json"))
    assert sd.verify(model, least)
    assert sd.verify(plain, result)
    assert sd.evaluate(model, result.policy)["cost"] == pytest.approx(result.values["cost"])
    assert sd.evaluate(model, most.policy, at_most={"lost": 0}).met == {("lost", "at_most"): False}
    monkeypatch.setattr(spreading, "_LARGEST", 0)  # A small model also gets exact distributions.
    ours, theirs = (sd.spread(each, result, episodes=20, seed=0).outcomes for each in (model, plain))
    assert ours["cost"] == pytest.approx(theirs["cost"])
    ours, theirs = (
        sd.frontier(each, ["cost", "lost"], minimize=["cost", "lost"], tol=1e-2) for each in (model, plain)
    )
    assert (ours.points @ [1, 9]).min() == pytest.approx((theirs.points @ [1, 9]).min(), rel=0.05)


def _up_to(state, level):
    return min(max(level - state.stock - state.due, 0), 7)


@pytest.mark.parametrize("name", ["average", "total", "horizon", "final", "unshared clock"])
def test_rules_trees_and_explanations_need_no_list_of_outcomes(name, monkeypatch):
    model, plain = _with_listed_twin(_special(name), monkeypatch)
    goal = {"minimize": "cost + 9 * lost"}
    best = sd.solve(model, **goal)
    for form in (sd.Rule(_up_to, level=range(6, 12)), sd.Tree(leaves=2)):
        ours, theirs = (sd.solve(each, **goal, form=form) for each in (model, plain))
        assert ours.values[goal["minimize"]] == pytest.approx(theirs.values[goal["minimize"]])
        assert sd.verify(model, ours)
    ours, theirs = (sd.influence(each, best).to_frame() for each in (model, plain))
    assert_frame_equal(ours, theirs, check_row_order=False)
    start, step = model.states[model.start.argmax()], {"step": 0} if name in ("horizon", "final") else {}
    ours, theirs = (sd.explain(each, best).at(start, **step) for each in (model, plain))
    assert str(ours) == str(theirs)


def test_a_ratio_needs_no_list_of_outcomes_where_the_cheapest_policy_pays_0_over_0(monkeypatch):
    model, plain = _with_listed_twin(sd.example("platelets", life=2), monkeypatch)
    ours, theirs = (sd.solve(each, minimize="cost / filled") for each in (model, plain))
    assert ours.values["cost / filled"] == pytest.approx(theirs.values["cost / filled"])
    assert sd.verify(model, ours)


def test_a_ratio_with_a_target_needs_no_list_of_outcomes_under_a_clock(monkeypatch):
    monkeypatch.setattr(source, "_SMALL", 0)  # A model too small to be factored is solved far past `tol`.
    model, plain = _with_listed_twin(_special("clock"), monkeypatch)
    ours, theirs = (sd.solve(each, maximize="lost / cost", at_least={"cost": 9}) for each in (model, plain))
    assert ours.values["lost / cost"] == pytest.approx(theirs.values["lost / cost"], rel=3e-6)
    assert sd.verify(model, ours)


def _walk(state, stride, gust):
    """A stride is taken a step late. To stand still costs nothing, and earns a tip."""
    place = np.minimum(state.place + state.stride * (gust // 2), 30)
    return (place, stride), {"cost": stride**2, "tips": 1.0 * (stride == 0), "steps": 1}


@pytest.mark.parametrize(
    "goal",
    [
        {"minimize": "cost + 3 * steps"},
        {"minimize": "cost"},
        {"maximize": "tips", "at_most": {"steps": 20}},
        {"minimize": "cost", "at_least": {"tips": 5}, "at_most": {"steps": 15}},
    ],
)
def test_loops_at_discount_1_count_as_in_the_listed_model(goal):
    ends = {"terminal": lambda state: state.place == 30, "start": (0, 0), "discount": 1}
    parts = {"place": range(31), "stride": range(9)}
    model = sd.MDP.from_dynamics(_walk, state=parts, actions=range(9), noise=DEMAND, **ends)
    plain = model.changed(pairs=model.pairs.keep(np.ones(len(model.pairs.action), bool)))
    ours, theirs = sd.solve(model, **goal), sd.solve(plain, **goal)
    assert model.pairs.factors is not None
    assert (ours.status, len(ours.warnings)) == (theirs.status, len(theirs.warnings))
    objective = goal.get("minimize", "tips")
    assert ours.values[objective] == pytest.approx(theirs.values[objective], rel=3e-6)
    assert sd.verify(model, ours)
    with pytest.raises(sd.InputError, match=r"without end|unbounded"):
        sd.solve(model, maximize="tips")


def test_verify_refuses_a_policy_that_never_ends_from_a_state_that_can():
    parts, ends = {"place": range(31), "stride": range(9)}, lambda state: state.place == 30
    model = sd.MDP.from_dynamics(
        _walk, state=parts, actions=range(9), noise=DEMAND, terminal=ends, discount=1
    )
    best = sd.solve(model, minimize="cost + 3 * steps")
    chances, values = best.policy.probabilities.copy(), best.state_values.copy()
    chances[0], values[0] = np.eye(9)[0], np.nan
    standing = type(best.policy).from_probabilities(chances, model.states, model.actions)
    assert sd.verify(model, best)
    assert not sd.verify(model, best.changed(closest=standing, state_values=values, q_values=None))


def test_a_frontier_is_that_of_the_listed_model():
    model = factored("pipeline", discount=0.9)
    plain = model.changed(pairs=model.pairs.keep(np.ones(len(model.pairs.action), bool)))
    ours, theirs = (sd.frontier(each, minimize=["cost", "lost"], tol=1e-5) for each in (model, plain))
    for price in (1, 5, 30, 300):
        assert (ours.points @ [1, price]).min() == pytest.approx((theirs.points @ [1, price]).min(), rel=1e-4)


def test_verify_refuses_a_result_from_a_model_with_fewer_actions():
    fewer = factored("at once", average=True, allowed=lambda state, order: order != 3)
    goal = {"minimize": "cost + 20 * lost"}
    result, model = sd.solve(fewer, **goal), factored("at once", average=True)
    assert sd.solve(model, **goal).values[goal["minimize"]] < 0.9999 * result.values[goal["minimize"]]
    assert list(fewer.states) == list(model.states)
    assert sd.verify(fewer, result)
    assert not sd.verify(model, result)


def test_outcomes_keep_their_own_rewards_through_a_pickle():
    model = factored("pipeline", **CRITERIA["ending"])
    pairs = pickle.loads(pickle.dumps(model.pairs))
    pair = pairs.find(np.array([model.states.index((12, 5))]), np.array([2]))[0]
    left = np.maximum(12 - np.arange(12), 0)
    paid = pairs.outcome_rewards[0, pairs.first_outcome[pair] : pairs.first_outcome[pair + 1]]
    assert paid == pytest.approx(10 + left + 0.9 * 50 * (left + 5 >= 14))


@pytest.mark.parametrize("most_slots", [64, 1 << 20])
def test_a_table_returns_each_row_and_stores_few_again_as_its_index_grows(most_slots, monkeypatch):
    monkeypatch.setattr(row_table, "_MOST_SLOTS", most_slots)
    rows = np.tile(np.random.default_rng(0).integers(0, 10**6, (2000, 1, 3)), (2, 1, 1))
    table = row_table.RowTable(np.int32)
    numbers = np.concatenate([table.add(each, np.ones((20, 1), bool)) for each in np.split(rows, 200)])
    assert np.array_equal([table[each] for each in numbers], rows[:, 0])
    assert (table.count < 2100) == (most_slots > 64)
