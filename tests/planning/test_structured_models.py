"""Models that fall into many components, against a linear program and the values of a model checker."""

import json

import numpy as np
import pytest
from scipy import optimize, sparse

import saddlepoint as sd
from saddlepoint.planning import ordered_sweeps


def in_layers(seed, width, cyclic, size=120):
    """Shuffled layers, with self-loops. Each pair may reach the next layer, and if `cyclic`, its own."""
    rng = np.random.default_rng(seed)
    moves, name = np.zeros((size + 1, 3, size + 1)), np.append(rng.permutation(size), size)
    for state, action in np.ndindex(size, 3):
        first = state // width * width
        ahead = np.minimum(first + width + rng.integers(width, size=2), size)
        reached = name[[*ahead, first + rng.integers(width) if cyclic else state]]
        np.add.at(moves[name[state], action], reached, rng.dirichlet([1, 1, 3]))
    moves[size, :, size] = 1
    rewards = dict(zip(["gain", "cost"], rng.normal(size=(2, size + 1, 3)), strict=True))
    return moves, rewards, name[0]


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(("width", "cyclic"), [(1, False), (6, False), (4, True), (40, True)])
def test_totals_over_layers_agree_with_the_occupancy_program(width, cyclic, copied, monkeypatch):
    if copied:  # as a large model is, into the order of its sweeps
        monkeypatch.setattr(ordered_sweeps, "_CACHED", 0)
    moves, rewards, start = in_layers(width, width, cyclic)
    model, size = sd.MDP(moves, rewards, discount=1, start=start, terminal=[120]), 120
    balance = (np.eye(size).repeat(3, axis=0) - moves[:-1, :, :-1].reshape(-1, size)).T
    gain, cost = (each[:-1].ravel() for each in rewards.values())
    program = {"A_eq": balance, "b_eq": np.eye(size)[start]}
    free, least = optimize.linprog(-gain, **program), optimize.linprog(cost, **program).fun
    limit = (least + cost @ free.x) / 2
    held = optimize.linprog(-gain, [cost], [limit], **program)
    for targets, best in (({}, free), ({"cost": limit}, held)):
        result = sd.solve(model, maximize="gain", at_most=targets)
        assert result.values["gain"] == pytest.approx(-best.fun, rel=1e-6)
        assert sd.verify(model, result)


@pytest.mark.parametrize(
    "options", [{"discount": 1, "terminal": [120]}, {"discount": 1}, {"average": True}], ids=str
)
def test_states_that_are_never_reached_change_no_answer(options):
    moves, rewards, start = in_layers(0, 4, True)
    rewards = {name: paid * (np.arange(121) < 120)[:, None] for name, paid in rewards.items()}
    if options.get("average"):
        moves[120] = np.eye(121)[start]
    model, rows = sd.MDP(moves, rewards, start=start, **options), sparse.csr_array(moves.reshape(-1, 121))
    state, action = np.divmod(np.arange(20 * 363), 3)
    tiled = {name: np.tile(paid.ravel(), 20) for name, paid in rewards.items()}
    copies = sd.MDP.from_pairs(state, action, sparse.block_diag([rows] * 20), tiled, start=start, **options)
    limit = np.mean(
        [sd.solve(model, **aim).values["cost"] for aim in ({"maximize": "gain"}, {"minimize": "cost"})]
    )
    expected, result = (sd.solve(each, maximize="gain", at_most={"cost": limit}) for each in (model, copies))
    assert result.values == pytest.approx(dict(expected.values), rel=2e-6)
    assert np.count_nonzero(result.policy.probabilities.max(axis=1)[:120] < 1) == 1
    assert sd.verify(copies, result)


def test_a_small_gain_behind_rewards_that_cancel_is_still_proved():
    moves = np.zeros((3, 2, 3))
    moves[0, :, 1] = moves[1:, :, 2] = 1
    model = sd.MDP(moves, [[1e9, 1e9], [-1e9, 2.0**-10 - 1e9], [0, 0]], discount=1, terminal=[2])
    result = sd.solve(model)
    assert (result.status, result.state_values[0]) == ("met", 2.0**-10)


@pytest.mark.parametrize(
    "name", ["consensus-max", "csma-min", "ejs-N3B005Unf1-RtRt", "res-B100CAP5M5Unf0-LrLr"]
)
def test_benchmark_queries_have_storms_values(shared_data, name):
    query = json.loads((shared_data / "competition" / "queries.json").read_text("utf-8"))[name]
    model, goal = sd.read(shared_data / "competition" / query["file"], **query["read"]), query["goal"]
    result, precision = sd.solve(model, **goal), 1e-4 * query["storm"].startswith("multi")
    value = result.values[goal.get("maximize") or goal["minimize"]]
    assert value == pytest.approx(query["storm_value"], rel=1e-6, abs=precision)
    assert sd.verify(model, result)


def test_two_deep_wells_share_the_time_however_rare_the_crossing():
    size, rng = 3000, np.random.default_rng(0)
    well = sum(sparse.eye_array(size, format="csr")[rng.permutation(size)] for _ in range(4)) / 4
    moves, states = sparse.kron(np.array([[1, 1e-16], [1e-16, 1]]), well, "csr"), np.arange(2 * size)
    rewards = {"gain": np.tile(rng.random(size), 2), "left": 1.0 * (states < size)}
    model = sd.MDP.from_pairs(states, 0 * states, moves, rewards, average=True, start=0)
    result = sd.solve(model, maximize="gain", at_least={"left": 0.9})
    assert result.status == "infeasible"
    assert result.values["left"] == pytest.approx(0.5)


def test_a_total_that_underflows_to_zero_is_verified():
    size = 300
    moves, paid = np.zeros((size + 1, 1, size + 1)), np.zeros((size + 1, 1))
    moves[np.arange(size - 1), 0, np.arange(1, size)] = 0.01
    moves[size - 1, 0, size - 2], paid[size - 1] = 0.5, 1
    moves[:, 0, size] = 1 - moves.sum(axis=(1, 2))
    model = sd.MDP(moves, paid, discount=1, start=0, terminal=[size])
    assert sd.verify(model, sd.solve(model))
