"""Times sgamesolver on a saved game. It needs NumPy 1, so this runs in an environment of its own."""

import contextlib
import io
import sys
import time

import numpy as np
import sgamesolver

if __name__ == "__main__":
    source, method, target = sys.argv[1:]
    game = np.load(source)
    payoffs, transitions = list(game["rewards"].swapaxes(0, 1)), list(game["transitions"])
    began = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        homotopy = getattr(sgamesolver.homotopy, method)(
            sgamesolver.SGame(payoffs, transitions, float(game["discount"]))
        )
        homotopy.solver_setup()
        homotopy.solver.verbose = 0
        homotopy.solve()
    took = time.perf_counter() - began
    np.savez(target, seconds=took, strategies=homotopy.equilibrium.strategies.swapaxes(0, 1))
