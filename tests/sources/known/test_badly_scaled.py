"""Penalties, rare events and stiff chains, against closed forms and exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import saddlepoint as sd
from benchmarks.families import garnet
from saddlepoint.runtime.budget import Budget

CRITERIA = [{"discount": 0.9}, {"horizon": 5}, {"average": True}, {"discount": 1, "terminal": [5]}]


def exactly(number, rel=1e-6):
    return pytest.approx(number, rel=rel, abs=0)


def one_step(**rewards):
    count = len(next(iter(rewards.values())))
    transitions = np.zeros((2, count, 2))
    transitions[:, :, 1] = 1
    paid = {name: np.array([row, np.zeros(count)]) for name, row in rewards.items()}
    return sd.MDP(transitions, paid, discount=1, start=0, terminal=[1])


def solved(model, status="met", **goal):
    result = sd.solve(model, **goal)
    assert result.status == status, result.reason
    assert sd.verify(model, result)
    return result


def with_and_without_penalties(penalty, size=6, **options):
    rng = np.random.default_rng(3)
    transitions, (gain, cost) = rng.dirichlet(np.ones(size), (size, 4)), rng.random((2, size, 4))
    plain = sd.MDP(transitions[:, :3], {"gain": gain[:, :3], "cost": cost[:, :3]}, start=0, **options)
    gain[1::2, 3], cost[1::2, 3], gain[::2, 3], cost[::2, 3] = -penalty, 9, -9, penalty
    return sd.MDP(transitions, {"gain": gain, "cost": cost}, start=0, **options), plain


def repairs(units, failing, mending=(0.001, 0.01, 0.1, 0.5), costs=(0, 2, 30, 200), **options):
    def step(down, action):
        fails, mends = (units - down) * failing, mending[action] * (down > 0)
        paid = {"cost": costs[action], "down": float(down == units), "steps": 1}
        for chance, after in ((fails, down + 1), (mends, down - 1), (1 - fails - mends, down)):
            if chance:
                yield chance, after, paid

    return sd.MDP.from_function(step, actions=range(len(mending)), start=0, **options)


@pytest.mark.parametrize("penalty", [1e9, 1e20])
def test_a_huge_cost_does_not_loosen_the_limit_on_it(penalty):
    result = solved(
        one_step(profit=[10, 5, 11], cost=[1.2, 0.5, penalty]), maximize="profit", at_most={"cost": 1}
    )
    assert result.values == exactly({"profit": 60 / 7, "cost": 1}, 1e-9)
    assert result.prices["cost", "at_most"] == exactly(50 / 7)


def test_a_huge_loss_does_not_bring_a_target_within_reach():
    model = sd.MDP(np.ones((1, 3, 1)), {"gain": [[1, 0.5, -1e20]]}, discount=0.9, start=0)
    result = solved(model, "infeasible", at_least={"gain": 100})
    assert result.relaxed["at_least"] == exactly({"gain": 10})
    assert "misses by 90" in str(result)


@pytest.mark.parametrize("penalty", [1e9, 1e20])
@pytest.mark.parametrize("options", [*CRITERIA, {"discount": 0.99, "size": 70}], ids=str)
def test_a_penalty_gives_the_answers_of_the_model_without_that_action(penalty, options):
    fined, plain = with_and_without_penalties(penalty, **options)
    front, expected = (
        sd.frontier(each, ["gain", "cost"], minimize="cost", tol=1e-7) for each in (fined, plain)
    )
    assert front.status == "met"
    assert front.points == exactly(expected.points)
    assert front.sizes == exactly(expected.sizes, 1e-4)
    gains = np.linspace(*expected.points[[0, -1], 0], 5)[1:-1]
    swept, expected = (sd.sweep(each, minimize="cost", at_least={"gain": gains}) for each in (fined, plain))
    for result, other in zip(swept, expected, strict=True):
        assert result.status == "met"
        assert result.values == exactly(dict(other.values), 1e-5)
        assert sd.verify(fined, result)


@pytest.mark.parametrize("start", [0, None])
def test_a_trap_that_is_avoided_blurs_no_other_state(start):
    transitions = np.array([[[1, 0], [1, 0], [0, 1]], [[0, 1]] * 3])
    model = sd.MDP(transitions, [[1, 1.001, 2], [-1e20] * 3], discount=0.99, start=start)
    assert solved(model).state_values == exactly([100.1, -1e22])


def test_a_share_of_a_trillionth_is_kept_where_it_matters():
    result = solved(one_step(gain=[1, 1e12], risk=[0, 1]), maximize="gain", at_most={"risk": 1e-12})
    assert result.values == exactly({"gain": 2, "risk": 1e-12})


@pytest.mark.parametrize("limit", [1e-10, 1e-12, 1e-14, 0])
def test_a_tiny_chance_of_failure_holds(limit):
    model = one_step(cost=[0, 1, 2, 3], failure=[1, 4e-10, 1e-10, 0])
    result = solved(model, minimize="cost", at_most={"failure": limit})
    assert result.values == exactly({"cost": 3 - limit / 1e-10, "failure": limit})


def test_a_target_of_zero_is_missed_by_any_chance_at_all():
    solved(one_step(cost=[0, 1], failure=[1, 1e-40]), "infeasible", minimize="cost", at_most={"failure": 0})
    beyond_numbers = repairs(80, 1e-8, (0.5,), discount=0.9)
    assert sd.solve(beyond_numbers, at_most={"down": 0}).status == "undecided"


@pytest.mark.parametrize(
    ("units", "failing", "options", "limit", "cost"),
    [(3, 1e-5, {"discount": 0.9999}, 1e-7, 36.265017), (5, 1e-3, {"average": True}, 1e-10, 1.2770275)],
)
def test_redundant_units_are_kept_up_at_the_least_cost(units, failing, options, limit, cost):
    result = solved(repairs(units, failing, **options), minimize="cost", at_most={"down": limit})
    assert result.values["cost"] == exactly(cost)
    assert result.values["down"] == exactly(limit)


@pytest.mark.parametrize(("units", "failing"), [(6, 1e-5), (2, 1e-6)])
def test_the_lifetime_of_redundant_units_is_exact(units, failing):
    model, steps = repairs(units, failing, (0.1,), discount=1, terminal=[units]), [Fraction(0)]
    for down in range(units):
        steps.append((1 + Fraction(0.1) * steps[-1]) / ((units - down) * Fraction(failing)))
    assert sd.evaluate(model, solved(model, maximize="steps"))["steps"] == exactly(float(sum(steps)), 1e-12)


def test_a_walk_that_keeps_falling_back_ends_where_its_first_step_points():
    def step(state, _):
        outwards = state + np.sign(state - 100)
        for chance, after in ((0.7, 99), (0.3, 101)) if state == 100 else ((0.5, outwards), (0.5, 100)):
            yield chance, int(after), {"low": float(after == 0)}

    model = sd.MDP.from_function(step, actions=[0], start=100, discount=1, terminal=[0, 200])
    assert solved(model, maximize="low").values["low"] == exactly(0.7, 1e-12)
    solved(model, "infeasible", at_most={"low": 0.5})


def test_rare_endings_are_weighed_at_discount_one():
    transitions = np.array([[[1 - 1e-9, 1e-9], [1 - 1e-12, 1e-12]], [[0, 1]] * 2])
    rewards = {"output": [[2, 1], [0, 0]], "steps": [[1, 1], [0, 0]]}
    model = sd.MDP(transitions, rewards, discount=1, start=0, terminal=[1])
    share = (1e11 - 1e9) / (1e12 - 1e9)
    result = solved(model, maximize="output", at_most={"steps": 1e11})
    assert result.values["output"] == exactly(share * 1e12 + (1 - share) * 2e9)


def test_doing_nothing_meets_no_ratio():
    model, goal = one_step(rev=[0, 2], cost=[0, 1]), {"at_least": {"rev / cost": 3}}
    result = sd.solve(model, maximize="rev", **goal)
    assert (result.status, result.relaxed["at_least"]) == ("infeasible", {"rev / cost": exactly(2)})
    assert sd.frontier(model, ["rev", "cost"], **goal).status == "infeasible"
    idle = solved(one_step(rest=[1, 0], rev=[0, 4], cost=[0, 1]), maximize="rest", **goal)
    assert idle.values["rev"] / idle.values["cost"] == exactly(4)
    assert idle.values["rest"] == exactly(1)
    tied = solved(one_step(risk=[0, 0, 1], rev=[0, 4, 40], cost=[0, 1, 10]), minimize="risk", **goal)
    assert tied.values["risk"] == 0 < tied.values["cost"]


def test_no_point_of_a_frontier_meets_a_ratio_by_doing_nothing():
    model = one_step(rest=[1, 0, 0.3], fun=[0, 1, 0.9], rev=[0, 4, 2], cost=[0, 1, 1])
    front = sd.frontier(model, ["rest", "fun"], at_least={"rev / cost": 3})
    assert front.points == pytest.approx(np.array([[0, 1], [0.15, 0.95], [1, 0]]), abs=1e-7)
    for values in (sd.evaluate(model, policy) for policy in front.policies):
        assert values["rev"] >= (3 - 1e-6) * values["cost"] > 0


@pytest.mark.parametrize("goal", [{}, {"at_least": {"steps": 5}}])
def test_a_value_beyond_double_precision_is_undecided(goal):
    result = sd.solve(repairs(80, 1e-8, (0.5,), discount=1, terminal=[80]), maximize="steps", **goal)
    assert result.status == "undecided"
    assert "double precision" in result.reason
    assert np.isnan(result.values["steps"])
    assert "Undecided" in str(result)


def test_no_game_is_begun_once_time_is_up(monkeypatch):
    from saddlepoint.targets import play

    model, games, begin = garnet(20, 30, 0.9, actions=4).model(), [], play._Game.open
    monkeypatch.setattr(play._Game, "open", lambda *given: (games.append(1), begin(*given)))
    monkeypatch.setattr(Budget, "remains", lambda _: len(games) < 2)
    result = sd.solve(model, at_least=dict.fromkeys(model.objectives, 7))
    assert result.status == "infeasible"
    assert len(games) == 2
    assert sd.verify(model, result)


@pytest.mark.parametrize("fee", [1e12, 1e15, 1e20])
@pytest.mark.parametrize("paid", [(-1, 0), (0, 1)])
def test_a_frontier_keeps_its_ray_beside_a_huge_fee_for_ending(fee, paid):
    rewards = {"gain": [[2, paid[0] * fee], [0, 0]], "cost": [[1, paid[1] * fee], [0, 0]]}
    model = sd.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], rewards, start=0, terminal=[1], discount=1)
    found = sd.frontier(model, ["gain", "cost"], minimize="cost")
    assert found.points.tolist() == [[paid[0] * fee, paid[1] * fee]] and found.gap < 1e-9
    assert [gain / cost for gain, cost in found.rays] == [2]


@pytest.mark.parametrize("loan", [1e13, 1e15])
def test_a_gain_is_seen_between_a_huge_loan_and_its_repayment(loan):
    successors = np.eye(3)[[[2, 1], [2, 2], [2, 2]]]
    rewards = [[0.25, loan], [0.5 - loan] * 2, [0, 0]]
    result = sd.solve(
        sd.MDP(successors, {"gain": rewards}, start=0, terminal=[2], discount=1), maximize="gain"
    )
    assert result.status == "met" and result.values["gain"] == 0.5


def deposit_and_refund(deposit, gain, ending):
    """Stop for 1, or pay `deposit` and get `gain` more back, in rounds that end with the chance `ending`."""
    moves = np.zeros((4, 2, 4))
    moves[0, 0, 2] = moves[0, 1, 1] = moves[2:, :, 3] = 1
    moves[1, :, 0], moves[1, :, 2] = 1 - ending, ending
    paid = np.array([[0, -deposit], [deposit + gain] * 2, [1, 1], [0, 0]])
    return sd.MDP(moves, {"money": paid}, discount=1, terminal=[3], start=0)


@pytest.mark.parametrize(
    ("deposit", "gain", "ending"),
    [
        (1.0, 2.0**-48, 1e-15),
        (2.0**40, 2.0**-8, 1e-3),
        (2.0**50, 1, 0.01),
        (2.0**50, 4, 0),
        (1.0, 2.0**-48, 0),
    ],
)
def test_a_gain_hidden_in_rewards_that_cancel_is_no_tie_where_it_adds_up(deposit, gain, ending):
    model = deposit_and_refund(deposit, gain, ending)  # The best is 1 + gain / ending, which is over 4.
    best = sd.solve(model, maximize="money")
    assert best.status == "undecided" or best.values["money"] > 4
    assert sd.solve(model, at_least={"money": 2}).status != "infeasible"


def test_a_hidden_gain_that_stays_within_the_tolerance_is_part_of_the_gap():
    result = sd.solve(deposit_and_refund(1.0, 2.0**-48, 1e-6), maximize="money")
    assert (result.status, result.gap) == ("met", pytest.approx(2.0**-48 / 1e-6, rel=0.2))


def test_a_loop_whose_rewards_cancel_but_for_rounding_is_a_tie():
    result = sd.solve(deposit_and_refund(0.3, 0.1 + 0.2 - 0.3, 0), maximize="money")
    assert (result.status, result.values["money"]) == ("met", 1)


def test_a_loop_that_gains_a_little_more_than_rounding_is_named():
    result = sd.solve(deposit_and_refund(1.0, 2.0**-48, 0), maximize="money")
    assert result.status == "undecided" and "cancel to 14 digits" in result.warnings[-1]


def test_a_gain_hidden_in_rewards_that_cancel_counts_for_an_average():
    moves = np.array([[[1.0, 0], [0, 1]], [[1, 0], [1, 0]]])
    paid = np.array([[0.5, -(2.0**50)], [2.0**50 + 4] * 2])  # Going to and fro earns 2 a step.
    assert (
        sd.solve(sd.MDP(moves, {"money": paid}, average=True, start=0), at_least={"money": 1}).status
        != "infeasible"
    )


def test_shaping_by_a_potential_moves_the_best_total_by_that_potential_only():
    rng = np.random.default_rng(0)
    moves, potential = np.zeros((9, 3, 9)), 1 + rng.random(9)
    moves[:8, :2, :8], moves[:, 2, 8], moves[8, :, 8] = rng.dirichlet(np.ones(8), (8, 2)), 1, 1
    paid = moves @ potential - potential[:, None]
    paid[3, 2] += 5  # Wandering is free, and leads there.
    result = sd.solve(sd.MDP(moves, paid, discount=1, terminal=[8], start=0), maximize="reward")
    assert (result.status, result.values["reward"]) == ("met", pytest.approx(5 + potential[8] - potential[0]))
