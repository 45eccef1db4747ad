import numpy as np
import pytest
from scipy import sparse

from saddlepoint.checks.chain_totals import chain_totals


@pytest.mark.parametrize("n", [10, 3_000])
@pytest.mark.parametrize("discount", [0.9, 0.999999])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_cycle_that_pays_once_a_lap_has_a_geometric_total(n, discount, shuffled):
    order = np.random.default_rng(0).permutation(n) if shuffled else np.arange(n)
    chain = sparse.csr_array((np.ones(n), (order, np.roll(order, -1))))
    totals = chain_totals(chain, 1e-30 * (np.arange(n) == order[-1]), discount, 0.0)
    exact = 1e-30 * discount ** np.arange(n)[::-1] / (1 - discount**n)
    assert np.abs(totals[order] - exact).max() <= 1e-6 * exact.max()
