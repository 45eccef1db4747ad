"""Says so when asking for policies that are sure to end rules a better one out."""

import numpy as np

from saddlepoint.linalg.condensation import sweeping_order
from saddlepoint.planning.factored import ByParts
from saddlepoint.planning.loops import PayingLoop, name_loop
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import AnyStrategy, Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.progress import listening
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.sizing import play_sized


def ruled_out(
    planner: Planner, goal: LinearGoal, totals: Floats, best: Candidate[AnyStrategy], tol: float
) -> tuple[str, ...]:
    """A warning if resting for ever beats `totals`, those of the `best` among the policies that end.

    Where the targets fail only because runs may not stay in a sink, the model lacks a terminal state.
    """
    potential = best.proof.potential if best.proof else None
    if (resting := _rival(planner, None if potential is None else ~(potential >= 0))) is None:
        return ()
    met = goal.margin(totals) >= -tol
    try:
        if resting.model.start is None:
            plan = resting.plan(goal.direction, lambda _: 0.0)
            better = potential is not None and np.any(plan.values > potential + tol * np.abs(potential))
            return _warning(resting, [plan.choice], "does better") if better else ()
        with listening(None):
            outcome = play_sized(goal, resting, tol, planner.budget, verdict_only=not met)[1]
    except PayingLoop:
        return ()
    if outcome.status != Status.MET or (met and goal.loss(totals, outcome.mixture.totals) <= 2 * tol):
        return ()
    choices = [each.policy for _, each in outcome.members if not each.ray]
    if not met and goal.over_zero(outcome.mixture.totals).any():
        return ()
    sinks = planner.ranks is not None and planner.ranks > 0
    if best.status == Status.INFEASIBLE and (sink := _resting_place(resting, choices, sinks)):
        raise InputError(
            f"At discount 1 only policies that are sure to end count, and none of those meets the targets. "
            f"One that meets them can stay for ever in {sink}, from which no terminal state is reached. "
            "If episodes end there, name it in `terminal`. If it must be avoided, name it too, and put a "
            "target of at most 0 on it."
        )
    return _warning(resting, choices, "does better" if met else "meets the targets")


def beyond_frontier(planner: Planner, weights: Floats, limits: Floats, tol: float) -> tuple[str, ...]:
    """A warning if resting for ever passes a limit under its row of `weights`, at a sample of them."""
    if (resting := _rival(planner, None)) is None:
        return ()
    for row in np.unique(np.append(weights.argmax(axis=0), np.arange(0, len(limits), len(limits) // 16 + 1))):
        response = resting.best_response(weights[row], 0.0)
        spare = weights[row] @ response.values - limits[row]
        if not response.ray and spare > tol * np.abs(weights[row]) @ np.abs(response.values):
            return _warning(resting, [response.policy], "lies beyond this frontier")
    return ()


def _rival(planner: Planner, doubtful: Mask | None) -> Planner | None:
    """A planner that may also rest, unless there is no place for that among the `doubtful` states."""
    model, pairs = planner.model, planner.pairs
    if model.criterion.kind != "total" or model.endless or not planner.budget.remains():
        return None
    if isinstance(planner, ByParts) and not planner.given_up:  # It would have at a loop that pays nothing.
        return None
    free = model.free & (~pairs.terminal if doubtful is None else doubtful & ~pairs.terminal).take(
        pairs.state
    )
    if not free.any() or not planner.graph.end_components(free, None, sweeping_order(pairs))[1].any():
        return None
    from saddlepoint.planning.resting import RestingPlanner

    return RestingPlanner(model, planner.budget, planner.residual)


def _resting_place(resting: Planner, choices: list[Indices], among: Mask | bool = True) -> str | None:
    """A loop `among` some states that one of `choices` may come to rest in."""
    model = resting.model
    origins = np.arange(len(model.states)) if model.start is None else np.flatnonzero(model.start)
    for choice in choices:
        taken = Strategy.always(choice).taken(model.pairs)
        visited = resting.graph.reached(origins, taken) & among
        component = resting.graph.end_components(taken & visited[model.pairs.state])[0]
        if component.max() >= 0:
            return name_loop(model, choice[component == 0])
    return None


def _warning(resting: Planner, choices: list[Indices], does: str) -> tuple[str, ...]:
    if (loop := _resting_place(resting, choices)) is None:
        return ()
    return (
        f"Only policies that are sure to end count here, and that rules out one that {does}: it can "
        f"stay for ever in {loop}. If episodes end there, name it in `terminal`.",
    )
