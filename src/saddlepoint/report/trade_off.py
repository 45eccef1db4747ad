"""The trade-off that explains a result: the one behind its conflict, or behind its dearest target."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from saddlepoint.api.frontier import frontier
from saddlepoint.api.solve import solve_goal
from saddlepoint.formats.saved.fields import by_kind
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.errors import InputError, SolverError
from saddlepoint.problems.goal import Target
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result, Status
from saddlepoint.results.sweep import Sweep
from saddlepoint.runtime.budget import Budget
from saddlepoint.runtime.progress import listening, report

# A chart needs less accuracy than a verdict, and must not take long.
_TOL, _SECONDS = 1e-4, 10.0
_CHANGES = (-0.02, 0.02, -0.04, 0.04, -0.07, 0.07, -0.1, 0.1)  # of a ratio, as shares


def trade_off(model: MDP, result: Result) -> Frontier | Sweep | None:
    """A frontier of two objectives under the other targets. A ratio has no frontier, so it is swept."""
    goal, names = result.goal, result.objectives
    infeasible = result.status == Status.INFEASIBLE
    targets = [each for each in goal.targets if each.key in result.conflict or not infeasible]
    targets.sort(key=lambda target: -abs(result.prices.get(target.key, 0) * (target.number or 1)))
    if any(is_risk(text, model.objectives) for text in goal.quantities):
        return _swept(model, result, targets[0]) if targets and result.confidence is None else None
    signs: dict[str, float] = {}
    divisor = None
    if goal.objective is not None and not (infeasible and len(targets) > 1):
        above, divisor = parts_of(goal.objective, names)
        signs[above] = 1 if goal.maximize else -1
    try:
        if signs and targets and (divisor or targets[0].parts(names)[1]):
            return _swept(model, result, targets[0])
        for target in list(targets):
            above, below = target.parts(names)
            if below is None and above not in signs and len(signs) < 2:
                signs[above] = target.sign
                targets.remove(target)
        if len(signs) < 2:
            return None
        lessened = [name for name, sign in signs.items() if sign < 0]
        others: dict[str, Any] = by_kind({target.key: target.number for target in targets})
        found = frontier(
            model,
            list(signs)[::-1],
            minimize=lessened,
            **others,
            per_step=goal.per_step,
            tol=_TOL,
            time_limit=_SECONDS,
        )
        return _through(found, result)
    except (InputError, SolverError):  # Without the target, the objective may have no bound.
        return None


def _swept(model: MDP, result: Result, target: Target) -> Sweep:
    """Works outwards from the target, or the nearest one that holds, for as long as time allows."""
    middle = (result.relaxed or {}).get(target.kind, {}).get(target.name, target.number)
    budget, results, spent = Budget(_SECONDS), [result], 0.0
    # A policy of a given form is marked beside the line, and is no point of it.
    for change in (0.0,) * (result.form is not None) + _CHANGES:
        began = time.monotonic()
        if len(results) > 1 and budget.left < spent:  # A point that is cut short could not be shown.
            break
        report("tracing the trade-off", len(results) - 1, len(_CHANGES))
        moved = replace(target, number=middle * (1 + change))
        goal = replace(
            result.goal, targets=tuple(moved if each == target else each for each in result.goal.targets)
        )
        with listening(None):
            results.append(solve_goal(model, goal, _TOL, budget, results[-1]))
        spent = time.monotonic() - began
    return Sweep(target.key, tuple(results[result.form is not None :]))


def _through(found: Frontier, result: Result) -> Frontier:
    """With the result's own point wherever a coarse line would pass below it."""
    if result.status != Status.MET or not len(found.points) or len(found.rays):
        return found
    points = np.vstack([found.points, [result.values[name] for name in found.objectives]])
    placed, hull = points * found.signs / found.sizes, list[int]()
    placed[-1] -= 1e-7
    for at in np.lexsort((-placed[:, 1], -placed[:, 0])).tolist():
        if hull and placed[at, 1] <= placed[hull[-1], 1]:
            continue
        while len(hull) > 1 and np.linalg.det(placed[[hull[-1], at]] - placed[hull[-2]]) <= 0:
            hull.pop()
        hull.append(at)
    if len(found.points) not in hull:
        return found
    hull.sort(key=lambda at: points[at, 0])
    policies = (*found.policies, result.closest)
    return replace(found, points=points[hull], policies=tuple(policies[at] for at in hull), found=None)
