"""Speed of targets on risk.

A vehicle crosses a square grid within a budget of 2 for each move that it needs, and spares its wear. The
other models are those of suite `real_models`, with a limit on their time or steps. "Least chance" is that of
passing the limit, beside Storm's reward-bounded query. A chance target is set beside Storm's multi-objective
form of that query, and beside the linear program in HiGHS, whose building is not timed and which has only the
totals that still matter. Times are CPU seconds.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import saddlepoint as sd
from benchmarks.families import Arrays
from benchmarks.measure import Figure, seconds, speedup
from benchmarks.peers import highs_program
from benchmarks.suites.real_models import FOLDER, PATIENCE, least_times, storm
from saddlepoint.sources.risk.question import RiskQuestion
from saddlepoint.sources.risk.tallies import TallyGrid

PUBLIC = {
    "consensus": ("steps", 300),
    "csma": ("time", 90),
    "firewire": ("time", 150),
    "wlan3": ("time", 1300),
}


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
    state, action, after, chance, cost, wear = np.array(rows).T
    last = side * side - 1
    rewards = {"cost": cost, "wear": wear}
    return sd.MDP.from_outcomes(
        state, action, after, chance, rewards, discount=1, start=0, terminal=[last], groups={"goal1": [last]}
    )


def _solved(read: Callable[[], sd.MDP], **goal: Any) -> tuple[float, sd.Result]:
    _, took, _, result = least_times(read, lambda model: sd.solve(model, **goal))
    assert result.status == "met", goal
    return took, result


def _least_chance(path: Path, reward: str, limit: int) -> tuple[Figure, float]:
    import stormpy

    tail, [query] = (
        f"P({reward} > {limit})",
        stormpy.parse_properties(f'Pmax=? [F{{"{reward}"}}<={limit} "goal1"]'),
    )
    ours, result = _solved(lambda: sd.read(path, discount=1, terminal=["goal1"]), minimize=tail)
    _, theirs, built, found = least_times(
        lambda: stormpy.build_model_from_umb(str(path)),
        lambda model: stormpy.model_checking(model, query, only_initial_states=True),
    )
    np.testing.assert_allclose(result.values[tail], 1 - found.get_value(built.initial_states[0]), atol=1e-6)
    return speedup(
        f"least chance, {path.stem}, {built.nr_states:,} states", ours, "Storm", theirs, 2
    ), result.values[tail]


def _beside_highs(job: str, model: sd.MDP, result: sd.Result, ours: float) -> Figure:
    [target] = result.goal.targets
    question = RiskQuestion(model, result.goal)
    product = question.listed(*question.exact(TallyGrid())).model
    pairs, rows = product.pairs, [product.objectives.index(each) for each in ("wear", target.name)]
    arrays = Arrays(pairs.state, pairs.action, pairs.transitions, -pairs.rewards[rows], 1.0)
    solver = highs_program(arrays, {"at_least": {target.name: -target.number}}, product.start)
    solver.setOptionValue("time_limit", max(PATIENCE, 12 * ours))
    began = time.process_time()
    solver.run()
    took = time.process_time() - began
    if solver.getModelStatus().name == "kTimeLimit":
        return _over(speedup(job, ours, "HiGHS, stopped at", took, 10))
    np.testing.assert_allclose(result.values["wear"], solver.getInfo().objective_function_value, rtol=1e-5)
    return speedup(job, ours, "HiGHS", took)


def _over(figure: Figure) -> Figure:
    return replace(figure, measured=f"over {figure.measured}")


def _targets(side: int, path: Path) -> Iterator[Figure]:
    model, budget = crossing(side), 4 * (side - 1)
    tail, mean, size = f"P(cost > {budget})", "CVaR(cost, high 10%)", f"{side * side:,} states"
    sd.write(model, path)
    figure, least = _least_chance(path, "cost", budget)
    yield figure
    ours, chance = _solved(lambda: crossing(side), minimize="wear", at_most={tail: least + 0.05})
    query = f'multi(R{{"wear"}}min=? [C], P>={0.95 - least!r} [F{{"cost"}}<={budget} "goal1"])'
    if (peer := storm(path, query)) is None:
        yield _over(speedup(f"chance target, {size}", ours, "Storm, stopped at", PATIENCE, 2))
    else:
        np.testing.assert_allclose(chance.values["wear"], peer[2], rtol=1e-3)
        yield speedup(f"chance target, {size}", ours, "Storm", peer[1], 2)
    yield _beside_highs(f"chance target, {size}", model, chance, ours)
    level = 0.995 * sd.evaluate(model, chance, quantities=mean)[mean]
    took = _solved(lambda: crossing(side), minimize="wear", at_most={mean: level})[0]
    ratio, beside = f"{took / ours:.2g} times as long", f"a chance target {seconds(ours)}"
    yield Figure(f"CVaR target, {size}", seconds(took), beside, ratio, "at most 5", took <= 5 * ours)


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "crossing.umb"
        for text in ("P(cost > 80)", "CVaR(cost, high 10%)"):  # Compiling is not timed.
            for side in (5, 22):
                sd.solve(crossing(side), minimize="wear", at_most={text: 0.3 if text[0] == "P" else 4 * side})
        # On the small grid every peer finishes, so the answers can be compared.
        yield from (replace(each, goal="", reached=None) for each in _targets(10, path))
        yield from _targets(100, path)
    for name, query in PUBLIC.items() if FOLDER.is_dir() else ():
        yield _least_chance(FOLDER / f"{name}.umb", *query)[0]
