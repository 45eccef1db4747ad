"""Zero-sum Markov games: Newton's method on Shapley's equation v = T v, with a safeguard.

Newton's step (Pollatschek and Avi-Itzhak) evaluates the strategies that solve each state's matrix game. It is
fast, but can cycle. Once it stops halving the residual, Hoffman and Karp's step takes over: what the first
player's strategy guarantees. Those values rise to the game's at least as fast as Shapley's iteration.
"""

from collections.abc import Iterator

import numpy as np

from saddlepoint.games.markov.stages import Candidate, Layout, Stages, stage_payoffs
from saddlepoint.games.simplex import solve_zero_sum
from saddlepoint.games.tableau import workspace
from saddlepoint.models.arrays import Floats, Indices
from saddlepoint.planning.bellman import greedy
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report

_PATIENCE = 8  # Newton steps that may pass without halving the residual
_SWEEPS = 3  # between steps: they cost less, and carry news further
_REFINEMENTS = 4
_FORCING = 0.01  # how exactly a Newton step is solved, as a share of the residual


def zero_sum_candidates(stages: Stages, tol: float, budget: Budget) -> Iterator[Candidate]:
    """Ever more exact solutions. Each is folded into the rewards, so the next is rounded more finely."""
    x, y = np.zeros(len(stages.rows.action)), np.zeros(len(stages.columns.action))
    rewards, total = stages.rewards[0], np.zeros(len(stages.game.states))
    # Where play ends, a large offset widens the range of payoffs, but should not loosen the answer.
    spread = np.ptp(rewards[~stages.game.terminal[stages.game.pairs.state]]) if rewards.any() else 0.0
    wanted = tol * spread * (1 - stages.discount) / 100
    for _ in range(_REFINEMENTS):
        values = _fixed_point(stages, rewards, x, y, wanted, budget)
        total += values
        yield Candidate(x, y, np.array([total, -total]))
        rewards, wanted = stages.advantages(rewards, values), wanted / 100


def _fixed_point(
    stages: Stages, rewards: Floats, x: Floats, y: Floats, wanted: float, budget: Budget
) -> Floats:
    """Values whose residual is within `wanted` or rounding, and in x and y the strategies for them."""
    values = np.zeros(len(stages.game.states))
    scratch = np.empty(stages.largest[0] * stages.largest[1]), workspace(*stages.largest)
    record, stalled, guaranteed, backwards = np.inf, 0, None, True
    while True:
        for _ in range(_SWEEPS):
            backwards = not backwards
            residual = _shapley_sweep(stages.layout, rewards, values, x, y, backwards, *scratch)
            if residual <= max(wanted, stages.rounding(values)) or not budget.remains():
                return values
        report(f"Solving the zero-sum game: residual {residual:.1e}")
        if residual < record / 2 and guaranteed is None:
            record, stalled = residual, 0
        elif (stalled := stalled + 1) >= _PATIENCE:
            _guarantee(stages, rewards, values, x, y)
            if guaranteed is not None and (values - guaranteed).max() <= 4 * stages.rounding(values):
                return values
            guaranteed = values.copy()
            continue
        stages.evaluate(x, y, rewards[None], values[None], residual * min(_FORCING, residual))


def _guarantee(stages: Stages, rewards: Floats, values: Floats, x: Floats, y: Floats) -> None:
    """Put in `values` what x earns against the best reply, found by policy iteration from y."""
    weights, choice = x[stages.rows.of_pair], np.empty(len(values), dtype=np.int32)
    while True:
        stages.evaluate(x, y, rewards[None], values[None], 0.0)
        gains = -np.bincount(stages.columns.of_pair, weights * stages.advantages(rewards, values))
        greedy(stages.columns.first, gains, choice)
        held = np.add.reduceat(y * gains, stages.columns.first[:-1])
        switching = gains[choice] - held > 4 * stages.rounding(values)
        if not switching.any():
            return
        y = np.where(switching[stages.columns.state], 0.0, y)
        y[choice[switching]] = 1.0


@kernel
def _shapley_sweep(
    layout: Layout,
    rewards: Floats,
    values: Floats,
    x: Floats,
    y: Floats,
    backwards: bool,
    payoffs: Floats,
    work: tuple[Floats, Indices],
) -> float:
    """Solve each state's matrix game in turn, and update its value at once. Returns the largest change."""
    residual = 0.0
    for position in range(len(values)):
        state = len(values) - 1 - position if backwards else position
        stage_payoffs(layout, state, rewards, values, payoffs)
        rows = x[layout.first_row[state] : layout.first_row[state + 1]]
        columns = y[layout.first_column[state] : layout.first_column[state + 1]]
        change, _ = solve_zero_sum(payoffs, len(rows), len(columns), rows, columns, np.bool_(True), work)
        values[state] += change
        residual = max(residual, abs(change))
    return residual
