import numpy as np
import pytest
from scipy import sparse

import saddlepoint as sd
from saddlepoint.checks.leaky_chain import LeakyChain


def chain_of(matrix, leak):
    matrix = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))
    return LeakyChain(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data, leak)


def shuffling(n):
    """Each state is entered as often as it is left, so all are visited equally."""
    rng = np.random.default_rng(0)
    return sum(sparse.csr_array((np.full(n, 0.2), (np.arange(n), rng.permutation(n)))) for _ in range(5))


@pytest.mark.parametrize("n", [20, 2_000])
@pytest.mark.parametrize("leak", [0.1, 1e-5, 1e-22])
def test_a_chain_that_mixes_fast_lasts_as_long_as_its_leak_allows(n, leak):
    totals = chain_of(shuffling(n), np.full(n, leak)).totals(np.ones((n, 1)), np.zeros(1))
    assert totals * leak == pytest.approx(1, rel=1e-9)


def test_a_rare_exit_from_one_state_of_many_is_found_at_its_mean_rate():
    totals = chain_of(shuffling(2_000), 1e-18 * np.eye(1, 2_000)[0]).totals(np.ones((2_000, 1)), np.zeros(1))
    assert totals == pytest.approx(2e21, rel=1e-9)


def test_a_long_queue_overflows_after_a_geometric_time():
    n, up, down = 400, 0.2, 0.4
    chain = chain_of(sparse.diags_array([down, up], offsets=[-1, 1], shape=(n, n)), up * np.eye(n)[-1])
    assert chain.totals(np.ones((n, 1)), np.zeros(1))[0, 0] == pytest.approx(
        (2.0 ** (n + 1) - 2 - n) / up, rel=1e-11
    )


def test_a_wrong_guess_is_not_believed():
    chain, paid = chain_of(shuffling(3_000), np.full(3_000, 0.1)), np.ones((3_000, 1))
    assert chain.totals(paid, np.array([1e-7]), 10.00001 * paid) == pytest.approx(10, abs=1e-7)


def test_averages_need_no_visit_to_the_far_end_of_a_queue():
    n = 3_000
    chain = chain_of(sparse.diags_array([0.4, 0.2], offsets=[-1, 1], shape=(n, n)), np.zeros(n))
    assert chain.gains(np.arange(n, dtype=float)[:, None], np.zeros(1)) == pytest.approx(1, rel=1e-11)


def test_the_average_of_a_large_class_is_its_mean_reward():
    paid = np.random.default_rng(1).random((2_000, 1))
    assert chain_of(shuffling(2_000), np.zeros(2_000)).gains(paid, np.zeros(1)) == pytest.approx(
        paid.mean(), rel=1e-10
    )


@pytest.mark.parametrize("last", [[1.0, 2.0], [1.0, -2.0]])
def test_an_endless_total_has_the_sign_of_its_gain_however_rarely_it_is_reached(last):
    size = 200
    moves, paid = np.zeros((size + 3, 1, size + 3)), np.zeros((size + 3, 1))
    moves[np.arange(size), 0, np.arange(1, size + 1)] = 0.001
    moves[:size, 0, 0], moves[:size, 0, -1] = 0.5, 0.499
    moves[size, 0, size + 1] = moves[size + 1, 0, size] = moves[-1, 0, -1] = 1
    paid[size : size + 2, 0] = last
    model = sd.MDP(moves, {"paid": paid}, discount=1, start=0)
    result = sd.solve(model, maximize=f"P(reach {size + 2})")
    assert result.values["paid"] == np.inf * sum(last)
    assert sd.verify(model, result)
