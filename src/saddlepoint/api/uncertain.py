"""`solve` and `evaluate` on intervals, scenarios, counts, and games with named objectives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.combinations import mentioned, rows_of
from saddlepoint.problems.errors import InputError, number_between, whole_number
from saddlepoint.problems.goal import Goal
from saddlepoint.problems.uncertain.models import CountModel, ModelSet, posed
from saddlepoint.results.result import Result, Status, Values
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.uncertain.adversaries import adversary_for
from saddlepoint.sources.uncertain.policies import lottery_of
from saddlepoint.sources.uncertain.source import EveryCase, SetSource
from saddlepoint.sources.uncertain.spans import Spans
from saddlepoint.targets.certify import certify

_DRAWS = 20_000


def _sampling(models: ModelSet, confidence: Any = None, seed: Any = None, **others: Any) -> tuple[float, int]:
    given = others | ({} if isinstance(models, CountModel) else {"confidence": confidence, "seed": seed})
    for name in (name for name, value in given.items() if value is not None):
        raise InputError(f"{name} does not apply to a model of the kind {models.kind!r}. Leave it out.")
    return (
        0.95 if confidence is None else number_between(confidence, "confidence", 0, 1),
        0 if seed is None else whole_number(seed, "seed", least=0),
    )


def solve_uncertain(
    models: ModelSet, keywords: Any, tol: float, budget: Budget, solve_goal: Callable[..., Result]
) -> Result:
    if keywords.pop("warm_start") is not None:
        raise InputError("An uncertain model takes no warm_start, and has no sweep. Solve each goal afresh.")
    options = {name: keywords.pop(name, None) for name in ("confidence", "seed")}
    goal, sampling = Goal.parse(keywords), _sampling(models, **options)
    source: SetSource[Any]
    if isinstance(models, CountModel):
        from saddlepoint.sources.uncertain.posterior import MostCases

        source = MostCases(models, goal, tol, budget, *sampling)
    else:
        source = EveryCase(models, goal, tol, budget)
    result = source.stated(certify(goal, source))
    unproved = result.status == Status.MET and source.goal.objective is not None and result.gap is None
    if unproved and models.criterion.kind == "total":
        _refuse_unbounded(source, result, solve_goal)
    return result


def _refuse_unbounded(source: SetSource[Any], result: Result, solve_goal: Callable[..., Result]) -> None:
    """A loop that pays, and that the targets limit in no worst case, leaves the search's policy arbitrary."""
    models, refusals = source.models, []
    worst = {case.tobytes(): case for case in result.cases.worst.values()} if result.cases else {}
    for case in map(models.case, worst.values()) if worst else [models.nominal]:
        try:
            solve_goal(case, source.goal, source.tol, source.budget)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return
    raise refusals[0]


def evaluate_uncertain(
    models: ModelSet, policy: Policy, goal: Goal | None, asked: tuple[str, ...], per_step: bool, terms: Any
) -> Values:
    """`goal` is that of the result whose policy this is, unless `terms` hold targets."""
    targets: Any = {kind: terms.pop(kind) for kind in ("at_least", "at_most") if kind in terms}
    goal = Goal.parse(targets | {"per_step": per_step}) if targets or goal is None else goal
    confidence, seed = _sampling(models, **terms)
    models = posed(models, [*goal.names, *(name for text in asked for name in mentioned(text))])
    names, criterion, texts = models.objectives, models.criterion, [*goal.quantities, *asked]
    lottery, unit = lottery_of(models.covering(), policy), criterion.unit(per_step)
    if isinstance(models, CountModel):
        from saddlepoint.sources.uncertain.draws import Posterior
        from saddlepoint.sources.uncertain.posterior import held, prior_in_words, summarised

        posterior = Posterior(models.unrolled(), criterion.stages)
        draws = int(np.clip(2e7 / posterior.work, _DRAWS / 20, _DRAWS))
        totals = posterior.fresh(lottery, np.random.default_rng(seed), draws)
        values = summarised(totals, names, texts, unit, confidence)
        values.assumptions = (
            f"{prior_in_words(models)}. Values are means of {draws:,} posterior draws.",
            *models.assumed,
        )
        if goal.targets:
            values.chance = float(
                held(goal.exactly(names, criterion.unit(goal.per_step)), totals, 1e-6).mean()
            )
        return values
    spans = Spans(adversary_for(models.unrolled(), 1e-9, bool(criterion.stages)), lottery)
    listed = [*names, *(text for text in texts if rows_of(text, names)[1] is not None)]
    intervals = {text: spans.span(text, unit) for text in listed}
    values = Values({text: sum(ends) / 2 for text, ends in intervals.items()})
    for text, side in spans.sides(goal, criterion.unit(goal.per_step)).items():
        values[spans.key(text)] = intervals[spans.key(text)][side < 0]
    values.intervals = intervals
    return values
