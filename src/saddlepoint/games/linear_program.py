"""Zero-sum matrix games that are too large or too sparse for a dense tableau, solved by HiGHS."""

import numpy as np

from saddlepoint.models.arrays import Floats


def by_highs(payoffs: Floats) -> tuple[Floats, Floats] | None:
    """Both strategies, from: minimise v subject to payoffs y <= v. None if HiGHS gives up."""
    from scipy import sparse
    from scipy.optimize import linprog

    m, n = payoffs.shape
    # HiGHS's tolerances are absolute. Taking the median off keeps a sparse game sparse.
    scaled = (payoffs - np.median(payoffs)) / (np.ptp(payoffs) or 1.0)
    is_value = np.arange(n + 1) == n
    solution = linprog(
        is_value,
        A_ub=sparse.hstack([sparse.csr_array(scaled), np.full((m, 1), -1.0)]),
        b_ub=np.zeros(m),
        A_eq=[~is_value],
        b_eq=[1],
        bounds=[(0, None)] * n + [(None, None)],
        method="highs-ipm",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not solution.success:
        return None
    x, y = np.maximum(-solution.ineqlin.marginals, 0), np.maximum(solution.x[:n], 0)
    return x / x.sum(), y / y.sum()
