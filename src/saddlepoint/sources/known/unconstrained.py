"""One objective and no targets: the Bellman equation, in every state."""

import numpy as np

from saddlepoint.linalg.chain import largest
from saddlepoint.planning.evaluation import totals
from saddlepoint.planning.planner import Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.question import Question
from saddlepoint.results.result import Certificate, Result, Status
from saddlepoint.sources.known.answers import answer, why_undecided


def optimise(question: Question, planner: Planner, tol: float, aim: float) -> Result:
    """The best policy, to the share `aim` of the value from the start, or without one, of the largest."""
    model, goal = question.model, question.linear()

    def value(values: Floats) -> float:
        values = np.nan_to_num(values) if model.criterion.kind == "total" else values
        return largest(values) if model.start is None else float(np.einsum("s,s->", model.start, values))

    plan = planner.plan(
        goal.direction, lambda values: 0.9 * aim * max(abs(value(values)), goal.least_size / 1000)
    )
    gap = float(plan.above + plan.below) / max(abs(value(plan.values)), goal.least_size)
    strategy, potential, earned = Strategy.always(plan.choice), plan.potential, None
    known = (plan.values if model.criterion.stages is None else potential.ravel()) if gap <= tol else None
    if model.start is not None:
        # The plan's bounds hold for its own policy too, so one objective needs no second solve.
        alone = known is not None and len(model.objectives) == 1
        earned = goal.direction * value(plan.values) if alone else totals(model, strategy)
        behind = max(0.0, -float(goal.direction @ earned)) / goal.objective_size(earned)
        if behind <= tol < gap and question.never_gains:
            gap, potential = behind, np.zeros_like(potential)
    met = gap <= tol
    return answer(
        question,
        planner,
        strategy,
        earned,
        known,
        status=Status.MET if met else Status.UNDECIDED,
        reason=None
        if met
        else why_undecided(planner, f"the objective might still be {gap:.2g} of its size from the best"),
        gap=gap,
        certificate=Certificate({}, potential, planner.ranks),
        tol=tol,
    )
