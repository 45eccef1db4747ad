"""Uncertain models and opponents.

Storm maximises the worst chance of reaching a goal, at its default precision, on random interval models that
both tools read from one DRN file. Times are CPU seconds, without reading. Each problem with targets has 3 to
10 states, and a known policy meets its targets with 1 % to spare. A "met" is wrong if plain value iteration,
or 10,000 other draws from the posterior, say so, and any "infeasible" is wrong.
"""

import tempfile
import time
from pathlib import Path

import stormpy

import saddlepoint as sd
from benchmarks.measure import Figure, seconds, speedup
from benchmarks.uncertain_problems import KINDS, interval_drn, problem


def cpu(call):
    times = []
    for _ in range(3):
        began, answer = time.process_time(), call()
        times.append(time.process_time() - began)
    return min(times), answer


def both(path, size, seed, leak=0.05):
    interval_drn(path, size, seed, leak)
    theirs, query = (
        stormpy.build_model_from_drn[stormpy.Interval](path),
        stormpy.parse_property('Pmax=? [F "goal"]'),
    )
    robust = {"uncertainty_resolution_mode": stormpy.UncertaintyResolutionMode.ROBUST}
    ours = sd.read(path, discount=1, terminal=["goal", "sink"])
    return (
        ours,
        lambda: sd.solve(ours, maximize="goal").values["goal"],
        lambda: stormpy.model_checking(theirs, query, only_initial_states=True, **robust).get_value(0),
    )


def agreement(path):
    runs = (both(path, 2 + seed % 20, seed)[1:] for seed in range(200))
    same = sum(abs(ours() - theirs()) < 1e-4 for ours, theirs in runs)
    yield Figure(
        "one objective under intervals, 200 models", "", "Storm", f"{same} agree", "200", same == 200
    )


def speed(path):
    for leak in (0.05, 0.01):
        model, ours, theirs = both(path, 10_000, 0, leak)
        (took, value), (peer, expected) = cpu(ours), cpu(theirs)
        assert abs(value - expected) < 1e-3
        yield speedup(f"intervals, 10,000 states, {leak:g} of a step ends", took, "Storm", peer, 2)
    discounted = sd.read(path, discount=0.95, terminal=["goal", "sink"])
    for name, own, goal in (("to the end", model, "goal"), ("discounted", discounted, "gain")):
        robust, plain = (
            cpu(lambda each=each, goal=goal: sd.solve(each, maximize=goal))[0] for each in (own, own.nominal)
        )
        ratio = robust / plain
        yield Figure(
            f"robust solve, {name}",
            seconds(robust),
            f"plain {seconds(plain)}",
            f"{ratio:.2g} solves",
            "5",
            ratio <= 5,
        )


def verdicts(count=300):
    for kind in KINDS:
        met = wrong = 0
        for seed in range(count):
            posed = problem(kind, seed)
            result = sd.solve(posed.model, **posed.goal)
            met += result.status == "met"
            wrong += result.status == "infeasible" or (
                result.status == "met" and not posed.holds(result.policy)
            )
        reached = met >= 0.95 * count and not wrong
        yield Figure(f"{kind}, {count} problems", "", "", f"{met} met, {wrong} wrong", "95 %, 0", reached)


def run():
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
    with tempfile.TemporaryDirectory() as folder:
        yield from agreement(Path(folder) / "model.drn")
        yield from speed(Path(folder) / "model.drn")
    yield from verdicts()
