"""What to say when no method found an equilibrium."""

import math

from saddlepoint.problems.errors import SolverError


def not_found(tol: float, nearest: float, spent_limit: float | None) -> SolverError:
    """`nearest` is the least gain left, as a share of a size; `spent_limit`, a time limit that ran out."""
    within = "" if spent_limit is None else f" in {spent_limit:g} s (the time_limit)"
    message = f"No equilibrium was found to tol={tol:g}{within}."
    if math.isfinite(nearest):
        message += (
            f" In the nearest strategies, a player could gain {nearest:.3g} times the size of their payoff: "
            "a tol above that accepts them."
        )
    return SolverError(message)
