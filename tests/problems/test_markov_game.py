from itertools import product

import numpy as np
import pytest
from scipy import sparse

import saddlepoint as sd

RNG = np.random.default_rng(0)
TRANSITIONS = RNG.dirichlet(np.ones(4), (4, 2, 3))
REWARDS = RNG.random((2, 4, 2, 3))


def test_dense_sparse_and_outcome_layouts_give_one_game():
    dense = sd.MarkovGame(TRANSITIONS, tuple(REWARDS), discount=0.9)
    order = RNG.permutation(24)
    matrix = sparse.coo_array(TRANSITIONS.reshape(24, 4)[order])
    paid = tuple(REWARDS.reshape(2, 24)[:, order])
    by_pair = sd.MarkovGame.from_pairs(*np.unravel_index(order, (4, 2, 3)), matrix, paid, discount=0.9)
    at = np.unravel_index(RNG.permutation(96), TRANSITIONS.shape)
    paid = {"ann": REWARDS[0][at[:3]], "bob": REWARDS[1][at[:3]]}
    by_outcome = sd.MarkovGame.from_outcomes(*at, TRANSITIONS[at], paid, discount=0.9)
    for game in (dense, by_pair, by_outcome, sd.MarkovGame(TRANSITIONS.tolist(), REWARDS, discount=0.9)):
        assert not game.zero_sum
        assert np.array_equal(game.pairs.rewards, REWARDS.reshape(2, 24))
        assert np.allclose(game.pairs.transitions.toarray(), TRANSITIONS.reshape(24, 4))


def test_one_array_of_rewards_is_a_zero_sum_game():
    by_outcome = RNG.random(TRANSITIONS.shape)
    game = sd.MarkovGame(TRANSITIONS, by_outcome, discount=0.9)
    assert game.zero_sum
    assert np.allclose(game.pairs.rewards[1], -(by_outcome * TRANSITIONS).sum(axis=3).ravel())


def test_states_may_offer_different_actions():
    rows, columns = [[1, 1], [0, 1], [1, 0], [1, 1]], [[1, 0, 1], [1, 1, 1], [0, 0, 1], [0, 1, 0]]
    game = sd.MarkovGame(TRANSITIONS, REWARDS[0], discount=0.9, available=(rows, columns))
    for player, offered in enumerate((rows, columns)):
        choices = game.choices[player]
        assert np.array_equal(choices.table(np.ones(len(choices.action))), offered)
        assert np.array_equal(choices.action[choices.of_pair], np.divmod(game.pairs.action, 3)[player])


def test_exactly_the_states_that_list_every_combination_are_accepted():
    for listed in map(np.flatnonzero, list(product(range(2), repeat=9))[1:]):
        row, column = np.divmod(listed, 3)
        arrays = (0 * row, row, column, np.ones((len(row), 1)), row)
        if len(set(row)) * len(set(column)) == len(row):
            assert len(sd.MarkovGame.from_pairs(*arrays, discount=0.5).choices[1].action) == len(set(column))
        else:
            with pytest.raises(sd.InputError, match="does not say what happens when they meet"):
                sd.MarkovGame.from_pairs(*arrays, discount=0.5)


def test_errors_name_the_place_and_both_actions():
    options = {
        "discount": 0.5,
        "state_names": ["duel"],
        "action_names": (["U", "D"], ["L", "R"]),
        "place": lambda entries: f"duel.csv, row {entries[0] + 2}",
    }
    with pytest.raises(sd.InputError, match=r"row 2: state \"duel\" offers \"D\" to player 1 and \"R\""):
        sd.MarkovGame.from_outcomes([0] * 3, [0, 0, 1], [0, 1, 0], [0] * 3, [1] * 3, [0] * 3, **options)
    with pytest.raises(sd.InputError, match=r"row 3: the probabilities .*'U', 'R'.* sum to 0.9"):
        sd.MarkovGame.from_outcomes([0, 0], [0, 0], [0, 1], [0, 0], [1, 0.9], [0, 0], **options)


def spoiled(value):
    rewards = REWARDS[0].copy()
    rewards[1, 0, 2] = value
    return rewards


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"discount": 1}, "discount below 1"),
        ({"discount": None}, "discount is needed"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"average": True}, 'no option "average"'),
        ({"rewards": spoiled(np.nan)}, r"state 1, action \(0, 2\) is nan"),
        ({"rewards": spoiled(np.inf)}, "is inf"),
        ({"rewards": spoiled(-np.inf)}, r"-inf at index \(1, 0, 2\)"),
        ({"rewards": (REWARDS[0],) * 3}, "a game has two players"),
        ({"rewards": np.array([REWARDS[0]] * 3)}, "a game has two players"),
        ({"rewards": REWARDS[0, :, :, :2]}, r"not \(S, A1, A2\) = \(4, 2, 3\)"),
        ({"rewards": [[[1, 2], [3]]]}, "rows of equal length"),
        ({"transitions": TRANSITIONS[:, 0]}, r"not \(S, A1, A2, S\)"),
        ({"transitions": np.ones((1, 2, 2, 2, 1))}, "two players"),
        ({"transitions": 0.9 * TRANSITIONS}, "sum to 0.9"),
        ({"transitions": np.full((2, 2, 2, 2), 0.5), "rewards": np.ones((2, 2, 2, 2))}, "Pass a tuple"),
        ({"available": np.ones((4, 2))}, "a pair of masks"),
        ({"action_names": ["U", "D"]}, "a list of names for each player"),
        ({"action_names": (["U"], None)}, "2 actions but 1 action names"),
        ({"start": 9}, "no state 9"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    with pytest.raises(sd.InputError, match=message):
        sd.MarkovGame(**{"transitions": TRANSITIONS, "rewards": REWARDS[0], "discount": 0.9} | changes)
