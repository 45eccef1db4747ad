"""Targets on a known model.

Four objectives: the first is maximised with the others held at 99 % of what the equal-weights optimum earns.
Each solver is timed from the arrays to its answer. saddlepoint runs at tol 1e-6, Storm at its default
precision of 1e-4, and the occupancy LP in HiGHS (interior point, no crossover) at 1e-6. A peer is stopped
once it is slower than the other, or after 12 s if it is 100x behind on a garnet or 10x on a grid; the ratio
is then a lower limit. A second question lowers each target by 1 % and passes `warm_start`.
"""

from dataclasses import replace

import numpy as np

import saddlepoint as sd
from benchmarks import families
from benchmarks.measure import Figure, fastest, seconds, speedup
from benchmarks.peers import best_target_peer

CASES = {
    "garnet 1,000": (lambda: families.garnet(1000, 4), 100),
    "garnet 10,000": (lambda: families.garnet(10_000, 4), 100),
    "grid 50": (lambda: families.grid(50, 4), 10),
    "grid 100": (lambda: families.grid(100, 4), 10),
}


def compared(job, arrays, least_ratio, patience=12.0):
    goal = arrays.goal()
    sd.solve(arrays.model(), **goal)
    ours, result = fastest(lambda: sd.solve(arrays.model(), **goal))
    assert sd.verify(arrays.model(), result)
    name, took, optimum = best_target_peer(arrays, goal, max(patience, 1.1 * least_ratio * ours))
    if optimum is not None:
        np.testing.assert_allclose(result.values["r0"], optimum, rtol=1e-3 if name == "Storm" else 1e-5)
    figure = speedup(job, ours, name, took, least_ratio)
    return figure if optimum is not None else replace(figure, measured=f"over {figure.measured}")


def second_question(job, arrays):
    model, goal = arrays.model(), arrays.goal()
    first, result = fastest(lambda: sd.solve(model, **goal))
    lower = {name: 0.99 * number for name, number in goal["at_least"].items()}
    second, again = fastest(lambda: sd.solve(model, maximize="r0", at_least=lower, warm_start=result))
    assert sd.verify(model, again)
    share = second / first
    return Figure(job, seconds(second), f"the first {seconds(first)}", f"{share:.2f}", "1/3", share <= 1 / 3)


def run():
    for job, (build, least_ratio) in CASES.items():
        yield compared(job, build(), least_ratio)
    for job, (build, _) in CASES.items():
        yield second_question(f"second question, {job}", build())
