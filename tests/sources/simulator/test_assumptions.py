import logging
import math

import gymnasium
import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.awkward_simulators import CASES, Scripted, coin, investing, judged, streak

FAIR = {"at_least": {"reward": 0.4}, "discount": 0.5, "steps": 4000, "seed": 0}
UNIT = {"reward": (0, 1)}


def fair(**options):
    return Scripted(coin(0.5), **options)


@pytest.mark.parametrize("name", CASES)
def test_an_awkward_simulator_gets_no_wrong_verdict_or_interval(name):
    assert [judged(name, 0, stated)[1:] for stated in (False, True)] == [(False, False)] * 2


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("the same, inside another wrapper", "met"),
        ("a reward for a hidden streak", "met"),
        ("an episode limit that makes waiting cheap", "met"),
        ("an episode limit too short to invest in", "infeasible"),
        ("a fair coin, out of reach", "infeasible"),
    ],
)
def test_what_is_stated_decides_it(name, status):
    assert judged(name, 1, stated=True)[0] == status


@pytest.mark.parametrize(
    ("method", "options"), [("auto", {}), ("q-learning", {}), ("auto", {"continuous": True})]
)
def test_a_missing_range_is_named_and_resume_settles_it_without_a_step(method, options, tmp_path):
    first = sd.learn(fair(**options), **FAIR, method=method)
    assert first.status == "undecided" and 'ranges={"reward": (0, 1)}' in first.reason
    assert first.intervals["reward"] == (-math.inf, math.inf) and "standard error" in str(first)
    assert abs(first.values["reward"] - 0.5) < 4 * first.errors["reward"] < 0.08
    sd.save(first, tmp_path / "run.json")
    again = sd.learn(fair(**options), **FAIR | {"steps": 0}, ranges=UNIT, resume=tmp_path / "run.json")
    assert again.status == "met" and again.values == first.values


def test_a_long_run_without_ranges_says_so_at_its_start(caplog):
    with caplog.at_level(logging.WARNING, "saddlepoint"), pytest.raises(sd.InputError):
        sd.learn(Scripted(lambda env, _: (0, 1 / (env.time - 2), False, False)), **FAIR | {"steps": 10**6})
    assert "--range reward=LOW:HIGH" in caplog.text


@pytest.mark.parametrize(
    ("terms", "status"),
    [
        ({"ranges": {"reward": (0, math.inf)}}, "met"),
        ({"ranges": {"reward": (-math.inf, 1)}}, "undecided"),
        ({"total_ranges": {"reward": (0, None)}}, "met"),
    ],
)
def test_a_target_needs_only_the_end_that_threatens_it(terms, status):
    assert sd.learn(fair(), **FAIR, **terms).status == status


def test_a_range_for_the_total_settles_what_one_for_the_step_cannot():
    goal = {"at_most": {"reward": 0.6}, "discount": 1, "ranges": UNIT, "steps": 4000, "seed": 0}
    assert sd.learn(fair(), **goal).status == "undecided"
    assert sd.learn(fair(), **goal, total_ranges=UNIT).status == "met"
    with pytest.raises(sd.InputError, match=r"episode's total .* outside its stated range"):
        sd.learn(fair(), **goal, total_ranges={"reward": (0, 0.5)})


@pytest.mark.parametrize(("level", "status"), [(0.1, "met"), (0.9, "infeasible")])
def test_observed_ranges_take_the_whole_budget_and_are_named_first(level, status):
    result = sd.learn(fair(), **FAIR | {"at_least": {"reward": level}}, assume=["observed-ranges", "markov"])
    assert result.status == status and result.steps >= 3950
    assert "assuming observed-ranges and markov" in str(result).splitlines()[0]


def test_observed_ranges_never_bound_an_untried_action():
    case = CASES["a prize in the far corner"]
    result = sd.learn(case.make, **case.goal | {"steps": 2000}, assume=["observed-ranges", "markov"], seed=0)
    assert result.status == "undecided"


