"""From a large log to a verdict.

A Parquet log of 10,000,000 rows has 50 states, 4 actions and 3 noisy objectives. Polars scans it and groups
it by state, action and next state, on the faster of its engines; the counts are checked to agree. Memory is
the peak of a fresh process that reads the log and reaches a verdict.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.logged import random_model, simulate, targets_with_margin
from benchmarks.measure import Figure, fastest, seconds

PEAK = """
import sys, saddlepoint as sd
sd.learn(sd.read_log(sys.argv[1]), discount=0.95, at_least={"a": 12}, assume=["observed-ranges"])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def against_polars(path: Path, job: str, goal: dict, **names: str) -> Figure:
    def grouped(engine: str) -> pl.DataFrame:
        groups = pl.scan_parquet(path).group_by("state", "action", "next_state")
        return groups.agg(pl.len(), pl.col("a", "b", "c").mean()).collect(engine=engine)

    log = sd.read_log(path, **names)
    assert sorted(log.counts.count) == sorted(grouped("streaming")["len"])
    sd.learn(log, discount=0.95, **goal)
    ours, result = fastest(lambda: sd.learn(sd.read_log(path, **names), discount=0.95, **goal), within=5)
    assert result.status == "met"
    peer = min(fastest(lambda engine=engine: grouped(engine))[0] for engine in ("streaming", "in-memory"))
    ratio = ours / peer
    return Figure(job, seconds(ours), f"Polars {seconds(peer)}", f"{ratio:.2g}x its time", "3x", ratio <= 3)


def peak_megabytes(path: Path) -> float:
    printed = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True).stdout
    return int(printed) / 1000


def run() -> Iterator[Figure]:
    model = random_model(0, 50, discount=0.95)
    goal = {**targets_with_margin(model, 0.1), "assume": ["observed-ranges"]}
    frame = simulate(model, np.full((50, 4), 0.25), 100_000, 100, seed=0, noise="normal")
    with tempfile.TemporaryDirectory() as folder:
        numbered, named, large = (Path(folder, f"{name}.parquet") for name in ("numbered", "named", "large"))
        frame.write_parquet(numbered)
        yield against_polars(numbered, "states and actions as numbers", goal)
        names = [pl.format("stock {}", column).alias(column) for column in ("state", "next_state")]
        frame.with_columns(*names, action=pl.format("order {}", "action")).write_parquet(named)
        yield against_polars(named, "states and actions as text", goal)
        frame.with_columns(chance=0.25).write_parquet(named)
        yield against_polars(named, "with propensities", goal, propensity="chance")
        if sys.platform == "linux":
            copies = (frame.lazy().with_columns(pl.col("episode") + copy * 100_000) for copy in range(6))
            pl.concat(copies).sink_parquet(large)
            small, peak, whole = (
                peak_megabytes(numbered),
                peak_megabytes(large),
                6 * frame.estimated_size() / 1e6,
            )
            yield Figure(
                "memory for 60,000,000 rows",
                f"{peak:,.0f} MB",
                f"{small:,.0f} MB for 10,000,000; the rows take {whole:,.0f} MB",
                f"{peak / small:.2g}x for 6x the rows",
                "streams",
                peak < 1.5 * small,
            )
