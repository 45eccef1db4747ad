"""Every verb, from file to printed answer.

Each job runs on a small input, and on two larger ones that differ tenfold. "Python" is a warm call in one
process, reading the file included. "Command" is a new process, with its peak memory. Growth is the ratio of
the Python times for the two larger inputs. Models are garnets with 4 actions, 5 successors and 3 objectives.
The first use is the README's example with nothing compiled.
"""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import saddlepoint as sd
from benchmarks import families, game_families, logged
from benchmarks.measure import Figure, fastest, seconds, timed

SCALES = (1, 100, 1000)
GOAL = {"maximize": "r0", "at_least": {"r1": 5.5, "r2": 5.5}}
FLAGS = "--discount 0.9 --maximize r0 --at-least r1=5.5 --at-least r2=5.5"

# The command, which says its own peak memory as it ends.
COMMAND = """import sys; from saddlepoint.cli.app import main
status = main()
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)
sys.exit(status)"""


def model():
    return sd.read("model.csv", discount=0.9)


def write_inputs(scale):
    """Writes the files of one size, and returns their descriptions."""
    garnet, side = (
        families.garnet(20 * scale, 3, 0.9, actions=4, successors=5).model(),
        round(10 * scale**0.5),
    )
    sd.write(garnet, "model.csv")
    sd.save(sd.solve(model(), **GOAL), "result.json")
    sd.write(families.garnet(20, 3, 0.9, actions=4, successors=5).model(), "simulator.csv")
    log = logged.simulate(logged.random_model(0), np.full((20, 4), 0.25), 20 * scale, 50, seed=0)
    log.write_csv("log.csv")
    sd.write(sd.MatrixGame(np.random.default_rng(0).integers(1000, size=(side, side))), "game.nfg")
    sd.write(game_families.random_game(4 * scale, successors=3, players=1).game(), "markov.csv")
    sd.write(game_families.random_game(4, successors=3, players=1).game(), "small-markov.csv")
    return {
        "model": f"{20 * scale:,} states",
        "log": f"{len(log):,} rows",
        "steps": f"{2000 * scale:,} steps",
        "matrix": f"{side}x{side}",
        "markov": f"{4 * scale:,} states",
    }


def jobs(steps):
    """By name: the kind of input, the command's arguments, and the same in Python."""
    sampling, seeded = f"--steps {steps} --seed 0", {"steps": steps, "seed": 0}
    return {
        "solve": ("model", f"solve model.csv {FLAGS}", lambda: sd.solve(model(), **GOAL)),
        "evaluate": ("model", "evaluate model.csv result.json", lambda: sd.evaluate(model(), "result.json")),
        "verify": (
            "model",
            "verify model.csv result.json",
            lambda: sd.verify(model(), sd.load("result.json")),
        ),
        "spread": ("model", "spread model.csv result.json", lambda: sd.spread(model(), "result.json")),
        "frontier": (
            "model",
            "frontier model.csv --discount 0.9 --maximize r0 --maximize r1",
            lambda: sd.frontier(model(), ["r0", "r1"]),
        ),
        "learn, simulator": (
            "steps",
            f"learn simulator.csv {FLAGS} {sampling}",
            lambda: sd.learn(sd.read("simulator.csv", discount=0.9), **GOAL, **seeded),
        ),
        "learn, log": (
            "log",
            "learn log.csv --discount 0.9 --maximize a --at-least b=4 --range b=0:1",
            lambda: sd.learn(
                sd.read_log("log.csv"), discount=0.9, maximize="a", at_least={"b": 4}, ranges={"b": (0, 1)}
            ),
        ),
        "equilibrium, matrix": (
            "matrix",
            "equilibrium game.nfg",
            lambda: sd.equilibrium(sd.read("game.nfg")),
        ),
        "equilibrium, Markov": (
            "markov",
            "equilibrium markov.csv --discount 0.95",
            lambda: sd.equilibrium(sd.read("markov.csv", discount=0.95)),
        ),
        "learn-equilibrium": (
            "steps",
            f"learn-equilibrium small-markov.csv --discount 0.95 {sampling}",
            lambda: sd.learn_equilibrium(sd.read("small-markov.csv", discount=0.95), **seeded),
        ),
    }


def command(arguments, **environment):
    """Its time, and its peak memory in MB."""
    call = [sys.executable, "-c", COMMAND, *shlex.split(arguments)]
    took, done = timed(
        lambda: subprocess.run(call, capture_output=True, text=True, env=os.environ | environment)
    )
    assert done.returncode in (0, 4), done.stderr
    return took, int(done.stderr.split()[-1]) * 1024 / 1e6


def run():
    figures, before = {}, {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        took, _ = command("solve example:icu-sepsis", NUMBA_CACHE_DIR=str(Path(folder) / "compiled"))
        yield Figure("first use, compiling included", seconds(took), goal="15 s", reached=took <= 15)
        for scale in SCALES:
            sizes = write_inputs(scale)
            for name, (kind, arguments, call) in jobs(2000 * scale).items():
                python = fastest(lambda call=call: str(call()), repeats=3, within=1)[0]
                if name not in before and python > 1:  # It was compiling.
                    python = fastest(lambda call=call: str(call()), repeats=3, within=1)[0]
                took, peak = command(arguments)
                growth = f"growth {python / before[name]:.1f}x" if scale == SCALES[-1] else ""
                row = (
                    f"{name}, {sizes[kind]}",
                    f"Python {seconds(python)}",
                    f"command {seconds(took)}, {peak:.0f} MB",
                )
                figures.setdefault(name, []).append(Figure(*row, growth))
                before[name] = python
    for rows in figures.values():
        yield from rows
