"""Every policy guesses a fair coin half of the time, unless it is checked on the tosses that trained it."""

import random

import gymnasium
import numba
import numpy as np
import pytest

import saddlepoint as sd

TERMS = {"discount": 1, "episode_limit": 1, "ranges": {"reward": (0, 1)}, "steps": 2_000, "seed": 0}


class Guess(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(100), gymnasium.spaces.Discrete(2)

    def __init__(self, draw=None):
        self.draw, self.drawn = draw or (lambda: self.np_random.random()), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.drawn.append(self.draw())
        self.state, self.coin = divmod(int(200 * self.drawn[-1]), 2)
        return self.observed(), {}

    def observed(self):
        return self.state

    def step(self, action):
        return self.observed(), float(action == self.coin), True, False, {}


class Measured(Guess):
    observation_space = gymnasium.spaces.Box(0, 100, (1,))

    def observed(self):
        return np.float32([self.state])


def numpy_global():
    np.random.seed(0)
    return lambda: np.random.random()


def python_global():
    random.seed(0)
    return lambda: random.random()


@numba.njit
def compiled(restart):
    if restart:
        np.random.seed(0)
    return np.random.random()


def numba_global():
    compiled(True)
    return lambda: compiled(False)


def home_made(seed=0):
    state = int(np.random.default_rng(seed).integers(1, 2**31 - 1))

    def draw():
        nonlocal state
        state = 48_271 * state % (2**31 - 1)
        return state / 2**31

    return draw


SEEDED = {
    "Generator": lambda: np.random.default_rng(0).random,
    "RandomState": lambda: np.random.RandomState(0).random,
    "Random": lambda: random.Random(0).random,
    "numpy": numpy_global,
    "python": python_global,
    "numba": numba_global,
    "np_random": lambda: None,
}


def drawn(verb, environment, *policy, **terms):
    result = verb(environment, *policy, **TERMS | terms)
    return result, set(environment.drawn)


@pytest.mark.parametrize(
    ("kind", "made", "method"),
    [
        *((kind, Guess, "model-based") for kind in SEEDED),
        ("Generator", Guess, "q-learning"),
        ("Generator", Measured, "fitted"),
    ],
)
def test_learning_each_resume_and_evaluation_meet_different_noise(kind, made, method):
    runs, result = [], None
    for _ in range(3):
        terms = {"maximize": "reward", "method": method, "resume": result, "discount": 0.9}
        result, seen = drawn(sd.learn, made(SEEDED[kind]()), **terms)
        runs.append(seen)
    values, seen = drawn(sd.evaluate, made(SEEDED[kind]()), result)
    # Only the first step of each run and the look for other generators are the same.
    assert len(seen.union(*runs)) > sum(map(len, [seen, *runs])) - 60 > 5_000
    assert 0.4 < values.intervals["reward"][0] < 0.5 < values.intervals["reward"][1] < 0.6


@pytest.mark.parametrize("kind", SEEDED)
def test_the_seed_decides_the_noise(kind):
    first, again, other = (
        drawn(sd.learn, Guess(SEEDED[kind]()), maximize="reward", seed=seed)[1] for seed in (1, 1, 2)
    )
    assert first == again and len(first & other) <= 1


@pytest.mark.parametrize("kind", ["numpy", "python", "numba"])
def test_global_generators_are_left_as_they_were(kind):
    expected, draw = SEEDED[kind]()(), SEEDED[kind]()
    environment = Guess(draw)
    if kind == "numba":  # They are found only after the first step, which takes one number.
        expected = [draw(), draw()][1]
        SEEDED[kind]()
    sd.learn(environment, maximize="reward", **TERMS)
    assert draw() == expected


def test_a_chance_is_evaluated_on_fresh_noise_too():
    learned, before = drawn(sd.learn, Guess(SEEDED["Generator"]()), maximize="reward")
    _, seen = drawn(sd.evaluate, Guess(SEEDED["Generator"]()), learned, quantities=["P(reward > 0.5)"])
    assert len(seen & before) < 10 and len(seen) > 1_500


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: Guess(home_made()), "If its seed is fixed"),
        (lambda: lambda: Guess(home_made()), "every new copy"),
    ],
)
def test_noise_that_cannot_be_seeded_and_may_repeat_gives_no_verdict(source, cause):
    learned = sd.learn(source(), maximize="reward", **TERMS)
    assert np.isfinite(learned.intervals["reward"]).all()
    resumed = sd.learn(source(), at_least={"reward": 0.52}, resume=learned, **TERMS)
    assert resumed.status == "undecided" and cause in resumed.reason
    values = sd.evaluate(source(), learned.closest, **TERMS)
    assert values.intervals["reward"] == (-np.inf, np.inf) and cause in values.warnings[0]
    assert np.isfinite(sd.evaluate(source(), lambda _: 0, **TERMS).intervals["reward"]).all()


def test_noise_that_cannot_be_seeded_but_goes_on_or_starts_anywhere_is_trusted():
    seeds = iter(range(100))
    for source in (Guess(home_made()), lambda: Guess(home_made(next(seeds)))):
        learned = sd.learn(source, maximize="reward", **TERMS)
        assert sd.learn(source, at_least={"reward": 0.4}, resume=learned, **TERMS).status == "met"
