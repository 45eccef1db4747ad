import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from scipy.stats import binom

import saddlepoint as sd
from benchmarks.running_total_lp import disagreement
from saddlepoint.checks.verify import objection
from saddlepoint.problems.goal import Goal, Target
from saddlepoint.problems.limits import LIMITS
from saddlepoint.problems.quantities import parse
from saddlepoint.results.memory_certificate import MemoryCertificate
from saddlepoint.sources.risk import layers, measuring, solving, tallies
from saddlepoint.sources.risk.piloting import Pilot


def gamble(cost=1.0, **options):
    """One state. "safe" pays nothing, and "bold" gains 1 and costs `cost` half of the time."""

    def step(state, action):
        if action == "safe":
            yield 1, state, {"gain": 0, "cost": 0}
        else:
            yield 0.5, state, {"gain": 1, "cost": 0}
            yield 0.5, state, {"gain": 1, "cost": cost}

    return sd.MDP.from_function(step, actions=["safe", "bold"], start=0, **options)


def walk(**options):
    """From 1, "go" leads to 0 or 2 alike, and both lead back. Only 2 pays."""
    transitions = np.zeros((3, 2, 3))
    transitions[[0, 2], :, 1], transitions[1, 0, 1], transitions[1, 1, [0, 2]] = 1, 1, 0.5
    names = {"state_names": ["pit", "home", "mine"], "action_names": ["stay", "go"]}
    return sd.MDP(transitions, {"gold": [[0, 0], [0, 0], [1, 1]]}, start="home", **names, **options)


def retry(costs, chance=0.5):
    """Each try costs one of `costs`, and then ends with `chance`."""

    def step(state, action):
        for cost in costs:
            yield chance / len(costs), "done", {"cost": cost}
            yield (1 - chance) / len(costs), state, {"cost": cost}

    return sd.MDP.from_function(step, actions=["try"], start="trying", terminal=["done"], discount=1)


def solved(model, **goal):
    result = sd.solve(model, **goal)
    assert objection(model, result) is None
    return result


@pytest.mark.parametrize("seed", [*range(20), 113, 144, 219])
def test_agrees_with_a_program_that_carries_the_total(seed):
    assert disagreement(seed) is None


@pytest.mark.parametrize("seed", range(15))
def test_layers_agree_with_that_program(seed, monkeypatch):
    monkeypatch.setattr(layers, "WORTHWHILE", 0)
    monkeypatch.setattr(tallies, "_FEW", 0)
    assert disagreement(seed) is None


@pytest.mark.parametrize(("text", "least"), [("P(cost > 3)", 1 / 8), ("CVaR(cost, high 12.5%)", 5)])
def test_layers_take_steps_that_lead_back(text, least, monkeypatch, tmp_path):
    monkeypatch.setattr(layers, "WORTHWHILE", 0)
    result = solved(retry([1]), minimize=text)
    assert result.values[text] == pytest.approx(least) and result.certificate.runs.max() > 1
    sd.save(result, tmp_path / "r.json")
    assert sd.verify(retry([1]), sd.load(tmp_path / "r.json"))


@pytest.mark.parametrize("seed", range(10))
def test_a_tail_that_is_sought_agrees_with_that_program(seed):
    assert disagreement(seed, seeking=True) is None


def test_a_sought_tail_is_bought_only_in_the_episodes_that_count():
    # The best quarter averages 2 only if every episode goes on while it has been paid at each step.
    model, text = gamble(horizon=2), "CVaR(cost, high 25%)"
    result = solved(model, minimize="gain", at_least={text: 2})
    assert result.values["gain"] == pytest.approx(1.5)
    assert solved(model, at_least={text: 2.1}).conflict == ((text, "at_least"),)
    dearer = solved(model, minimize="gain", at_least={text: 2, "gain": 1.8})
    assert not sd.verify(model, replace(dearer, goal=result.goal))


