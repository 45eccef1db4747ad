"""Policies of a given form

Deterministic optima against enumeration, on small problems of every criterion, each also given to `verify`.
Large ones against the mixed-integer program over occupancies in HiGHS, which may stop at a gap of 0.1 %, or
at its time limit. Trees of 4 leaves, without sums, against the best of all trees of depth 2. CPU times.
"""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import saddlepoint as sd
from benchmarks.enumeration import small_problem, structured_problem
from benchmarks.families import Arrays, garnet, grid
from benchmarks.measure import Figure, seconds, speedup

SMALL, STRUCTURED, HIGHS_SECONDS = 500, 16, 30


def enumerated() -> Figure:
    outcomes = Counter()
    for problem in map(small_problem, range(SMALL)):
        best, model = problem.best(problem.every_table), problem.model
        result = sd.solve(model, **problem.goal, form="deterministic")
        right = result.status == ("infeasible" if best is None else "met") and sd.verify(model, result)
        right = right and (best is None or abs(result.values["r0"] - best) <= 2e-6 * abs(best))
        outcomes[result.status.value if right else "wrong"] += 1
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    ours = f"{SMALL - outcomes['wrong']} of {SMALL} right"
    return Figure("deterministic, by enumeration", ours, "", counts, "all right", not outcomes["wrong"])


def mixed_integer(arrays: Arrays, goal: dict):
    """Occupancies, and a binary for each pair that allows it. One pair of each state is allowed."""
    count, size = arrays.transitions.shape
    own, each = sparse.csr_array((np.ones(count), (arrays.states, np.arange(count)))), sparse.eye_array(count)
    rows = [
        [own - arrays.discount * arrays.transitions.T, None],
        [None, own],
        [each, -each / (1 - arrays.discount)],
        [sparse.csr_array(arrays.rewards[1:]), None],
    ]
    levels = list(goal["at_least"].values())
    low = np.concatenate([arrays.start, np.ones(size), np.full(count, -np.inf), levels])
    high = np.concatenate([arrays.start, np.ones(size), np.zeros(count), np.full(len(levels), np.inf)])
    return milp(
        np.append(-arrays.rewards[0], np.zeros(count)),
        constraints=LinearConstraint(sparse.block_array(rows), low, high),
        integrality=np.repeat([0, 1], count),
        bounds=Bounds(0, np.repeat([np.inf, 1], count)),
        options={"mip_rel_gap": 1e-3, "time_limit": HIGHS_SECONDS},
    )


def against_highs() -> Iterator[Figure]:
    for name, arrays in (("garnet 1,000", garnet(1000, 3)), ("grid 32", grid(32, 3))):
        goal = arrays.goal()
        sd.solve(arrays.model(), **goal, form="deterministic")
        began = time.process_time()
        result = sd.solve(arrays.model(), **goal, form="deterministic")
        ours, found = time.process_time() - began, mixed_integer(arrays, goal)
        theirs = time.process_time() - began - ours
        assert result.status == "met" and result.gap <= 1e-3
        assert found.x is None or result.values["r0"] >= -found.fun - 1e-3 * abs(found.fun)
        peer = "HiGHS" if found.status == 0 else "HiGHS, unfinished after"
        yield speedup(f"deterministic, {name}, gap {result.gap:.1g}", ours, peer, theirs, 100)


def shallow_trees() -> Figure:
    behind = []
    for problem in map(structured_problem, range(STRUCTURED)):
        result = sd.solve(problem.model, **problem.goal, form=sd.Tree(4, sums=False))
        if (best := problem.best(problem.shallow_trees)) is not None:
            behind.append((best - result.values["r0"]) / abs(best) if result.status == "met" else np.inf)
    ours = f"{sum(each <= 0.005 for each in behind)} of {len(behind)} within 0.5 %"
    worst = f"at worst {100 * max(0, *behind):.2g} % behind"
    return Figure("4 leaves, against all of depth 2", ours, "", worst, "all", max(behind) <= 0.005)


def platelets() -> Figure:
    model, began = sd.example("platelets"), time.process_time()
    targets = {"at_least": {"filled / demand": 0.97}, "at_most": {"wasted / ordered": 0.05}}
    result = sd.solve(model, minimize="cost", **targets, form=sd.Tree(leaves=8))
    spent = time.process_time() - began
    reached = sd.verify(model, result) and result.gap <= 1e-3 and spent <= 60
    found = f"{result.closest.leaves} leaves, {100 * result.gap:.2g} % above the optimum"
    return Figure("platelets, 9,261 states", seconds(spent), "", found, "0.1 % in a minute", reached)


def run() -> Iterator[Figure]:
    yield enumerated()
    yield from against_highs()
    yield shallow_trees()
    yield platelets()
