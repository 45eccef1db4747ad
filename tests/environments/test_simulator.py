import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import saddlepoint as sd
from saddlepoint.cli.app import main

SIGHTS = {
    "numbers from -1": (spaces.Discrete(4, start=-1), lambda place: np.int64(place - 1)),
    "dict": (
        spaces.Dict(at=spaces.Discrete(4), flags=spaces.MultiBinary(2)),
        lambda place: {"at": place, "flags": np.ones(2, np.int8)},
    ),
    "tuple": (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2)]), lambda place: (place, 1)),
    "box, outside its space": (
        spaces.Box(0, 1, (2,), np.int32),
        lambda place: np.array([place, -7], np.int32),
    ),
}


class Corridor(gymnasium.Env):
    """Action 0 goes on and pays 1 at the third step, which ends the episode; -1 stays. Going on costs 1."""

    def __init__(self, sight="numbers from -1", style="vector", fails=None):
        self.observation_space, self.see = SIGHTS[sight]
        self.action_space, self.style, self.fails, self.steps = spaces.Discrete(2, start=-1), style, fails, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.see(0), {}

    def step(self, action):
        assert self.place < 3
        self.place, self.steps = self.place + (action == 0), self.steps + 1
        seen, ended, cost = self.see(self.place), self.place == 3, float(action == 0)
        if self.fails and self.steps > 500:
            return seen, self.fails(), ended, False, {}
        return {
            "vector": (seen, np.array([ended, cost], np.float32), ended, False, {}),
            "dict": (seen, {"reward": ended, "cost": cost}, ended, False, {}),
            "info": (seen, int(ended), ended, False, {"cost": cost} if cost else {}),
            "six": (seen, float(ended), cost, ended, False, {}),
        }[self.style]


def learned(source, **terms):
    goal = {"maximize": "reward", "at_most": {"cost": 4}, "ranges": {"cost": (0, 1)}}
    return sd.learn(source, **goal | {"discount": 0.5, "steps": 4000, "seed": 0} | terms)


@pytest.mark.parametrize("sight", SIGHTS)
def test_a_policy_takes_raw_observations_and_has_an_action_for_unseen_ones(sight):
    env = Corridor(sight)
    result = learned(env, objectives=["reward", "cost"])
    assert result.values == pytest.approx({"reward": 0.25, "cost": 1.75})
    assert result.steps == env.steps <= 4000
    assert result.policy(env.see(1)) == 0
    assert result.policy(env.see(99)) in (-1, 0)


@pytest.mark.parametrize("style", ["dict", "info", "six"])
def test_costs_are_found_wherever_they_are_reported(style):
    assert learned(lambda: Corridor(style=style)).values == pytest.approx({"reward": 0.25, "cost": 1.75})


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("wrap", [VectorWrapper, lambda vector: vector])
def test_an_automatic_reset_is_not_a_transition(mode, wrap):
    vector = wrap(SyncVectorEnv([lambda: Corridor(style="info")] * 2, autoreset_mode=mode))
    result = learned(vector, steps=1500)
    assert result.values == pytest.approx({"reward": 0.25, "cost": 1.75})
    assert len(result.experience.states) == 3


def test_both_flags_together_are_an_end():
    values = sd.evaluate("fishwood-v0", lambda state: 1, discount=0.99, steps=100_000, seed=0)
    truth = 90 * (1 - 0.99**200)  # It sets both at step 200.
    assert values["r1"] == pytest.approx(truth, rel=0.02)
    assert values.intervals["r1"][0] < truth < values.intervals["r1"][1]


def test_a_discounted_episode_goes_on_beneath_its_time_limit():
    limited = gymnasium.wrappers.TimeLimit(Corridor(), 2)
    values = sd.evaluate(limited, lambda state: 0, discount=0.5, ranges={"r0": (0, 1)}, steps=2000, seed=0)
    assert values.intervals["r0"][0] == pytest.approx(0.25, abs=0.01)
    assert values["r0"] == 0.25 < values.intervals["r0"][1]


def test_endless_episodes_at_discount_one_decide_nothing():
    model = sd.MDP(np.ones((1, 1, 1)), [[1.0]], discount=1, start=0)
    for goal in ({"at_most": {"reward": 5000}}, {"at_least": {"reward": 5000}}):
        assert sd.learn(model, **goal, steps=50_000, seed=0).status == "undecided"
    assert sd.learn(model, at_most={"reward": 20}, episode_limit=10, steps=50_000, seed=0).status == "met"


