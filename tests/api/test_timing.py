import json
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import saddlepoint as sd
from benchmarks.timed_models import judged
from saddlepoint.problems.equal_steps import EqualSteps

JOBS = {"gain": [[3.0, 8.0]], "wear": [[2.0, 0.0]], "hours": [[1.0, 4.0]]}


def jobs(rewards=JOBS, **options):
    """A short job pays 3 an hour and wears the tool, and a long one pays 2 an hour."""
    rewards = {name: np.array(paid) for name, paid in rewards.items()}
    return sd.MDP(np.ones((1, 2, 1)), rewards, start=0, duration="hours", **options or {"average": True})


def machine(**options):
    """It fails at rate 1, at a cost of 5, and is repaired at rate 2, or at rate 8 for 6 an hour."""

    def events(state, action):
        yield (1, "down", {"cost": 5}) if state == "up" else (8 if action == "fast" else 2, "up", {})

    return sd.MDP.from_function(
        events,
        rates=True,
        flow=lambda state, action: {"up time": state == "up", "cost": 6 * (action == "fast")},
        actions=lambda state: ["run"] if state == "up" else ["slow", "fast"],
        start="up",
        **options or {"average": True},
    )


def rated(events, **options):
    return sd.MDP.from_function(
        events, **{"actions": [0], "start": 0, "rates": True, "average": True} | options
    )


@pytest.mark.parametrize("first", range(0, 54, 9))
def test_seeded_problems_agree_with_a_linear_program(first):
    assert {judged(seed) for seed in range(first, first + 9)} == {"right"}


def test_averages_are_per_hour_and_a_choice_is_drawn_once_for_each_job(tmp_path):
    """Half of the time on short jobs is four of them for each long one."""
    result = sd.solve(jobs(), maximize="gain", at_most={"wear": 1})
    assert result.values == pytest.approx({"gain": 2.5, "wear": 1, "hours": 1})
    assert result.policy.probabilities == pytest.approx(np.array([[0.8, 0.2]]))
    assert result.prices["wear", "at_most"] == pytest.approx(0.5)
    sd.save(result, tmp_path / "result.json")
    loaded = sd.load(tmp_path / "result.json")
    assert sd.verify(jobs(), loaded) and "averages per unit of hours" in str(loaded)
    assert sd.evaluate(jobs(), [[0.5, 0.5]])["gain"] == pytest.approx(11 / 5)


def test_verify_rejects_shares_of_time_and_another_clock():
    result = sd.solve(jobs(), maximize="gain", at_most={"wear": 1})
    halves = replace(result.policy, probability=np.array([0.5, 0.5]))
    assert not sd.verify(jobs(), replace(result, closest=halves))
    assert not sd.verify(jobs(), replace(result, q_values=result.q_values + 0.1))
    assert not sd.verify(jobs().changed(duration=None), result)
    assert not sd.verify(jobs(JOBS | {"hours": [[1.0, 2.0]]}), result)


@pytest.mark.parametrize("options", [{"average": True}, {"discount": 0.9}])
def test_verify_does_not_trust_the_model_in_equal_steps(options, monkeypatch):
    of, stretched = EqualSteps.of, jobs(JOBS | {"hours": [[1.0, 2.0]]}, **options)
    monkeypatch.setattr(EqualSteps, "of", lambda model, _: replace(of(stretched), timed=model))
    result = sd.solve(jobs(**options), maximize="gain")
    assert sd.verify(stretched, result) and not sd.verify(jobs(**options), result)


@pytest.mark.parametrize("discount", [0, 1e-9, 0.5, 1 - 1e-6, 1 - 1e-9])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_very_short_step_keeps_the_digits_of_its_discount(discount, scale):
    force = -math.log(discount) if discount else math.inf
    timed = jobs({"gain": [[3.0, 1.0]], "hours": [[1 / scale, 4 / scale]]}, discount=discount)
    ticking = rated(lambda *_: [(scale, 0, {"gain": 1})], average=False, discount=discount)
    for model, value in ((timed, -3 / math.expm1(-force / scale)), (ticking, scale / force)):
        result = sd.solve(model, maximize="gain")
        assert result.values["gain"] == pytest.approx(value, rel=1e-9) and sd.verify(model, result)


