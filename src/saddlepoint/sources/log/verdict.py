"""`learn` from a log: choose on some rows, check on the others, and say what the evidence allows."""

import math
from typing import Any, Unpack

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.problems.arrays import Floats, frozen
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Certificate, Result, Status
from saddlepoint.runtime.progress import listening, report
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.choosing import Split, policy_for
from saddlepoint.sources.log.estimate import Choices, Estimate
from saddlepoint.sources.log.evaluation import LoggedValues, logged_values
from saddlepoint.sources.log.setting import Setting, Terms
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.log.upper_bound import Ceiling
from saddlepoint.sources.ranges import spanned

# The share of the risk that goes to the bound on all policies, where the available actions are known.
CEILING_RISK = 0.2


def learn_from_log(log: LogSummary, goal: Goal, **terms: Unpack[Terms]) -> Result:
    """The best policy that the log can show to meet the targets, or the reason why there is none."""
    setting, goal = Setting.of(log, terms), goal.complete(log.objectives)
    unit, risk = Criterion(setting.discount).unit(goal.per_step), 1 - setting.confidence
    largest = np.abs(log.extremes).max(axis=0)
    goal.check_ratios(setting.log.objectives, setting.ranges[0])
    everything = Estimate(log.tally, setting.discount, setting.start)
    linear = goal.linear(log.objectives, largest, unit)
    checking_risk = risk * (1 - CEILING_RISK * (log.offered is not None))

    report("choosing a policy, and replaying it")
    with listening(None):
        split = Split(setting)
        choices, replayed = split.choose(linear, checking_risk)
    fair = split.fair_estimate()
    in_goal = np.abs(linear.direction) + np.abs(linear.rows).sum(axis=0) > 0
    estimated = totals(fair.model, fair.strategy(choices))
    values = logged_values(setting, everything, estimated, replayed, unit, in_goal)
    earned = np.array(list(values.values())) / unit
    assert values.intervals is not None
    bounds = np.array(list(values.intervals.values())).T / unit

    fields: dict[str, Any] = {"status": Status.MET}
    holding = spanned(linear.rows, bounds)[0] >= linear.levels
    ceiling = None
    if log.offered is not None:
        ceiling = Ceiling(setting, everything, linear, replayed.limit, risk * CEILING_RISK)
    if doubtful := [target for target, holds in zip(goal.targets, holding, strict=True) if not holds]:
        fields = (ceiling and _refusal(ceiling, goal, values, holding)) or {
            "status": Status.UNDECIDED,
            "reason": advice.reason(setting, doubtful, values, everything, choices),
        }
    elif ceiling is not None and linear.has_objective:
        gap = (ceiling.best_objective() - spanned(linear.direction, bounds)[0]) / linear.objective_size(
            earned
        )
        fields["gap"] = max(0.0, float(gap)) if math.isfinite(gap) else None
    if linear.has_objective:
        fields |= _tables(fair, choices, linear.direction, unit, len(log.actions))
    ratios = {each.name: advice.interval(values, each) for each in goal.targets if "/" in each.name}
    return Result(
        goal=goal,
        closest=policy_for(log, choices),
        values=values,
        intervals=ratios | values.intervals,
        margin=goal.linear(log.objectives, largest, unit, earned).margin(earned) if goal.targets else None,
        steps=log.rows,
        assumptions=values.assumptions,
        warnings=values.warnings,
        method="log",
        criterion=Criterion(setting.discount),
        confidence=setting.confidence,
        behaviour=values.behaviour,
        **fields,
    )


def _tables(estimate: Estimate, choices: Choices, row: Floats, unit: float, n_actions: int) -> dict[str, Any]:
    """The objective's estimated value in every state, and for every action that was tried."""
    values, pairs, scale = estimate.values(estimate.strategy(choices), row), estimate.pairs, unit * row.sum()
    tried = estimate.count > 0

    def q_values() -> Floats:
        table = np.full((len(values) - 1, n_actions), -np.inf)
        table[pairs.state[tried], pairs.action[tried]] = estimate.backups(row, values)[0][tried]
        return frozen(scale * table)

    known = np.bincount(pairs.state, tried)[:-1] > 0
    return {"state_values": frozen(np.where(known, scale * values[:-1], np.nan)), "q_values": q_values}


def _refusal(
    ceiling: Ceiling, goal: Goal, values: LoggedValues, holding: np.ndarray
) -> dict[str, Any] | None:
    if (refutation := ceiling.refute()) is None:
        return None
    relaxed: dict[str, dict[str, float]] = {"at_least": {}, "at_most": {}}
    for target, holds in zip(goal.targets, holding, strict=True):
        bound = advice.interval(values, target)[target.kind == "at_most"]
        relaxed[target.kind][target.name] = target.number if holds else bound
    weights = dict(zip((target.key for target in goal.targets), refutation.multipliers.tolist(), strict=True))
    return {
        "status": Status.INFEASIBLE,
        "conflict": tuple(key for key, weight in weights.items() if weight),
        "relaxed": relaxed,
        "certificate": Certificate(weights, refutation.values),
    }