def test_at_discount_one_totals_run_to_the_stated_limit():
    values = sd.evaluate("fishwood-v0", lambda state: 1, discount=1, episode_limit=10, steps=20_000, seed=0)
    assert values.intervals["r1"][0] < 9 < values.intervals["r1"][1] < 9.2
    assert "at most 10 steps" in " ".join(values.assumptions)


def test_masked_actions_are_never_taken_and_discrete_states_keep_their_order():
    class Strict(gymnasium.Wrapper):
        def step(self, action):
            assert action != 1 or self.unwrapped._state != 0
            return super().step(action)

    model = sd.MDP(np.full((3, 2, 3), 1 / 3), [[0, -np.inf], [0, 1], [1, 0]], discount=0.5, start=2)
    result = sd.learn(Strict(sd.to_gymnasium(model)), discount=0.5, steps=3000, seed=0)
    np.testing.assert_array_equal(result.policy.probabilities, [[1, 0], [0, 1], [1, 0]])


def test_an_objective_that_only_ever_paid_zero_needs_a_range():
    terms = {"objectives": ["reward", "harm"], "at_most": {"cost": 1}}
    result = learned(Corridor(), **terms, ranges=None)
    assert result.status == "undecided"
    assert "No range says" in result.reason
    assert learned(Corridor(), **terms, ranges={"cost": (0, 1)}).status == "met"


def broken():
    raise OSError("the plant is offline")


@pytest.mark.parametrize(
    ("fails", "message"),
    [
        (lambda: np.array([np.nan, 0]), "NaN"),
        (lambda: np.zeros(3), "of length 2"),
        (broken, "OSError: the plant is offline"),
    ],
)
def test_a_failing_environment_is_named_and_its_experience_kept(fails, message):
    with pytest.raises(sd.InputError, match=f"step from state.*{message}") as raised:
        learned(Corridor(fails=fails), objectives=["reward", "cost"])
    assert raised.value.experience.steps == 499
    assert learned(Corridor(), objectives=["reward", "cost"], resume=raised.value.experience).status == "met"


@pytest.mark.parametrize(
    ("source", "terms", "message"),
    [
        ("CartPole-v1", {"method": "model-based"}, "continuous"),
        ("Pendulum-v1", {}, "continuous"),
        ("NoSuchThing-v0", {}, "cannot make"),
        (3, {}, "not a Gymnasium environment"),
        ("FrozenLake-v1", {"discount": None}, "discount is needed"),
        ("FrozenLake-v1", {"objectives": ["a", "b"]}, "1 objectives but 2"),
        ("FrozenLake-v1", {"confidence": 95}, "confidence"),
        ("FrozenLake-v1", {"method": "q-lerning"}, "Did you mean"),
        ("Taxi-v4", {"ranges": {"reward": (0, 1)}}, "outside its stated range"),
    ],
)
def test_bad_input_is_named(source, terms, message):
    with pytest.raises(sd.InputError, match=message):
        sd.learn(source, **({"discount": 0.9, "steps": 2000} | terms))


@pytest.mark.filterwarnings("ignore:.*The reward returned by")
@pytest.mark.parametrize(
    "model", [sd.example("coin-flip"), sd.MDP(np.full((2, 2, 2), 0.5), np.eye(2), horizon=3, start=0)]
)
def test_a_model_passes_gymnasiums_checker_and_pays_its_exact_values(model):
    env, result = sd.to_gymnasium(model), sd.solve(model, maximize=model.objectives[0])
    check_env(env, skip_render_check=True)
    table = result.policy.probabilities.argmax(axis=-1).reshape(-1, len(model.states))[0]
    values = sd.evaluate(env, lambda state: table[state], discount=model.discount, steps=5000, seed=0)
    assert all(
        low <= result.values[name] <= high < low + 0.3 for name, (low, high) in values.intervals.items()
    )


def test_the_command_learns_resumes_and_evaluates(tmp_path, capsys):
    source, saved = (
        ["gym:fishwood-v0", "--objectives", "fish,wood", "--seed", "0"],
        str(tmp_path / "run.json"),
    )
    assert (
        main(
            [
                "learn",
                *source,
                "--discount",
                "0.9",
                "--at-least",
                "wood=5",
                "--steps",
                "30000",
                "--out",
                saved,
            ]
        )
        == 0
    )
    again = ["learn", *source, "--at-least", "fish=3", "--steps", "30000", "--resume", saved]
    assert (main(again), main([*again, "--assume", "markov"])) == (4, 3)
    assert main(["evaluate", source[0], saved, "--steps", "5000"]) == 0
    assert "95 % interval" in capsys.readouterr().out
