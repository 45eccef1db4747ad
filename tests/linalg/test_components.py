"""Components in order, and elimination inside them, against SciPy and dense algebra."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

from saddlepoint.linalg.condensation import Condensation
from saddlepoint.linalg.state_reduction import ReducedFactors


def mostly_forwards(seed):
    """A shuffled chain that mostly moves one way, as the kernels take it, and what each row lacks of 1."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 80))
    origin, name = np.arange(size).repeat(2), rng.permutation(size)
    reached = (origin + rng.integers(-2, 7, 2 * size)).clip(0, size - 1)
    chances = rng.uniform(0.1, 0.45, 2 * size) * (reached != origin)
    links = sparse.csr_array((chances, (name[origin], name[reached])), (size, size))
    links.eliminate_zeros()
    edges = links.indptr.astype(np.int32)
    return links, (edges, edges[1:], links.indices.astype(np.int32), links.data), 1 - links.sum(axis=1)


def test_components_are_scipys_and_none_leads_to_a_later_one():
    for seed in range(100):
        links, matrix, _ = mostly_forwards(seed)
        parts, expected = (
            Condensation.of(*matrix[:3]),
            csgraph.connected_components(links, connection="strong")[1],
        )
        assert np.array_equal(parts.label[:, None] == parts.label, expected[:, None] == expected)
        assert np.array_equal(parts.label[parts.order], np.arange(len(parts.sizes)).repeat(parts.sizes))
        origin, reached = parts.label[np.array(links.nonzero())]
        assert (reached <= origin).all()
        assert set(np.flatnonzero(~parts.closed)) == set(origin[reached < origin])


def test_factors_by_components_solve_both_systems():
    for seed in range(100):
        links, matrix, exits = mostly_forwards(seed)
        parts, dense = Condensation.of(*matrix[:3]), np.eye(len(exits)) - links.toarray()
        factors, b = ReducedFactors.of(matrix, exits, parts.order, parts.edges), np.arange(len(exits)) % 3.0
        assert factors.solve(b, "N") == pytest.approx(np.linalg.solve(dense, b), rel=1e-12)
        assert factors.solve(b, "T") == pytest.approx(np.linalg.solve(dense.T, b), rel=1e-12)


def test_elimination_gives_up_on_a_chain_that_fills_in():
    size, rng = 500, np.random.default_rng(0)
    edges = np.arange(0, 5 * size + 1, 5, dtype=np.int32)
    matrix = (edges, edges[1:], rng.integers(size, size=5 * size, dtype=np.int32), np.full(5 * size, 0.1))
    parts = Condensation.of(*matrix[:3])
    assert ReducedFactors.of(matrix, np.full(size, 0.5), parts.order, parts.edges, 50 * size) is None
