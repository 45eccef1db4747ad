from dataclasses import replace

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.fleet_lp import fleet_of, joint_model, random_units
from saddlepoint.checks.verify import objection
from saddlepoint.sources.fleet.window import window_of


@pytest.fixture(scope="module")
def roads():
    fleet = sd.example("roads", sections=30, years=6)
    return fleet, sd.solve(fleet, minimize="user_cost", capacity={"spend": 15}, episodes=2000, seed=0)


def test_no_step_passes_the_capacity(roads):
    fleet, result = roads
    rng, spent = np.random.default_rng(0), []
    for _ in range(10):
        act, states = result.policy.episode(rng), [int(each.start.argmax()) for each in fleet.models]
        for _ in range(6):
            actions = act([each.states[state] for each, state in zip(fleet.models, states, strict=True)])
            spent.append(0)
            for unit, (model, action) in enumerate(zip(fleet.models, actions, strict=True)):
                pair = model.pairs.first_pair[states[unit]] + model.actions.index(action)
                spent[-1] += model.pairs.rewards[1, pair]
                states[unit] = rng.choice(7, p=model.pairs.transitions[[pair]].toarray()[0])
    assert max(spent) == 15
    assert sd.spread(fleet, result, episodes=500, seed=0).missed_any == 0


@pytest.mark.parametrize("criterion", [{"horizon": 5}, {"discount": 0.7}, {"average": True}, {"discount": 1}])
@pytest.mark.parametrize("seed", [0, 2])
def test_the_joint_optimum_lies_between_the_interval_and_the_bound(seed, criterion):
    units = [(*each[:3], 1) for each in random_units(np.random.default_rng(seed), 3, criterion)]
    fleet = fleet_of(units, criterion)
    result = sd.solve(fleet, maximize="gain", capacity={"spend": 3}, episodes=1500, seed=0)
    optimum = sd.solve(joint_model(units, criterion, 3), maximize="gain").values["gain"]
    low = result.intervals["gain"][0]
    assert low <= optimum <= low + result.gap * abs(result.values["gain"]) + 1e-9
    assert result.values["gain"] > optimum - 0.15 * abs(optimum)
    assert objection(fleet, result) is None


def test_other_targets_are_judged_for_the_work_list(roads):
    fleet, free = roads
    limit = 0.8 * free.values["spend"]
    goal = {"minimize": "user_cost", "capacity": {"spend": 15}, "episodes": 2000, "seed": 0}
    result = sd.solve(fleet, **goal, at_most={"spend": limit})
    assert result.status == "met"
    assert 0.95 * limit < sd.evaluate(fleet, result, episodes=2000, seed=1)["spend"] < limit
    refused = sd.solve(fleet, **goal, at_least={"spend": 91})
    assert (refused.status, objection(fleet, refused)) == ("infeasible", None)


def test_a_work_list_is_saved_ranked_and_checked(roads, tmp_path):
    fleet, result = roads
    sd.save(result, tmp_path / "r.json")
    loaded = sd.load(tmp_path / "r.json")
    work = loaded.policy.work_list(["poor"] * 30, step=0)
    assert work.equals(result.policy.work_list(["poor"] * 30, step=0))
    assert work.filter(work["rank"].is_not_null())["spend used"].sum() == work["spend used"].sum() <= 15
    assert sd.verify(fleet, loaded)
    assert not sd.verify(fleet, replace(loaded, gap=0.0))
    flattered = {"user_cost": tuple(0.8 * np.array(result.intervals["user_cost"]))}
    values = result.values | {"user_cost": 0.8 * result.values["user_cost"]}
    assert not sd.verify(fleet, replace(result, values=values, intervals=result.intervals | flattered))


def test_the_worst_outcome_counts_against_the_capacity():
    def step(state, action):
        yield 0.5, 0, {"gain": action, "hours": 3 * action}
        yield 0.5, 0, {"gain": action, "hours": action}

    fleet = sd.Fleet([(sd.MDP.from_function(step, actions=[0, 1], start=0, horizon=2), 9)])
    assert (
        sum(sd.solve(fleet, maximize="gain", capacity={"hours": 7}, episodes=50).policy([0] * 9, step=0)) == 2
    )


