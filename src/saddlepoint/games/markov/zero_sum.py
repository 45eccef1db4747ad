"""Zero-sum Markov games: Newton's method on Shapley's equation v = T v, with two safeguards.

Newton's step (Pollatschek and Avi-Itzhak) evaluates the strategies that solve each state's matrix game. It is
fast near the solution, but can cycle. So the horizon, 1 / (1 - discount), is raised in leaps, each from the
solution before, and a leap on which Newton stalls is shortened. If a short one stalls too, Hoffman and Karp's
step takes over: what the first player's strategy guarantees. Those values always rise to the game's.
"""

from collections.abc import Iterator

import numpy as np

from saddlepoint.games.markov.stages import KernelGame, StageGames, StrategyProfile, advantage, stage_payoffs
from saddlepoint.games.matrix.simplex import solve_zero_sum
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.planning.bellman import greedy
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import inner_kernel, lean_kernel
from saddlepoint.runtime.progress import report

_FIRST_LEAP, _SHORT_LEAP = 24.0, 2.0  # factors on the horizon
_ON_THE_WAY = 0.03  # how exactly values are found at a shorter horizon
_PATIENCE = 6  # Newton steps that may pass without halving the residual
_FORCING = 0.01  # how exactly a Newton step is solved, as a share of the residual
_SWEEPS, _SETTLED = 6, 1e-3  # sweeps between steps, and a residual at which one is enough
_REFINEMENTS = 3
_POLISHING_COST = 2e9  # the most for a step, in entries visited


def zero_sum_candidates(stages: StageGames, tol: float, budget: Budget) -> Iterator[StrategyProfile]:
    """Ever more exact solutions. Each is folded into the rewards, so the next is rounded more finely."""
    search, total = _Search(stages, tol, budget), np.zeros(len(stages.game.states))
    shared = stages.rewards[:, 0].sum() / (1 - stages.discount)
    for refinement in range(_REFINEMENTS):
        search.raise_horizon(np.inf if refinement else _FIRST_LEAP)
        total += search.values
        yield (found := StrategyProfile(search.x, search.y, np.array([total, shared - total])))
        search.rewards, search.values = stages.advantages(search.rewards, search.values), 0 * total
    from saddlepoint.games.markov.linearisation import Linearisation  # SciPy's LU is slow to import.
    from saddlepoint.games.markov.polishing import polish

    # Where one action stakes a million steps' worth, the simplex method cannot resolve a step's worth.
    if budget.remains() and (system := Linearisation(stages)).cost < _POLISHING_COST:
        yield polish(system, np.append(found.x, found.y), found.values)[0]


