"""Badly scaled games, judged by best responses in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import saddlepoint as sd

exact = np.vectorize(Fraction, otypes=[object])
PENALTIES = [1e6, 1e9, 1e20, 1e90]


def distributions(table):
    table = exact(table)
    return table / table.sum(axis=-1, keepdims=True)


def totals(chain, rewards):
    system = np.column_stack([np.eye(len(chain), dtype=int) - chain, rewards])
    for pivot in range(len(chain)):
        system[pivot] /= system[pivot, pivot]
        others = np.arange(len(chain)) != pivot
        system[others] -= np.outer(system[others, pivot], system[pivot])
    return system[:, -1]


def values_and_gains(transitions, rewards, discount, strategies):
    """(2, S) each, by policy iteration."""
    transitions, strategies = distributions(transitions), [distributions(each) for each in strategies]
    values, gains = [], []
    for player in range(2):
        policy, other = strategies[player], strategies[1 - player][:, None]
        paid = (exact(rewards[player]).swapaxes(1, 1 + player) * other).sum(axis=2)
        moves = Fraction(discount) * (transitions.swapaxes(1, 1 + player) * other[..., None]).sum(axis=2)
        found = []
        while len(found) < 2 or any(found[-1] != found[-2]):
            found.append(totals((policy[..., None] * moves).sum(axis=1), (policy * paid).sum(axis=1)))
            policy = np.eye(paid.shape[1], dtype=int)[(paid + moves @ found[-1]).argmax(axis=1)]
        values.append(found[0])
        gains.append(found[-1] - found[0])
    return np.array(values, float), np.array(gains, float)


def assert_equilibrium(found, transitions, rewards, discount):
    strategies = [np.atleast_2d(each) for each in found.strategies]
    values, gains = values_and_gains(transitions, rewards, discount, strategies)
    assert np.all(gains <= 1e-7 * np.maximum(np.abs(values), 0.01))
    reported = np.array(found.values)[:, None] if found.state_values is None else found.state_values
    assert reported == pytest.approx(values, rel=1e-9, abs=1e-10)
    assert found.exploitability == pytest.approx(gains.max(), abs=1e-10 * max(1, np.abs(values).max()))


def posed(seed, zero_sum, states, actions):
    """Transitions and rewards. Odd seeds give whole rewards and few successors, and so many ties."""
    rng, shape = np.random.default_rng(seed), (states, actions, actions)
    transitions = rng.multinomial(2 if seed % 2 else 16, np.ones(states) / states, shape)
    rewards = rng.integers(-3, 6, (2, *shape)).astype(float) if seed % 2 else rng.random((2, *shape))
    if zero_sum:
        rewards[1] = -rewards[0]
    return transitions / transitions.sum(axis=-1, keepdims=True), rewards


def penalise(rewards, kind, size, zero_sum):
    if kind in ("row", "both", "shared", "tiers"):
        rewards[0, :, 0] -= size
    if kind in ("both", "tiers"):
        rewards[1, :, :, 0] -= size * (1e8 if kind == "tiers" else 1)
    if kind == "shared":
        rewards[1, :, 0] -= size
    if kind == "cells":
        rewards[0, 0, 0, 1] = rewards[1, -1, 2, 2] = -size
    if kind == "trap":
        rewards[0, -1] = -size * (9 + rewards[0, -1])
    if zero_sum:
        rewards[0] -= np.where((rewards[1] < -size / 2) & (kind != "shared"), rewards[1], 0)
        rewards[1] = -rewards[0]
    return rewards


def matrix_game(rewards, zero_sum):
    return sd.MatrixGame(*rewards[: 2 - zero_sum, 0])


@pytest.mark.parametrize("zero_sum", [True, False])
@pytest.mark.parametrize("kind", ["row", "both", "shared", "tiers"])
@pytest.mark.parametrize(("states", "actions"), [(1, 4), (1, 120), (6, 3)])
def test_a_penalised_action_leaves_the_answer_of_the_game_without_it(zero_sum, kind, states, actions):
    def solved(transitions, rewards):
        if states == 1:
            return sd.equilibrium(matrix_game(rewards, zero_sum))
        return sd.equilibrium(sd.MarkovGame(transitions, tuple(rewards), discount=0.9, start=0))

    left = int(kind in ("both", "tiers"))
    for seed, size in enumerate(PENALTIES):
        transitions, rewards = posed(seed, zero_sum, states, actions)
        without = solved(transitions[:, 1:, left:], rewards[:, :, 1:, left:])
        found = solved(transitions, penalise(rewards, kind, size, zero_sum))
        assert found.values == pytest.approx(without.values, rel=1e-12)
        assert found.strategies[0][..., 1:] == pytest.approx(without.strategies[0], abs=1e-12)
        assert found.exploitability < 1e-9


@pytest.mark.parametrize("zero_sum", [True, False])
@pytest.mark.parametrize("size", PENALTIES)
def test_penalties_on_single_outcomes_of_a_matrix_game(zero_sum, size):
    for seed, actions in enumerate([3, 4, 25, 25, 105]):
        transitions, rewards = posed(seed, zero_sum, 1, actions)
        rewards[0, 0, 0] += 1  # Only the threat of the penalty keeps this row in check.
        rewards = penalise(rewards, "cells", size, zero_sum)
        assert_equilibrium(sd.equilibrium(matrix_game(rewards, zero_sum)), transitions, rewards, 0)


@pytest.mark.parametrize("zero_sum", [True, False])
@pytest.mark.parametrize("kind", ["both", "cells", "trap"])
@pytest.mark.parametrize("size", PENALTIES)
def test_markov_games_hold_in_each_state_on_its_own_scale(zero_sum, kind, size):
    for seed, discount in enumerate([0.9, 0.9, 0.999]):
        transitions, rewards = posed(seed, zero_sum, 4, 3)
        if kind == "trap":  # Only the first row leads to the last state, and nothing out of it.
            transitions[..., 0] += transitions[..., -1]
            transitions[..., -1] = 0
            transitions[:, 0] = transitions[-1] = np.eye(4)[-1]
        rewards = penalise(rewards, kind, size, zero_sum)
        found = sd.equilibrium(sd.MarkovGame(transitions, tuple(rewards), discount=discount), time_limit=60)
        assert_equilibrium(found, transitions, rewards, discount)


@pytest.mark.parametrize("size", PENALTIES)
def test_exploitability_sees_a_small_gain_beside_a_penalty(size):
    transitions, rewards = posed(0, False, 4, 3)
    rewards, halves = penalise(rewards, "both", size, False), np.tile([0, 0.5, 0.5], (2, 4, 1))
    game = sd.MarkovGame(transitions, tuple(rewards), discount=0.9)
    expected = values_and_gains(transitions, rewards, 0.9, halves)[1].max()
    assert sd.exploitability(game, halves) == pytest.approx(expected, rel=1e-12)
    expected = values_and_gains(np.ones((1, 3, 3, 1)), rewards[:, :1], 0, halves[:, :1])[1].max()
    assert sd.exploitability(matrix_game(rewards, False), halves[:, 0]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("size", PENALTIES)
def test_a_penalty_breaks_no_tie_among_all_equilibria(size):
    A = np.array([[0, 2], [1, 1], [2, 0]]) / 3 + 0.1
    found = sd.equilibria(sd.MatrixGame(np.vstack([[-size, -size], A])))
    assert sorted(each.strategies[0].tolist() for each in found) == [[0, 0, 1, 0], [0, 0.5, 0, 0.5]]
    assert max(each.exploitability for each in found) < 1e-15


@pytest.mark.parametrize(("states", "actions", "discount"), [(1, 6, 0), (3, 3, 0.9)])
def test_huge_wins_and_losses_that_cancel_leave_no_gain_after_rounding(states, actions, discount):
    for seed in range(24):
        transitions, rewards = posed(seed, True, states, actions)
        rewards[0] += 1e20 * np.random.default_rng(seed).choice(
            [-1, 0, 1], rewards[0].shape, p=[0.1, 0.8, 0.1]
        )
        rewards[1] = -rewards[0]
        game = (
            sd.MarkovGame(transitions, rewards[0], discount=discount)
            if discount
            else matrix_game(rewards, True)
        )
        strategies = [np.atleast_2d(each) for each in sd.equilibrium(game, time_limit=60).strategies]
        gains = values_and_gains(transitions, rewards, discount, strategies)[1]
        collected = values_and_gains(transitions, np.abs(rewards), discount, strategies)[0]
        assert np.all(gains <= 1e-7 * collected)
