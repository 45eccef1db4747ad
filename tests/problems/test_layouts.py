"""Every shape of array is used or refused."""

import numpy as np
import pytest
from scipy import sparse

import saddlepoint as sd

BY_ACTION = np.array([[[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0], [0.25, 0, 0.75]]])
BY_STATE = BY_ACTION.swapaxes(0, 1)


def textbook_grid():
    """Russell and Norvig's 4x3 world, with +1 and -1 in the rows of its exits."""
    cells = [(x, y) for y in range(3) for x in range(4) if (x, y) != (1, 1)]
    transitions = np.zeros((11, 4, 11))
    for state, (x, y) in enumerate(cells):
        for action, (dx, dy) in enumerate([(0, 1), (0, -1), (1, 0), (-1, 0)]):
            for chance, to in [(0.8, (x + dx, y + dy)), (0.1, (x + dy, y + dx)), (0.1, (x - dy, y - dx))]:
                transitions[state, action, cells.index(to) if to in cells else state] += chance
    rewards = np.array([{(3, 2): 1, (3, 1): -1}.get(cell, -0.04) for cell in cells])
    return transitions, rewards, {"discount": 1, "start": 0, "terminal": np.abs(rewards) == 1}


def test_a_prize_in_a_terminal_states_rows_must_be_a_final_reward():
    transitions, rewards, options = textbook_grid()
    with pytest.raises(sd.InputError, match=r"state 6, action 0 is -1, .*`final_rewards`"):
        sd.MDP(transitions, rewards, **options)
    model = sd.MDP(transitions, rewards, final_rewards={"reward": rewards}, **options)
    assert sd.solve(model).values["reward"] == pytest.approx(0.7053, abs=1e-4)


def test_rewards_may_be_sparse_or_by_state():
    paid = np.arange(18.0).reshape(2, 3, 3)
    expected = (BY_ACTION * paid).sum(axis=2).T
    listed = np.empty(2, dtype=object)
    listed[:] = list(paid)
    for rewards in ([sparse.csr_matrix(each) for each in paid], listed, sparse.csr_array(expected)):
        model = sd.MDP(BY_ACTION, rewards, layout="ASS", discount=0.5)
        assert model.pairs.rewards.tolist() == [expected.ravel().tolist()]
    assert sd.MDP(BY_STATE, [1, 2, 3], discount=0.5).pairs.rewards.tolist() == [[1, 1, 2, 2, 3, 3]]


def with_row(row):
    transitions = BY_STATE.copy()
    transitions[1, 1] = row
    return transitions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": with_row(0)}, "sum to 0.*`available`"),
        ({"transitions": with_row(np.nan)}, "NaN.*`available`"),
        ({"transitions": with_row([2, -3, 1])}, "If they are rates"),
        ({"transitions": with_row([20, 3, 0])}, "If they are counts"),
        ({"transitions": [[[0.9, 0.5], [0.1, 0.5]]] * 2, "rewards": [1, 2]}, "sum to 1.4.*`layout`"),
        ({"transitions": BY_ACTION.transpose(1, 2, 0)}, r"\(S, S, A\)"),
        ({"transitions": list(map(sparse.csr_array, BY_ACTION))}, 'layout="ASS"'),
        ({"rewards": list(map(sparse.csr_array, BY_ACTION))}, 'layout="ASS"'),
        ({"rewards": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"available": [[0, 1], [1, 2], [0, 2]]}, "must be a mask"),
    ],
)
def test_an_array_that_may_mean_something_else_is_told_so(change, message):
    with pytest.raises(sd.InputError, match=message):
        sd.MDP(**{"transitions": BY_STATE, "rewards": [1, 2, 3]} | change, discount=0.5)


@pytest.mark.parametrize("names", [["gain"], ["gain", "fuel"], ["gain", "fuel", "wear"]])
def test_a_games_dict_of_rewards_names_objectives_and_no_players(names, tmp_path):
    rewards = {name: np.full((1, 2, 2), at + 1) for at, name in enumerate(names)}
    game = sd.MarkovGame(np.ones((1, 2, 2, 1)), rewards, discount=0.5)
    assert game.objectives == tuple(names)
    assert game.pairs.rewards[:, 0].tolist() == [1, 2, 3][: len(names)]
    for verb in (
        sd.equilibrium,
        sd.to_pettingzoo,
        lambda game: sd.exploitability(game, [[[1, 0]], [[1, 0]]]),
        lambda game: sd.learn_equilibrium(game, steps=10),
        lambda game: sd.write(game, tmp_path / "a.csv"),
    ):
        with pytest.raises(sd.InputError, match='objectives of the first player: "gain"'):
            verb(game)
    started = sd.MarkovGame(np.ones((1, 2, 2, 1)), rewards, discount=0.5, start=0)
    assert sd.solve(started, maximize="gain").values["gain"] == pytest.approx(2)
    for verb in (sd.equilibria, sd.learn, sd.frontier):
        with pytest.raises(sd.InputError, match=r"MarkovGame|a game between|a game with objectives"):
            verb(game)