def test_a_capacity_that_a_state_cannot_keep_is_refused():
    unit = sd.MDP(
        np.eye(2)[[[1], [1]]], {"hours": [[0], [2]]}, start="ok", horizon=2, state_names=["ok", "down"]
    )
    with pytest.raises(sd.InputError, match=r'state "down".* may need 6'):
        sd.solve(sd.Fleet([(unit, 3)]), capacity={"hours": 5})


def test_a_wide_interval_or_error_does_not_excuse_a_flattering_end(roads):
    fleet, result = roads
    half = result.values["user_cost"] / 2
    flattered = replace(result, values=result.values | {"user_cost": half}, gap=None)
    for low, errors in ((-1e9, result.errors), (half, {"user_cost": 1e9})):
        stated = replace(flattered, intervals=result.intervals | {"user_cost": (low, half)}, errors=errors)
        assert "the work list earns about" in objection(fleet, stated)


def test_a_policy_is_not_run_on_its_units_in_another_order():
    first, second = sd.example("roads", sections=2, years=3).models
    result = sd.solve(sd.Fleet({"A": first, "B": second}), minimize="user_cost", at_most={"spend": 4})
    with pytest.raises(sd.InputError, match='unit "A" in another place'):
        sd.evaluate(sd.Fleet({"B": second, "A": first}), result)


@pytest.mark.parametrize("limit", [{"capacity": {"hours": 3}}, {"at_most": {"2*hours each step": 6}}])
def test_a_final_reward_makes_no_room_in_the_last_step(limit):
    moves, work, back = np.ones((1, 2, 1)), [[0, 1]], {"back": [-1]}

    def solved(transitions, final):
        paid = {"gain": work, "hours": work, "back": [[0, 0]]}
        unit = sd.MDP(transitions, paid, start=0, horizon=2, final_rewards=final, layout="SAS")
        result = sd.solve(fleet := sd.Fleet([(unit, 10)]), maximize="gain", **limit)
        assert objection(fleet, result) is None
        return result.values["gain"]

    assert solved(moves, {"hours": [-1]}) == pytest.approx(6)
    assert solved(np.array([moves, moves]), back) == pytest.approx(6)
    assert solved(np.array([moves, moves]), {"hours": [-1e5 / 3]}) == pytest.approx(6)


@pytest.mark.parametrize(("horizon", "best"), [(1, 1), (None, 2 - 2**-9)])
def test_a_discount_does_not_shrink_what_an_ending_takes(horizon, best):
    def step(state, action):
        yield 1, "sold" if action else "held", {"gain": action, "hours": 0}

    options = {"terminal": ["sold"], "final_rewards": {"hours": {"sold": 5}}, "horizon": horizon}
    fleet = sd.Fleet(
        [(sd.MDP.from_function(step, actions=[0, 1], start="held", discount=0.5, **options), 10)]
    )
    for capacity in ({"hours": 5}, {"sold": 1}, {"2 * hours": 10}):
        result = sd.solve(fleet, maximize="gain", capacity=capacity, episodes=50)
        assert result.values["gain"] == pytest.approx(best)
        assert sd.evaluate(fleet, result.policy, episodes=50)["gain"] == pytest.approx(best)
        assert objection(fleet, result) is None


def like_units(step, count, start, actions=(0, 1), **criterion):
    return sd.Fleet([(sd.MDP.from_function(step, actions=actions, start=start, **criterion), count)])


def job(state, action):
    done = action or state == "done"
    yield 1, "done" if done else "open", {"cost": int(state == "open"), "crew": action, "rent": 1}


@pytest.mark.parametrize(
    ("ending", "cost", "rent"),
    [({"terminal": ["done"], "final_rewards": {"cost": {"done": 7}}}, 100, 30), ({}, 30, np.inf)],
)
def test_a_backlog_is_worked_off_at_discount_1(ending, cost, rent, tmp_path):
    fleet = like_units(job, 10, "open", discount=1, **ending)
    sd.save(
        sd.solve(fleet, minimize="cost", capacity={"crew": 2}, episodes=2000, seed=0), tmp_path / "r.json"
    )
    result = sd.load(tmp_path / "r.json")
    for values in (result.values, sd.evaluate(fleet, result, episodes=50)):
        assert (values["cost"], values["rent"]) == pytest.approx((cost, rent))
    assert result.gap < 0.03
    assert objection(fleet, result) is None
    assert not sd.verify(fleet, replace(result, gap=0.0))
    assert sum(result.policy(["open"] * 10, step=1000)) == 2


