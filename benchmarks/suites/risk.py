"""Targets on risk and on events.

500 seeded problems are held against a linear program that carries the running total, and given to `verify`.
Then a vehicle crosses a 100 by 100 grid in the wind, within a budget. The least chance of passing the budget
is timed against Storm's reward-bounded query, and a CVaR target against a chance target.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import saddlepoint as sd
from benchmarks.measure import Figure
from benchmarks.running_total_lp import disagreement

SEEDS, SIDE, BUDGET = 500, 100, 400


def crossing(side: int) -> sd.MDP:
    """East or north, slowly for a cost of 2, or quickly for 1 and some wear, with a chance of a slip."""
    rng, rows = np.random.default_rng(0), []
    for state in range(side * side - 1):
        east, north = state + (state % side < side - 1), state + side * (state < side * (side - 1))
        for action, ahead in enumerate((east, north, east, north)):
            slip, quick = (rng.uniform(0.4, 0.6), 1) if action > 1 else (rng.uniform(0.02, 0.1), 0)
            if ahead != state:
                rows += [
                    (state, action, to, chance, 2 - quick, quick)
                    for to, chance in ((ahead, 1 - slip), (state, slip))
                ]
    state, action, after, chance, cost, hours = np.array(rows).T
    last = side * side - 1
    rewards = {"cost": cost, "wear": hours}
    return sd.MDP.from_outcomes(
        state, action, after, chance, rewards, discount=1, start=0, terminal=[last], groups={"goal": [last]}
    )


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def _storm(model: sd.MDP, budget: int) -> tuple[float, float]:
    import stormpy

    with tempfile.TemporaryDirectory() as folder:
        sd.write(model, path := Path(folder) / "model.drn")
        built = stormpy.build_model_from_drn(str(path))
    [query] = stormpy.parse_properties(f'Pmax=? [F{{"cost"}}<={budget} "goal"]')
    found, seconds = _timed(lambda: stormpy.model_checking(built, query, only_initial_states=True))
    return 1 - float(found.get_value(built.initial_states[0])), seconds


def speed(side: int = SIDE, budget: int = BUDGET) -> Iterator[Figure]:
    model, tail = crossing(side), f"P(cost > {budget})"
    sd.solve(crossing(4), minimize="wear", at_most={"CVaR(cost, high 10%)": 14})  # Loads the kernels.
    least, ours = _timed(lambda: sd.solve(model, minimize=tail).values[tail])
    theirs, seconds = _storm(model, budget)
    yield Figure(
        f"least chance, {side * side:,} states",
        f"{ours:.2f} s",
        measured=f"Storm {seconds:.2f} s; {least:.6g} against {theirs:.6g}",
        goal="2x Storm",
        reached=2 * ours <= seconds and abs(least - theirs) < 1e-5,
    )
    chance, first = _timed(lambda: sd.solve(model, minimize="wear", at_most={tail: least + 0.05}))
    mean = "CVaR(cost, high 10%)"
    level = 0.995 * sd.evaluate(model, chance, quantities=mean)[mean]
    result, second = _timed(lambda: sd.solve(model, minimize="wear", at_most={mean: level}))
    yield Figure(
        "a CVaR target",
        f"{second:.2f} s, {result.status}",
        measured=f"a chance target {first:.2f} s, {chance.status}",
        goal="at most 5 chance targets",
        reached=second <= 5 * first and "undecided" not in (result.status, chance.status),
    )


def run() -> Iterator[Figure]:
    wrong = [seed for seed in range(SEEDS) if disagreement(seed)]
    yield Figure(
        "agreement with the LP",
        f"{SEEDS - len(wrong)} of {SEEDS} right and verified",
        measured=f"wrong seeds: {wrong}",
        goal="all",
        reached=not wrong,
    )
    yield from speed()
