"""Draws the figure of Gattami (2018) for the manual: `python -m benchmarks.slides_figure`."""

from pathlib import Path

import numpy as np

import saddlepoint as sd
from saddlepoint.problems.state_action_index import StateActionIndex
from saddlepoint.td.compiled import CompiledModel, train
from saddlepoint.td.learner import Learner

PICTURE = Path(__file__).parent.parent / "docs" / "methods" / "target-game.png"
RUNS = 1_000
TIMES = np.unique(np.geomspace(1, 10_000, 61).round().astype(int))
STEP_SIZES = {"4 / (4 + n), the default": None, "1 / (1 + n)": {"delay": 1}}


def largest_errors(step_size: dict | None, runs: int = RUNS) -> np.ndarray:
    """At each of `TIMES`, the largest L1 distance over the runs from the probabilities (1/3, 1/3, 1/3)."""
    model = sd.example("three-targets")
    game = sd.target_game(model, at_least=dict.fromkeys(model.objectives, 1 / 3))
    simulator, sizes = CompiledModel.of(game.pairs, np.eye(2), game.start), StateActionIndex.of(game).sizes
    errors = np.zeros((runs, len(TIMES)))
    for seed in range(runs):
        learner, rng = Learner("minimax-q", 2, game.discount, step_size), np.random.default_rng(seed)
        learner.add_states(sizes)
        for column, time in enumerate(TIMES.tolist()):
            train(learner, simulator, time - learner.steps, rng)
            errors[seed, column] = np.abs(learner.tables.strategies[0] - 1 / 3).sum()
    return errors.max(axis=0)


def main() -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, step_size), style in zip(STEP_SIZES.items(), ("-", "--"), strict=True):
        axes.loglog(TIMES, largest_errors(step_size), style, label=name)
    axes.set(xlabel="time steps", ylabel=f"largest L1 error in {RUNS:,} runs", xlim=(1, TIMES[-1]))
    axes.set_title("Minimax-Q on three targets, exploring half of the time", loc="left", fontsize=11)
    axes.legend(
        title="step size of a Q-value's n-th update", frameon=False, loc="lower left", alignment="left"
    )
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, dpi=110, metadata={"Software": None})
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
