"""The trade-off that explains a result: the one behind its conflict, or behind its dearest target."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from saddlepoint.api.frontier import frontier
from saddlepoint.formats.fields import by_kind
from saddlepoint.models.errors import InputError, SolverError
from saddlepoint.models.frontier import Frontier
from saddlepoint.models.goal import Target, objective_named
from saddlepoint.models.mdp import MDP
from saddlepoint.models.result import Result, Status
from saddlepoint.models.sweep import Sweep
from saddlepoint.targets.sweep import sweep

# A chart needs less accuracy than a verdict, and must not take long.
_TOL, _SECONDS = 1e-4, 10.0
_RATIOS = np.linspace(0.9, 1.1, 11)


def trade_off(model: MDP, result: Result) -> Frontier | Sweep | None:
    """A frontier of two objectives under the other targets. A ratio has no frontier, so it is swept."""
    goal, names = result.goal, list(result.values)
    infeasible = result.status == Status.INFEASIBLE
    targets = [each for each in goal.targets if each.key in result.conflict or not infeasible]
    targets.sort(key=lambda target: -abs(result.prices.get(target.key, 0) * (target.number or 1)))
    signs: dict[str, float] = {}
    if goal.objective is not None and not (infeasible and len(targets) > 1):
        signs[objective_named(goal.objective, names)] = 1 if goal.maximize else -1
    common: dict[str, Any] = {"per_step": goal.per_step, "tol": _TOL, "time_limit": _SECONDS}
    try:
        if signs and targets and targets[0].parts(names)[1] is not None:
            swept, limits = targets[0], _by_kind(goal.targets)
            around = (result.relaxed or limits)[swept.kind].get(swept.name, swept.number)
            limits[swept.kind][swept.name] = around * _RATIOS
            common["maximize" if goal.maximize else "minimize"] = goal.objective
            common["time_limit"] /= len(_RATIOS) / 2  # It is for each number, and most need far less.
            return sweep(model, **limits, **common, warm_start=result)
        for target in list(targets):
            above, below = target.parts(names)
            if below is None and above not in signs and len(signs) < 2:
                signs[above] = target.sign
                targets.remove(target)
        if len(signs) < 2:
            return None
        lessened = [name for name, sign in signs.items() if sign < 0]
        return frontier(model, list(signs)[::-1], minimize=lessened, **_by_kind(targets), **common)
    except (InputError, SolverError):  # Without the target, the objective may have no bound.
        return None


def _by_kind(targets: Iterable[Target]) -> dict[str, Any]:
    return by_kind({target.key: target.number for target in targets})
