import re

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.awkward_simulators import Scripted, coin
from saddlepoint.sources.ranges import Ranges
from saddlepoint.sources.simulator.evidence import Evidence

UNIT, WIDE = {"reward": (0, 1)}, {"reward": (-1000, 1)}
FAIR = {"at_least": {"reward": 0.4}, "discount": 0.5, "seed": 0}
QUIET = {"at_most": {"reward": 1.5}, "ranges": {"reward": (0, 10)}, "discount": 0.9, "seed": 0}
LEARNERS = pytest.mark.parametrize(
    ("terms", "continuous"),
    [({}, False), ({}, True), ({"method": "q-learning"}, False), ({"form": "deterministic"}, False)],
)


def fair(continuous=False):
    return Scripted(coin(0.5), continuous=continuous)


def quiet(continuous=False):
    return Scripted(lambda env, action: (0, 0.0, False, False), continuous=continuous)


def advised(result):
    return int(re.search(r"bout ([\d,]+) (more )?steps", result.reason)[1].replace(",", ""))


@LEARNERS
def test_the_advised_steps_settle_a_short_check_at_no_further_risk(terms, continuous, tmp_path):
    first = sd.learn(quiet(continuous), **QUIET, **terms, steps=4000)
    sd.save(first, tmp_path / "run.json")
    again = sd.learn(quiet(continuous), **QUIET, **terms, steps=advised(first), resume=tmp_path / "run.json")
    assert (first.status, again.status) == ("undecided", "met")
    assert again.experience.checks == first.experience.checks
    assert again.steps > advised(first) / 3
    assert (again.form is None) == ("form" not in terms)


@LEARNERS
def test_a_check_grows_by_new_episodes_in_each_run_with_the_same_seed(terms, continuous):
    noisy = Scripted(lambda env, action: (0, env.np_random.random(), True, False), continuous=continuous)
    goal = {"at_least": {"reward": 0.35}, "ranges": {"reward": (-50, 1)}, "discount": 0.5, "seed": 0} | terms
    results = [sd.learn(noisy, **goal, steps=2000)]
    for _ in range(3):
        results.append(sd.learn(noisy, **goal, steps=100, resume=results[-1]))
    seen = [each.experience.open_check.evidence for each in results]
    assert np.diff([each.episodes for each in seen]).min() > 50
    paid = np.diff([each.episodes * each.means[0] for each in seen])
    assert len(set(paid.round(6))) == 3


def test_a_forecast_does_not_count_on_lucky_weights():
    """Nothing is ever paid, so no bound on the value can lie above 0."""
    survival = 0.9**0.5
    lucky = Evidence.none(1, survival, 1 / (1 + survival))
    lucky = lucky.adding(np.zeros((2, 1)), np.zeros(2), 100, weights=np.array([0.9, 0.95]))
    ranges = Ranges.given(("reward",), {"reward": (-1, 0)})
    assert -0.1 < lucky.continued(1e6).lower(np.eye(1), ranges, 10, np.array([0.05]))[0] < 0


@LEARNERS
@pytest.mark.parametrize("steps", [0, 300])
def test_a_check_outlasts_a_range_that_is_too_wide_and_pays_for_the_second(terms, continuous, steps):
    first = sd.learn(fair(continuous), **FAIR, **terms, steps=6000)
    wide = sd.learn(fair(continuous), **FAIR, **terms, ranges=WIDE, steps=steps, resume=first)
    assert wide.status == "undecided" and wide.steps <= steps
    assert steps or wide.experience.checks == first.experience.checks
    once, twice = (
        sd.learn(fair(continuous), **FAIR, **terms, ranges=UNIT, steps=0, resume=each)
        for each in (first, wide)
    )
    assert once.status == twice.status == "met"
    assert once.experience.checks == first.experience.checks
    assert twice.experience.checks == wide.experience.checks + 1
    assert steps or twice.intervals["reward"][0] < once.intervals["reward"][0]


def test_a_check_without_episodes_is_not_counted():
    first = sd.learn(fair(), **FAIR, ranges=UNIT, steps=4000)
    other = sd.learn(fair(), **FAIR | {"at_least": {"reward": 0.3}}, ranges=UNIT, steps=0, resume=first)
    assert other.status == "undecided" and other.experience.checks == first.experience.checks > 0


def test_a_policy_that_misses_is_learned_again_and_not_checked_for_longer():
    paying = {"chance": 0.2}
    changing = Scripted(lambda env, action: coin(paying["chance"])(env, action))
    first = sd.learn(changing, **FAIR, ranges=UNIT, steps=400)
    paying["chance"] = 0.9
    again = sd.learn(changing, **FAIR, ranges=UNIT, steps=20_000, resume=first)
    assert again.status == "met" and again.experience.checks > first.experience.checks


def test_targets_may_be_listed_in_another_order():
    two = Scripted(lambda env, action: (0, [1.0, 0.2], True, False), actions=1)
    terms = {"objectives": ["a", "b"], "discount": 0.5, "seed": 0}
    first = sd.learn(two, at_least={"a": 0.5, "b": 0.1}, steps=2000, **terms)
    ranges = dict.fromkeys("ab", (0, 1))
    assert (
        sd.learn(two, at_least={"b": 0.1, "a": 0.5}, ranges=ranges, steps=0, resume=first, **terms).status
        == "met"
    )


def test_a_policy_of_any_form_does_not_settle_a_goal_with_one():
    first = sd.learn(fair(), **FAIR, steps=4000)
    assert (
        sd.learn(fair(), **FAIR, ranges=UNIT, form="deterministic", steps=0, resume=first).status
        == "undecided"
    )


def test_observed_ranges_take_the_whole_budget_of_a_resumed_check():
    terms = FAIR | {"assume": ["observed-ranges"]}
    first = sd.learn(fair(), **terms, steps=300)
    again = sd.learn(fair(), **terms, steps=20_000, resume=first)
    assert (first.status, again.status) == ("undecided", "met") and again.steps > 19_500


class Idle:
    def train(self, environment, steps, seed):
        return lambda _: 0


@pytest.mark.parametrize(
    "terms", [{"method": Idle()}, {"form": sd.Rule(lambda state: 0)}, {"at_least": {"P(reward < 1)": 0.5}}]
)
def test_resume_is_not_advised_where_no_check_can_go_on(terms):
    goal = QUIET | {"discount": 1, "episode_limit": 5} | terms
    unranged = sd.learn(quiet(), **goal | {"ranges": None}, steps=2000)
    assert "run it again" in unranged.reason and "resume" not in unranged.reason
    short = sd.learn(quiet(), **goal, steps=1000)
    assert "A new run" in short.reason and "resume" not in short.reason
    assert sd.learn(quiet(), **goal, steps=advised(short)).status == "met"


def test_a_form_is_refused_beside_a_chance():
    with pytest.raises(sd.InputError, match="form does not apply"):
        sd.learn(fair(), at_least={"P(reward > 0)": 0.3}, discount=1, form="deterministic")


def test_a_resumed_result_says_that_it_rests_on_earlier_steps(tmp_path):
    first = sd.learn(fair(), **FAIR, steps=4000)
    sd.save(sd.learn(fair(), **FAIR, ranges=UNIT, resume=first), tmp_path / "run.json")
    assert "from 1 step and those of the resumed run" in str(sd.load(tmp_path / "run.json"))
    assert "resumed" not in str(first)
