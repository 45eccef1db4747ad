import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.sources.known import source
from tests.targets.reference import as_goal, random_episodic, random_problem, random_targets

KINDS = ("feasible", "tight", "infeasible")


@pytest.fixture(params=["as a small model", "as a large model"])
def either_method(request, monkeypatch):
    if request.param == "as a large model":
        monkeypatch.setattr(source, "_SMALL", 0)


def posed(seed, criterion, most_states=25):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng, criterion or {"discount": rng.choice([0.5, 0.9, 0.99, 0.999])}, most_states)
    return problem, *random_targets(rng, problem, KINDS[seed % 3])


def assert_agrees(problem, signs, numbers, result):
    # On the very edge, rounding alone can make the program infeasible.
    for give in (0, 1e-12, 1e-10):
        eased = numbers - give * np.array(signs) * np.maximum(1, np.abs(numbers))
        if (program := problem.best(np.eye(len(problem.rewards))[0], signs, eased)).status == 0:
            break
    assert result.status == {0: "met", 2: "infeasible"}[program.status]
    assert sd.verify(problem.model(), result)
    if program.status == 0:
        assert result.values["r0"] / problem.scales[0] == pytest.approx(program.totals[0], rel=1e-6, abs=2e-9)


def solved(problem, signs, numbers):
    return sd.solve(problem.model(), maximize="r0", **as_goal(problem, signs, numbers))


def test_a_thousand_discounted_problems_agree_with_the_occupancy_program():
    for seed in range(1000):
        problem, signs, numbers = posed(seed, None)
        result = solved(problem, signs, numbers)
        assert_agrees(problem, signs, numbers, result)
        assert len(result.closest.randomised) <= len(signs)


def test_the_method_for_large_models_agrees_too(monkeypatch):
    monkeypatch.setattr(source, "_SMALL", 0)
    for seed in range(150):
        problem, signs, numbers = posed(seed, None)
        assert_agrees(problem, signs, numbers, solved(problem, signs, numbers))


def test_horizons_agree_with_the_program_over_steps():
    for seed in range(300):
        problem, signs, numbers = posed(seed, {"horizon": 1 + seed % 7}, most_states=12)
        result = solved(problem, signs, numbers)
        assert_agrees(problem, signs, numbers, result)
        assert len(result.closest.randomised) <= len(signs)


def test_averages_agree_with_the_multichain_program():
    for seed in range(315):
        problem, signs, numbers = posed(seed, {"average": True}, most_states=15)
        assert_agrees(problem, signs, numbers, solved(problem, signs, numbers))


def test_totals_at_discount_one_agree_or_name_the_unbounded_loop(either_method):
    for seed in range(120):
        problem, signs, numbers = random_episodic(np.random.default_rng(seed))
        if problem.best(np.eye(len(problem.rewards))[0], signs, numbers).status == 3:
            with pytest.raises(sd.InputError, match=r"unbounded.*loop through state"):
                solved(problem, signs, numbers)
        else:
            assert_agrees(problem, signs, numbers, solved(problem, signs, numbers))


def test_prices_lie_between_the_left_and_right_slopes():
    for seed in range(0, 300, 3):
        problem, signs, numbers = posed(seed, None)
        objective, result = np.eye(len(problem.rewards))[0], solved(problem, signs, numbers)
        for j, sign in enumerate(signs):
            step = 1e-4 * max(1, abs(numbers[j]))
            moved = [
                problem.best(objective, signs, numbers + k * step * (np.arange(len(signs)) == j))
                for k in (-1, 0, 1)
            ]
            below, at, above = (each.totals[0] if each.status == 0 else -np.inf for each in moved)
            price = result.prices[f"r{j + 1}", "at_least" if sign > 0 else "at_most"]
            price *= problem.scales[j + 1] / problem.scales[0]
            assert (above - at) / step - 1e-5 <= price <= (at - below) / step + 1e-5


def test_a_conflict_is_irreducible_and_the_relaxed_targets_hold(either_method):
    for seed in range(2, 120, 3):
        problem, signs, numbers = posed(seed, None)
        model, goal = problem.model(), as_goal(problem, signs, numbers)
        result = sd.solve(model, **goal)

        def feasible(names, problem=problem, signs=signs, numbers=numbers):
            kept = [f"r{j + 1}" in names for j in range(len(signs))]
            return problem.best(np.zeros(len(signs) + 1), signs * kept, numbers).status == 0

        names = {name for name, _ in result.conflict}
        assert not feasible(names)
        assert all(feasible(names - {name}) for name in names)
        assert sd.solve(model, **result.relaxed).status == "met"
        # No smaller change would do: the largest one is the best margin.
        shrunk = numbers + signs * 0.999 * result.margin * np.maximum(
            np.abs(numbers), 1e-3 * model.pairs.largest_rewards[1:] / problem.scales[1:]
        )
        assert problem.best(np.zeros(len(signs) + 1), signs, shrunk).status == 2
