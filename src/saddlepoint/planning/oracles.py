"""Chooses the planner for the way a model adds up its rewards."""

from saddlepoint.models.mdp import MDP
from saddlepoint.planning.planner import Planner
from saddlepoint.runtime.budget import Budget


def oracle_for(model: MDP, budget: Budget | None = None, residual: float = 0.0) -> Planner:
    """Imports only the one it needs: the undiscounted planners bring in much of SciPy."""
    if model.horizon is not None:
        from saddlepoint.planning.horizon import HorizonPlanner

        return HorizonPlanner(model, budget, residual)
    if model.average:
        from saddlepoint.planning.average import AveragePlanner

        return AveragePlanner(model, budget, residual)
    if model.episodic:
        from saddlepoint.planning.episodic import EpisodicPlanner

        return EpisodicPlanner(model, budget, residual)
    from saddlepoint.planning.discounted import DiscountedPlanner

    return DiscountedPlanner(model, budget, residual)
