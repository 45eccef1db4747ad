import numpy as np
import pytest

import saddlepoint as sd


def chain(names, members):
    moves = np.eye(3)[[1, 2, 2]][:, None]
    options = {"state_names": names, "groups": {"last": members}, "start": names[0], "horizon": 2}
    return sd.MDP(moves, {"cost": np.ones((3, 1))}, **options)


@pytest.mark.parametrize(
    ("names", "members"),
    [
        ([10, 20, 30], [30]),
        ([10, 20, 30], np.array([30])),
        (["new", "worn", "broken"], ["broken"]),
        (["new", "worn", "broken"], "broken"),
        (["2", "1", "0"], ["0"]),
        ([(0, 0), (0, 1), (1, 1)], [(1, 1)]),
    ],
)
def test_a_label_in_a_group_is_refused_with_the_number_to_give(names, members):
    with pytest.raises(sd.InputError, match=r"last.*by number, from 0 to 2. That state's number is 2"):
        chain(names, members)


@pytest.mark.parametrize("members", [[-1], [1.5], [np.nan], [None], np.array([False, False, True])])
def test_what_is_no_states_number_is_refused(members):
    with pytest.raises(sd.InputError, match="by number"):
        chain(["new", "worn", "broken"], members)


@pytest.mark.parametrize("members", [[2], {2}, range(2, 3), np.array([2], np.uint8), [np.int64(2)], [2.0]])
def test_a_group_lists_states_by_number(members):
    assert chain(["new", "worn", "broken"], members).groups["last"].tolist() == [2]
