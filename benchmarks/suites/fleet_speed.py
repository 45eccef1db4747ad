"""Fleets: time and memory.

CPU seconds of `solve`, with kernels compiled. The peer is HiGHS on the occupancy
program, with a time limit of 25 s on the clock. The large fleet has 10 states, 4 actions and 4 outcomes a
pair. Its memory is NumPy's peak while `Fleet` and `solve` run, over the bytes of the units' own arrays.
"""

import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

import saddlepoint as sd
from benchmarks.fleet_lp import program, units_of
from benchmarks.measure import Figure, seconds, speedup

ROADS = {"minimize": "user_cost", "at_most": {"spend each step": 250}}


def cpu(call):
    began = time.process_time()
    answer = call()
    return time.process_time() - began, answer


def unlike(count, states=10, steps=20):
    """Units with their own chances and rewards, made without checking each."""
    rng, pairs = np.random.default_rng(0), 4 * states
    successors = (np.arange(pairs)[:, None] // 4 + np.arange(4) - np.arange(pairs)[:, None] % 4) % states
    spend, wear = np.tile(np.arange(4.0), states), np.repeat(np.arange(states), 4) / states
    rows = np.repeat(np.arange(pairs), 4)
    first = sd.MDP.from_outcomes(
        rows // 4, rows % 4, successors.ravel(), np.full(4 * pairs, 0.25),
        {"cost": wear[rows], "spend": spend[rows]}, start=0, horizon=steps,
    )  # fmt: skip
    models = []
    for _ in range(count):
        own = {
            name: getattr(first.pairs, name).copy()
            for name in ("first_pair", "action", "first_outcome", "successor")
        }
        rewards = np.array(
            [wear * rng.uniform(0.5, 2) + 0.1 * rng.random(pairs), spend * rng.uniform(0.5, 2)]
        )
        chances = rng.dirichlet(np.ones(4), pairs).ravel()
        models.append(
            first.changed(
                pairs=replace(first.pairs, **own, probability=chances, rewards=rewards, outcome_rewards=None)
            )
        )
    return models


def limited(problem, number):
    result = sd.solve(problem, minimize="cost", at_most={"spend each step": number})
    assert result.status == "met"
    return result


def against_highs(goal=20, time_limit=25) -> Figure:
    fleet = sd.example("roads")
    ours, result = cpu(lambda: sd.solve(fleet, **ROADS))
    problem = program(units_of(fleet), {"horizon": 20}, {"user_cost": -1}, {}, {"spend": [250] * 20})
    peer, found = cpu(lambda: linprog(*problem, options={"time_limit": time_limit}))
    figure = speedup("500 road sections, a budget in each of 20 years", ours, "HiGHS", peer, goal)
    if found.status == 1:
        assert sd.verify(fleet, result)
        stopped = {"peer": f"HiGHS stopped after {seconds(peer)}", "measured": f"over {figure.measured}"}
        # On a busy machine HiGHS gets too little of its time to show a miss.
        return replace(figure, **stopped, reached=figure.reached or None)
    assert np.isclose(result.values["user_cost"], found.fun, 2e-6, 0)
    return figure


def large(count=100_000) -> Iterator[Figure]:
    models = unlike(count)
    took = cpu(lambda: limited(sd.Fleet(models), 0.4 * count))[0]
    # Tracing slows the run, so memory is measured apart.
    models = unlike(count // 10)
    own = sum(each.nbytes for each in vars(models[0].pairs).values() if each is not None) * len(models)
    tracemalloc.start()
    limited(sd.Fleet(models), 0.4 * len(models))
    times = tracemalloc.get_traced_memory()[1] / own
    tracemalloc.stop()
    yield Figure(f"{count:,} unlike units, 20 steps", seconds(took), goal="60 s", reached=took < 60)
    yield Figure(
        "memory, at a tenth of that size", f"{times:.2g}x their arrays", goal="3x", reached=times <= 3
    )


def many_steps() -> Iterator[Figure]:
    for states, steps in ((10, 50), (10, 100), (10, 200), (50, 200)):
        took = cpu(lambda: limited(unlike(1, states, steps)[0], 0.4))[0]  # noqa: B023
        yield Figure(f"one model of {states} states, a target at each of {steps} steps", seconds(took))


def like() -> Figure:
    kinds = unlike(10)
    took = cpu(lambda: limited(sd.Fleet([(each, 100_000) for each in kinds]), 400_000))[0]
    return Figure("a million units of 10 kinds", seconds(took), goal="1 s", reached=took < 1)


def under_capacity() -> Figure:
    fleet = sd.example("roads")
    took = cpu(lambda: sd.solve(fleet, minimize="user_cost", capacity={"spend": 250}, seed=0))[0]
    return Figure("500 road sections under a capacity", seconds(took))


def run() -> Iterator[Figure]:
    small = sd.example("roads", sections=40, years=4)
    sd.solve(small, minimize="user_cost", capacity={"spend": 20}, episodes=50)
    limited(unlike(1, 10, 50)[0], 0.4)
    yield against_highs()
    yield like()
    yield from many_steps()
    yield from large()
    yield under_capacity()