@pytest.mark.parametrize(
    ("text", "chance"), [("> 0.3", 1 / 16), (">= 0.3", 5 / 16), ("< 0.3", 11 / 16), ("<= 0.3", 15 / 16)]
)
def test_three_tenths_equal_their_sum(text, chance):
    values = sd.evaluate(gamble(0.1, horizon=4), {0: "bold"}, quantities=f"P(cost {text})")
    assert values[f"P(cost {text})"] == pytest.approx(chance)


def test_the_policy_stops_when_its_budget_is_spent(tmp_path):
    model = gamble(horizon=3)
    sd.save(solved(model, maximize="gain", at_most={"P(cost > 1)": 0}), tmp_path / "r.json")
    result = sd.load(tmp_path / "r.json")
    assert sd.verify(model, result) and result.values["gain"] == pytest.approx(1.75)
    act = result.policy.episode(0)
    assert [act(0), act(0, {"cost": 0}), act(0, {"cost": 1})] == ["bold", "bold", "safe"]
    assert sd.evaluate(model, result) == pytest.approx(dict(result.values))
    assert result.policy.to_frame().columns == [
        "step",
        "state",
        "memory of P(cost > 1)",
        "action",
        "probability",
    ]
    with pytest.raises(sd.InputError, match=r"act\(state, paid\)"):
        act(0)
    found = sd.spread(
        sd.to_gymnasium(model), {0: 1}, discount=1, episodes=50, seed=0, at_most={"P(cost > 3)": 0.1}
    )
    assert found.risks == {"P(cost > 3)": 0}


@pytest.mark.parametrize("options", [{"discount": 0.8}, {"horizon": 5}, {"average": True}, {"discount": 1}])
def test_an_event_is_counted_once_and_never_discounted(options):
    result = solved(walk(**options), maximize="P(reach mine before pit)", at_most={"P(reach pit)": 0.2})
    assert result.values["P(reach mine before pit)"] == pytest.approx(0.2)
    assert sd.evaluate(walk(**options), result) == pytest.approx(dict(result.values))
    assert solved(walk(**options), minimize="P(reach home)").values["P(reach home)"] == pytest.approx(1)
    if options != {"discount": 1}:
        assert sd.spread(walk(**options), result, episodes=20).risks["P(reach pit)"] == pytest.approx(0.2)


def test_a_discounted_total_goes_with_an_undiscounted_chance():
    # Whoever has fallen in may go on for ever, so of those who set out once, half do.
    result = solved(walk(discount=0.5), maximize="gold", at_most={"P(reach pit)": 0.5})
    assert result.values["gold"] == pytest.approx(0.25 + 0.5 * 0.25 * (1 / 3))


def test_time_in_a_place_and_tests_of_the_state():
    assert solved(walk(horizon=4), maximize="time in pit or mine").values[
        "time in pit or mine"
    ] == pytest.approx(2)
    model = sd.example("savings", years=3, capital=6)
    assert solved(model, minimize="P(reach state < 4)").values["P(reach state < 4)"] < 1


def test_totals_without_a_bound_are_exact():
    assert solved(retry([1]), minimize="P(cost > 3)").values["P(cost > 3)"] == pytest.approx(1 / 8)
    # Past 40 tries, 20 more are needed on average.
    share = 100 * 0.95**40
    text = f"CVaR(cost, high {share!r}%)"
    assert solved(retry([1], 0.05), minimize=text).values[text] == pytest.approx(60)