def test_the_discount_is_per_hour():
    result = sd.solve(jobs(discount=0.5), maximize="gain")
    assert result.values["gain"] == pytest.approx(best := 8 / (1 - 0.5**4))
    assert result.q_values == pytest.approx(np.array([[3 + best / 2, best]]))
    assert result.policy.states == jobs().states and sd.verify(jobs(discount=0.5), result)


def test_a_final_reward_is_discounted_by_the_length_of_the_last_step():
    def step(state, action):
        yield from ((0.5, "end", {"hours": hours}) for hours in (1, 3))

    options = {"terminal": ["end"], "discount": 0.5, "final_rewards": {"prize": {"end": 16}}}
    model = sd.MDP.from_function(step, actions=[0], start=0, duration="hours", **options)
    result = sd.solve(model)
    assert result.values["prize"] == pytest.approx(5) and sd.verify(model, result)
    assert set(sd.spread(model, result, seed=0).outcomes["prize"]) == {8, 2}


def test_each_recurrent_class_has_its_own_average_after_an_instant_choice():
    def step(state, action):
        if state == "toss":
            yield from ((0.5, after, {"hours": 0}) for after in "ab")
        else:
            yield 1, state, {"gain": 1, "hours": 1 if state == "a" else 10}

    model = sd.MDP.from_function(step, actions=[0], start="toss", duration="hours", average=True)
    assert sd.solve(model).values["gain"] == pytest.approx((1 + 0.1) / 2)


def test_with_rates_a_slow_repair_stays_slow_until_it_is_done():
    """A cycle is 1 hour up, and then 1/2 or 1/8 down: 80 % up needs slow repairs one time in three."""
    result = sd.solve(machine(), minimize="cost", at_least={"up time": 0.8})
    assert result.policy.probabilities[1, 1:] == pytest.approx([1 / 3, 2 / 3])
    assert result.values["cost"] == pytest.approx((5 + 2 / 3 * 6 / 8) / 1.25)
    assert sd.verify(machine(), result)


def test_rates_are_discounted_continuously():
    force, policy = math.log(2), {"up": "run", "down": "fast"}
    exact = np.linalg.solve(force * np.eye(2) - [[-1, 1], [8, -8]], [[5, 1], [6, 0]])[0]
    values = sd.evaluate(machine(discount=0.5), policy)
    assert [values["cost"], values["up time"], values["time"]] == pytest.approx([*exact, 1 / force])
    outcomes = sd.spread(machine(discount=0.5), policy, at_most={"cost - 2 * time": 5}, seed=0).outcomes
    assert outcomes["cost"].mean() == pytest.approx(exact[0], rel=0.03)
    assert outcomes["cost - 2 * time"] == pytest.approx(outcomes["cost"] - 2 / force, abs=1e-6)


def test_an_action_without_events_lasts_for_ever():
    def model(**options):
        def events(state, action):
            yield 3 * action, 0, {"sold": 1}

        return rated(events, actions=[0, 1], flow=lambda _, action: {"rest": 1 - action}, **options)

    force, discounted = math.log(2), model(average=False, discount=0.5)
    expected = 0.5 / force / (1 - 0.5 * 3 / (3 + force))
    assert sd.evaluate(discounted, [[0.5, 0.5]])["rest"] == pytest.approx(expected)
    assert sd.spread(discounted, [[0.5, 0.5]], seed=0).outcomes["rest"].mean() == pytest.approx(
        expected, rel=0.02
    )
    assert "which no event ends" in sd.solve(model(), maximize="sold", at_least={"rest": 0.5}).warnings[0]


def test_the_count_of_events_in_a_stretch_is_poisson():
    spread = sd.spread(rated(lambda *_: [(2, 0, 1)]), [0], length=2.5, seed=0)
    counts = 2.5 * spread.outcomes["reward"]
    assert [counts.mean(), counts.var()] == pytest.approx([5, 5], rel=0.05)
    assert "stretches of 2.5 units of time" in str(spread)
    assert sd.spread(jobs(), [[0.8, 0.2]], seed=0, episodes=300).outcomes["gain"].mean() == pytest.approx(
        2.5, rel=0.01
    )


