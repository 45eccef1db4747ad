"""What an evaluation and a bound on all policies allow to be said, in the user's units."""

from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np

from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.combinations import parts_of, weighed
from saddlepoint.problems.goal import NO_SIZE, Goal, LinearGoal, TargetKey
from saddlepoint.results.result import Certificate, Result, Status, Values
from saddlepoint.targets.choosers import Candidate
from saddlepoint.targets.play import Proof
from saddlepoint.targets.source import Evaluation, Source

P = TypeVar("P")


def values_of(source: Source[P], evaluation: Evaluation, per_step: bool) -> Values:
    """With their intervals, and all that those rest on."""
    unit, names = source.criterion.unit(per_step), source.objectives if source.has_start else ()

    def named(totals: Floats) -> dict[str, float]:
        return dict(zip(names, (unit * totals + evaluation.runaway).tolist(), strict=False))

    values = Values(named(evaluation.totals))
    if evaluation.intervals is not None:
        low, high = map(named, evaluation.intervals)
        values.intervals = {name: (low[name], high[name]) for name in names}
    values.confidence = source.risk.confidence if source.risk.confidence < 1 else None
    values.assumptions, values.warnings = evaluation.assumptions, evaluation.warnings
    values.errors = None if evaluation.errors is None else named(evaluation.errors)
    values.behaviour = None if evaluation.behaviour is None else named(evaluation.behaviour)
    return values


def _sized(goal: Goal, source: Source[P], evaluation: Evaluation) -> LinearGoal:
    """The goal with the sizes that the evaluated policy is judged by."""
    if evaluation.collected is None:
        return source.linear(goal, evaluation.totals)
    return source.linear(goal).sized_for(evaluation.totals, evaluation.collected)


def verdict(
    goal: Goal, source: Source[P], lead: Candidate[P], chosen: Candidate[P], evaluation: Evaluation
) -> Result:
    """ "Met" or "undecided". `lead` is the oracle's best policy for the targets as they were stated."""
    linear, tol, totals = _sized(goal, source, evaluation), source.tol, evaluation.totals
    evaluation = source.unless_over_zero(goal, linear, evaluation)
    met, proof, gap = evaluation.holds(linear, tol or 0.0), None, None
    # A ratio's level is chosen by the data, and a sampled bound does not allow for that.
    linear, provable = linear.at_ratio_of(lead.totals), tol or linear.ratio is None
    # Exact values can also prove the margin best. From samples, only a policy that holds has a gap.
    if provable and lead.proof and ((lead.optimised and (met or tol)) or (tol and not linear.has_objective)):
        proof = source.upper_bound(linear, lead.proof, source.risk.for_upper_bounds)
    if proof is not None and evaluation.intervals is not None:
        if lead.optimised:
            # Each objective counts at the worse end of its interval.
            low, high = evaluation.intervals
            earned = float(weighed(linear.direction, np.where(linear.direction > 0, low, high)))
            size = linear.objective_size(totals)
            if linear.ratio is not None:
                size = replace(linear, direction=linear.ratio.above).objective_size(
                    totals, evaluation.collected
                )
            if size == NO_SIZE:  # All that can be asked of a value of 0 is a bound of 0, to its rounding.
                earned += 1e-9 * float(proof.multipliers @ np.abs(linear.levels))
        else:
            weight, margin = float(proof.multipliers @ linear.sizes) or 1.0, linear.margin(totals)
            earned, size = weight * margin, weight * max(1.0, abs(margin))
        gap = max(0.0, float(proof.limit - earned)) / size
        # No share of a value of 0 reaches a bound above it.
        gap = gap if (tol or np.isfinite(gap)) and not (size == NO_SIZE and gap > 1) else None
    if tol and linear.has_objective and source.proves_best:
        met = met and gap is not None and gap <= tol
    if proof and not tol:  # A sampled bound gives the gap, but no certificate of the best, and no prices.
        proof = replace(lead.proof or proof, potential=None, assumptions=proof.assumptions)
    if not met:
        reason = evaluation.objection or source.explain(goal, lead, evaluation, gap)
        return _result(goal, source, chosen, evaluation, proof, Status.UNDECIDED, gap, reason)
    prices: dict[TargetKey, float] = {}
    if goal.targets and lead.optimised and source.proves_best and (weights := proof or lead.proof):
        binding = lead.binding | (linear.slacks(totals) < (tol or 0.0))
        unit = source.criterion.unit(goal.per_step)
        prices = goal.prices(source.objectives, weights.multipliers * binding, unit * totals)
    return _result(goal, source, chosen, evaluation, proof, Status.MET, gap, prices=prices)


