import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import saddlepoint as sd
from benchmarks import families


def exact_values(arrays):
    """Howard's policy iteration with direct solves."""
    size = arrays.transitions.shape[1]
    values, choice = np.zeros(size), np.zeros(size, int)
    while True:
        scores = (arrays.rewards[0] + arrays.discount * arrays.transitions @ values).reshape(size, -1)
        better = scores.max(axis=1) > scores[np.arange(size), choice] + 1e-13 * np.abs(values).max()
        if values.any() and not better.any():
            return values, scores
        choice = np.where(better, scores.argmax(axis=1), choice)
        pairs = np.arange(size) * scores.shape[1] + choice
        system = sparse.identity(size) - arrays.discount * arrays.transitions[pairs]
        values = spsolve(system.tocsc(), arrays.rewards[0][pairs])


FAMILIES = {
    "garnet": lambda: families.garnet(300),
    "deterministic": lambda: families.garnet(3000, discount=0.999, actions=3, successors=1),
    "grid": lambda: families.grid(40, discount=0.9999),
    "inventory": lambda: families.inventory(100),
    "chain": lambda: families.chain(1200),
    "queue": lambda: families.queue(2000),
    "dense": lambda: families.dense(60),
    "myopic": lambda: families.garnet(100, discount=0.0),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_q_values_match_exact_policy_iteration(family):
    arrays = FAMILIES[family]()
    model = sd.MDP.from_pairs(
        arrays.states, arrays.actions, arrays.transitions, arrays.rewards[0], discount=arrays.discount
    )
    result, (values, scores) = sd.solve(model), exact_values(arrays)
    assert result.gap <= 1e-6
    np.testing.assert_allclose(result.state_values, values, rtol=0, atol=1e-6 * np.abs(values).max())
    np.testing.assert_allclose(result.q_values, scores, rtol=0, atol=1e-6 * np.abs(values).max())
    assert sd.verify(model, result)


@pytest.mark.parametrize("reward", [0.0, -3.0, 1e9])
def test_equal_rewards_give_the_geometric_sum(reward):
    transitions = np.random.default_rng(0).dirichlet(np.ones(5), (5, 3))
    result = sd.solve(sd.MDP(transitions, np.full((5, 3), reward), discount=0.99))
    assert result.status == "met"
    np.testing.assert_allclose(result.state_values, 100 * reward)


def test_minimising_marks_unavailable_actions_as_infinitely_costly():
    model = sd.MDP(np.ones((1, 3, 1)), [[2, -np.inf, 1]], discount=0.5)
    np.testing.assert_allclose(sd.solve(model, minimize="reward").q_values, [[3, np.inf, 2]])
