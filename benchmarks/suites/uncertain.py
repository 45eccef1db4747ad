"""Uncertain models and opponents.

Storm maximises the worst chance of reaching a goal, at its default precision, on random interval models that
both tools read from one DRN file. Each problem with targets has 3 to 10 states and 2 or 3 targets, which a
known policy meets with 1 % to spare. Two in three also have an objective. A "met" is wrong if plain value
iteration, or 10,000 other draws from the posterior, say so, or if the known policy passes its gap. Any
"infeasible" is wrong.
"""

import tempfile
from pathlib import Path

import numpy as np
import stormpy

import saddlepoint as sd
from benchmarks.measure import Figure
from benchmarks.uncertain_problems import KINDS, interval_drn, problem


def both(path, size, seed, leak=0.05):
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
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


def verdicts(count=300):
    for kind in KINDS:
        met, wrong, verified, gaps = 0, 0, 0, []
        for seed in range(count):
            posed = problem(kind, seed)
            result = sd.solve(posed.model, **posed.goal)
            wrong += result.status == "infeasible"
            if result.status == "met":
                met, verified = met + 1, verified + bool(sd.verify(posed.model, result))
                wrong += not (posed.holds(result.policy) and posed.within_gap(result))
                gaps += [np.inf if result.gap is None else result.gap] * bool(result.goal.objective)
        yield Figure(
            f"{kind}, {count} problems",
            f"median gap {100 * np.median(gaps):.2g} %, widest {100 * max(gaps):.2g} %",
            "",
            f"{met} met, {verified} pass `verify`, {wrong} wrong",
            "95 %, 0",
            verified == met >= 0.95 * count and not wrong,
        )


def run():
    with tempfile.TemporaryDirectory() as folder:
        yield from agreement(Path(folder) / "model.drn")
    yield from verdicts()
