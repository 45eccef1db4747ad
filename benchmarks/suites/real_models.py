"""Real models.

Queries from the benchmark sets of probabilistic model checking, which keep their own licences: put
`queries.json` and the UMB files that it names in `../shared/data/competition`, beside the checkout. Times are
CPU seconds, the least of three runs, each on a freshly read model. Storm is timed on `model_checking` alone,
with its sound method for one objective and its default precision of 1e-4 for targets; saddlepoint on `solve`,
at tol 1e-6. Storm is stopped after 6 s, and the ratio is then a lower limit, which the means leave out.
The rows named "most P(reach ...)" are not published queries, and are outside the means too. Storm has little
or no arithmetic to do there, while saddlepoint also works out its policy's other totals. For any such
chance, the rows of the policy and of the certificate are listed when first read, which is not timed.
"""

import json
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure, speedup

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "competition"
PATIENCE = 6.0
LABELS = {"csma.umb": "collision_max_backoff", "phi-N5.umb": "eat", "uav-B0750Unf1.umb": "mission"}


def least_times(
    read: Callable[[], Any], answer: Callable[[Any], Any], clock: Callable[[], float] = time.process_time
) -> tuple[float, float, Any, Any]:
    """The least CPU times of reading and of answering, and the last model and answer."""
    times: list[np.ndarray] = []
    while len(times) < 3 and sum(each[1] for each in times) < PATIENCE / 3:
        began, model, loaded = clock(), read(), clock()
        found = answer(model)
        times.append(np.diff([began, loaded, clock()]))
    return *np.min(times, axis=0).tolist(), model, found


def _run_storm(path: Path, query: str, pipe: Connection) -> None:
    import stormpy

    formula = stormpy.parse_properties(query)[0]
    options = {} if query.startswith("multi") else {"environment": stormpy.environments.sound()}

    def check(model: Any) -> float:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)  # Ends this process, and counts only its CPU time.
        result = stormpy.model_checking(model, formula, only_initial_states=True, **options)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return float(result.get_value(model.initial_states[0]))

    # Storm uses one thread, and a timer makes the process's own clock coarse.
    reading, checking, _, value = least_times(
        lambda: stormpy.build_model_from_umb(str(path)), check, time.thread_time
    )
    pipe.send((reading, checking, value))


def storm(path: Path, query: str) -> tuple[float, float, float] | None:
    """The times to read and to check, and the value. None if Storm had to be stopped."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    (child := context.Process(target=_run_storm, args=(path, query, theirs))).start()
    child.join()
    if child.exitcode == -signal.SIGPROF:
        return None
    assert child.exitcode == 0, f"Storm failed on {query}"
    return ours.recv()


def ours(path: Path, query: dict[str, Any]) -> tuple[float, float, float]:
    """The times to read and to solve, and the verified value."""
    goal = query["goal"]
    sd.solve(sd.read(path, **query["read"]), **goal)
    reading, solving, model, result = least_times(
        lambda: sd.read(path, **query["read"]), lambda model: sd.solve(model, **goal)
    )
    assert result.status == "met" and sd.verify(model, result), path
    return reading, solving, result.values[goal.get("maximize") or goal["minimize"]]


def run() -> Iterator[Figure]:
    if not FOLDER.is_dir():
        yield Figure("skipped: the models are not beside the checkout", "")
        return
    ratios: dict[bool, list[float]] = {False: [], True: []}
    reads: dict[str, Figure] = {}
    for name, query in json.loads((FOLDER / "queries.json").read_text("utf-8")).items():
        path, targets = FOLDER / query["file"], query["storm"].startswith("multi")
        (reading, solving, value), peer = ours(path, query), storm(path, query["storm"])
        least = 2 if targets else 1
        if peer is None:
            figure = speedup(name, solving, "Storm, stopped at", PATIENCE, least)
            yield replace(figure, measured=f"over {figure.measured}")
            continue
        np.testing.assert_allclose(value, peer[2], rtol=1e-5, atol=2e-4 * targets)
        ratios[targets].append(peer[1] / solving)
        reads[path.name] = speedup(f"read {path.name}", reading, "Storm", peer[0], 0.5)
        yield speedup(name, solving, "Storm", peer[1], least)
    for job, targets, goal in (("one objective", False, 2), ("targets", True, 10)):
        mean = geometric_mean(ratios[targets])
        yield Figure(f"{job}, geometric mean", "", "Storm", f"{mean:.3g}x", f"{goal}x", mean >= goal)
    for file, label in LABELS.items():
        query = {"read": {"discount": 1}, "goal": {"maximize": f"P(reach {label})"}}
        (_, solving, value), peer = ours(FOLDER / file, query), storm(FOLDER / file, f'Pmax=? [F "{label}"]')
        assert peer is not None
        np.testing.assert_allclose(value, peer[2], rtol=1e-5)
        yield speedup(f"{file}, most P(reach {label})", solving, "Storm", peer[1], 1)
    yield from reads.values()