def test_a_total_that_can_run_off_to_either_side():
    tries = np.arange(1, 60)
    chance = 0.5**tries @ binom.sf((tries + 1) // 2, tries, 0.5)
    assert solved(retry([1, -1]), minimize="P(cost > 1)").values["P(cost > 1)"] == pytest.approx(chance, 1e-5)


@pytest.mark.parametrize(
    ("text", "true"), [("P(cost > 1.3)", 0.35), ("CVaR(cost, high 20%)", 1.8), ("CVaR(cost, low 20%)", 0.2)]
)
def test_a_grid_brackets_a_discounted_tail(text, true):
    # At discount 1/2, fair coins add up to a uniform number from 0 to 2.
    model, kind = gamble(discount=0.5), "maximize" if "low" in text else "minimize"
    result = solved(model, **{kind: text}, at_least={"gain": 2}, tol=1e-3)
    low, high = result.intervals[text]
    # The policy may skip a late coin, which the tolerance on its gain allows.
    assert result.status == "met" and low - 1e-6 <= true <= high + 1e-6 and high - low < 0.01
    limit = {"at_least" if "low" in text else "at_most": {text: true + (0.02 if "low" in text else -0.02)}}
    goal = limit | {"at_least": {"gain": 2} | limit.get("at_least", {})}
    assert solved(model, **goal).status == "infeasible"


@pytest.mark.parametrize(("text", "true"), [("CVaR(cost, high 20%)", 1.8), ("CVaR(-cost, low 20%)", -1.8)])
def test_a_grid_brackets_a_tail_that_is_sought(text, true):
    model, (best, kind) = (
        gamble(discount=0.5),
        ("maximize", "at_least") if true > 0 else ("minimize", "at_most"),
    )
    result = solved(model, **{best: text}, tol=0.02)
    low, high = result.intervals[text]
    assert low <= true <= high and result.gap <= 0.02
    assert solved(model, **{kind: {text: 1.1 * true}}).status == "infeasible"
    memory = result.certificate.memory
    unsafe = replace(memory, tallies=(replace(memory.tallies[0], charges=np.zeros(1)),))
    forged = replace(result, certificate=replace(result.certificate, memory=unsafe))
    assert "does not bound" in objection(model, forged)


def test_verify_refuses_what_is_not_so():
    model = gamble(horizon=4)
    result = solved(model, maximize="gain", at_most={"CVaR(cost, high 30%)": 2.2})
    certificate = result.certificate
    assert isinstance(certificate, MemoryCertificate)
    [tally] = certificate.memory.tallies
    dearer = replace(certificate.memory, tallies=(replace(tally, charges=tally.charges + 0.5),))
    fewer = tuple(replace(each, options=each.options[1:]) for each in certificate.branches)
    worse = solved(model, maximize="gain", at_most={"CVaR(cost, high 30%)": 1.5})
    for forged in (
        replace(result, values=result.values | {"CVaR(cost, high 30%)": 2.0}),
        replace(result, certificate=replace(certificate, memory=dearer)),
        replace(result, certificate=replace(certificate, branches=fewer)),
        replace(result, goal=worse.goal),
        replace(worse, goal=result.goal),
    ):
        assert not sd.verify(model, forged)
    assert not sd.verify(gamble(2.0, horizon=4), result)


def test_verify_refuses_a_false_price_or_margin():
    model = gamble(horizon=3)
    result = solved(model, maximize="gain", at_most={"P(cost > 1)": 0.2})
    doubled = {key: 2 * price for key, price in result.prices.items()}
    assert "price" in objection(model, replace(result, prices=doubled))
    assert "margin" in objection(model, replace(result, margin=0.1))


def test_spread_is_exact_and_marks_the_tail(tmp_path):
    model = gamble(horizon=4)
    result = solved(model, maximize="gain", at_most={"P(cost > 2)": 0.5})
    found = sd.spread(model, result, episodes=2000, seed=0)
    assert found.distributions["cost"][1] == pytest.approx(binom.pmf(range(5), 4, 0.5))
    assert found.outcomes["cost"].mean() == pytest.approx(2, abs=0.1)
    assert found.tails_on("cost") == [(2, True)] and found.risks["P(cost > 2)"] == pytest.approx(5 / 16)
    sd.write_report(result, tmp_path / "page.html", model=model)
    assert "memory of" in (tmp_path / "page.html").read_text()


def test_frontiers_of_mean_against_risk():
    model = gamble(horizon=2)
    found = sd.frontier(model, ["gain", "P(cost > 1)"], minimize="P(cost > 1)")
    assert found.points == pytest.approx(np.array([[1.5, 0], [2, 0.25]]))
    between = sd.evaluate(model, found.policy_at({"gain": 1.75}), quantities="P(cost > 1)")
    assert between["P(cost > 1)"] == pytest.approx(0.125)
    text = "CVaR(cost, high 25%)"
    found = sd.frontier(model, ["gain", text], minimize=text)
    assert found.points == pytest.approx(np.array([[0, 0], [1.5, 1], [2, 2]]))
    with pytest.raises(sd.NoPolicyError, match="No mixture"):
        found.policy_at({"gain": 1.75})
    assert [
        each.values["gain"] for each in sd.sweep(model, maximize="gain", at_most={text: [1, 2]})
    ] == pytest.approx([1.5, 2])


@pytest.mark.parametrize("as_environment", [False, True])
def test_a_chance_is_learned_without_a_range(as_environment):
    model = gamble(horizon=3)
    source = sd.to_gymnasium(model) if as_environment else model
    result = sd.learn(source, maximize="gain", at_most={"P(cost > 1)": 0.2}, discount=1, steps=10_000, seed=0)
    assert result.status == "met"
    named = model.changed(actions=result.policy.actions)
    true = sd.evaluate(named, result)
    low, high = result.intervals["P(cost > 1)"]
    assert low <= true["P(cost > 1)"] <= high <= 0.2 and true["gain"] > 1.9
    assert objection(named, result) is None
    if as_environment:
        again = sd.evaluate(source, result, steps=3000, seed=1)
        chance, (low, high) = again["P(cost > 1)"], again.intervals["P(cost > 1)"]
        # The nearer the learned chance is to its target, the more its 1,000 episodes vary.
        error = (chance * (1 - chance) / 1000) ** 0.5
        assert low <= true["P(cost > 1)"] <= high < low + 9.5 * error


@pytest.mark.parametrize("as_environment", [False, True])
def test_a_cvar_is_learned_and_checked(as_environment):
    model, text = gamble(horizon=4), "CVaR(cost, high 30%)"
    source = sd.to_gymnasium(model) if as_environment else model
    result = sd.learn(source, maximize="gain", at_most={text: 2.6}, discount=1, steps=10_000, seed=0)
    named = model.changed(actions=result.policy.actions)
    true, (low, high) = sd.evaluate(named, result), result.intervals[text]
    assert result.status == "met" and low <= true[text] <= high <= 2.6 and true["gain"] > 3
    assert objection(named, result) is None


def test_a_simulator_never_rules_out_a_cvar():
    goal = {"at_most": {"CVaR(cost, high 30%)": 1}, "at_least": {"gain": 3.5}}
    assert sd.learn(gamble(horizon=4), **goal, steps=3000, seed=0, assume=["markov"]).status == "undecided"
    with pytest.raises(sd.InputError, match="total_ranges"):
        sd.learn(retry([1]), at_most={"CVaR(cost, high 30%)": 20})
    with pytest.raises(sd.InputError, match="only be held down"):
        sd.learn(gamble(horizon=4), maximize="CVaR(cost, high 30%)")


def test_a_discounted_tail_is_sampled_in_episodes_without_an_end():
    # At discount 1/2, fair coins add up to a uniform number from 0 to 2.
    true = {"P(cost > 1.3)": 0.35, "CVaR(cost, high 20%)": 1.8, "CVaR(cost, low 20%)": 0.2}
    source = sd.to_gymnasium(gamble(discount=0.5))
    found = sd.evaluate(source, lambda state: 1, quantities=list(true), discount=0.5, steps=15_000, seed=0)
    for text, value in true.items():
        low, high = found.intervals[text]
        assert low <= value <= high and found[text] == pytest.approx(value, abs=0.08)


@pytest.mark.parametrize("declared", [False, True])
def test_a_discount_does_not_hide_a_reward_outside_its_range(declared):
    def step(state, action):
        yield 1, min(state + 1, 3), {"cost": 2 if state == 2 else 0.5}

    source = sd.to_gymnasium(sd.MDP.from_function(step, actions=[0], start=0, horizon=4))
    if declared:
        source.unwrapped.reward_space = gymnasium.spaces.Box(0.0, 1.0, (1,))
    terms = {"ranges": None if declared else {"cost": (0, 1)}, "discount": 0.5, "steps": 20}
    with pytest.raises(sd.InputError, match='"cost" of 2 is outside'):
        sd.learn(source, at_most={"CVaR(cost, high 30%)": 3}, **terms)


def test_an_event_is_learned_in_an_environment():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=20)
    result = sd.learn(
        lake, at_least={"P(reach 15)": 0.9}, at_most={"P(reach 4)": 0.1}, discount=1, steps=20_000, seed=0
    )
    act, (state, _), seen = result.policy.episode(0), lake.reset(seed=0), []
    while state != 15 and len(seen) < 20:
        seen.append(state := lake.step(act(state))[0])
    assert state == 15 and 4 not in seen


