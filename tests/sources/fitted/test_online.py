from dataclasses import replace

import gymnasium
import mo_gymnasium
import numpy as np
import pytest

import saddlepoint as sd


class Offers(gymnasium.Env):
    """Five offers of uniform size. Taking a share of one earns that share of its size, and uses that share.

    Taking all above x earns 5 * (1 - x ** 2) / 2 and uses 5 * (1 - x): with use at most 2, at best 1.6.
    """

    observation_space = gymnasium.spaces.Box(0, 1, (1,), dtype=np.float64)
    action_space = gymnasium.spaces.Discrete(2)
    reward_space = gymnasium.spaces.Box(0, 1, (2,))
    calls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.size = self.np_random.random(1)
        return self.size, {}

    def step(self, action):
        Offers.calls += 1
        share = np.ravel(action)[0]
        rewards, self.size = np.array([share * self.size[0], share]), self.np_random.random(1)
        return self.size, rewards, False, False, {}


class PartOffers(Offers):
    action_space = gymnasium.spaces.Box(0, 1, (1,))


def learned(kind=Offers, **options):
    goal = {"maximize": "income", "at_most": {"use": 2}}
    defaults = {"objectives": ["income", "use"], "discount": 1, "steps": 20_000, "seed": 0}
    return sd.learn(gymnasium.wrappers.TimeLimit(kind(), 5), **goal | defaults | options)


def true_values(policy):
    sizes = np.linspace(0, 1, 1001)
    taken = policy.shares @ [[np.ravel(member([size]))[0] for size in sizes] for member in policy.members]
    return {"income": 5 * np.mean(taken * sizes), "use": 5 * np.mean(taken)}


@pytest.fixture(scope="module")
def result():
    return learned()


def test_a_binding_target_is_met_near_the_best_value(result):
    truth = true_values(result.policy)
    assert (result.status, result.method, result.gap) == ("met", "fitted", None)
    assert truth["use"] <= 2
    assert truth["income"] > 0.85 * 1.6
    for name, (low, high) in result.intervals.items():
        assert low <= truth[name] <= high


def test_every_step_is_counted_and_the_budget_is_kept():
    Offers.calls = 0
    assert learned(steps=3_003).steps == Offers.calls <= 3_003


def test_a_target_out_of_reach_is_undecided_and_never_infeasible():
    result = learned(at_least={"income": 2}, steps=6_000)
    assert result.status == "undecided"
    assert "cannot prove" in result.reason


def test_without_an_objective_it_stops_once_the_targets_are_met():
    result = learned(maximize=None, at_least={"income": 0.8}, steps=100_000)
    assert result.status == "met"
    assert result.steps < 30_000


def test_a_saved_policy_acts_as_before_and_its_experience_resumes(result, tmp_path):
    sd.save(result, tmp_path / "offers.json")
    loaded = sd.load(tmp_path / "offers.json")
    assert true_values(loaded.policy) == true_values(result.policy)
    resumed = learned(resume=loaded, at_most={"use": 3}, steps=6_000)
    assert len(resumed.experience) > len(result.experience)
    assert true_values(resumed.policy)["income"] > 1.6


def test_continuous_actions_come_from_the_stated_grid():
    action = learned(PartOffers, actions=[0, 0.5, 1], steps=4_000).closest.episode(0)([0.99])
    assert PartOffers.action_space.contains(action)
    with pytest.raises(sd.InputError, match="actions"):
        learned(PartOffers)


def test_a_users_learner_is_measured_and_mixed_like_any_other():
    class Thresholds:
        def train(self, environment, steps, seed):
            """Two steps reveal the weights, as the reward is `a * size + b`."""
            first = environment.reset(seed=seed)[0]
            second, reward, *_ = environment.step(1)
            slope = (environment.step(1)[1] - reward) / (second[0] - first[0])
            return lambda size: int(reward + slope * (size[0] - first[0]) > 0)

    truth = true_values(learned(method=Thresholds()).policy)
    assert truth["use"] <= 2
    assert truth["income"] > 0.85 * 1.6


class Gambles(Offers):
    """Action a earns a % a step. With that chance, drawn once an episode, it uses 1 in every step."""

    action_space = gymnasium.spaces.Discrete(101)

    def step(self, action):
        return np.zeros(1), np.array([action / 100, self.size[0] < action / 100]), False, False, {}


def test_policies_that_were_lucky_in_a_few_episodes_do_not_cost_the_verdict():
    """All policies earn what they use, so among thirty of them the ones that seem best are only lucky."""

    class Guesses:
        def train(self, environment, steps, seed):
            return lambda _: seed % 101

    goal = {"objectives": ["income", "use"], "maximize": "income", "at_most": {"use": 25}, "discount": 1}
    environment = gymnasium.wrappers.TimeLimit(Gambles(), 50)
    runs = [sd.learn(environment, **goal, method=Guesses(), steps=40_000, seed=seed) for seed in range(16)]
    assert sum(each.status == "met" for each in runs) >= 15
    assert np.mean([each.values["income"] for each in runs]) > 10


def test_a_check_that_lacked_a_range_keeps_its_stakes_when_saved_and_resumed(tmp_path):
    """Stakes that were chosen again, with the check's episodes in view, would spend its risk twice."""

    class Undeclared(Offers):
        reward_space = None

    first = learned(Undeclared)
    assert first.status == "undecided"
    sd.save(first, tmp_path / "run.json")
    loaded = sd.load(tmp_path / "run.json").experience
    check, stated = loaded.open_check, {"ranges": {"income": (0, 1), "use": (0, 1)}, "steps": 0}
    assert check.evidence.favoured.tolist() == first.experience.open_check.evidence.favoured.tolist()

    def bound(favoured):
        staked = replace(check, evidence=replace(check.evidence, favoured=favoured))
        return learned(Undeclared, resume=replace(loaded, open_check=staked), **stated).intervals["use"][1]

    assert bound(check.evidence.favoured) < bound(None) < bound(np.array([0])) < 2


def test_a_users_learner_keeps_to_the_stated_actions():
    class Always:
        def __init__(self, position):
            self.position = position

        def train(self, environment, steps, seed):
            assert environment.action_space == gymnasium.spaces.Discrete(2)
            return lambda _: self.position

    result = learned(PartOffers, actions=[0, 0.25], method=Always(np.array(1)), steps=2_000)
    assert result.values["use"] == pytest.approx(5 * 0.25)
    with pytest.raises(sd.InputError, match="position, from 0 to 1"):
        learned(PartOffers, actions=[0, 0.25], method=Always(0.5), steps=2_000)


def test_a_goal_that_random_actions_never_reach_is_found():
    """A car that never arrives has a time of -86.6."""
    environment, names = mo_gymnasium.make("mo-mountaincar-v0"), ["time", "reverse", "forward"]
    result = sd.learn(environment, objectives=names, maximize="time", discount=0.99, steps=12_000, seed=0)
    assert result.values["time"] > -72