def test_infeasible_and_a_gap_need_markov():
    far = FAIR | {"at_least": {"reward": 0.9}, "ranges": UNIT}
    first = sd.learn(fair(), **far)
    assert first.status == "undecided" and 'assume=["markov"]' in first.reason
    assert sd.learn(fair(), **far, assume=["markov"], resume=first).status == "infeasible"
    best = FAIR | {"maximize": "reward", "ranges": UNIT}
    assert sd.learn(fair(), **best).gap is None and sd.learn(fair(), **best, assume=["markov"]).gap > 0


@pytest.mark.parametrize("seed", range(3))
def test_fresh_episodes_that_contradict_markov_withdraw_infeasible(seed):
    """The streak pays 5.9, so at least 7 is out of reach, but the model is no proof of that."""
    terms = {"discount": 0.9, "ranges": UNIT, "assume": ["markov"], "steps": 20_000, "seed": seed}
    result = sd.learn(Scripted(streak), at_least={"reward": 7}, **terms)
    assert result.status == "undecided" and "contradict" in str(result)
    assert sd.learn(Scripted(streak), at_least={"reward": 4}, **terms).status == "met"


def test_a_policy_counts_the_steps_where_the_limit_makes_that_pay():
    def script(env, action):
        """Action 1 cashes in 3 and ends; action 0 pays 1."""
        return 0, 3.0 if action else 1.0, bool(action), False

    terms = {"discount": 1, "episode_limit": 4, "ranges": {"reward": (0, 3)}, "steps": 5000, "seed": 0}
    result = sd.learn(Scripted(script), at_least={"reward": 5.5}, **terms)
    assert result.status == "met" and result.values["reward"] == 6 and result.horizon == 4
    assert sd.evaluate(Scripted(script), result, steps=100)["reward"] == 6
    assert sd.learn(Scripted(investing, 2), maximize="reward", **terms).values["reward"] == 6


def test_a_resumed_fitted_run_draws_on_the_same_risk():
    first = sd.learn(fair(continuous=True), **FAIR, ranges=UNIT)
    assert sd.learn(fair(continuous=True), **FAIR, ranges=UNIT, resume=first).experience.checks == 2


def test_thinned_episodes_give_intervals_that_hold_and_unbiased_means():
    model = sd.MDP(np.full((2, 1, 2), 0.5), [[0.0], [1.0]], discount=0.9, start=0)
    runs = [sd.learn(model, at_least={"reward": 4.6}, steps=4000, seed=seed) for seed in range(40)]
    assert sum(not run.intervals["reward"][0] <= 4.5 <= run.intervals["reward"][1] for run in runs) <= 2
    errors = [(run.values["reward"] - 4.5) / run.errors["reward"] for run in runs]
    assert abs(np.mean(errors)) < 1.5 and 0.6 < np.std(errors) < 1.6


@pytest.mark.parametrize(
    ("assume", "cause"), [(["markow"], 'Did you mean "markov"'), (["noiseless"], "frontier")]
)
def test_an_assumption_is_used_or_refused(assume, cause):
    with pytest.raises(sd.InputError, match=cause):
        sd.learn(fair(), **FAIR, assume=assume)


@pytest.mark.parametrize("goal", [{"at_most": {"reward": 30}}, {"at_least": {"reward": 40}}])
def test_a_model_tells_what_lies_beyond_a_limit_of_our_own(goal):
    """One episode in 200,000 pays 1 for 10,000,000 steps, which makes 50."""
    transitions = [[[0, 5e-6, 1 - 5e-6]], [[0, 1 - 1e-7, 1e-7]], [[0, 0, 1]]]
    model = sd.MDP(transitions, [[0], [1], [0]], discount=1, start=0, terminal=[2])
    result = sd.learn(model, **goal, steps=20_000, seed=0)
    assert result.status == "undecided" and result.intervals["reward"][1] >= 50


