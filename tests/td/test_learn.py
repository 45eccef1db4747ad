import gymnasium
import numpy as np
import pytest

import saddlepoint as sd

HEAD_START = {"first": 1, "second": 0.9}


def random_model(**options):
    rng = np.random.default_rng(0)
    rewards = {"gain": rng.random((5, 3, 5)), "cost": rng.random((5, 3))}
    return sd.MDP(rng.dirichlet(np.full(5, 0.5), (5, 3)), rewards, **{"discount": 0.8, "start": 0, **options})


class CoinFlip(gymnasium.Env):
    """`example:coin-flip`, with actions from -1 and a mask."""

    observation_space = gymnasium.spaces.Box(0, 3, (1,), np.int64)
    action_space = gymnasium.spaces.Discrete(2, start=-1)
    reward_space = gymnasium.spaces.Box(0, 1, (2,))

    def __init__(self, fails_after=np.inf):
        self.steps, self.fails_after = 0, fails_after

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = 0
        return np.array([0]), {"action_mask": np.array([0, 1], np.int8)}

    def step(self, action):
        self.steps += 1
        if self.steps > self.fails_after:
            return np.array([0]), np.array([np.nan, 0]), True, False, {}
        info = {"action_mask": np.ones(2, np.int8)}
        if self.side == 0:
            assert action == 0
            self.side = int(self.np_random.integers(1, 3))
            return np.array([self.side]), np.zeros(2), False, False, info
        return np.array([3]), np.eye(2)[self.side - 1] if action == -1 else np.full(2, 0.2), True, False, info


ON_ENVIRONMENT = {"objectives": ["first", "second"], "discount": 0.9}


@pytest.mark.parametrize("goal", [{"maximize": "gain"}, {"minimize": "cost", "per_step": True}])
def test_q_learning_approaches_the_exact_q_values(goal):
    exact = sd.solve(random_model(), **goal)
    early, late = (
        sd.learn(random_model(), **goal, method="q-learning", steps=n, seed=0) for n in (5_000, 2_000_000)
    )
    errors = [np.abs(each.q_values - exact.q_values).max() / exact.q_values.max() for each in (early, late)]
    assert errors[1] < min(0.01, errors[0] / 4)
    assert np.array_equal(late.policy.probabilities, exact.policy.probabilities)
    assert late.steps <= 2_000_000
    assert late.gap is None


def test_without_a_start_q_learning_learns_every_state():
    model = sd.MDP(np.eye(2)[:, None], [[1.0], [2.0]], discount=0.5)
    result = sd.learn(model, method="q-learning", steps=5_000, seed=0)
    assert result.state_values == pytest.approx([2, 4], abs=1e-3)
    assert "no start" in result.warnings[0]


def test_the_step_size_is_counted_by_state_and_action():
    """At discount 0, steps of 1 / (1 + n) leave n / (1 + n) of a constant reward."""
    model = sd.MDP(np.ones((1, 2, 1)), [[1.0, 3.0]], discount=0, start=0)
    result = sd.learn(model, method="q-learning", steps=200, seed=0, step_size={"delay": 1})
    visits = result.experience.visits[0]
    assert visits[1] > 2 * visits[0] > 0
    assert result.q_values[0] == pytest.approx([1, 3] * visits / (1 + visits))


def test_q_learning_finds_the_edge_of_the_cliff_in_an_environment():
    env = gymnasium.make("CliffWalking-v1")
    result = sd.learn(env, discount=0.99, method="q-learning", steps=30_000, seed=0)
    assert result.values["reward"] == pytest.approx(-12.2478977)
    assert result.policy(env.reset()[0]) == 0
    assert result.policy(47) in range(4)


def test_minimax_q_misses_head_start_and_does_not_claim_it():
    result = sd.learn(
        sd.example("head-start"), at_least=HEAD_START, method="minimax-q", steps=100_000, seed=0
    )
    assert result.status == "undecided"
    assert result.closest.probabilities[1, 1:] == pytest.approx([0.525, 0.475], abs=1e-3)
    assert result.intervals["second"][0] < 0.475 < result.intervals["second"][1] < 0.9
    assert "default" in result.reason


def test_minimax_q_meets_targets_that_need_a_mixed_policy():
    targets = {"at_least": {"first": 0.45, "second": 0.25}, "at_most": {"third": 0.2}}
    result = sd.learn(sd.example("three-targets"), **targets, method="minimax-q", steps=200_000, seed=0)
    assert result.status == "met"
    assert result.policy.probabilities[0] == pytest.approx([0.6, 0.4, 0], abs=1e-3)


def test_a_model_and_an_environment_lead_to_the_same_target_game():
    options = {"at_least": {"first": 0.4, "second": 0.4}, "method": "minimax-q", "steps": 20_000, "seed": 0}
    for result in (
        sd.learn(sd.example("coin-flip"), **options),
        sd.learn(CoinFlip(), **options, **ON_ENVIRONMENT),
    ):
        assert result.status == "undecided"
        assert list(result.values.values()) == pytest.approx([0.18, 0.18])
        assert result.experience.values[0, 0] == pytest.approx(0.18 - 0.4, abs=1e-3)


@pytest.mark.parametrize(
    "source", [lambda: (sd.example("coin-flip"), {}), lambda: (CoinFlip(), ON_ENVIRONMENT)]
)
def test_a_seed_repeats_a_run_and_a_saved_run_goes_on_like_one_in_memory(source, tmp_path):
    def learn(maximize="first", **options):
        return sd.learn(source()[0], maximize=maximize, steps=1000, seed=0, **source()[1], **options)

    first = learn(method="q-learning")
    assert np.array_equal(first.q_values, learn(method="q-learning").q_values)
    sd.save(first, tmp_path / "run.json")
    more, loaded = learn(resume=first), learn(resume=sd.load(tmp_path / "run.json"))
    assert np.array_equal(more.q_values, loaded.q_values)
    assert more.experience.visits.sum() == 2 * first.experience.visits.sum()
    with pytest.raises(sd.InputError, match="another goal"):
        learn(maximize="second", resume=first)


def test_experience_outlives_a_reward_of_nan():
    with pytest.raises(sd.InputError, match=r"(?i)nan") as caught:
        sd.learn(CoinFlip(100), maximize="first", method="q-learning", steps=1000, **ON_ENVIRONMENT)
    assert caught.value.experience.visits.sum() == 99  # The first step only shows what is paid.
    result = sd.learn(
        CoinFlip(), maximize="first", steps=100, resume=caught.value.experience, **ON_ENVIRONMENT
    )
    assert result.experience.visits.sum() > 100


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"method": "q-learning", "at_least": {"gain": 1, "cost": 1}}, "one reward"),
        ({}, {"method": "minimax-q", "maximize": "gain"}, "nothing to maximize"),
        ({"horizon": 3}, {"method": "q-learning", "maximize": "gain"}, "horizon"),
        ({}, {"maximize": "gain", "exploration": 0.1}, "exploration"),
    ],
)
def test_what_a_method_cannot_do_is_refused(model, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.learn(random_model(**model), steps=100, **options)
