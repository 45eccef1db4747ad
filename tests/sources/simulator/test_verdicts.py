import re

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.suites.simulator_verdicts import ENVIRONMENTS, judged, posed
from saddlepoint.problems.goal import Goal
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.sampler import sampling
from saddlepoint.sources.simulator.upper_bound import OptimisticBound
from saddlepoint.targets.risk import RiskAccount


@pytest.mark.parametrize(("margin", "status"), [(0.05, "met"), (-0.1, "infeasible")])
def test_clear_margins_are_decided_rightly(margin, status):
    assert [judged(seed, margin)[:2] for seed in range(6)] == [(status, False)] * 6


def test_margins_near_zero_are_not_decided_wrongly():
    margins = [0.002] * 16 + [0.02] * 4 + [0.08] * 4
    cases = [judged(seed, size * (-1) ** (seed // 2), steps=100_000)[:2] for seed, size in enumerate(margins)]
    assert not any(wrong for _, wrong in cases)
    assert sum(status != "undecided" for status, _ in cases) >= 2


def test_checks_never_draw_more_than_the_risk_however_a_run_is_resumed():
    account = RiskAccount(0.95, 0.1, None)
    drawn = [account.draw() for _ in range(1000)]
    assert drawn == pytest.approx([RiskAccount(0.95, 0.1, None, made).draw() for made in range(1000)])
    assert 0.0499 < sum(drawn) + account.for_upper_bounds < 0.05


def test_an_objective_comes_near_its_best_and_intervals_hold_the_truth():
    model, targets = posed(1, 0.05)
    result = sd.learn(model, maximize="r0", at_least=targets, steps=1_000_000, seed=0)
    best, truth = (
        sd.solve(model, maximize="r0", at_least=targets).values["r0"],
        sd.evaluate(model, result.policy),
    )
    assert all(low <= truth[name] <= high for name, (low, high) in result.intervals.items())
    assert 0 <= best - truth["r0"] <= min(result.gap, 0.03) * best
    assert result.steps <= 1_000_000
    assert sd.verify(model, result)


@pytest.mark.parametrize("steps", [30, 1000, 30_000])
@pytest.mark.parametrize("criterion", [{}, {"horizon": 5}])
def test_the_upper_bound_is_above_the_best_value_for_any_weights(steps, criterion):
    rng = np.random.default_rng(steps)
    transitions, rewards = rng.dirichlet(np.full(6, 0.2), (6, 2)), rng.normal(size=(2, 6, 2, 6))
    rewards[:, 5] = 0
    options = {"discount": 0.8, "start": [0.5, 0.5, 0, 0, 0, 0], "terminal": [5], **criterion}
    with sampling(
        sd.MDP(transitions, dict(zip("ab", rewards, strict=True)), **options), Goal(), {"seed": 0}
    ) as sampler:
        explore(sampler, steps, None)
        bound = OptimisticBound(sampler, 0.05)
    for weights in rng.normal(size=(10, 2)):
        best = sd.solve(sd.MDP(transitions, np.tensordot(weights, rewards, 1), **options)).values["reward"]
        assert best <= bound.of(weights)[0] < np.inf


def test_a_rare_loss_that_was_never_seen_is_not_certified_away():
    def step(state, action):
        return [(1e-6, "end", {"loss": 1e6}), (1 - 1e-6, "end", {"loss": 0})]

    model = sd.MDP.from_function(step, start="s", actions=["go"], terminal=["end"], discount=0.9)
    result = sd.learn(model, at_most={"loss": 0.5}, steps=20_000, seed=0)
    assert result.values["loss"] == 0
    assert result.status == "undecided"
    assert "more steps" in result.reason


def test_a_rare_prize_that_was_never_seen_keeps_targets_from_being_called_infeasible():
    def step(state, action):
        return [(1e-6, "end", 1e7), (1 - 1e-6, "end", 1.0)]

    model = sd.MDP.from_function(step, start="s", actions=["go"], terminal=["end"], discount=0.9)
    assert sd.learn(model, at_least={"reward": 5}, steps=20_000, seed=0).status == "undecided"


def test_exploration_finds_the_end_of_a_combination_lock():
    def step(place, action):
        yield (1, place + 1, float(place == 24)) if action == place % 3 else (1, 0, 0.0)

    model = sd.MDP.from_function(step, start=0, actions=range(3), terminal=[25], discount=0.97)
    result = sd.learn(model, steps=50_000, seed=0)
    assert sd.evaluate(model, result.policy)["reward"] == pytest.approx(0.97**24)


def test_infeasible_names_the_conflict_and_nearer_targets():
    result = sd.learn(
        sd.example("three-targets"),
        at_least=dict.fromkeys(sd.example("three-targets").objectives, 0.45),
        seed=0,
    )
    assert (result.status, len(result.conflict)) == ("infeasible", 3)
    assert list(result.relaxed["at_least"].values()) == pytest.approx([1 / 3] * 3, abs=0.03)


def test_a_horizon_gives_a_policy_by_step():
    rooms = np.stack([np.eye(2), np.eye(2)[::-1]], axis=1)
    model = sd.MDP(rooms, [[1, 0], [2.5, 0]], horizon=4, start=0)
    result = sd.learn(model, at_least={"reward": 1.7}, per_step=True, steps=20_000, seed=0)
    assert sd.evaluate(model, result.policy)["reward"] == pytest.approx(7.5)


def test_a_ratio_target_is_met():
    model = sd.MDP(np.ones((1, 2, 1)), {"revenue": [[4, 10]], "cost": [[1, 5]]}, discount=0.5, start=0)
    values = sd.evaluate(
        model, sd.learn(model, maximize="revenue", at_least={"revenue / cost": 3}, seed=0).policy
    )
    assert 3 <= values["revenue"] / values["cost"] < 3.1


@pytest.mark.parametrize("job", ENVIRONMENTS)
def test_targets_are_met_on_public_environments(job):
    name, terms = ENVIRONMENTS[job]
    assert sd.learn(name, **terms, seed=0).status == "met"


def test_a_clear_margin_is_met_within_a_fiftieth_of_the_budget():
    assert np.median([judged(seed, 0.05)[2] for seed in range(3)]) < 2_000_000 / 50


def test_a_seed_gives_the_same_result_and_a_saved_run_answers_new_targets(tmp_path):
    model, targets = posed(3, 0.05)
    first, again = (sd.learn(model, maximize="r0", steps=300_000, seed=1) for _ in range(2))
    assert first.values == again.values
    sd.save(first, tmp_path / "run.json")
    kept, saved = (
        sd.learn(model, at_least=targets, steps=40_000, seed=1, resume=each)
        for each in (first, tmp_path / "run.json")
    )
    assert kept.status == "met"
    assert kept.values == saved.values
    assert kept.experience.steps == first.steps + kept.steps


def test_memory_grows_with_the_transitions_and_not_the_steps():
    model = posed(1, 0)[0]
    result = sd.learn(model, maximize="r0", steps=400_000, seed=0)
    assert len(result.experience.counts.count) <= len(model.pairs.successor) + len(model.states)


@pytest.mark.parametrize("steps", [0, 1, 7, 100])
def test_a_tiny_budget_is_kept_and_decides_nothing(steps):
    for source, terms in ((posed(0, 0)[0], {}), ("fishwood-v0", {"discount": 0.9})):
        result = sd.learn(source, at_least={"r0": 0.9}, steps=steps, seed=0, **terms)
        assert result.status == "undecided"
        assert result.steps <= steps
        assert "more steps" in str(result).replace("\n ", "")


def test_the_steps_that_undecided_asks_for_do_settle_it():
    model, targets = posed(1, -0.1)
    result = sd.learn(model, at_least=targets, steps=30_000, seed=0)
    more = int(re.search(r"About ([\d,]+) more steps", result.reason)[1].replace(",", ""))
    assert more < 1_000_000
    assert sd.learn(model, at_least=targets, steps=2 * more, seed=0, resume=result).status == "infeasible"


def test_a_last_check_with_few_steps_does_not_replace_a_near_miss():
    rewards = {"gain": [[1, 4], [0, 0]], "cost": [[1, 2], [0, 0]]}
    model = sd.MDP([[[0.5, 0.5]] * 2, [[0, 1]] * 2], rewards, discount=0.8, start=0, terminal=1)
    for seed in range(20):
        result = sd.learn(model, maximize="gain", at_most={"cost": 1.92}, steps=1500, seed=seed)
        low, high = result.intervals["cost"]
        assert low <= sd.evaluate(model, result.closest)["cost"] <= high < low + 1.5
