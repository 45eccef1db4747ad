from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta

import saddlepoint as sd
from benchmarks.uncertain_problems import KINDS, fixed_point, problem, totals, worst_rows
from saddlepoint.checks.verify import objection
from saddlepoint.sources.uncertain.draws import Posterior


@pytest.mark.parametrize("kind", KINDS)
def test_a_known_policys_targets_are_met_and_hold_by_an_independent_check(kind, tmp_path):
    posed = problem(kind, 2)
    result = sd.solve(posed.model, **posed.goal)
    assert result.status == "met"
    assert posed.holds(result.policy)
    sd.save(result, tmp_path / "result.json")
    assert objection(posed.model, sd.load(tmp_path / "result.json")) is None
    first = type(result.policy).from_probabilities
    table = result.policy
    other = first(np.roll(table.probabilities, 1, axis=1), table.states, table.actions)
    assert not sd.verify(posed.model, replace(result, closest=other))
    assert len(sd.influence(posed.model, result).to_frame())


@pytest.mark.parametrize("kind", KINDS)
def test_a_target_out_of_reach_is_refuted_and_a_reachable_one_cannot_be(kind):
    model = problem(kind, 2).model
    best = sd.solve(model, maximize="r0").values["r0"]
    result = sd.solve(model, at_least={"r0": 1.3 * best, "r1": 0})
    assert (result.status, result.conflict) == ("infeasible", (("r0", "at_least"),))
    assert objection(model, result) is None
    easier = sd.solve(model, at_least={"r0": 0.5 * best, "r1": 0}).goal
    assert not sd.verify(model, replace(result, goal=easier, relaxed=None))


def bounded(size, seed=0):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(size, 0.2), (size, 2))
    return 0.7 * moves, (1.4 * moves).clip(max=1), rng.normal(size=(size, 2)) + 1


@pytest.mark.parametrize("size", [6, 120])
def test_one_objective_agrees_with_robust_value_iteration(size):
    low, high, paid = bounded(size)
    model = sd.MDP.from_intervals(low, high, paid, discount=0.8, start=0)
    result = sd.solve(model)
    expected = fixed_point(lambda v: (paid + 0.8 * worst_rows(low, high, v) @ v).max(axis=1), size)
    assert result.values["reward"] == pytest.approx(expected, rel=1e-7)
    assert result.gap < 1e-6
    assert objection(model, result) is None


def test_under_a_horizon_nature_chooses_anew_at_each_step():
    low, high, paid = bounded(5)
    values = final = np.arange(5.0)
    for _ in range(4):
        values = (paid + worst_rows(low, high, values) @ values).max(axis=1)
    model = sd.MDP.from_intervals(low, high, paid, horizon=4, start=0, final_rewards={"reward": final})
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(values[0])
    assert result.policy.probabilities.shape == (4, 5, 2)
    assert objection(model, result) is None
    assert sd.evaluate(model, result)["reward"] == pytest.approx(values[0])


def gamble(**columns):
    rows = {"state": ["start"] * 3, "action": ["bold", "bold", "safe"], "next_state": ["won", "lost", "lost"]}
    return pl.DataFrame(rows | columns | {"gain": [10, 0, 2], "tries": [1, 1, 1]})


ENDS = {"discount": 1, "terminal": ["won", "lost"]}


def test_each_target_and_ratio_has_its_own_worst_case():
    model = sd.read(gamble(low=[0.4, 0.1, 1], high=[0.7, 0.9, 1]), **ENDS)
    result = sd.solve(model, maximize="gain", at_most={"won / tries": 0.35})
    assert result.policy.probabilities[0] == pytest.approx([0.5, 0.5])
    assert (result.values["gain"], result.values["won / tries"]) == pytest.approx((3, 0.35))
    assert result.intervals["gain"] == pytest.approx((3, 4.5))
    assert objection(model, result) is None
    assert not sd.verify(model, replace(result, gap=0.0)) or result.gap < 1e-6
    assert sd.solve(model, maximize="gain / tries").values["gain / tries"] == pytest.approx(4)
    assert sd.influence(model, result).effects[0].max() == pytest.approx(1.5)


