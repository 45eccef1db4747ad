"""Large models, and families beyond the usual ones.

The million states are solved in a fresh process. Its peak memory counts the caller's arrays, the model's
copy of them and all work; it is given with and without what Python and the libraries hold before any of
those exist. A Bellman sweep values every pair, and is credited with reading or writing each of its arrays
once; bandwidth is that of the STREAM triad on the same threads. The other families are timed as in suites
`one_objective` and `targets`, except that peers are stopped after 2 s if they are 10x behind by
then. Growth is at ten times the transitions, for targets unless a row says otherwise; its memory is the peak
of NumPy's arrays.
"""

import multiprocessing
import tracemalloc
from pathlib import Path

import numpy as np

import saddlepoint as sd
from benchmarks import families
from benchmarks.measure import Figure, fastest, seconds, speedup, timed
from benchmarks.suites.one_objective import times
from benchmarks.suites.targets import compared
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.threads import over_ranges

# Each family, from its number of objectives and a multiple of its transitions.
FAMILIES = {
    "chain of 2,000, discount 0.9999": lambda objectives, by: families.chain(2000 * by, objectives),
    "queue of 2,000, discount 0.9999": lambda objectives, by: families.queue(2000 * by, objectives),
    "dense 1,000, 2 actions": lambda objectives, by: families.dense(
        int(1000 * by**0.5), objectives, actions=2
    ),
    "garnet 100, 2,000 actions": lambda objectives, by: families.garnet(100, objectives, actions=2000 * by),
    "grid 35, discount 0.9999": lambda objectives, by: families.grid(int(35 * by**0.5), objectives, 0.9999),
}
SWEPT = {
    "inventory 10,000": lambda: families.inventory(10_000),
    "grid 1,000": lambda: families.grid(1000),
    "garnet 1,000,000": lambda: families.garnet(1_000_000, actions=4, successors=5),
}


def resident(field):
    """Bytes, from Linux's account of this process."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def solve_million():
    """The time, the arrays' bytes, and the bytes in memory before them and at the peak."""
    goal = {"maximize": "r0", "at_least": {"r1": 64.5, "r2": 64.5, "r3": 64.5}}
    sd.solve(families.garnet(1000, 4, actions=4, successors=5).model(), **goal)
    before = resident("VmRSS")
    arrays = families.garnet(1_000_000, 4, actions=4, successors=5)
    Path("/proc/self/clear_refs").write_text("5")  # Drawing the arrays is not counted.
    took, result = timed(lambda: sd.solve(arrays.model(), **goal))
    assert result.status == "met" and len(result.policy.randomised) <= 3
    return took, arrays.nbytes, before, resident("VmHWM")


def million():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        took, size, before, peak = pool.apply(solve_million)
    yield Figure("1,000,000 states, 4 actions, 5 successors, 3 targets", seconds(took))
    used, beside = peak - before, f"the arrays {size / 1e6:,.0f} MB"
    yield Figure(
        "its peak memory", f"{used / 1e6:,.0f} MB", beside, f"{used / size:.2f}x", "under 3x", used < 3 * size
    )
    yield Figure("with Python and the libraries", f"{peak / 1e6:,.0f} MB", beside, f"{peak / size:.2f}x")


@kernel
def triad(first, last, a, b, c):
    for index in range(np.uintp(first), np.uintp(last)):
        a[index] = b[index] + 3.0 * c[index]


def bandwidth():
    """Bytes a second."""
    vectors = np.ones((3, 20_000_000))
    return vectors.nbytes / fastest(lambda: over_ranges(triad, vectors.shape[1], vectors.size, *vectors))[0]


def sweep(job, model, most):
    planner, rewards = oracle_for(model), model.pairs.rewards[0].copy()
    values = np.random.default_rng(0).random(len(model.states))
    written = planner.sweep(rewards, values)
    took = fastest(lambda: planner.sweep(rewards, values))[0]
    rate = sum(array.nbytes for array in (*planner.layout, rewards, values, *written)) / took
    ours, beside = f"{rate / 1e9:.1f} GB/s", f"triad {most / 1e9:.1f} GB/s"
    return Figure(
        f"Bellman sweep, {job}", ours, beside, f"{100 * rate / most:.0f} %", "70 %", rate >= 0.7 * most
    )


def cost(arrays):
    """The time and peak memory of meeting the targets."""
    goal = arrays.goal()
    tracemalloc.start()
    took, result = fastest(lambda: sd.solve(arrays.model(), **goal).status, within=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == "met"
    return took, peak


def growth(job, small, large):
    (before, least), (took, peak) = cost(small), cost(large)
    ours, beside = f"{seconds(took)}, {peak / 1e6:.0f} MB", f"{seconds(before)}, {least / 1e6:.1f} MB"
    return Figure(f"ten times {job}", ours, beside, f"time {took / before:.1f}x, memory {peak / least:.1f}x")


def waiting(count, length):
    """The time to find the least average cost of waiting."""
    arrays = families.queues(count, length)
    given = arrays.states, arrays.actions, arrays.transitions, arrays.rewards[0]
    took, status = fastest(lambda: sd.solve(sd.MDP.from_pairs(*given, average=True, start=0)).status)
    assert status == "met"
    return took


def run():
    yield from million()
    most = bandwidth()
    for job, build in SWEPT.items():
        yield sweep(job, build().model(), most)
    for job, build in FAMILIES.items():
        ours, peer = times(build(1, 1), within=0.3)
        yield speedup(f"one objective, {job}", ours, "QuantEcon", peer, 2)
    targeted = {job: lambda by, build=build: build(4, by) for job, build in FAMILIES.items()}
    targeted["garnet 1,000, 20 objectives"] = lambda by: families.garnet(1000 * by, 20)
    for job, build in targeted.items():
        yield compared(f"targets, {job}", build(1), 10, patience=2.0)
        yield growth(job, build(1), build(10))
    yield growth("chain of 5,000, discount 0.9999", families.chain(5000, 4), families.chain(50_000, 4))
    # The targets of that short chain are slack. With a tenth of the horizon they bind, like the long one's.
    bound = families.chain(5000, 4, discount=0.999)
    yield growth("chain of 5,000 and its horizon", bound, families.chain(50_000, 4))
    for count, short, long in ((2, 79, 250), (3, 18, 39)):
        before, took = waiting(count, short), waiting(count, long)
        job = f"ten times {count} queues of {short}, one average"
        yield Figure(job, seconds(took), seconds(before), f"time {took / before:.1f}x")
