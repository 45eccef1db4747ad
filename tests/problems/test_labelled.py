"""pandas objects whose labels stand in another order than the model's."""

import numpy as np
import pytest

import saddlepoint as sd

pd = pytest.importorskip("pandas")
STAY = np.stack([np.eye(2)] * 2, axis=1)
NAMES = {"state_names": ["new", "aged"], "action_names": ["run", "mend"], "start": "new"}
PIVOT = pd.DataFrame([[4, 3], [2, 1]], index=["aged", "new"], columns=["mend", "run"])


def test_rewards_and_masks_are_read_by_their_labels():
    model = sd.MDP(STAY, {"pair": PIVOT, "state": PIVOT["run"]}, available=PIVOT != 2, horizon=1, **NAMES)
    assert dict(sd.solve(model, maximize="pair").values) == {"pair": 1, "state": 1}
    ended = sd.MDP(STAY, np.zeros(2), terminal=PIVOT["run"] == 3, horizon=1, **NAMES)
    assert ended.terminal.tolist() == [False, True]
    assert sd.solve(sd.MDP.from_intervals(STAY, STAY, PIVOT, horizon=1, **NAMES)).values["reward"] == 2
    assert sd.solve(sd.MDP(STAY, [PIVOT] * 3, horizon=3, **NAMES)).values["reward"] == 6


def test_without_names_the_first_labels_set_the_order():
    stay = pd.DataFrame([[0, 1], [1, 0]], index=["new", "aged"], columns=["aged", "new"])
    model = sd.MDP([stay], PIVOT["run"], layout="ASS", discount=0.5, start=0)
    assert sd.solve(model).values["reward"] == pytest.approx(2)


def test_a_series_of_actions_is_read_by_its_states():
    model = sd.MDP(STAY, PIVOT, horizon=1, **NAMES)
    for actions in (["mend", "run"], [1, 0]):
        assert sd.evaluate(model, pd.Series(actions, index=["aged", "new"]))["reward"] == 1


def test_the_second_players_payoffs_follow_the_firsts_labels():
    game = sd.MatrixGame(PIVOT, PIVOT.iloc[::-1, ::-1])
    assert game.A.tolist() == game.B.tolist() == [[4, 3], [2, 1]]


def test_numbers_that_may_be_states_or_not_are_refused():
    with pytest.raises(sd.InputError, match="sort_index"):
        sd.MDP(STAY, pd.Series([5, 1], index=[1, 0]), discount=0.5)
    with pytest.raises(sd.InputError, match="looks like a mask"):
        sd.MDP(np.eye(3)[:, None], np.zeros(3), terminal=[0, 0, 1], discount=0.5)