def test_the_share_of_the_posterior_is_that_of_the_beta_distribution():
    model = sd.read(gamble(count=[6, 4, 3]), prior=1, **ENDS)
    values = sd.evaluate(model, {"start": "bold"}, at_least={"gain": 5})
    assert values.chance == pytest.approx(beta.sf(0.5, 7, 5), abs=0.015)
    effect = sd.influence(model, {"start": "bold"}, quantities="gain").effects.max()
    assert effect == pytest.approx(10 * beta.std(7, 5))
    result = sd.solve(model, maximize="gain", at_most={"gain": 5}, confidence=0.9)
    bold = result.policy.probabilities[0, 0]
    assert 0.9 <= beta.cdf((5 - 2 * (1 - bold)) / (10 * bold), 7, 5) < 0.94
    assert "prior of 1 " in str(result)


def test_counts_of_many_states_have_the_mean_of_a_product_of_betas():
    # A line of states, each left for the end with a chance that is Beta(1, 99).
    steps, counts = np.arange(120), np.zeros((121, 1, 121))
    counts[steps, 0, steps + 1] += 99
    counts[steps, 0, 120] += 1
    terms = {"discount": 1, "terminal": [120], "start": 0}
    model = sd.MDP.from_counts(counts, np.ones((121, 1)), 0, counts > 0, **terms)
    result = sd.solve(model, at_least={"reward": 50})
    assert result.values["reward"] == pytest.approx(np.sum(0.99**steps), rel=0.01)
    assert objection(model, result) is None


def test_counts_hold_at_every_step_of_a_horizon():
    counts = np.array([[[3, 1]], [[0, 1]]])
    model = sd.MDP.from_counts(counts, np.array([[1.0], [0]]), 1, counts > 0, horizon=3, start=0)
    result = sd.solve(model, at_least={"reward": 1.2})
    assert result.values["reward"] == pytest.approx(1 + beta.moment(1, 4, 2) + beta.moment(2, 4, 2), abs=0.04)
    assert objection(model, result) is None


def test_a_mean_that_does_not_exist_comes_with_a_warning(tmp_path):
    # The chance of ending is Beta(0.5, 5.5), whose inverse has no mean.
    counts, terms = np.array([[[5, 0]], [[0, 1]]]), {"discount": 1, "terminal": [1], "start": 0}
    model = sd.MDP.from_counts(counts, np.array([[1.0], [0]]), **terms)
    sd.save(result := sd.solve(model), tmp_path / "result.json")
    assert "may not exist" in " ".join(result.warnings)
    assert result.gap is None
    assert objection(model, sd.load(tmp_path / "result.json")) is None


def test_a_log_gives_counts():
    rows = {"episode": range(10), "state": "a", "action": "go", "next_state": "b", "terminated": True}
    model = sd.MDP.from_counts(sd.Log(pl.DataFrame(rows).with_columns(reward=2.0)), prior=1, discount=1)
    # The chance of ending is Beta(11, 1), and the mean of its inverse is 11 / 10.
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(2.2, abs=0.03)
    assert "logged means" in " ".join(str(result).split())


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_policy_never_sees_the_scenario(noise):
    def scenario(paying):
        moves = np.zeros((3, 2, 3))
        moves[:, :, 1:] = 0.5 + noise * paying, 0.5 - noise * paying
        return sd.MDP(moves, np.outer([1, 0, 0], np.eye(2)[paying]), discount=0.9, start=0)

    model = sd.MDP.from_scenarios([scenario(0), scenario(1)])
    best, refused = sd.solve(model), sd.solve(model, at_least={"reward": 0.6})
    assert (best.values["reward"], best.gap) == pytest.approx((0.5, 0), abs=1e-6)
    assert (refused.status, refused.cases.witness) == ("infeasible", None)
    assert (objection(model, best), objection(model, refused)) == (None, None)