class _Search:
    """Strategies and values, improved in place."""

    def __init__(self, stages: StageGames, tol: float, budget: Budget) -> None:
        self.stages, self.budget, self.rewards = stages, budget, stages.rewards[0]
        self.x, self.y = np.zeros(len(stages.rows.action)), np.zeros(len(stages.columns.action))
        self.values = np.zeros(len(stages.game.states))
        # In a large game, some region is nearly always still on the move.
        self._patience = _PATIENCE + len(self.values) ** 0.5 / 5
        self._enough = tol * (1 - stages.discount) / 8
        self._scratch = np.empty(stages.largest[0] * stages.largest[1]), workspace(*stages.largest)

    def raise_horizon(self, leap: float) -> None:
        """Solve the game, by way of the same game at shorter horizons."""
        reached, final = 1.0, 1 / (1 - self.stages.discount)
        while True:
            horizon, before = min(reached * leap, final), (self.x.copy(), self.y.copy(), self.values.copy())
            stages = self.stages if horizon == final else self.stages.discounted(1 - 1 / horizon)
            wanted = 0.0 if horizon == final else _ON_THE_WAY / horizon
            if reached > 1:
                self._evaluate(stages, self.y, _FORCING / horizon)
            if not self._newton(stages, wanted):
                self.x, self.y, self.values = before
                if horizon / reached > _SHORT_LEAP:
                    leap = (horizon / reached) ** 0.5
                    continue
                self._hoffman_karp(stages, wanted)
            if horizon == final or not self.budget.remains():
                return
            reached, leap = horizon, max(_SHORT_LEAP, leap**1.2)

    def _newton(self, stages: StageGames, wanted: float) -> bool:
        """Whether the residual fell to `wanted`, to rounding, or before it stalled, far enough for `tol`."""
        record, stalled = np.inf, 0
        while (residual := self._sweep(stages)) > max(wanted, stages.rounding(self.values)):
            record, stalled = (residual, 0) if residual < record / 2 else (record, stalled + 1)
            if stalled >= self._patience:
                return residual <= max(self._enough, 100 * stages.rounding(self.values))
            before = self.values.copy()
            self._evaluate(stages, self.y, residual * min(_FORCING, residual, 1 - stages.discount))
            if stalled >= 2:
                # Half steps break the short cycles that are common in some corner of a large game.
                self.values += (before - self.values) / 2
        return True

    def _hoffman_karp(self, stages: StageGames, wanted: float) -> None:
        """Each step gains at least what a sweep does, so this ends."""
        guaranteed = np.full(len(self.values), -np.inf)
        self._sweep(stages)
        while True:
            self._guarantee(stages)
            rise, guaranteed = (self.values - guaranteed).max(), self.values.copy()
            if min(rise, self._sweep(stages)) <= max(
                wanted, self._enough / 100, stages.rounding(self.values)
            ):
                return

    def _guarantee(self, stages: StageGames) -> None:
        """Move the values to what x earns against the best reply, found by policy iteration from y."""
        weights, columns = self.x[stages.rows.of_pair], stages.columns
        reply, choice = self.y, np.empty(len(self.values), dtype=np.int32)
        while self.budget.remains():
            self._evaluate(stages, reply, 0.0)
            paid = weights * stages.advantages(self.rewards, self.values)
            gains = -np.bincount(columns.of_pair, paid).astype(np.float64)
            greedy(columns.first, gains, choice)
            held = np.add.reduceat(reply * gains, columns.first[:-1])
            switching = gains[choice] - held > 4 * stages.rounding(self.values)
            if not switching.any():
                return
            reply = np.where(switching[columns.state], 0.0, reply)
            reply[choice[switching]] = 1.0

    def _evaluate(self, stages: StageGames, y: Floats, residual: float) -> None:
        stages.evaluate(self.x, y, self.rewards[None], self.values[None], residual)

    def _sweep(self, stages: StageGames) -> float:
        """The residual after sweeps to and fro, which carry news along any path. 0 if time is up."""
        for sweep in range(_SWEEPS):
            point = self.values, self.x, self.y
            residual = _shapley_sweep(stages.layout, self.rewards, *point, sweep % 2 == 1, *self._scratch)
            if residual < _SETTLED:
                break
        report(f"Solving the zero-sum game at discount {stages.discount:.6g}: residual {residual:.1e}")
        return residual if self.budget.remains() else 0.0


@lean_kernel
def _shapley_sweep(
    layout: KernelGame,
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
        rows = x[layout.first_row[state] : layout.first_row[state + 1]]
        columns = y[layout.first_column[state] : layout.first_column[state + 1]]
        change = _lasting_saddle(layout, state, rewards, values, rows, columns)
        if np.isnan(change):
            stage_payoffs(layout, state, rewards, values, payoffs)
            change, _ = solve_zero_sum(
                payoffs, len(rows), len(columns), rows, columns, bool(rows.any()), work
            )
        values[state] += change
        residual = max(residual, abs(change))
    return residual


@inner_kernel
def _lasting_saddle(
    layout: KernelGame, state: int, rewards: Floats, values: Floats, x: Floats, y: Floats
) -> float:
    """The payoff of x and y if they are pure and still a saddle point, from one row and column; or NaN."""
    m, n, row, column = len(x), len(y), -1, -1
    for i in range(m):
        row = i if x[i] == 1 else row
    for j in range(n):
        column = j if y[j] == 1 else column
    if row < 0 or column < 0:
        return np.nan
    first, here, floor, ceiling = layout.first_pair[state], values[state], np.inf, -np.inf
    for j in range(n):
        floor = min(floor, advantage(layout, first + row * n + j, rewards, values, here))
    for i in range(m):
        ceiling = max(ceiling, advantage(layout, first + i * n + column, rewards, values, here))
    return floor if ceiling <= floor else np.nan
