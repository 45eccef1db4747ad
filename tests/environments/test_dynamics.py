from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import saddlepoint as sd


@pytest.mark.parametrize(
    ("name", "discount", "value"),
    [
        ("FrozenLake-v1", 0.99, 0.542025932),
        ("FrozenLake8x8-v1", 0.99, 0.414640362),
        ("FrozenLake-v1", 1, 14 / 17),
        ("CliffWalking-v1", 0.99, -12.2478977),
        ("CliffWalking-v1", 1, -13),
        ("Taxi-v4", 0.99, 6.327464315),
    ],
)
def test_toy_text_environments_have_their_known_values(name, discount, value):
    model = sd.from_gymnasium(gymnasium.make(name), discount=discount)
    result = sd.solve(model)
    assert result.values["reward"] == pytest.approx(value, rel=1e-6)
    assert sd.evaluate(model, result.policy)["reward"] == pytest.approx(value, rel=1e-6)


def test_states_keep_the_environments_numbers():
    env = gymnasium.make("CliffWalking-v1")
    model = sd.from_gymnasium(env, discount=1)
    assert (list(model.states), np.flatnonzero(model.terminal).tolist()) == (list(range(48)), [47])
    policy, (state, _) = sd.solve(model).policy, env.reset(seed=0)
    for _ in range(13):
        state, _, terminated, *_ = env.step(policy(state))
    assert terminated


def test_a_state_that_only_sometimes_ends_the_episode_stays_live():
    transitions = {-1: {5: [(0.5, 0, 1, True), (0.5, 0, 1, False)]}, 0: {5: [(1.0, 0, 10, True)]}}
    model = sd.from_gymnasium(SimpleNamespace(P=transitions), discount=1, start=-1)
    assert sd.evaluate(model, {-1: 5, 0: 5})["reward"] == pytest.approx(1 + 0.5 * 10)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "CartPole-v1", "does not publish its dynamics"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "does not publish"),
        (
            lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), 0, 1),
            "leave out the wrapper ClipReward",
        ),
        (lambda: SimpleNamespace(P={0: {0: [(1.0, 0)]}}), "must list"),
    ],
)
def test_dynamics_that_are_missing_or_untrue_are_refused(make, message):
    with pytest.raises(sd.InputError, match=message):
        sd.from_gymnasium(make(), discount=0.9)


class Toll(gymnasium.Wrapper):
    def step(self, action):
        seen, paid, *rest = self.env.step(action)
        return seen, paid - 1, *rest


class HeadStart(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(1)[0], {}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gymnasium.wrappers.TransformAction(env, lambda action: 3 - action, None),
        lambda env: gymnasium.wrappers.StickyAction(env, 0.5),
        gymnasium.wrappers.NormalizeReward,
        Toll,
        HeadStart,
    ],
)
def test_only_wrappers_that_change_nothing_are_accepted(wrap):
    watch = gymnasium.wrappers.RecordEpisodeStatistics
    with pytest.raises(sd.InputError, match="leave out the wrapper"):
        sd.from_gymnasium(watch(wrap(gymnasium.make("CliffWalking-v1"))), discount=1)
    model = sd.from_gymnasium(watch(gymnasium.make("CliffWalking-v1")), discount=1)
    assert sd.solve(model).values["reward"] == pytest.approx(-13)


def test_a_subclass_with_a_step_of_its_own_is_refused():
    class Tolled(type(gymnasium.make("FrozenLake-v1").unwrapped)):
        def step(self, action):
            seen, paid, *rest = super().step(action)
            return seen, paid - 1, *rest

    with pytest.raises(sd.InputError, match="Tolled has a step of its own"):
        sd.from_gymnasium(Tolled(), discount=0.9)
