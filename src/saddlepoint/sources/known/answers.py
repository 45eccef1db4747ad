"""Puts what the solver found into the user's units and labels."""

from functools import cache
from typing import Any

import numpy as np

from saddlepoint.planning.evaluation import policy_of, state_totals
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.question import Question
from saddlepoint.results.result import Result


def answer(
    question: Question,
    planner: Planner,
    strategy: Strategy,
    totals: Floats | None,
    known_values: Floats | None = None,
    **fields: Any,
) -> Result:
    """A result for `strategy`. `known_values` are its objective's values by node, negated if minimised."""
    model, goal, unit = question.model, question.linear(totals), question.unit
    pairs, sign, size, ranks = model.pairs, goal.direction.sum(), len(model.states), planner.ranks

    @cache
    def node_values() -> Floats:
        values = (
            state_totals(model, strategy, pairs.weighted(goal.direction))
            if known_values is None
            else known_values
        )
        return values if ranks is None else np.where(ranks > 0, np.nan, values)

    def q_values() -> Floats:
        following = (
            node_values()[-size:]
            if model.criterion.stages is None
            else np.append(node_values(), np.zeros(size))[size : 2 * size]
        )
        scores = model.discount * (pairs.transitions @ following) + (not model.average) * pairs.weighted(
            goal.direction
        )
        table = np.full((size, len(model.actions)), -np.inf)
        table[pairs.state, pairs.action] = np.where(np.isnan(scores), -np.inf, scores)
        table[model.terminal] = 0
        return frozen(sign * unit * table + 0.0)

    values = (
        {} if totals is None else dict(zip(model.objectives, (unit * totals + 0.0).tolist(), strict=True))
    )
    return Result(
        goal=question.goal,
        closest=policy_of(model, strategy),
        values=values,
        intervals={name: (value, value) for name, value in values.items()},
        state_values=(lambda: frozen(sign * unit * node_values()[:size] + 0.0)) if sign else None,
        q_values=q_values if sign else None,
        margin=goal.margin(totals) if totals is not None and question.goal.targets else None,
        warnings=planner.warnings,
        criterion=model.criterion,
        **fields,
    )


def why_undecided(planner: Planner, shortfall: str) -> str:
    """Why the solver stopped while `shortfall` was so, and what would settle it."""
    if not planner.budget.remains():
        return (
            f"The time limit ran out while {shortfall}. Allow more time, and pass this result as warm_start."
        )
    return f"Double precision ran out while {shortfall}. A larger tol or a smaller discount would settle it."