@pytest.mark.parametrize(
    ("options", "goal", "words"),
    [
        ({"average": True}, {"minimize": "P(gold > 1)"}, "Give a horizon or a discount"),
        ({"horizon": 2}, {"minimize": "P(reach pitt)"}, "pit"),
        ({"discount": 1}, {"maximize": "CVaR(gold, high 5%)"}, "Give a horizon"),
        ({"horizon": 2}, {"maximize": "CVaR(gold, high 5%)", "at_most": {"CVaR(gold, high 5%)": 1}}, "both"),
        ({"horizon": 2}, {"minimize": "P(gold = 1)"}, "Write it like"),
    ],
)
def test_bad_input_says_what_would_do(options, goal, words):
    with pytest.raises(sd.InputError, match=words):
        sd.solve(walk(**options), **goal)


def test_memory_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setitem(LIMITS, "transitions of a model with memory", 100)
    with pytest.raises(sd.InputError, match="past the limit"):
        sd.solve(walk(horizon=500), maximize="gold", at_most={"P(reach pit)": 0.5})


def test_a_public_query_agrees_with_storm(shared_data):
    query = json.loads((shared_data / "competition" / "queries.json").read_text())["tea-N4-PfRtPf"]
    result = solved(sd.read(shared_data / "competition" / query["file"], **query["read"]), **query["goal"])
    assert result.values[query["goal"]["maximize"]] == pytest.approx(query["storm_value"], 1e-4)


