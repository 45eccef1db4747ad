"""Files and the command

A model table has 1,000,000 rows: 25,000 states, 4 actions, 10 successors and 2 objectives. We are timed from
the file to a checked model, and Polars from the file to a frame, with its default settings. Commands are
timed as new processes, with Python's bytecode and the compiled kernels cached.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.families import garnet
from benchmarks.measure import Figure, fastest, seconds


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        yield from _tables(Path(name))
        yield from _other_formats(Path(name))
        yield from _commands(Path(name))


def _table(n_states: int) -> pl.DataFrame:
    rng, pairs = np.random.default_rng(0), 4 * n_states
    state, action = np.divmod(np.arange(pairs).repeat(10), 4)
    return pl.DataFrame(
        {
            "state": state,
            "action": action,
            "next_state": rng.integers(n_states, size=10 * pairs),
            "probability": rng.dirichlet(np.ones(10), pairs).ravel(),
            "profit": rng.random(10 * pairs),
            "cost": rng.random(pairs).round(2).repeat(10),
        }
    )


def _tables(folder: Path) -> Iterator[Figure]:
    numbered = _table(25_000)
    named = numbered.with_columns(pl.format("s{}", column).alias(column) for column in numbered.columns[:3])
    for names, frame in (("numbered", numbered), ("named", named)):
        for suffix in ("csv", "parquet"):
            getattr(frame, f"write_{suffix}")(path := folder / f"model.{suffix}")
            assert len(sd.read(path, discount=0.9).pairs.successor) == len(frame)
            ours, _ = fastest(partial(sd.read, path, discount=0.9))
            peer, _ = fastest(partial(getattr(pl, f"read_{suffix}"), path))
            job = f"read a model table, {suffix}, {names} states"
            ratio = f"{ours / peer:.2g}x the time"
            yield Figure(job, seconds(ours), f"Polars {seconds(peer)}", ratio, "at most 2x", ours <= 2 * peer)


def _other_formats(folder: Path) -> Iterator[Figure]:
    model = garnet(10_000).model()
    for suffix in ("drn", "umb"):
        path = folder / f"model.{suffix}"
        yield Figure(f"write garnet 10,000, {suffix}", seconds(fastest(partial(sd.write, model, path))[0]))
        took, back = fastest(partial(sd.read, path, discount=model.discount))
        assert np.allclose(back.pairs.probability, model.pairs.probability, rtol=1e-12)
        yield Figure(f"read garnet 10,000, {suffix}", seconds(took))
    result, path = sd.solve(garnet(100_000).model()), folder / "result.json"
    yield Figure("save the result of garnet 100,000", seconds(fastest(partial(sd.save, result, path))[0]))
    yield Figure("load it", seconds(fastest(partial(sd.load, path))[0]))


def _commands(folder: Path) -> Iterator[Figure]:
    _table(20).write_csv(folder / "small.csv")
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    program = Path(sys.executable).with_name("saddlepoint")
    for arguments, goal in (
        ("--help", 0.3),
        ("solve small.csv --discount 0.9 --start 0 --maximize profit --at-most cost=4", 1.5),
        ("solve example:icu-sepsis", None),
    ):
        command = [program, *arguments.split()]
        call = partial(subprocess.run, command, cwd=folder, env=environment, capture_output=True, check=True)
        call()
        took, _ = fastest(call, repeats=5, within=5)
        wanted, reached = ("", None) if goal is None else (seconds(goal), took <= goal)
        yield Figure(f"`saddlepoint {arguments}`", seconds(took), goal=wanted, reached=reached)