@pytest.mark.parametrize("options", [{"average": True}, {"discount": 0.9}])
def test_a_frontier_and_a_sweep_give_policies_in_the_users_terms(options, tmp_path):
    model = jobs(**options)
    front = sd.frontier(model, minimize="wear")
    assert front.objectives == ("gain", "wear")
    middle = front.points.mean(axis=0)
    values = sd.evaluate(model, front.policy_at(middle))
    assert [values["gain"], values["wear"]] == pytest.approx(middle)
    swept = sd.sweep(model, maximize="gain", at_most={"wear": [0, middle[1]]}, warm_start=front)
    assert swept[1].values["gain"] == pytest.approx(middle[0])
    sd.write_report(swept[1], tmp_path / "page.html", model, spread=sd.spread(model, swept[1], episodes=50))
    assert "per unit of hours" in (tmp_path / "page.html").read_text()


def test_tables_hold_rates_and_durations(tmp_path):
    rows = [("up", "run", "down", 1.0, 5.0), ("down", "slow", "up", 2.0, 0.0)]
    frame = pl.DataFrame(rows, ["state", "action", "next_state", "rate", "cost"], orient="row")
    model = sd.read(frame, average=True, start="up", flow=lambda state, _: {"cost": state == "down"})
    assert sd.solve(model, minimize="cost").values["cost"] == pytest.approx(5.5 / 1.5)
    with pytest.raises(sd.InputError, match='row 1: the rate from state "down", action "slow" to "up" is -2'):
        sd.read(frame.with_columns(rate=pl.Series([1.0, -2.0])), average=True)
    for name in ("jobs.csv", "jobs.drn", "jobs.umb"):
        sd.write(jobs(), tmp_path / name)
        read = sd.read(tmp_path / name, average=True, duration="hours")
        assert sd.solve(read, maximize="gain").values["gain"] == pytest.approx(3)


def test_the_command_keeps_the_duration_with_its_result(tmp_path, monkeypatch):
    from saddlepoint.cli.app import app

    monkeypatch.chdir(tmp_path)
    sd.write(jobs(), "jobs.csv")

    def run(line):
        done = CliRunner().invoke(app, [*line.split(), "--json"])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    solved = run(
        "solve jobs.csv --average --duration hours --maximize gain --at-most wear/gain=0.4 --out r.json"
    )
    assert solved["values"] == pytest.approx({"gain": 2.5, "wear": 1, "hours": 1, "wear/gain": 0.4})
    assert run("verify jobs.csv r.json")["verified"]
    assert run("evaluate jobs.csv r.json --quantity gain-wear")["values"]["gain-wear"] == pytest.approx(1.5)
    assert run("spread jobs.csv r.json --length 7.5 --episodes 10")["length"] == 7.5


def test_a_row_without_an_event_is_a_flow(tmp_path):
    def read(*more, **options):
        rows = ["state,action,next_state,rate,cost,jobs", "up,run,down,1,5,0", "down,mend,up,4,0,0", *more]
        (tmp_path / "rates.csv").write_text("\n".join(rows))
        return sd.read(tmp_path / "rates.csv", average=True, start="up", **options)

    values = sd.solve(read("down,mend,,,10,", "up,run,,,,3"), minimize="cost").values
    assert (values["cost"], values["jobs"]) == pytest.approx((0.8 * 5 + 0.2 * 10, 0.8 * 3))
    for rows, words in [
        (["up,run,,,1,0"] * 2, "rows 4-5: the flow .* twice"),
        (["up,mend,,,1,0"], "row 4: .* a flow, but no event"),
        (["up,run,,,,"], "row 4: the cell .* is empty"),
        (["up,run,,2,1,0"], "row 4: the cell .* is empty"),
    ]:
        with pytest.raises(sd.InputError, match=words):
            read(*rows)
    with pytest.raises(sd.InputError, match="leave out flow"):
        read("up,run,,,1,0", flow=lambda *_: {})


@pytest.mark.parametrize(
    ("shape", "horizon", "words"),
    [
        ((5, 3, 2, 3), None, "give the horizon"),
        ((5, 2, 3, 3), 5, r'\(5, 2, 3, 3\), not \(T, S, A, S\). For \(T, A, S, S\), pass layout="ASS"'),
        ((3, 2, 3, 5), 5, r"\(3, 2, 3, 5\), not \(T, S, A, S\)"),
        ((4, 3, 2, 3), 5, "4 steps, but the horizon is 5"),
    ],
)
def test_arrays_by_step_of_the_wrong_shape_are_refused(shape, horizon, words):
    with pytest.raises(sd.InputError, match=words):
        sd.MDP(np.full(shape, 1 / 3), np.zeros((3, 2)), horizon=horizon, discount=0.9)


