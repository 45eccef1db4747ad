"""Models written as a step on arrays

Platelets with two ratio targets go from the function to a verdict, against a specialist's own NumPy, which
gives a number but no single policy or certificate. Each runs in a process of its own with kernels compiled,
and is timed in CPU seconds after its imports. Set PLATELETS=5,40 for 1,009,239 states, which takes minutes.
Two other models are only built, against sparse arrays made by hand and given to `MDP.from_pairs`.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import starmap

import numpy as np
from scipy import sparse, stats

import saddlepoint as sd
from benchmarks.measure import Figure, seconds

_OURS = """
import saddlepoint as sd
from saddlepoint.examples.catalogue import EXAMPLES
def least_cost(life, limit):
    model = sd.example("platelets", life=life, limit=limit)
    result = sd.solve(model, **EXAMPLES["platelets"].goal)
    return len(model.states), result.values["cost"] if result.status == "met" else 0
least_cost(3, 60)
"""
_THEIRS = "from benchmarks.platelets_by_hand import platelets as least_cost"
_TIMED = """
import re, time
begin = time.process_time()
states, cost = least_cost({})
took, peak = time.process_time() - begin, re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print([states, float(cost), took, int(peak) / 2**20])
"""


def _platelets(size: str) -> Figure:
    # Compiling would count in the peak memory, so another process fills the kernels' cache.
    subprocess.run([sys.executable, "-c", _OURS + "least_cost(4, 80)"], check=True)
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, "-c", code + _TIMED.format(size)]))
        for code in (_OURS, _THEIRS)
    )
    agrees = ours[0] == theirs[0] and abs(ours[1] / theirs[1] - 1) < 2e-6
    return Figure(
        f"platelets, {ours[0]:,} states",
        *(f"{seconds(took)}, {memory:.2f} GB, cost {cost:.3f}" for _, cost, took, memory in (ours, theirs)),
        measured=f"{theirs[2] / ours[2]:.1f}x",
        goal="2x, in no more memory",
        reached=agrees and theirs[2] >= 2 * ours[2] and ours[3] <= theirs[3],
    )


def _from_arrays(allowed: np.ndarray, successor: np.ndarray, chances: np.ndarray, rewards: dict) -> sd.MDP:
    """From arrays that broadcast to (S, A, W), and rewards that broadcast to (S, A)."""
    successor, chances = (np.broadcast_to(each, successor.shape)[allowed] for each in (successor, chances))
    possible = chances > 0
    rows = (chances[possible], successor[possible], np.append(0, possible.sum(axis=1).cumsum()))
    paid = {name: np.broadcast_to(each, allowed.shape)[allowed] for name, each in rewards.items()}
    matrix = sparse.csr_array(rows, shape=(len(chances), len(allowed)))
    return sd.MDP.from_pairs(*np.nonzero(allowed), matrix, paid, average=True)


def pipeline() -> sd.MDP:
    """Lost sales, with orders that take three days."""

    def step(state, order, demand):
        left = np.maximum(state.stock - demand, 0)
        paid = {"cost": 3 * order + left, "lost": np.maximum(demand - state.stock, 0)}
        return (np.minimum(left + state.near, 60), state.far, order), paid

    parts = {"stock": range(61), "near": range(21), "far": range(21)}
    return sd.MDP.from_dynamics(step, state=parts, actions=range(21), noise=stats.poisson(5), average=True)


def pipeline_by_hand() -> sd.MDP:
    stock, near, far = np.indices((61, 21, 21), np.int32).reshape(3, -1, 1, 1)
    order, demand = np.arange(21, dtype=np.int32)[:, None], np.arange(34, dtype=np.int32)
    chances, left = stats.poisson.pmf(demand, 5), np.maximum(stock - demand, 0)
    paid = {"cost": 3 * order.T + left @ chances, "lost": np.maximum(demand - stock, 0) @ chances}
    successor = (np.minimum(left + near, 60) * 21 + far) * 21 + order
    return _from_arrays(np.ones(successor.shape[:2], bool), successor, chances, paid)


def ward() -> sd.MDP:
    """Admit from a waiting list. Each patient in a bed leaves with a chance of 0.2."""

    def step(state, admitted, leaving):
        paid = {"treated": leaving, "waiting": state.waiting - admitted}
        return (state.beds + admitted - leaving, np.minimum(state.waiting - admitted + 9, 300)), paid

    return sd.MDP.from_dynamics(
        step,
        state={"beds": range(81), "waiting": range(301)},
        actions=range(16),
        noise=lambda state, admitted: stats.binom(state.beds, 0.2),
        allowed=lambda state, admitted: (admitted <= state.waiting) & (state.beds + admitted <= 80),
        average=True,
    )


def ward_by_hand() -> sd.MDP:
    beds, waiting = np.indices((81, 301), np.int32).reshape(2, -1, 1)
    admitted, leaving = np.arange(16, dtype=np.int32), np.arange(81, dtype=np.int32)
    chances = stats.binom.pmf(leaving, leaving[:, None], 0.2)[beds]
    staying = (beds + admitted) * 301 + np.minimum(waiting - admitted + 9, 300)
    paid = {"treated": 0.2 * beds, "waiting": waiting - admitted}
    allowed = (admitted <= waiting) & (beds + admitted <= 80)
    return _from_arrays(allowed, staying[:, :, None] - 301 * leaving, chances, paid)


def _building(ours, theirs) -> Figure:
    times, models = [np.inf, np.inf], [None, None]
    for side, build in [(0, ours), (1, theirs)] * 3:
        begin = time.process_time()
        models[side] = build()
        times[side] = min(times[side], time.process_time() - begin)
    values = np.random.default_rng(0).random(len(models[0].states))
    agrees = np.allclose(*(np.vstack([each.pairs.rewards, each.pairs.expected(values)]) for each in models))
    return Figure(
        f"building {ours.__name__}, {len(values):,} states",
        *map(seconds, times),
        measured=f"{times[1] / times[0]:.1f}x" + ", but they differ" * (not agrees),
        goal="1x",
        reached=agrees and times[0] <= times[1],
    )


def run() -> Iterator[Figure]:
    yield from starmap(_building, [(pipeline, pipeline_by_hand), (ward, ward_by_hand)])
    yield _platelets(os.environ.get("PLATELETS", "4,80"))