def test_a_policy_that_hugs_its_threshold_is_measured_on_its_own_grid():
    result = solved(gamble(discount=0.7), maximize="gain", at_most={"P(cost > 1.5)": 0.1}, tol=0.05)
    assert result.status == "met" and result.intervals["P(cost > 1.5)"][1] <= 0.1 * 1.05


def test_a_simulators_frontier_does_not_take_a_chance_for_a_name():
    with pytest.raises(sd.InputError, match="needs a known model"):
        sd.frontier(sd.to_gymnasium(gamble(horizon=2)), ["gain", "P(cost > 1)"], discount=1)


@pytest.mark.parametrize("discount", [1, 0.9])
def test_many_huge_costs_do_not_hide_a_small_one(discount):
    def step(state, action):
        yield 1, 1, {"cost": 0 if state else [1e-4, 1e9, 2e9, 3e9][action]}

    model = sd.MDP.from_function(step, actions=range(4), start=0, horizon=2, discount=discount)
    for text, value in (("P(cost > 0)", 1), ("P(cost > 0.00005)", 1), ("CVaR(cost, high 10%)", 1e-4)):
        assert solved(model, minimize=text).values[text] == pytest.approx(value)
        assert solved(model, at_most={text: value / 2}).status == "infeasible"


@pytest.mark.parametrize("least", [0, np.inf])
def test_the_nearest_cvar_lies_past_the_thresholds_of_the_proof(least, monkeypatch):
    monkeypatch.setattr(layers, "WORTHWHILE", least)
    model, text = sd.example("savings", years=4, capital=8), "CVaR(spent, low 10%)"
    result = solved(model, maximize="spent", at_least={text: 12})
    assert result.status == "infeasible" and not result.warnings
    assert result.relaxed["at_least"][text] == pytest.approx(solved(model, maximize=text).values[text])
    further = {"at_least": {text: 1.0}, "at_most": {}}
    assert "further" in objection(model, replace(result, relaxed=further))
    assert "missing" in objection(model, replace(result, relaxed=None))


