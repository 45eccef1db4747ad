import numpy as np
import pytest

import saddlepoint as sd
from saddlepoint.policies.continuous import GridPolicy, Signature, TreePolicy
from saddlepoint.policies.grid import Grid
from saddlepoint.policies.mixture import FunctionPolicy, MixturePolicy
from saddlepoint.problems.labels import Labels

SIGNATURE = Signature(("level", "flow"), Labels(["hold", "spill"], "action"))
GRID = Grid((np.array([0.0, 1.0, 4.0]), np.array([-1.0, 1.0])))


def spills_above_two():
    """Spills where level + flow is over 2."""
    return GridPolicy(SIGNATURE, np.eye(2), GRID, np.c_[np.full(6, 2.0), GRID.points().sum(axis=1)])


def tree(children=((1, 2), (-1, -1), (-1, -1))):
    return TreePolicy(
        SIGNATURE, np.int32([1, 0, 0]), np.array([0.5, 0, 0]), np.int32(children), np.int32([0, 0, 1])
    )


def test_interpolation_is_an_average_that_reproduces_the_state():
    rng = np.random.default_rng(0)
    grid = Grid((np.array([0, 0.1, 0.7, 1]), np.array([0.5]), np.array([0.0, 1]), np.array([0, 0.4, 1])))
    states = rng.uniform(-0.2, 1.2, (200, 4))
    expected = states.clip([0, 0.5, 0, 0], [1, 0.5, 1, 1])
    points, weights = grid.around(states)
    assert weights.min() >= 0
    np.testing.assert_allclose(np.einsum("nk,nkd->nd", weights, grid.points()[points]), expected, atol=1e-12)
    for state, nearest in zip(states.tolist(), expected, strict=True):
        points, weights = grid.around_one(state)
        assert min(weights) >= 0
        np.testing.assert_allclose(weights @ grid.points()[points], nearest, atol=1e-12)


@pytest.mark.parametrize(
    "state", [[1.6, 0.5], (1.6, 0.5), np.float32([[1.6], [0.5]]), {"flow": 0.5, "level": 1.6}]
)
def test_a_state_may_be_a_sequence_an_array_or_a_dict_by_name(state):
    assert spills_above_two()(state) == "spill"
    assert spills_above_two()([1.4, 0.5]) == "hold"


@pytest.mark.parametrize("state", [[1.0], [1.0, np.nan], "high", None, {"level": 1.0}])
def test_a_state_that_is_not_the_measurements_is_refused(state):
    with pytest.raises(sd.InputError, match="2 finite numbers"):
        spills_above_two()(state)


def test_a_tree_lists_the_bounds_of_its_leaves():
    assert [tree()([9, 0.5]), tree()([9, 0.6])] == ["hold", "spill"]
    rows = tree().to_frame().select("flow above", "flow at most", "action").rows()
    assert rows == [(-np.inf, 0.5, "hold"), (0.5, np.inf, "spill")]


def test_a_tree_with_a_loop_is_refused():
    with pytest.raises(sd.InputError, match="decision tree"):
        tree(((1, 2), (0, 2), (-1, -1)))


def test_a_mixture_keeps_one_member_for_a_whole_episode():
    mixture = MixturePolicy(
        (FunctionPolicy(lambda _: "a"), FunctionPolicy(lambda _: "b")), np.array([0.2, 0.8])
    )
    rng = np.random.default_rng(0)
    episodes = ["".join(map(mixture.episode(rng), range(3))) for _ in range(4000)]
    assert set(episodes) == {"aaa", "bbb"}
    assert episodes.count("aaa") / 4000 == pytest.approx(0.2, abs=0.02)


def test_a_mixture_cannot_be_called_step_by_step():
    with pytest.raises(sd.InputError, match=r"policy\.episode\(rng\)"):
        MixturePolicy((tree(),), np.ones(1))([0, 0])


def test_a_mixture_lists_each_member_with_its_share():
    frame = MixturePolicy((spills_above_two(),) * 2, np.array([0.25, 0.75])).to_frame()
    assert frame.columns == ["member", "share", "at level", "at flow", "action"]
    assert frame.row(-1) == (1, 0.75, 4.0, 1.0, "spill")


def test_named_measurements_are_never_read_from_other_keys():
    actions = Labels(["wait"], "action")
    named = Signature(("level", "flow"), actions)
    assert named.read({"flow": 2, "level": 1}) == [1, 2]
    with pytest.raises(sd.InputError, match='no "flow"'):
        named.read({"flwo": 2, "level": 1})
    assert Signature(("x0", "x1"), actions).read({"level": 1, "flow": 2}) == [2, 1]
