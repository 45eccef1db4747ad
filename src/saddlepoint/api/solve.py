"""`solve`: a goal on a known model, to a policy and a verdict."""

from typing import Unpack

import numpy as np

from saddlepoint.planning.loops import PayingLoop, name_loop
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.problems.errors import InputError, number_between, quoted
from saddlepoint.problems.goal import Goal, GoalArguments
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.question import Question
from saddlepoint.results.result import Result
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.unconstrained import optimise

# A model with fewer outcomes is solved well past `tol`: that costs next to nothing, and makes prices exact.
_SMALL = 4_000


def solve(
    model: MDP,
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Result | None = None,
    **goal: Unpack[GoalArguments],
) -> Result:
    """Find the best policy that meets the targets, or prove that there is none.

    The goal is `maximize=` or `minimize=` one objective, and `at_least=` and `at_most=` dicts of targets
    on expected totals from the start, or with `per_step=True`, on their rates. `tol` is relative.
    After `time_limit` seconds the best policy so far is evaluated and returned as "undecided".
    `warm_start` is an earlier result, whose policies are reused.
    """
    if not isinstance(model, MDP):
        raise InputError(
            f"solve needs an MDP, not {type(model).__name__}. Use read for a file, learn for a simulator "
            "or a log, and equilibrium for a game."
        )
    if warm_start is not None and not hasattr(warm_start, "found"):
        raise InputError(f"warm_start must be an earlier result, not {type(warm_start).__name__}.")
    budget = Budget(
        None if time_limit in (None, np.inf) else number_between(time_limit, "time_limit", 0, np.inf)
    )
    return solve_goal(model, Goal.parse(goal), number_between(tol, "tol", 1e-12, 0.5), budget, warm_start)


def solve_goal(
    model: MDP, goal: Goal, tol: float = 1e-6, budget: Budget | None = None, warm_start: Result | None = None
) -> Result:
    """`solve`, for a goal that is already parsed."""
    question = Question.pose(model, goal)
    small = len(model.pairs.successor) * (model.criterion.stages or 1) < _SMALL
    gap = max(tol / 1000, min(tol, 1e-10)) if small else tol
    planner = oracle_for(question.model, budget, 0.0 if small else _residual(question, tol))
    try:
        if goal.targets:
            from saddlepoint.sources.known.constrained import meet_targets

            return meet_targets(question, planner, tol, gap, warm_start.found if warm_start else None)
        if goal.objective is None:
            planner.consider_every_state()
        return optimise(question, planner, tol, gap)
    except PayingLoop as found:
        under = " under these targets" if goal.targets else ""
        raise InputError(
            f"At discount 1, {quoted(question.goal.objective)} is unbounded{under}: a policy can gain "
            f"without end from {name_loop(model, found.loop.pairs)}. Limit that loop with a target, "
            "or use a discount below 1, a horizon or averages."
        ) from None


def _residual(question: Question, tol: float) -> float:
    """A residual in occupancies that moves no slack by more than a hundredth of `tol`."""
    goal, model = question.linear(), question.model
    reach = np.abs(goal.rows) @ model.pairs.largest_rewards / goal.sizes
    return tol * min(1e-3, 0.01 * (1 - model.discount) / reach.max(initial=1e-300))