def test_without_an_objective_the_margin_is_the_best_of_all_thresholds():
    model, text = sd.example("savings", years=4, capital=8), "CVaR(spent, low 10%)"
    result = solved(model, at_least={text: 2})
    assert result.values[text] == pytest.approx(solved(model, maximize=text).values[text])
    assert not sd.verify(model, replace(result, gap=0.0))


def test_verify_refuses_a_false_price_of_a_cvar():
    model = gamble(horizon=4)
    result = solved(model, maximize="gain", at_most={"CVaR(cost, high 30%)": 2.2})
    assert len(result.certificate.branches) > 1
    for prices in ({key: 2 * each for key, each in result.prices.items()}, {}):
        assert "price" in objection(model, replace(result, prices=prices))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("text", "true"), [("P(cost > 1.5)", 0.25), ("CVaR(cost, high 25%)", 1.75)])
def test_a_huge_reward_that_is_never_paid_leaves_the_grid_fine(text, true, sign, monkeypatch):
    """Coins that cost 0 or 1 make a total that is uniform on [0, 2], at a discount of a half."""
    for module in (solving, measuring):
        monkeypatch.setattr(module, "EFFORT", 100_000)

    def step(state, action):
        for cost in (0, 1):
            yield 0.5, state, {"cost": cost} if action == "toss" else {"cost": sign * 1e9 * cost, "shame": 1}

    model = sd.MDP.from_function(step, actions=["toss", "cheat"], start=0, discount=0.5)
    assert solved(model, at_most={text: 1.1 * true, "shame": 0}).status == "met"
    if sign > 0:
        assert solved(model, at_most={text: 0.9 * true, "shame": 0}).status == "infeasible"
    assert sd.evaluate(model, {0: "toss"}, quantities=text)[text] == pytest.approx(true, rel=0.03)


def test_under_a_discount_a_time_limit_does_not_end_a_total():
    """A gain of 1 a step adds up to 2, and to 1.5 within the limit."""
    model, text = gamble(discount=0.5), "P(gain > 1.6)"
    limited = gymnasium.wrappers.TimeLimit(sd.to_gymnasium(model), 2)
    terms = {"quantities": text, "discount": 0.5, "steps": 2000, "seed": 0}
    assert sd.evaluate(limited, lambda state: 1, **terms)[text] == 1
    assert sd.evaluate(limited, lambda state: 1, episode_limit=2, **terms)[text] == 0
    with pytest.raises(sd.InputError, match="episode_limit=2"):
        sd.evaluate(sd.to_gymnasium(gamble(horizon=2)), lambda state: 1, **terms)


def test_a_chance_given_as_a_percentage_is_pointed_out():
    assert "write 0.05" in solved(gamble(horizon=2), maximize="gain", at_most={"P(cost > 1)": 5}).warnings[0]


@pytest.mark.parametrize("side", ["high", "low"])
def test_one_pass_measures_every_threshold(side, monkeypatch):
    """Sixty fair coins, each of which costs 0 or 1."""
    unfoldings, unfold = [], measuring.unfold
    monkeypatch.setattr(measuring, "unfold", lambda *a, **k: unfoldings.append(a[1]) or unfold(*a, **k))
    model = sd.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], {"cost": [0, 1]}, horizon=60, start=0)
    text, chance = f"CVaR(cost, {side} 10%)", "P(cost > 33)"
    found = sd.evaluate(model, {0: 0}, quantities=[text, chance])
    high = min(z + binom.pmf(range(61), 60, 0.5) @ (np.arange(61) - z).clip(0) / 0.1 for z in range(61))
    assert found[text] == pytest.approx(high if side == "high" else 60 - high, rel=1e-12)
    assert found[chance] == pytest.approx(binom.sf(33, 60, 0.5), rel=1e-12)
    assert len(unfoldings) == 2 and not any(each.tallies for each in unfoldings)


