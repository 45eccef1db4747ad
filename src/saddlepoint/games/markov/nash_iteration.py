"""General-sum Markov games, the quick way: solve each state's bimatrix game, update its values, and repeat.

This need not converge, but it often does, at a cost that grows no faster than the game. What keeps it from
settling is that a state jumps to another equilibrium, and so changes the games of the states that lead to it.
So a state keeps to the actions that it plays for as long as they make an equilibrium.
"""

import numpy as np

from saddlepoint.games.markov.stage_equilibria import best_pure, earned, least_paying, on_same_supports
from saddlepoint.games.markov.stages import KernelGame, StageGames, StrategyProfile, stage_payoffs
from saddlepoint.games.matrix.tableau import workspace
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.compiling import kernel
from saddlepoint.runtime.progress import report

SWEEPS = 3  # in a round
_FIRST_HORIZON, _LEAP = 24.0, 6.0
_ON_THE_WAY = 0.03  # how exactly values are found at a shorter horizon
_PATIENCE = 12  # rounds that may pass without progress
_CALM_STEP = 0.3
_CALM_TRIES = 12
_COOLING = 0.9


class NashIteration:
    """Each run goes on from where the last one stopped."""

    def __init__(self, stages: StageGames, budget: Budget) -> None:
        self.stages, self.budget = stages, budget
        self.x, self.y = np.zeros(len(stages.rows.action)), np.zeros(len(stages.columns.action))
        self.values = np.zeros((2, len(stages.game.states)))
        self._heat, self._draws = np.zeros(len(stages.game.states)), 0
        m, n = stages.largest
        floats = np.empty((3, max(m * n, m + n, (min(m, n) + 1) ** 2)))
        self._scratch = floats, np.empty((3, m + n), np.int32), workspace(m, n)

    def boldly(self) -> StrategyProfile:
        """Take full steps and prefer equilibria that pay well, at ever longer horizons."""
        horizon = _FIRST_HORIZON
        while horizon * (1 - self.stages.discount) < 0.5:
            self._settle(self.stages.discounted(1 - 1 / horizon), _ON_THE_WAY / horizon)
            horizon *= _LEAP
        self._settle(self.stages, 0.0)
        return StrategyProfile(self.x, self.y, self.values)

    def _settle(self, stages: StageGames, wanted: float) -> None:
        """Progress is a lower residual, or higher values, as where the players have the same interests."""
        record, highest, stalled = np.inf, -np.inf, 0
        if self.x.any():
            self._evaluate(stages, _ON_THE_WAY)
        elif not stages.game.terminal.any():
            # From here, an offset in the rewards does not change which equilibrium is found.
            self.values += stages.rewards.mean(axis=1, keepdims=True) / (1 - stages.discount)
        while stalled < _PATIENCE and (residual := self._round(stages, calm=False)[0]) > wanted:
            self._evaluate(stages, residual)
            stalled, total = stalled + 1, self.values.sum()
            if residual < record / 2:
                record, stalled = residual, 0
            if total > highest + residual:
                highest, stalled = total, 0

    def calmly(self, rounds: int) -> StrategyProfile:
        """Take short steps and the jumps that change the values least. States that keep jumping vary them."""
        record = np.inf
        for _ in range(rounds):
            residual, jumped = self._round(self.stages, calm=True)
            if not residual:
                break
            self._heat += (1 - _COOLING) * (jumped - self._heat)
            if jumped.any():
                record = np.inf
            elif residual < record:
                # Short steps are slow at discounts near 1. Leap again only if the last leap helped.
                record = residual / 2
                self._evaluate(self.stages, residual)
        return StrategyProfile(self.x, self.y, self.values)

    def shake(self) -> None:
        """Make every state choose afresh, to leave a cycle that calm steps do not."""
        self.x[:], self._heat[:] = 0.0, 1.0

    def _evaluate(self, stages: StageGames, residual: float) -> None:
        stages.evaluate(self.x, self.y, stages.rewards, self.values, residual * (1 - stages.discount) / 4)

    def _round(self, stages: StageGames, calm: bool) -> tuple[float, Mask]:
        """The residual, or 0 if it is time to stop, and the states that jumped."""
        jumped = np.zeros(len(self._heat), dtype=np.bool_)
        point = self.x, self.y, self.values, self._heat, jumped
        for _ in range(SWEEPS):
            self._draws += 1
            residual = _nash_sweep(stages.layout, stages.rewards, *point, calm, self._draws, *self._scratch)
        report(f"Solving each state's game: residual {residual:.1e}")
        return residual if residual > stages.rounding(self.values) and self.budget.remains() else 0.0, jumped


@kernel
def _nash_sweep(
    layout: KernelGame,
    rewards: Floats,
    x: Floats,
    y: Floats,
    values: Floats,
    heat: Floats,
    jumped: Mask,
    calm: bool,
    draws: int,
    floats: Floats,
    numbers: Indices,
    work: tuple[Floats, np.ndarray],
) -> float:
    """Update each state's strategies and values in turn. Returns the largest residual in a value."""
    residual, A, B, spare = 0.0, floats[0], floats[1], floats[2]
    for state in range(len(heat)):
        for player in range(2):
            stage_payoffs(layout, state, rewards[player], values[player], floats[player])
        rows = x[layout.first_row[state] : layout.first_row[state + 1]]
        columns = y[layout.first_column[state] : layout.first_column[state + 1]]
        pure, best_for_both = (-1, False) if calm else best_pure(A, B, rows, columns)
        if best_for_both or not on_same_supports(A, B, rows, columns, spare, numbers):
            jumped[state] = True
            if pure >= 0:
                rows[:], columns[:] = 0.0, 0.0
                rows[pure // len(columns)] = columns[pure % len(columns)] = 1.0
            else:
                tries = min(_CALM_TRIES, len(rows) + len(columns)) if calm else 1
                draw = calm * _CALM_TRIES * (draws * len(heat) + state)
                least_paying(A, B, rows, columns, tries, heat[state], draw, spare, work)
        for player in range(2):
            change = earned(floats[player], rows, columns)
            values[player, state] += _CALM_STEP * change if calm else change
            residual = max(residual, abs(change))
    return residual