def refusal(
    goal: Goal, source: Source[P], closest: Candidate[P], evaluation: Evaluation, proof: Proof
) -> Result:
    """ "Infeasible", with the conflict, and the nearest targets that the closest policy is shown to meet."""
    return _result(goal, source, closest, evaluation, proof, Status.INFEASIBLE)


def _result(
    goal: Goal,
    source: Source[P],
    chosen: Candidate[P],
    evaluation: Evaluation,
    proof: Proof | None,
    status: Status,
    gap: float | None = None,
    reason: str | None = None,
    prices: dict[TargetKey, float] | None = None,
) -> Result:
    values, totals = values_of(source, evaluation, goal.per_step), evaluation.totals
    intervals, refused = values.intervals, status == Status.INFEASIBLE
    if intervals is not None and not source.tol:
        intervals = _with_targets(goal, source, evaluation, intervals)
    details = source.details(goal, chosen, evaluation)
    above, below = parts_of(goal.objective or source.objectives[0], source.objectives)
    if below is not None or above not in source.objectives:  # Only an objective has a Bellman equation.
        details |= {"state_values": None, "q_values": None}
    keys = (target.key for target in goal.targets)
    weights = dict(zip(keys, proof.multipliers.tolist(), strict=True)) if proof else {}
    ratio = None if proof is None or proof.ratio is None else goal.targets[proof.ratio]
    denominator = ratio.parts(source.objectives)[1] if ratio else None
    return Result(
        status=status,
        goal=goal,
        closest=evaluation.policy,
        values=values,
        intervals=intervals,
        errors=values.errors,
        assumed=source.assumed,
        margin=_sized(goal, source, evaluation).margin(totals) if goal.targets else None,
        gap=gap,
        prices=prices or {},
        conflict=tuple(compress(weights, proof.named)) if proof and refused else (),
        relaxed=goal.relaxed_to(values.intervals) if refused and values.intervals else None,
        certificate=Certificate(weights, proof.potential, proof.ranks, denominator)
        if proof and proof.potential is not None
        else None,
        reason=reason,
        steps=source.steps,
        assumptions=values.assumptions + (proof.assumptions if proof else ()),
        warnings=values.warnings,
        method=source.method,
        criterion=source.criterion,
        tol=source.tol,
        confidence=values.confidence,
        behaviour=values.behaviour,
        **details,
    )


def _with_targets(
    goal: Goal, source: Source[P], evaluation: Evaluation, intervals: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """With those of the targets' sums and ratios. A sum's own bound may be sharper than its terms'."""
    own: dict[str, tuple[float, float]] = {}
    unit = source.criterion.unit(goal.per_step)
    for row, target in enumerate(goal.targets):
        above, below = target.parts(source.objectives)
        if below is None and above in source.objectives:
            continue
        low, high = own.get(target.name) or target.interval(intervals)
        if below is None and evaluation.lower is not None:
            bound = float(target.sign * unit * evaluation.lower[row])
            low, high = (max(low, bound), high) if target.sign > 0 else (low, min(high, bound))
        elif evaluation.lower is not None and evaluation.lower[row] >= 0:  # The ratio's own bound holds.
            low, high = (
                (max(low, target.number), high) if target.sign > 0 else (low, min(high, target.number))
            )
        own[target.name] = low, high
    return own | intervals