def tempted(penalty, gain, **options):
    """With totals that lie on no lattice, and an action that risks a `penalty` unless that is 0."""

    def step(state, action):
        for heads in (0, 1):
            cost = {"safe": 2**0.5 / 4, "bold": heads * 3**0.5, "mad": heads * penalty}[action]
            yield 0.5, state, {"gain": {"safe": 0, "bold": 1, "mad": gain}[action], "cost": cost}

    return sd.MDP.from_function(
        step, actions=["safe", "bold", "mad"][: 2 + bool(penalty)], start=0, **options
    )


@pytest.mark.parametrize("penalty", [1e9, 1e20])
@pytest.mark.parametrize(("options", "limit"), [({"horizon": 20}, 14), ({"discount": 0.5}, 2)])
def test_a_penalty_forbids_an_action_under_a_cvar(options, limit, penalty, monkeypatch, tmp_path):
    monkeypatch.setattr(solving, "EFFORT", 300_000)
    monkeypatch.setattr(layers, "WORTHWHILE", 0 if penalty == 1e9 else np.inf)
    goal = {"maximize": "gain", "at_most": {"CVaR(cost, high 10%)": limit}}
    plain, model = solved(tempted(0, 2, **options), **goal), tempted(penalty, 2, **options)
    sd.save(solved(model, **goal), tmp_path / "result.json")
    result = sd.load(tmp_path / "result.json")
    assert objection(model, result) is None and result.gap <= 4 * plain.gap + 1e-5
    assert result.values["gain"] == pytest.approx(plain.values["gain"], rel=result.gap)
    certificate = result.certificate
    [tally] = certificate.memory.tallies
    for forged in ({"rebate": -1.0}, {"slope": 1.0}):
        memory = replace(certificate.memory, tallies=(replace(tally, **forged),))
        assert "does not bound" in objection(
            model, replace(result, certificate=replace(certificate, memory=memory))
        )


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"horizon": 20}, "CVaR(cost, high 10%)"),
        ({"discount": 0.4}, "CVaR(cost, high 10%)"),
        ({"discount": 0.4}, "P(cost > 1.9)"),
    ],
)
def test_a_penalty_that_buys_nothing_leaves_a_frontier_alone(options, text):
    plain, found = (
        sd.frontier(tempted(each, 0, **options), ["gain", text], minimize=text) for each in (0, 1e9)
    )
    assert found.gap < 0.01 and max(map(plain.shortfall, found.points)) < 0.01
    assert max(map(found.shortfall, plain.points)) < 0.01


def test_a_frontier_that_no_grid_can_follow_is_undecided():
    text = "CVaR(cost, high 10%)"
    found = sd.frontier(tempted(1e9, 2, discount=0.4), ["gain", text], minimize=text)
    assert found.gap >= 0.5 and found.status == "undecided" and "grid" in found.reason


def test_a_pilot_takes_the_threshold_of_the_best_policy_on_its_steps():
    """Action 0 costs 1, and action 1 costs 0 or 4 and gains. Each ends the episode."""
    moves, paid = np.array([[0, 7, each, -1] for each in (0, 0, 1, 1)]), [[0, 1], [0, 1], [1, 0], [1, 4]]
    pilot, text = Pilot(("gain", "cost"), 1.0, None, moves, np.array(paid, float)), "CVaR(cost, high 10%)"
    assert pilot.quantile(parse(text, pilot.objectives)) == 1
    assert pilot.thresholds(Goal(text, False), {text: 4}, 100) == pytest.approx({text: 1})
    daring = Goal(text, False, (Target("gain", "at_least", 0.9),))
    assert pilot.thresholds(daring, {text: 4}, 100) == pytest.approx({text: 4})
