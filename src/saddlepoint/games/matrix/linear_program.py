"""Zero-sum matrix games that are too large or too sparse for a dense tableau, solved by HiGHS."""

from threading import Thread
from typing import Any

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import report

_OPTIONS = {
    "output_flag": False,
    "solver": "ipm",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}
_LOOK_EVERY = 0.1  # seconds


def by_highs(payoffs: Floats, budget: Budget) -> tuple[Floats, Floats] | None:
    """Both strategies; or None if HiGHS gives up, or time runs out."""
    highs = _program(payoffs)
    # It runs on a thread of its own, so that Ctrl-C and the time limit work. The solver's own
    # `startSolve` will not do: its locks are shared by all programs, so two callers would collide.
    highs.HandleUserInterrupt = True
    thread = Thread(target=_run, args=(highs,), daemon=True)
    thread.start()
    try:
        while thread.is_alive() and budget.remains():
            report("Solving the linear program")
            thread.join(_LOOK_EVERY)
    finally:
        highs.cancelSolve()
        thread.join()
    if highs.getModelStatus().name != "kOptimal":
        return None
    solution = highs.getSolution()
    x, y = np.maximum(np.negative(solution.row_dual[:-1]), 0), np.maximum(solution.col_value[:-1], 0)
    return x / x.sum(), y / y.sum()


def _run(highs: Any) -> None:
    highs.run()
    highs.resetGlobalScheduler(False)  # It belongs to this thread, whose exit it can block on Windows.


def _program(payoffs: Floats) -> Any:
    """Minimise v subject to payoffs y - v <= 0, sum(y) = 1 and y >= 0."""
    import highspy
    from scipy import sparse

    m, n = payoffs.shape
    highs: Any = highspy.Highs()
    for option, value in _OPTIONS.items():
        highs.setOptionValue(option, value)
    highs.addVars(n + 1, np.append(np.zeros(n), -np.inf), np.full(n + 1, np.inf))
    highs.changeColCost(n, 1.0)
    # HiGHS's tolerances are absolute. Taking the median off keeps a sparse game sparse.
    scaled = sparse.csr_array((payoffs - np.median(payoffs)) / (np.ptp(payoffs) or 1.0))
    rows = sparse.hstack([scaled, np.full((m, 1), -1.0)], format="csr")
    highs.addRows(m, np.full(m, -np.inf), np.zeros(m), rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
    highs.addRow(1.0, 1.0, n, np.arange(n), np.ones(n))
    return highs
