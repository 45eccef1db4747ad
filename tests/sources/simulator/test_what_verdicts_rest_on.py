import pytest

import saddlepoint as sd
from benchmarks.awkward_simulators import Reseeding, Scripted, coin, judged, wearing

UNIT = {"reward": (0, 1)}


def test_a_cut_off_that_has_always_come_is_no_limit_until_it_is_stated():
    assert judged("a cut-off that seldom fails to come", 0, stated=True) == ("undecided", False, False)
    cutting = Scripted(lambda env, action: (0, 1.0, False, env.time == 5))
    terms = {"at_least": {"reward": 6}, "ranges": UNIT, "assume": ["markov"], "steps": 3000, "seed": 0}
    first = sd.learn(cutting, discount=1, **terms)
    assert "episode_limit=5" in first.reason
    assert sd.learn(cutting, resume=first, episode_limit=5, **terms).status == "infeasible"


def test_a_range_for_totals_does_not_let_observed_ranges_stop_a_run_early():
    terms = {"total_ranges": {"reward": (0, 1e6)}, "assume": ["observed-ranges"], "steps": 4000, "seed": 0}
    assert sd.learn(Scripted(coin(0.1)), at_most={"reward": 1}, discount=0.5, **terms).steps > 3900


def test_a_resumed_check_takes_the_risk_of_the_new_confidence_and_no_new_episode():
    terms = {"at_least": {"reward": 0.2}, "discount": 0.5, "steps": 4000, "seed": 0}
    first = sd.learn(Scripted(coin(0.5)), **terms)
    lax, strict = (
        sd.learn(Scripted(coin(0.5)), resume=first, ranges=UNIT, confidence=each, **terms)
        for each in (0.95, 0.999)
    )
    assert (strict.status, strict.steps) == ("met", 1)
    assert strict.intervals["reward"][0] < lax.intervals["reward"][0]


def test_rejoined_episodes_settle_nothing_once_markov_is_dropped():
    terms = {"at_least": {"reward": 35}, "discount": 0.99, "steps": 20_000, "seed": 0}
    worn = Scripted(wearing(True), actions=1)
    first = sd.learn(worn, assume=["markov"], **terms)
    assert first.values["reward"] > 35
    assert sd.learn(worn, resume=first, ranges=UNIT, **terms | {"steps": 2000}).status == "undecided"


def test_a_contradiction_of_markov_outlasts_the_run_that_found_it(tmp_path):
    terms = {"at_least": {"reward": 1.9}, "discount": 0.5, "ranges": UNIT, "assume": ["markov"], "seed": 0}
    first = sd.learn(Scripted(coin(0.2)), steps=2000, **terms)
    second = sd.learn(Scripted(coin(0.9)), resume=first, steps=2000, **terms)
    assert (first.status, second.status) == ("infeasible", "undecided")
    sd.save(second, tmp_path / "run.json")
    third = sd.learn(Scripted(coin(0.9)), resume=tmp_path / "run.json", steps=0, **terms)
    assert third.status == "undecided" and "contradict" in third.warnings[0]


def test_q_learning_trains_on_new_episodes_where_a_reset_falls_back_on_its_last_seed():
    terms = {"maximize": "reward", "discount": 0.5, "steps": 4000, "seed": 0}
    result = sd.learn(Reseeding(coin(0.5), actions=1), method="q-learning", **terms)
    assert result.state_values[0] == pytest.approx(0.5, abs=0.25)


def test_more_targets_take_no_more_steps_and_their_intervals_clear_them():
    def learned(count):
        steady, names = Scripted(lambda env, action: (0, [1.0] * 4, True, False), actions=1), "abcd"[:count]
        terms = {"at_least": dict.fromkeys(names, 0.99), "ranges": dict.fromkeys(names, (0, 1))}
        return sd.learn(steady, objectives=list("abcd"), **terms, discount=0.5, steps=20_000, seed=0)

    one, four = learned(1), learned(4)
    assert (four.status, four.steps) == ("met", one.steps)
    assert all(0.99 <= low < 1 for low, _ in four.intervals.values())
    # A policy that pays 0 in 1 % of its episodes would have passed this often.
    assert 0.99 ** (one.steps - one.curve[-2].steps) < 0.05


def test_a_rehearsed_check_comes_near_the_fewest_episodes_that_rule_out_a_rare_loss():
    steady = Scripted(lambda env, action: (0, 1.0, True, False), actions=1)
    result = sd.learn(
        steady, at_least={"reward": 0.97}, ranges={"reward": (-20, 1)}, discount=0.5, steps=20_000, seed=0
    )
    # A total of -40 once in 1,367 episodes would miss the target, and 4,094 episodes hide it with chance 5 %.
    assert result.status == "met"
    assert 4094 < result.steps < 4094 * 4 / 3
