"""Agreement on risk and events.

Small seeded problems, with horizons, ends, discounts and final rewards, are held against a linear program
that carries the running total as an exact fraction. Then each query of suite `real_models` is asked as it
stands, and held against the value that Storm gave for it: within 1e-5 of it, or 2e-4 with targets. Every
result is given to `verify`.
"""

import json
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure
from benchmarks.running_total_lp import disagreement
from benchmarks.suites.real_models import FOLDER, storm
from saddlepoint.sources.risk import layers

SEEDS = 500


def _count(job: str, peer: str, total: int, wrong: list) -> Figure:
    right = f"{total - len(wrong)} of {total} agree and verify"
    return Figure(job, right, peer, f"wrong: {wrong or 'none'}", "all", not wrong)


def _seeded(job: str, seeking: bool = False) -> Figure:
    return _count(
        job, "the LP in HiGHS", SEEDS, [seed for seed in range(SEEDS) if disagreement(seed, seeking)]
    )


def _queries() -> Iterator[Figure]:
    queries, wrong, unanswered = json.loads((FOLDER / "queries.json").read_text("utf-8")), [], []
    for name, query in queries.items():
        model, goal = sd.read(FOLDER / query["file"], **query["read"]), query["goal"]
        result, theirs = sd.solve(model, **goal), query["storm_value"]
        if theirs is None and (peer := storm(FOLDER / query["file"], query["storm"])):
            theirs = peer[2]
        ours, room = (
            result.values[goal.get("maximize") or goal["minimize"]],
            2e-4 * ("multi" in query["storm"]),
        )
        if result.status != "met" or not sd.verify(model, result):
            wrong.append(name)
        elif theirs is None:
            unanswered.append(name)
        elif not np.isclose(ours, theirs, 1e-5, room):
            wrong.append(name)
    yield _count("public queries", "Storm", len(queries) - len(unanswered), wrong)
    for name in unanswered:
        yield Figure(name, "met, and verifies", "Storm", "no value from Storm")


def run() -> Iterator[Figure]:
    yield _seeded("chances, events and CVaRs")
    with patch.object(layers, "WORTHWHILE", 0):
        yield _seeded("the same, swept in layers as large models are")
    yield _seeded("CVaRs whose tail is sought", seeking=True)
    if FOLDER.is_dir():
        yield from _queries()
