"""For how many steps a work list is simulated, and what its intervals are then for."""

from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.policies.work_list import LONGEST_RUN, WorkListPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.sources.fleet.delays import SHARES, Delayed
from saddlepoint.sources.fleet.runs import Sampling, simulate

# Steps that count less than this are allowed for, and not simulated.
_NEGLIGIBLE = 1e-4
# Doubled until it is enough. Its half is a multiple of the usual periods.
_SHORTEST = 24
_MOST_WORK = 2e8  # pairs times steps of one run


@dataclass(frozen=True, eq=False)
class Window:
    columns: StepColumns
    assumptions: tuple[str, ...] = ()
    objection: str | None = None  # why the steps do not stand for the whole run
    drift: Floats | float = 0.0  # (J,) how far they are from the whole run, for the plan in expectation
    runaway: Floats | float = 0.0  # as in an `Evaluation`


def window_of(fleet: Fleet, policy: WorkListPolicy, goal: Goal, sampling: Sampling) -> Window:
    """Chosen on runs of its own, so the runs for the intervals are fresh."""
    criterion = fleet.criterion

    def columns(steps: int) -> StepColumns:
        return StepColumns.of(
            goal.quantities, fleet.objectives, criterion, criterion.unit(goal.per_step), steps
        )

    if criterion.kind in ("horizon", "discounted"):
        return Window(columns(fleet.horizon or int(criterion.steps_until(_NEGLIGIBLE))))
    steps, delayed = _SHORTEST, [Delayed(fleet, policy, share) for share in SHARES]
    if criterion.average and (lost := delayed[-1].lost_from()) is not None:
        return Window(
            columns(steps),
            (f"The intervals are for the mean of steps {steps // 2} to {steps - 1}.",),
            f"Under the work list, a unit may never come back to {fleet.units.describe(lost)}, so no "
            "simulation shows the long-run average. Give such units a way back, or a horizon or a discount.",
            np.inf,
        )
    while True:
        if criterion.average:
            window = _settled(delayed, columns(steps), sampling)
        else:
            window = _ended(delayed, goal, columns(steps), sampling)
        steps *= 2
        affordable = steps <= min(LONGEST_RUN, _MOST_WORK / len(policy.action)) and sampling.budget.remains()
        if not window.objection or not affordable or np.isinf(window.drift).any():
            return window


def _ended(delayed: list[Delayed], goal: Goal, columns: StepColumns, sampling: Sampling) -> Window:
    """Enough if the plan leaves next to nothing, and in trial runs all is over in half the steps."""
    fleet, policy, steps = delayed[0].fleet, delayed[0].policy, columns.steps
    model = fleet.stacked.counting(goal.quantities)
    assumptions = (
        f"Later steps add nothing. The intervals are for the totals of the first {steps:,} steps.",
    )
    try:
        early, rest, ends = np.stack([each.after(steps) for each in delayed], axis=1)
        endless = np.where(ends[0] != 0, *ends)
        trapped = bool(np.any(endless[list(model.counted or ())] != 0))
    except (InputError, SolverError):
        trapped = True
    if trapped:
        objection = "Under the work list, a unit may never end. Give it a way to, or a horizon or a discount."
        return Window(columns, assumptions, objection, np.inf)
    busy = (
        model.pairs.rewards[endless == 0].any(axis=0) if model.endless else ~model.terminal[model.pairs.state]
    )
    late = StepColumns(("busy",), (), np.empty((0, 1)), np.append(np.arange(steps) >= steps // 2, 0.0))
    counting = fleet.paying(late.objectives, np.array([busy], float), None, fleet.criterion)
    over = np.all(rest <= _NEGLIGIBLE * early) and not np.any(
        simulate(counting, policy, late, sampling.pilot(fleet, steps), sampling.rng, True, sampling.budget)
    )
    objection = (
        f"Under the work list, units may still be going after {steps // 2:,} steps. Raise the capacity if an "
        "action that they need never fits, or give them a horizon."
    )
    return Window(columns, assumptions, None if over else objection, rest.max(axis=0), endless)


def _settled(delayed: list[Delayed], columns: StepColumns, sampling: Sampling) -> Window:
    """Enough if the plan's exact mean has settled, and trial runs earn no more or less than just before."""
    fleet, policy, steps = delayed[0].fleet, delayed[0].policy, columns.steps
    drift, size = np.stack([each.means(columns.fading[:-1]) for each in delayed], axis=1)
    # A cycle of another period leaves an error that fades only as 1 / steps.
    drift, allowed = drift.max(axis=0), max(3e-4, 1e-6 * steps) * size.max(axis=0)
    settled = bool(np.all(drift <= allowed))
    if settled:
        before = np.append(np.repeat([0, 4 / steps, 0, 0], steps // 4), 0)
        changes = replace(columns, fading=columns.fading - before)
        runs = simulate(
            fleet, policy, changes, sampling.pilot(fleet, steps), sampling.rng, True, sampling.budget
        )
        settled = bool(
            np.all(np.abs(runs.mean(axis=0)) <= 3.5 * runs.std(axis=0) / np.sqrt(len(runs)) + 3 * allowed)
        )
    assumption = (
        f"The fleet has settled by step {steps // 2:,}. The intervals are for the mean of steps "
        f"{steps // 2:,} "
        f"to {steps - 1:,} of a run from the start."
    )
    objection = (
        f"The fleet had not settled after {steps // 2:,} steps, so no simulation shows its long-run average. "
        "Start it nearer to how it runs in the end, or give it a horizon or a discount."
    )
    return Window(columns, (assumption,), None if settled else objection, drift)
