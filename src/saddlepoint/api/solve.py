"""`solve`: a goal on a known model, to a policy and a verdict."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from saddlepoint.linalg.overtime import limited_overtime
from saddlepoint.planning.loops import PayingLoop, unbounded
from saddlepoint.problems.errors import InputError, SolverError, number_between
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.goal import Goal, GoalArguments
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import is_risk
from saddlepoint.problems.step_targets import by_units_or_steps
from saddlepoint.problems.uncertain.models import as_set
from saddlepoint.results.chances import with_chances_clipped
from saddlepoint.results.frontier import Frontier
from saddlepoint.results.result import Result
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.known.source import KnownModel
from saddlepoint.sources.known.unreached_loops import solved_outside
from saddlepoint.targets.certify import certify

if TYPE_CHECKING:
    from saddlepoint.forms.kinds import Form


def solve(
    model: Any,
    *,
    form: "Form | None" = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Result | Frontier | None = None,
    **goal: Any,
) -> Result:
    """Find the best policy that meets the targets, or prove that there is none.

    The goal is `maximize=` or `minimize=` one objective, and `at_least=` and `at_most=` dicts of targets
    on expected totals from the start, or with `per_step=True`, on their rates. `tol` is relative.
    After `time_limit` seconds the best policy so far is evaluated and returned as "undecided".
    `warm_start` is an earlier result, whose policies are reused.

    `form` asks for a policy that people can follow: "deterministic", `Tree(leaves=8)` or `Rule(f, ...)`.
    "Met" then speaks of the targets, and `gap` is a proven distance to the best.

    A `Fleet` also takes `capacity`, with `confidence`, `episodes` and `seed`, and `n_jobs` or `scheduler`.

    On intervals, scenarios or a game with named objectives, "met" holds in every case. On counts, the targets
    hold together in the share `confidence` (0.95) of the posterior, as draws from `seed` show.
    """
    if (models := as_set(model)) is None and not isinstance(model, MDP | Fleet):
        raise InputError(
            f"solve needs an MDP, not {type(model).__name__}. Use read for a file, learn for a simulator "
            "or a log, and equilibrium for a game, unless its rewards are a dict of objectives."
        )
    if form is not None:
        if models is not None or isinstance(model, Fleet) or by_units_or_steps(goal, model.objectives):
            raise InputError(
                "A form needs one known model, and targets on totals, sums or ratios. For a fleet, "
                "an uncertain model or targets at each step, leave the form out."
            )
        model.require_steps("A search for a policy of a given form")
    if warm_start is not None and not isinstance(warm_start, Result | Frontier):
        raise InputError(f"warm_start must be an earlier result, not {type(warm_start).__name__}.")
    budget = Budget(
        None if time_limit in (None, np.inf) else number_between(time_limit, "time_limit", 0, np.inf)
    )
    tol = number_between(tol, "tol", 1e-12, 0.5)
    if models is not None:
        from saddlepoint.api.uncertain import solve_uncertain

        result = solve_uncertain(models, goal | {"warm_start": warm_start}, tol, budget, solve_goal)
        return with_chances_clipped(result, models.nominal, result.goal.per_step)
    if isinstance(model, Fleet) or by_units_or_steps(goal, model.objectives):
        from saddlepoint.api.fleets import solve_fleet

        return solve_fleet(model, goal, tol, budget, solve_goal)
    return solve_goal(
        model, Goal.parse(cast(GoalArguments, goal)), tol, budget, warm_start, form
    ).with_quantities()


def solve_goal(
    model: MDP,
    goal: Goal,
    tol: float = 1e-6,
    budget: Budget | None = None,
    warm_start: Result | Frontier | None = None,
    form: "Form | None" = None,
) -> Result:
    """`solve`, for a goal that is already parsed."""
    risky = any(is_risk(text, model.objectives) for text in goal.quantities)

    def refusal(looping: MDP, found: PayingLoop) -> InputError:
        objective = goal.objective or goal.complete(model.objectives).objective
        return unbounded(looping, found, objective, " under these targets" * bool(goal.targets))

    def solver(part: MDP, own: Goal) -> Result:
        earlier = warm_start if part is model else None
        if not risky:
            return _verdict(part, own, tol, budget, earlier, form if own is goal else None)
        from saddlepoint.sources.risk.solving import solve_risks

        limit = budget or Budget()
        return solve_risks(
            part, own, lambda product, its: _verdict(product, its, tol / 4, limit, earlier), tol, limit
        )

    if risky and form is not None:
        raise InputError(
            "A chance or a CVaR needs a policy with memory, so it takes no form. Leave out form."
        )
    # A goal with a risk has had its loops tried already, on the model with its memory.
    result = solved_outside(model, goal, solver, refusal, may_bar=not risky)
    return with_chances_clipped(result, model, goal.per_step)


def _verdict(
    model: MDP,
    goal: Goal,
    tol: float,
    budget: Budget | None,
    warm_start: Result | Frontier | None,
    form: "Form | None" = None,
) -> Result:
    if model.duration is not None:
        from saddlepoint.api.timing import solve_in_time

        return solve_in_time(model, goal, lambda plain, own: solve_goal(plain, own, tol, budget, warm_start))
    source = KnownModel(model, goal, tol, budget, warm_start.found if warm_start else None)
    try:
        if form is not None:
            from saddlepoint.forms.known import in_form

            return certify(goal, in_form(source, goal, form, budget or Budget()))
        with limited_overtime(budget or Budget(), model.pairs.n_outcomes):
            return certify(goal, source)
    except SolverError as error:
        return source.unevaluated(error)
