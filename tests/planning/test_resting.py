import numpy as np
import pytest

import saddlepoint as sd


def model_of(moves, **options):
    """From {state: {action: (next state or probabilities by next state, rewards)}}, starting in "a"."""

    def step(state, action):
        successors, rewards = moves[state][action]
        chances = successors if isinstance(successors, dict) else {successors: 1}
        return [(chance, successor, rewards) for successor, chance in chances.items()]

    options = options if options.get("average") else {"discount": 1, **options}
    return sd.MDP.from_function(step, start="a", actions=moves.get, **options)


ROUTES = {
    "a": {"fast": ({"goal": 0.95, "sink": 0.05}, {"cost": 1}), "slow": ("goal", {"cost": 10})},
    "sink": {"stay": ("sink", {})},
}
IDLE = {
    "a": {"idle": ("a", {"time": 1}), "work": ("b", {"gain": 3, "cost": 2})},
    "b": {"idle": ("b", {"time": 1})},
}


def test_an_absorbing_state_that_pays_nothing_needs_no_name():
    model = model_of({"a": {"go": ({"a": 0.75, "b": 0.25}, 2)}, "b": {"stay": ("b", 0)}})
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(8)
    assert sd.verify(model, result)


def test_a_policy_rests_where_the_goals_objectives_pay_nothing(tmp_path):
    result = sd.solve(model := model_of(IDLE), minimize="cost")
    assert result.values == {"time": np.inf, "gain": 0, "cost": 0} == sd.evaluate(model, result)
    sd.save(result, tmp_path / "result.npz")
    assert sd.load(tmp_path / "result.npz").values == result.values
    assert "inf" in str(result)
    assert sd.verify(model, result)
    with pytest.raises(sd.InputError, match=r'come to rest.*action "idle"'):
        sd.solve(model, minimize="time")


def test_resting_in_some_runs_and_leaving_in_others_takes_a_drawn_table(tmp_path):
    result = sd.solve(model := model_of(IDLE), maximize="gain", at_most={"cost": 0.5})
    assert (result.status, result.values["gain"]) == ("met", pytest.approx(0.75))
    assert result.state_values == pytest.approx([0.75, 0])
    sd.save(result, tmp_path / "result.npz")
    assert sd.verify(model, sd.load(tmp_path / "result.npz"))
    front = sd.frontier(model, ["gain", "cost"], minimize=["cost"])
    assert front.points == pytest.approx(np.array([[0, 0], [3, 2]]))


def test_a_verdict_names_the_sink_that_rules_a_policy_out():
    model = model_of(ROUTES, terminal=["goal"])
    goal = {"at_most": {"cost": 2}, "at_least": {"goal": 0.9}}
    with pytest.raises(sd.InputError, match=r'state "sink".*name it in `terminal`'):
        sd.solve(model, **goal)
    assert sd.solve(model_of(ROUTES, terminal=["goal", "sink"]), **goal).status == "met"
    assert sd.solve(model, at_most={"cost": 0.5}, at_least={"goal": 0.9}).status == "infeasible"
    assert "does better" in sd.solve(model, minimize="cost").warnings[0]
    assert "beyond this frontier" in sd.frontier(model, ["goal", "cost"], minimize=["cost"]).warnings[0]


def test_waiting_for_ever_by_choice_does_not_meet_a_target():
    model = sd.MDP(
        [[[1, 0], [0, 1]], [[0, 1]] * 2], {"cost": [[0, 3], [0, 0]]}, discount=1, start=0, terminal=[1]
    )
    result = sd.solve(model, at_most={"cost": 2})
    assert result.status == "infeasible"
    assert "rules out one that meets the targets" in result.warnings[0]


def test_a_sink_that_would_not_help_rules_nothing_out():
    result = sd.solve(model_of(ROUTES, terminal=["goal"]), minimize="cost", at_least={"goal": 1})
    assert not any("rules out" in warning for warning in result.warnings)


@pytest.mark.parametrize("penalty", [0, 1e20])
def test_a_gain_of_1e_minus_14_a_step_is_seen_where_it_adds_up(penalty):
    moves = {
        "a": {"gamble": ({"won": 0.9, "lost": 0.1}, 0), "wait": ("b", 0), "cheat": ("won", -penalty - 1)},
        "b": {"wait": ({"a": 1 - 1e-14, "won": 1e-14}, 0)},
    }
    model = model_of(moves, terminal=["won", "lost"], final_rewards={"reward": {"won": 1}})
    result = sd.solve(model)
    assert (result.status, result.values["reward"]) == ("met", pytest.approx(1, rel=1e-12))
    assert sd.verify(model, result)


@pytest.mark.parametrize("scale", [1, 1e-14])
def test_a_penalty_between_two_parts_of_a_component_hides_no_better_average(scale):
    moves = {
        "a": {"stay": ("a", scale), "cross": ("b", -1e20)},
        "b": {"stay": ("b", 0), "turn": ("c", -scale), "cross": ("a", -1e20)},
        "c": {"turn": ("b", 4 * scale)},
    }
    result = sd.solve(model := model_of(moves, average=True))
    assert (result.status, result.values["reward"]) == ("met", pytest.approx(1.5 * scale, rel=1e-9, abs=0))
    assert sd.verify(model, result)


def test_a_walk_that_drifts_to_its_middle_leaves_it_on_the_likelier_side():
    def step(place, action):
        if place == 100:
            return [(0.7, 99, 0), (0.3, 101, 0)]
        return [(0.5, place + (1 if place > 100 else -1), 0), (0.5, 100, 0)]

    model = sd.MDP.from_function(step, start=100, actions=["go"], terminal=[0, 200], discount=1)
    assert sd.solve(model, maximize="0").values["0"] == pytest.approx(0.7)
    assert sd.solve(model, at_most={"0": 0.5}).status == "infeasible"


@pytest.mark.parametrize("places", [4_000, 50_000])
def test_a_long_queue_has_the_least_energy_of_a_short_one(places):
    length, speed = np.divmod(np.arange(3 * places), 3)
    up, down = 0.3 * (length < places - 1), np.array([0.2, 0.3, 0.45])[speed] * (length > 0)
    following = np.concatenate([length + 1, length - 1, length]).clip(0, places - 1)
    rewards = {"energy": np.tile(np.array([0, 1, 4])[speed], 3), "queue": np.tile(length, 3)}
    chances = np.concatenate([up, down, 1 - up - down])
    model = sd.MDP.from_outcomes(
        np.tile(length, 3), np.tile(speed, 3), following, chances, rewards, average=True, start=0
    )
    result = sd.solve(model, minimize="energy", at_most={"queue": 3})
    assert (result.status, result.values["energy"]) == ("met", pytest.approx(11 / 6, rel=2e-6))


def test_a_loop_through_a_resting_place_is_run_by_a_table_that_rests_elsewhere():
    moves = {
        "a": {"idle": ("a", {}), "farm": ("a", {"gain": 3, "cost": 1}), "sell": ("b", {"gain": -5})},
        "b": {"idle": ("b", {})},
    }
    result = sd.solve(model := model_of(moves), maximize="gain", at_most={"cost": 4})
    assert (result.status, result.values["gain"]) == ("met", pytest.approx(12))
    assert sd.verify(model, result)
