"""The speed of uncertain models.

Storm maximises the worst chance of reaching a goal, at its default precision, on random interval models that
both tools read from one DRN file. A plain solve is of the nominal model. A robust one also finds the policy's
best case. The models with targets are random, with 3 actions, 5 outcomes each, and two targets that bind.
Times are CPU seconds, without reading.
"""

import tempfile
import time
from pathlib import Path

import saddlepoint as sd
from benchmarks.measure import Figure, seconds, speedup
from benchmarks.suites.uncertain import both
from benchmarks.uncertain_problems import KINDS, sized


def cpu(call, repeats=5):
    times = []
    for _ in range(repeats):
        began, answer = time.process_time(), call()
        times.append(time.process_time() - began)
    return min(times), answer


def one_objective(path):
    for leak in (0.05, 0.01):
        model, ours, theirs = both(path, 10_000, 0, leak)
        (took, value), (peer, expected) = cpu(ours), cpu(theirs, 3)
        assert abs(value - expected) < 1e-3
        yield speedup(f"intervals, 10,000 states, {leak:g} of a step ends", took, "Storm", peer, 2)
    discounted = sd.read(path, discount=0.95, terminal=["goal", "sink"])
    for name, own, goal in (("to the end", model, "goal"), ("discounted", discounted, "gain")):
        robust, plain = (
            cpu(lambda each=each, goal=goal: sd.solve(each, maximize=goal), 15)[0]
            for each in (own, own.nominal)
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


def with_targets():
    for kind in KINDS:
        for size in (30, 200, 1_000) if kind == "counts" else (200, 1_000, 10_000):
            model, goal = sized(kind, size)
            took, result = cpu(lambda model=model, goal=goal: sd.solve(model, **goal), 1 + (size <= 200))
            gap = "" if result.gap is None else f", gap {100 * result.gap:.2g} %"
            yield Figure(f"two targets, {kind}, {size:,} states", seconds(took), "", f"{result.status}{gap}")


def run():
    with tempfile.TemporaryDirectory() as folder:
        yield from one_objective(Path(folder) / "model.drn")
    yield from with_targets()