def test_no_average_is_claimed_if_waiting_loses_units_for_good():
    def step(state, action):
        if state == "up":
            after = {"up": 0.97, "down": 0.03}
        else:
            after = (
                {"lost": 1} if state == "lost" else {"up": 1} if action else {"down": 0.999, "lost": 0.001}
            )
        for each, chance in after.items():
            yield chance, each, {"output": int(state == "up"), "crew": action}

    fleet, goal = like_units(step, 20, "up", average=True), {"maximize": "output", "episodes": 500, "seed": 0}
    short, ample = (sd.solve(fleet, **goal, capacity={"crew": crew}) for crew in (2, 20))
    assert (short.status, ample.status) == ("undecided", "met")
    assert "may never come back" in short.reason
    assert ample.intervals["output"][0] < 20 / 1.03 < ample.intervals["output"][1]


@pytest.mark.parametrize(("risky", "leaving"), [(1, 1e-6), (0, 0)])
def test_an_end_too_rare_to_simulate_still_counts(risky, leaving, monkeypatch):
    monkeypatch.setattr("saddlepoint.sources.fleet.window.LONGEST_RUN", 96)

    def step(state, action):
        rare = 1e-6 * (action == risky)
        after = {"done" if action else "open": 1 - rare, "stuck": rare}
        for each, chance in (after if state == "open" else {"done": leaving, "stuck": 1 - leaving}).items():
            yield chance, each, {"cost": 1, "crew": action}

    fleet = like_units(step, 4, "open", discount=1, terminal=["done"])
    result = sd.solve(fleet, minimize="cost", at_most={"cost": 8}, capacity={"crew": 2}, episodes=500, seed=0)
    assert result.status == "undecided"
    assert result.intervals["cost"][1] >= 10


def test_verify_checks_the_prices_and_ratios_of_a_work_list(roads):
    fleet, free = roads
    ratio, goal = "spend / user_cost", {"minimize": "user_cost", "capacity": {"spend": 15}, "seed": 0}
    result = sd.solve(
        fleet, **goal, at_most={ratio: 2 * free.values["spend"] / free.values["user_cost"]}, episodes=500
    )
    assert objection(fleet, result) is None
    doubled = {key: 2 * price for key, price in result.prices.items()}
    assert "price of spend at step" in objection(fleet, replace(result, prices=doubled))
    value = result.values[ratio]
    assert ratio in objection(fleet, replace(result, values=result.values | {ratio: 0.99 * value}))
    assert ratio in objection(fleet, replace(result, intervals=result.intervals | {ratio: (value, value)}))


def test_no_average_is_claimed_if_waiting_leads_where_units_stay_very_long(monkeypatch):
    monkeypatch.setattr("saddlepoint.sources.fleet.window.LONGEST_RUN", 96)

    def step(state, action):
        down = {"up": 1} if action else {"down": 0.9999, "lost": 0.0001}
        after = {"up": {"up": 0.97, "down": 0.03}, "down": down, "lost": {"lost": 1 - 1e-12, "up": 1e-12}}
        for each, chance in after[state].items():
            yield chance, each, {"output": int(state == "up"), "crew": action}

    fleet = like_units(step, 20, "up", average=True)
    result = sd.solve(fleet, at_least={"output": 15}, capacity={"crew": 2}, episodes=200, seed=0)
    assert result.status == "undecided"
    assert result.intervals["output"][0] < 1


def test_no_average_is_claimed_if_spare_capacity_goes_to_work_that_loses_units():
    def step(state, action):
        lost = 1 if state == "lost" else 1e-7 * (action == 2)
        paid = {"output": (state == "up") * [1, 3, 9][action], "crew": [0, 3, 1][action]}
        yield from ((lost, "lost", paid), (1 - lost, "up", paid))

    fleet = like_units(step, 10, "up", range(3), average=True)
    result = sd.solve(fleet, maximize="output", capacity={"crew": 7}, episodes=200, seed=0)
    assert 2 in result.closest(["up"] * 10, 0)
    assert result.status == "undecided"