def test_at_discount_one_a_cost_needs_a_limit_on_the_episode():
    goal = {"at_most": {"reward": 20}, "discount": 1, "ranges": UNIT, "seed": 0}
    first = sd.learn(fair(), **goal, steps=4000)
    assert first.status == "undecided" and "episode_limit=1000" in first.reason
    assert sd.learn(fair(), **goal, steps=0, episode_limit=1000, resume=first).status == "met"
    assert sd.learn(fair(), **goal | {"at_most": {}, "at_least": {"reward": 0.4}}, steps=4000).status == "met"


def paying(reward):
    """Episodes of one step, which pays `reward(rng)`."""

    class Once(gymnasium.Env):
        action_space = observation_space = gymnasium.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, reward(self.np_random), True, False, {}

    return Once()


@pytest.mark.parametrize("base", [1e8, 1e9, 1e12])
def test_totals_far_from_zero_that_vary_little_keep_their_variance(base):
    terms = FAIR | {"at_least": {"reward": base + 0.51}, "total_ranges": {"reward": (base, base + 1)}}
    result = sd.learn(paying(lambda rng: base + rng.integers(2)), **terms)
    low, high = result.intervals["reward"]
    assert result.status == "undecided" and low <= base + 0.5 <= high


def test_a_total_range_that_the_resumed_episodes_passed_is_refused(tmp_path):
    sd.save(sd.learn(fair(), **FAIR), tmp_path / "run.json")
    with pytest.raises(sd.InputError, match='total "reward" of 0 is outside'):
        sd.learn(fair(), **FAIR, total_ranges={"reward": (0.45, 1)}, resume=tmp_path / "run.json")


@pytest.mark.parametrize("keyword", ["ranges", "total_ranges"])
def test_a_ratio_is_not_met_while_its_denominator_may_be_negative(keyword):
    rare = paying(lambda rng: {"gain": 1.0, "cost": 1.0 if rng.random() > 1e-5 else -1e9})
    terms = FAIR | {"at_least": {"gain / cost": 0.5}, keyword: {"gain": (0, 1), "cost": (-math.inf, 1)}}
    with pytest.raises(sd.InputError, match='needs rewards "cost" of at least 0'):
        sd.learn(rare, **terms)


def test_a_ratio_is_not_met_at_nothing_over_nothing():
    idle = paying(lambda rng: {"gain": 0.0, "cost": 0.0})
    terms = FAIR | {"at_least": {"gain / cost": 0}, "ranges": {"gain": (0, 1), "cost": (0, 1)}}
    result = sd.learn(idle, **terms)
    assert result.status == "undecided" and "may divide by 0" in result.reason


def lingering(stay=0.5, pay=1.0, start=(0.9, 0.1, 0)):
    rows = [[[stay, 0, 1 - stay]], [[0, 0, 1]], [[0, 0, 1]]]
    return sd.MDP(rows, {"gain": [[pay], [5], [0]]}, discount=0.9, start=list(start), terminal=2)


@pytest.mark.parametrize(
    ("change", "what"),
    [({"stay": 0.7}, "transitions"), ({"pay": 1.3}, 'rewards "gain"'), ({"start": (0.5, 0.5, 0)}, "start")],
)
def test_experience_of_another_model_proves_nothing_about_this_one(change, what):
    first = sd.learn(lingering(), maximize="gain", steps=50_000, seed=0)
    terms = {"at_least": {"gain": 2.6}, "resume": first, "steps": 2000, "seed": 0}
    assert sd.learn(lingering(), **terms).status == "infeasible"  # 0.9 / 0.55 + 0.5 is 2.14
    assert sd.solve(lingering(**change), at_least={"gain": 2.6}).status == "met"
    with pytest.raises(sd.InputError, match=f"differs from this one in its {what}\\."):
        sd.learn(lingering(**change), **terms)
