"""Fleets: agreement, and capacities.

Seeded fleets have up to 5 kinds and take turns at five criteria: a horizon with and without a discount, a
discount, an average, and a total until the end. The LP is their occupancy program in HiGHS. A work list's gap
runs from the worse end of its interval to the bound in expectation. Tiny fleets have 3 units, and their joint
model is solved exactly.
"""

from collections.abc import Iterator

import numpy as np

import saddlepoint as sd
from benchmarks.fleet_lp import CRITERIA, agreement, fleet_of, joint_model, random_units
from benchmarks.measure import Figure


def counted(job, right, measured="") -> Figure:
    return Figure(job, f"{sum(right)} of {len(right)}", "", measured, "all", all(right))


def agreements(count=200) -> Figure:
    right, refused = [], 0
    for fleet, result, optimum in map(agreement, range(count)):
        same = result.status == ("infeasible" if optimum is None else "met")
        same = same and (optimum is None or np.isclose(result.values["gain"], optimum, 2e-6, 0))
        right.append(bool(same and sd.verify(fleet, result)))
        refused += optimum is None
    return counted("seeded fleets that equal the LP and verify", right, f"{refused} are infeasible")


def under_capacity(job, fleet, objective, capacity, goal=None) -> Figure:
    result = sd.solve(fleet, minimize=objective, capacity=capacity, seed=0)
    assert sd.verify(fleet, result)
    # Without a horizon, `spread` has no single steps. There `verify` has watched each step of its own runs.
    passed = sd.spread(fleet, result, episodes=1000, seed=1).missed_any if fleet.horizon else 0
    return Figure(
        job, f"within {100 * result.gap:.2f} % of the bound", "",
        f"{1000 * passed:.0f} of 1,000 runs pass the capacity" if fleet.horizon else "",
        f"{100 * goal} %" if goal else "", result.gap <= goal and not passed if goal else None,
    )  # fmt: skip


def against_joint_models(count=50) -> Figure:
    right, losses = [], []
    for seed in range(count):
        criterion = CRITERIA[seed % len(CRITERIA)]
        units = [(*each[:3], 1) for each in random_units(np.random.default_rng(seed), 3, criterion)]
        fleet = fleet_of(units, criterion)
        result = sd.solve(fleet, maximize="gain", capacity={"spend": 3}, episodes=4000, seed=seed)
        optimum = sd.solve(joint_model(units, criterion, 3), maximize="gain").values["gain"]
        low, value = result.intervals["gain"][0], result.values["gain"]
        right.append(
            bool(sd.verify(fleet, result) and low <= optimum <= low + result.gap * abs(value) + 1e-9)
        )
        losses.append(100 * (optimum - value) / abs(optimum))
    return counted(
        "tiny fleets that verify, with the joint optimum inside the gap",
        right,
        f"the work list earns {np.median(losses):.1f} % less at the median, {max(losses):.0f} % at worst",
    )


def on_workers() -> Iterator[Figure]:
    from distributed import Client

    def alike(**workers):
        for criterion in CRITERIA:
            fleet = fleet_of(random_units(np.random.default_rng(0), 12, criterion), criterion)
            goal = {"maximize": "gain", "at_most": {"spend": 0.5 * len(fleet)}}
            there = sd.solve(fleet, **goal, **workers)
            yield there.values == sd.solve(fleet, **goal).values and not there.warnings

    yield counted("criteria with the same answer on 2 joblib processes", list(alike(n_jobs=2)))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        yield counted("the same, on a local Dask cluster of 2 processes", list(alike(scheduler=client)))


def run() -> Iterator[Figure]:
    yield agreements()
    yield under_capacity(
        "500 road sections, 20 years", sd.example("roads"), "user_cost", {"spend": 250}, 0.015
    )
    for job, average in (("300 users on 90 channels, 50 slots", False), ("the same, in the long run", True)):
        yield under_capacity(job, sd.example("channels", average=average), "delay", {"channels": 90})
    yield against_joint_models()
    yield from on_workers()