def test_every_command_takes_a_table_of_rates_for_a_model(tmp_path, monkeypatch):
    from saddlepoint.cli.app import app
    from saddlepoint.cli.log_options import is_log

    monkeypatch.chdir(tmp_path)
    rows = "state,action,next_state,rate,cost,jobs\nup,run,down,1,5,1\ndown,slow,up,2,0,0\ndown,fast,up,8,3,0"
    (tmp_path / "rates.csv").write_text(rows)
    (tmp_path / "log.csv").write_text("episode,state,action,next_state,rate\n0,up,run,down,1")

    def run(line):
        done = CliRunner().invoke(app, [*line.split(), "--average", "--start", "up", "--json"])
        assert done.exit_code == 0, done.exception
        return json.loads(done.stdout)

    run("solve rates.csv --minimize cost --out r.json")
    remembered = CliRunner().invoke(app, ["evaluate", "rates.csv", "r.json", "--json"]).stdout
    for values in (run("evaluate rates.csv r.json"), json.loads(remembered)):
        assert values["values"]["cost"] == pytest.approx(5 / 1.5)
    run("spread rates.csv r.json --length 2 --episodes 10")
    run("frontier rates.csv --minimize cost")
    assert is_log("log.csv") and is_log("rates.csv", rates=False)


def test_dynamics_take_a_duration():
    def step(state, action):
        return {"x": state.x}, {"gain": 3 + 5 * action, "hours": 1 + 3 * action}

    model = sd.MDP.from_dynamics(
        step, state={"x": [0]}, actions=[0, 1], start=(0,), duration="hours", discount=0.5
    )
    result = sd.solve(model)
    assert result.values["gain"] == pytest.approx(8 / (1 - 0.5**4)) and sd.verify(model, result)


def test_the_call_centre_without_sales_is_a_birth_and_death_queue():
    model = sd.example("call-centre", agents=3, lines=6, calls=30.0)
    waiting = np.maximum(np.arange(7) - 3, 0)
    shares = np.cumprod([1, *(30 / (12 * np.minimum(np.arange(1, 7), 3) + 20 * waiting[1:]))])
    lost = (30 * shares[-1] + 20 * shares @ waiting) / shares.sum()
    assert sd.solve(model, minimize="lost / calls").values["lost / calls"] == pytest.approx(lost / 30)


@pytest.mark.parametrize(
    ("doing", "words"),
    [
        (lambda: rated(lambda s, _: [(-1, s + 1, 0)]), "rate from state 0, action 0 to 1 is -1"),
        (lambda: rated(lambda *_: [(math.nan, 0, 0)]), "is nan"),
        (lambda: rated(lambda *_: [(math.inf, 0, 0)]), "is inf"),
        (lambda: rated(lambda *_: [(1, 0)]), r"\(rate, next_state, rewards\)"),
        (lambda: rated(lambda *_: [(1, 0, 0)], flow=lambda *_: math.nan), "flow .* of state 0, action 0"),
        (lambda: rated(lambda *_: [(1, 0, 0)], flow=3), "must be a function"),
        (lambda: rated(lambda *_: [(1, 0, 0)], flow=max, rates=False), "flow is for rates=True"),
        (lambda: jobs(JOBS | {"hours": [[1.0, 0.0]]}), "A loop takes no time: from state 0, action 1"),
        (lambda: jobs(JOBS | {"hours": [[1.0, -1.0]]}), "from state 0, action 1 to 0 is -1"),
        (lambda: jobs({"gain": [[1.0, 2.0]]}), "duration names the objective"),
        (lambda: jobs(horizon=3), "A horizon counts steps"),
        (lambda: sd.solve(jobs(discount=0.9), maximize="gain", per_step=True), "gain / hours"),
        (lambda: sd.learn(jobs(discount=0.9), maximize="gain"), "counts steps of equal length"),
        (lambda: sd.to_gymnasium(jobs()), "counts steps of equal length"),
        (lambda: sd.write(machine(), "machine.csv"), "rates cannot be written"),
    ],
)
def test_bad_time_is_refused(doing, words):
    with pytest.raises(sd.InputError, match=words):
        doing()