@pytest.mark.parametrize(("options", "steps"), [({"discount": 0.5}, 2), ({"horizon": 3}, 3)])
def test_a_budget_holds_whatever_the_opponent_does(options, steps):
    rewards = {"caught": np.eye(2)[None], "fuel": np.array([[[1.0, 1], [0, 0]]])}
    game = sd.MarkovGame(np.ones((1, 2, 2, 1)), rewards, start=0, **options)
    result = sd.solve(game, maximize="caught", at_most={"fuel": 0.3}, per_step=True)
    assert (result.values["caught"], result.values["fuel"]) == pytest.approx((0.3, 0.3))
    assert sd.evaluate(game, result)["caught"] == pytest.approx(0.3 * steps)
    assert result.cases.replies["caught"](0, step=0) == 0
    assert objection(game, result) is None


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (gamble(low=[0.6, 0.6, 1], high=[0.7, 0.9, 1]), {}, r"rows \d-\d.*bold.*lows sum to 1.2"),
        (gamble(low=[0.1, 0.1, 1], high=[0.2, 0.3, 1]), {}, "bold.*highs sum to 0.5"),
        (gamble(low=[0.5, 0.1, 1], high=[0.4, 0.9, 1]), {}, "bold.*0.5 to 0.4"),
        (gamble(count=[1, -2, 1]), {}, "bold.*-2"),
        (gamble(count=[1, 2, 0]), {"prior": 0}, r"row \d.*safe.*no prior"),
        (
            gamble(probability=[0.5, 0.5, 1], scenario=["a", "a", "b"]),
            {},
            r"row \d.*safe.*missing from scenario",
        ),
        (gamble(count=[1, 1, 1], scenario=["a", "a", "b"]), {}, "cannot be combined"),
        (gamble(probability=[0.5, 0.5, 1]), {"prior": 1}, "leave out prior"),
    ],
)
def test_bad_input_names_its_row(frame, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.read(frame, **ENDS, **options)


def test_scenarios_are_read_by_name():
    parts = [
        gamble(probability=[p, 1 - p, 1], scenario=[name] * 3) for name, p in (("wet", 0.3), ("dry", 0.8))
    ]
    result = sd.solve(sd.read(pl.concat(parts), **ENDS), maximize="gain")
    assert (result.values["gain"], result.cases.scenarios) == (pytest.approx(3), {"gain": "wet"})


@pytest.mark.parametrize(
    "verb", [sd.frontier, sd.learn, lambda model: sd.spread(model, [0] * 3), sd.to_gymnasium]
)
def test_no_other_verb_takes_the_nominal_model_in_silence(verb):
    with pytest.raises(sd.InputError):
        verb(sd.MDP.from_intervals(*bounded(3), discount=0.9, start=0))


def test_a_huge_penalty_does_not_stall_the_search():
    rows = gamble(count=[30, 20, 3])
    ruin = rows.tail(1).with_columns(action=pl.lit("ruin"), gain=pl.lit(-(10**12), pl.Int64))
    goal = {"maximize": "gain", "at_most": {"won": 0.35}}
    plain, burdened = (sd.solve(sd.read(each, **ENDS), **goal) for each in (rows, pl.concat([rows, ruin])))
    assert burdened.values["gain"] == pytest.approx(plain.values["gain"], rel=0.02)


def test_a_ratio_is_judged_in_its_own_worst_case_however_small_its_divisor():
    high, above, below = np.zeros((3, 3, 1, 3))
    high[0, 0, 1:], above[0, 0, 1], below[0, 0, 1:] = 1, 1, (1, 1e-8)
    rewards = {"a": above, "b": below}
    model = sd.MDP.from_intervals(0 * high, high, rewards, discount=1, terminal=[1, 2], start=0)
    result = sd.solve(model, at_least={"a/b": 0.5})
    assert result.status != "met"
    assert (result.values["a/b"], result.margin) == (0, -1)


def test_a_loop_that_pays_without_end_is_refused():
    moves, paid = np.array([np.eye(2), [[0, 1], [0, 1]]]), np.array([[1.0, 0], [0, 0]])
    terms = {"discount": 1, "terminal": [1], "start": 0}
    for model in (
        sd.MDP.from_intervals(moves, moves, paid, **terms),
        sd.MDP.from_counts(moves, paid, possible=moves > 0, **terms),
        sd.MDP.from_scenarios([sd.MDP(moves, paid, **terms)] * 2),
    ):
        with pytest.raises(sd.InputError, match=r"unbounded.*state 0, action 0"):
            sd.solve(model)
        with pytest.raises(sd.InputError, match=r"unbounded under these targets.*state 0, action 0"):
            sd.solve(model, maximize="reward", at_least={"reward": 1})
        assert sd.solve(model, minimize="reward").values["reward"] == pytest.approx(0, abs=1e-9)
        limited = sd.solve(model, maximize="reward", at_most={"reward": 7})
        assert limited.values["reward"] == pytest.approx(7, rel=1e-3)


def test_a_loop_that_a_target_limits_in_one_scenario_is_not_refused():
    moves, loop = np.array([np.eye(2), [[0, 1], [0, 1]]]), np.array([[1.0, 0], [0, 0]])
    terms = {"discount": 1, "terminal": [1], "start": 0}
    cases = [sd.MDP(moves, {"gain": (1 + k) * loop, "wear": k * loop}, **terms) for k in (0, 1)]
    result = sd.solve(sd.MDP.from_scenarios(cases), maximize="gain", at_most={"wear": 3})
    assert result.values["gain"] == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("sense", ["maximize", "minimize"])
def test_a_ratios_gap_is_proved(kind, sense):
    posed = problem(kind, 3)
    result = sd.solve(posed.model, **posed.goal | {sense: "r0 / r1"})
    assert 0 <= result.gap < 0.3
    assert objection(posed.model, result) is None
    assert result.gap < 1e-5 or not sd.verify(posed.model, replace(result, gap=result.gap / 2))


def test_the_gap_on_counts_is_what_foresight_would_gain():
    model = sd.read(gamble(count=[2, 6, 3]), prior=1, **ENDS)
    result = sd.solve(model, maximize="gain")
    # Bold wins 10 with a chance that is Beta(3, 7). Knowing it, one takes the safe 2 where that is more.
    regret = 2 * beta.cdf(0.2, 3, 7) - 3 * beta.cdf(0.2, 4, 7)
    assert regret / 3 < result.gap < regret / 3 + 0.05
    assert objection(model, result) is None
    assert not sd.verify(model, replace(result, gap=0.0))


def test_no_policy_that_keeps_the_targets_on_counts_passes_the_gap():
    model = sd.read(gamble(count=[60, 40, 3]), prior=1, **ENDS)
    result = sd.solve(model, maximize="gain", at_most={"won": 0.3}, confidence=0.9)
    best = 2 + 0.3 / beta.ppf(0.9, 61, 41) * (10 * beta.mean(61, 41) - 2)
    assert best < result.values["gain"] * (1 + result.gap) < 1.2 * best
    assert objection(model, result) is None


def test_an_outcome_counted_in_several_rows_has_the_prior_once(tmp_path):
    rows = ["state,action,next_state,count,r", "s,a,t,1,1", "s,a,s,2,0", "s,a,t,2,1", "t,a,t,1,0"]
    (path := tmp_path / "counts.csv").write_text("\n".join(rows))
    model = sd.read(path, discount=0.9, start="s", prior=1)
    assert model.nominal.pairs.probability == pytest.approx([4 / 7, 3 / 7, 1])
    path.write_text("\n".join([*rows, "s,a,t,-1,1"]))
    with pytest.raises(sd.InputError, match="-1"):
        sd.read(path, discount=0.9, start="s")


@pytest.mark.parametrize("kind", ["intervals", "counts"])
def test_verify_rejects_a_margin_gap_or_conflict_that_was_made_up(kind):
    posed = problem(kind, 2)
    result = sd.solve(posed.model, at_least={"r0": 0.01})
    assert objection(posed.model, result) is None
    for claim in ({"margin": 1e9}, {"gap": 0.0}, {"conflict": (("r0", "at_least"),)}):
        assert not sd.verify(posed.model, replace(result, **claim))


@pytest.mark.parametrize("kind", KINDS)
def test_verify_rejects_cases_prices_and_spreads_that_were_made_up(kind):
    model = problem(kind, 2).model
    result = sd.solve(model, at_least={"r0": 0.01})
    cases, value, claims = result.cases, result.values["r0"], [{"prices": {("r0", "at_least"): 1.0}}]
    if kind == "counts":
        claims += [
            {"values": {**result.values, "r0": 2 * value}, "errors": {"r0": 1e9}},
            {"intervals": result.intervals | {"r0": (value, value)}},
            {"cases": replace(cases, draws=1)},
        ]
    else:
        best = sd.solve(model, at_most={"r0": 1e9}).cases
        if kind == "scenarios":
            other = (cases.worst["r0"] + 1) % 4
            best = replace(best, worst={"r0": other}, scenarios={"r0": model.names[int(other[0])]})
        claims += [
            {"cases": replace(cases, worst=best.worst, scenarios=best.scenarios, replies=best.replies)}
        ]
        claims += [{"cases": replace(cases, scenarios={}, replies=best.replies)}] * (kind != "intervals")
    assert objection(model, result) is None
    assert not any(sd.verify(model, replace(result, **claim)) for claim in claims)


def test_verify_rejects_a_ratio_on_counts_that_was_made_up():
    model = problem("counts", 2).model
    result = sd.solve(model, at_least={"r0 / r1": 0.01})
    value = result.values["r0 / r1"]
    assert objection(model, result) is None
    assert not sd.verify(model, replace(result, values={**result.values, "r0 / r1": 2 * value}))
    assert not sd.verify(model, replace(result, intervals=result.intervals | {"r0 / r1": (value, value)}))


def test_a_patrol_leaves_the_plain_on_which_every_night_is_lost():
    game, goal = sd.example("patrol", posts=6), {"minimize": "smuggled", "at_most": {"fuel": 9}}
    eastwards = np.array([[0, 0.6, 0.4]] * 4 + [[0, 0.7, 0.3], [0, 1, 0]])
    known = sd.evaluate(game, eastwards).intervals
    assert known["fuel"][1] < 9
    assert sd.solve(game, **goal).values["smuggled"] <= known["smuggled"][1] < 20


def test_a_ratio_of_0_is_proved_the_least():
    model = sd.read(gamble(low=[0.4, 0.1, 1], high=[0.7, 0.9, 1]), **ENDS)
    result = sd.solve(model, minimize="won / tries", at_least={"gain": 1})
    assert (result.values["won / tries"], result.gap) == (0, 0)
    assert objection(model, result) is None


def test_a_state_that_only_some_replies_stay_in_keeps_its_loop():
    # Round a ring, every reply may stay. The first pays less, so the last one's outcomes have no chance.
    ring = 0.5 * (np.eye(120) + np.roll(np.eye(120), 1, axis=1))
    moves, paid = np.stack([ring, ring], axis=1)[:, None], np.tile([1.0, 2], (120, 1, 1))
    game = sd.MarkovGame(
        moves, {"gain": paid * (1 + np.arange(120) % 2)[:, None, None]}, discount=0.9, start=0
    )
    assert sd.solve(game, maximize="gain").values["gain"] == pytest.approx(1 + 0.9 * 15)


def test_huge_rewards_elsewhere_do_not_hide_the_worst_case():
    # Nature may end a walk at any step for a loss of 1, or let it arrive for a loss of 10.
    steps, far = np.arange(8), np.arange(9, 30)
    high, paid = np.zeros((2, 30, 1, 30))
    high[steps[:-1], 0, steps[1:]] = high[steps, 0, 8] = high[far, 0, 8] = 1
    paid[steps, 0, 8], paid[7, 0, 8], paid[far, 0, 8] = 1e-6, 1e-5, 1e12
    model = sd.MDP.from_intervals(0 * high, high, {"loss": paid}, discount=1, terminal=[8], start=0)
    result = sd.solve(model, at_most={"loss": 5e-6})
    assert result.status != "met"
    assert result.values["loss"] == pytest.approx(1e-5)


def test_rows_that_a_policy_does_not_reach_are_never_drawn(monkeypatch):
    counts = np.zeros((200, 2, 200))
    counts[:, 0, :2], counts[:, 1] = (30, 10), 1
    paid = {"gain": np.outer(np.arange(200) == 0, [1, 0])}
    model = sd.MDP.from_counts(counts, paid, 0, counts > 0, discount=0.5, start=0)
    draws, widths = type(model).draws, set()
    monkeypatch.setattr(type(model), "draws", lambda *given: widths.add(len(given[3])) or draws(*given))
    value = sd.evaluate(model, np.zeros(200, int))["gain"]
    assert (value, widths) == (pytest.approx(1.75, abs=0.01), {4})


@pytest.mark.parametrize(("discount", "reach"), [(0.9, 150), (0.999, 3), (1, 150)])
def test_totals_in_each_draw_are_those_of_its_linear_system(discount, reach):
    rng, counts = np.random.default_rng(0), np.zeros((151, 2, 151))
    for state, action in np.ndindex(150, 2):
        counts[state, action, (state + rng.integers(1, reach, 4)) % 150] = 5
    counts[::10, :, 150], paid, table = 1, rng.random((151, 2)), np.tile([0.3, 0.7], (151, 1))
    paid[150] = 0
    model = sd.MDP.from_counts(counts, paid, 0.5, counts > 0, discount=discount, start=0, terminal=[150])
    posterior, pairs = Posterior(model.unrolled(), None), model.nominal.pairs
    draws, moves = posterior.whole.draws(rng, 3), np.zeros((3, *counts.shape))
    moves[:, pairs.state[model.pair], pairs.action[model.pair], pairs.successor] = draws
    found = posterior.totals(posterior.whole, np.append(table[:-1], 1), draws)
    assert found == pytest.approx(totals(moves, paid[None], table, discount), rel=1e-7)


def test_draws_that_hardly_ever_end_count_as_long_episodes():
    def unseen_exit(prior):
        counts, terms = np.array([[[5, 0]], [[0, 1]]]), {"discount": 1, "terminal": [1], "start": 0}
        return sd.MDP.from_counts(counts, np.array([[1.0], [0]]), prior, **terms)

    # The total is the inverse of a chance that is Beta(0.1, 5.1), and below 1e-16 in one draw of 30.
    model = unseen_exit(0.1)
    chance = sd.evaluate(model, [0, 0], at_most={"reward": 1e12}).chance
    assert chance == pytest.approx(beta.sf(1e-12, 0.1, 5.1), abs=0.01)
    result = sd.solve(model, at_least={"reward": 10}, confidence=0.7)
    assert (result.status, objection(model, result)) == ("met", None)
    with pytest.raises(sd.InputError, match="larger prior"):
        sd.evaluate(unseen_exit(1e-4), [0, 0])


def test_draws_past_the_range_of_floats_neither_refute_a_true_result_nor_excuse_a_false_one():
    # The total is the inverse of a chance that is Beta(0.013, 20.013), and passes 1e308 once in 10,000 draws.
    terms = {"discount": 1, "terminal": [1], "start": 0}
    model = sd.MDP.from_counts(np.array([[[20, 0]], [[0, 0]]]), np.array([[1.0], [0]]), 0.013, **terms)
    result = sd.solve(model, at_least={"reward": 1}, seed=1)
    low, high = result.intervals["reward"]
    assert beta.cdf(1 / low, 0.013, 20.013) == pytest.approx(0.975, abs=0.01)
    assert (result.status, objection(model, result)) == ("met", None)
    assert "interval" in objection(model, replace(result, intervals={"reward": (1e50, high)}))
    assert "mean" in objection(model, replace(result, warnings=()))
