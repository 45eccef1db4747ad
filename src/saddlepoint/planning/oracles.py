"""Chooses the planner for a model's criterion."""

from saddlepoint.planning.planner import Planner
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.narrowing import factors_of
from saddlepoint.runtime.budget import Budget


def oracle_for(model: MDP, budget: Budget | None = None, residual: float = 0.0) -> Planner:
    """Imports only the one it needs: the undiscounted planners bring in much of SciPy."""
    if model.criterion.kind == "horizon":
        from saddlepoint.planning.horizon import HorizonPlanner

        return HorizonPlanner(model, budget, residual)
    if model.criterion.kind == "average":
        from saddlepoint.planning.average import AveragePlanner

        return AveragePlanner(model, budget, residual)
    if model.endless:
        from saddlepoint.planning.resting import RestingPlanner

        return RestingPlanner(model, budget, residual)
    if model.criterion.kind == "total":
        from saddlepoint.planning.total import TotalPlanner

        return TotalPlanner(model, budget, residual)
    from saddlepoint.planning.discounted import DiscountedPlanner

    return DiscountedPlanner(model, budget, residual)


def oracle_by_parts(model: MDP, budget: Budget | None = None, residual: float = 0.0) -> Planner:
    """Like `oracle_for`, but it lists a factored model's outcomes only if it has to."""
    kind = model.criterion.kind
    if factors_of(model) is None or model.endless or (model.average and model.terminal.any()):
        return oracle_for(model, budget, residual)
    from saddlepoint.planning.factored import HorizonByParts, IterationByParts

    if kind == "horizon":
        return HorizonByParts(model, budget, residual, oracle_for)
    if kind != "total" or model.criterion.clocked:
        return IterationByParts(model, budget, residual, oracle_for)
    from saddlepoint.planning.factored_total import TotalByParts

    planner = TotalByParts(model, budget, residual, oracle_for)
    return planner if planner.can_end else planner.listed