@pytest.mark.parametrize("criterion", [{"horizon": 1}, {"discount": 0.5}, {"average": True}])
def test_a_penalty_that_is_never_paid_changes_no_interval(criterion):
    def solved(*actions):
        def step(state, action):
            yield 1, 0, {"gain": {"barred": -1e12, "rest": 0, "work": 1}[action], "crew": action == "work"}

        fleet = like_units(step, 10, 0, actions, **criterion)
        result = sd.solve(fleet, maximize="gain", at_least={"gain": 3}, capacity={"crew": 4}, episodes=200)
        assert objection(fleet, result) is None
        return result.intervals["gain"]

    assert solved("barred", "rest", "work") == pytest.approx(solved("rest", "work"))


@pytest.mark.parametrize(
    ("criterion", "price"),
    [
        ({"horizon": 3}, 6),
        ({"discount": 0.5}, 4),
        ({"average": True}, 2),
        ({"discount": 1, "terminal": [1]}, None),
    ],
)
def test_a_sweep_lists_capacities_and_their_prices(criterion, price, tmp_path):
    def step(state, action):
        yield 1, action * ("terminal" in criterion), {"gain": 2 * action, "crew": action}

    fleet = like_units(step, 10, 0, **criterion)
    sd.save(sd.sweep(fleet, maximize="gain", capacity={"crew": [2, 5]}, episodes=50), tmp_path / "s.json")
    swept = sd.load(tmp_path / "s.json")
    assert swept.numbers == [2, 5]
    assert list(map(swept.price, swept)) == pytest.approx([price, price])


def test_verify_notices_a_smaller_capacity_and_a_dropped_assumption():
    units = [(*each[:3], 5) for each in random_units(np.random.default_rng(3), 3, {"discount": 1})]
    fleet = fleet_of(units, {"discount": 1})
    result = sd.solve(fleet, maximize="gain", capacity={"spend": 12}, episodes=3000, seed=0)
    halved = replace(result.policy, capacity=replace(result.policy.capacity, limits=np.array([6.0])))
    assert "the work list earns about" in objection(fleet, replace(result, closest=halved))
    assert "assumes" in objection(fleet, replace(result, assumed=()))


def test_giving_back_one_capacity_does_not_make_an_action_the_lightest():
    paid = {"gain": [[0, 1]], "crew": [[0, 1]], "stock": [[0, -5]]}
    fleet = sd.Fleet([(sd.MDP(np.ones((1, 2, 1)), paid, start=0, horizon=1), 10)])
    result = sd.solve(fleet, maximize="gain", capacity={"crew": 3, "stock": 1}, episodes=50)
    assert result.values["gain"] == 3
    assert objection(fleet, result) is None


def test_a_work_list_does_not_meet_a_ratio_by_earning_0_over_0():
    paid = {"gain": [[0.0, 1]], "spend": [[0.0, 2]], "faults": [[0.0, 0]]}  # The second action never fits.
    fleet = sd.Fleet([(sd.MDP(np.ones((1, 2, 1)), paid, horizon=3, start=0), 2)])
    goal = {"maximize": "gain", "at_most": {"faults / gain": 0.5}, "capacity": {"spend": 1}}
    result = sd.solve(fleet, **goal, episodes=100, seed=0)
    assert result.status == "undecided" and "divide by 0" in result.reason


def test_a_work_list_has_its_trial_runs_once(monkeypatch):
    tried, name = [], "saddlepoint.sources.fleet.capacity.window_of"
    monkeypatch.setattr(name, lambda *terms: tried.append(terms[1]) or window_of(*terms))
    fleet = fleet_of(random_units(np.random.default_rng(0), 3, {"average": True}), {"average": True})
    sd.solve(fleet, maximize="gain", at_least={"gain": -1e3}, capacity={"spend": 30}, episodes=200, seed=0)
    assert len(tried) == 1
