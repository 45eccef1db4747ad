import numpy as np

import saddlepoint as sd
from saddlepoint.linalg.graph import Graph


def by_definition(moves):
    """(S, A) the pairs from whose successors such pairs lead back."""
    inside = moves.any(axis=2)
    while True:
        reach = (moves & inside[..., None]).any(axis=1) | np.eye(len(moves), dtype=bool)
        reach = np.linalg.matrix_power(reach, len(moves))
        kept = inside & ~(moves & ~reach.T[:, None]).any(axis=2)
        if np.array_equal(kept, inside):
            return inside, reach & reach.T
        inside = kept


def test_end_components_are_those_of_the_definition():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        size = int(rng.integers(2, 25))
        moves = np.zeros((size, 2, size), dtype=bool)
        for state, action, _ in np.ndindex(size, 2, 2):
            moves[state, action, np.clip(state + rng.integers(-2, 3), 0, size - 1)] = True
        model = sd.MDP(moves / moves.sum(axis=2, keepdims=True), np.zeros((size, 2)), average=True)
        component, inside = Graph(model.pairs).end_components()
        expected, together = by_definition(moves)
        members = expected.any(axis=1)
        assert np.array_equal(inside, expected.ravel())
        assert np.array_equal(component >= 0, members)
        assert np.array_equal((component[:, None] == component)[members], together[members])


def test_a_long_ladder_of_small_components_is_taken_apart():
    # Each rung is a cycle of two states, and a gamble goes a rung up or down. The lowest is terminal.
    state = np.arange(2, 200_000)
    following = np.concatenate([state ^ 1, state - 2, np.minimum(state + 2, state[-1])])
    actions, chances = np.repeat([0, 1, 1], len(state)), np.repeat([1, 0.5, 0.5], len(state))
    model = sd.MDP.from_outcomes(
        np.tile(state, 3), actions, following, chances, 0 * chances, terminal=[0, 1], discount=1
    )
    assert Graph(model.pairs).end_components()[0].max() + 1 == len(state) // 2
