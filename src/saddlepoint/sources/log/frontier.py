"""The frontier of a log: traced on the rows kept for choosing, and measured by replaying the others."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from saddlepoint.planning.evaluation import strategy_of, totals
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.goal import Goal, LinearGoal, Target
from saddlepoint.results.frontier import Frontier
from saddlepoint.runtime.progress import listening, report
from saddlepoint.sources.log.candidates import CAUTIONS
from saddlepoint.sources.log.choosing import Split, policy_for
from saddlepoint.sources.log.estimate import Choices, Estimate
from saddlepoint.sources.log.evaluation import logged_values
from saddlepoint.sources.log.setting import Setting, Terms
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.log.upper_bound import Ceiling
from saddlepoint.sources.log.verdict import CEILING_RISK, learn_from_log
from saddlepoint.sources.ranges import spanned
from saddlepoint.targets.frontiers.request import Request
from saddlepoint.targets.frontiers.sampled import EFFORT, Measured, measured_frontier, spread_weights
from saddlepoint.targets.frontiers.solving import empty_frontier, model_frontier


def log_frontier(log: LogSummary, request: Request, **terms: Unpack[Terms]) -> Frontier:
    setting, goal = Setting.of(log, terms), request.goal
    names, axes = request.axes(log.objectives)
    goal.check_ratios(setting.log.objectives, setting.ranges[0])
    unit, risk = Criterion(setting.discount).unit(goal.per_step), 1 - setting.confidence
    checking_risk = risk * (1 - CEILING_RISK * (log.offered is not None))
    targets = goal.linear(log.objectives, np.abs(log.extremes).max(axis=0), unit)
    # The axes are carried along as targets at level 0, so that they are treated with the same doubt.
    both = replace(
        targets,
        rows=np.vstack([axes, targets.rows]),
        levels=np.append(np.zeros(len(axes)), targets.levels),
        sizes=np.append(np.ones(len(axes)), targets.sizes),
    )
    split, everything = Split(setting), Estimate(log.tally, setting.discount, setting.start)
    proposed, chooser = _proposed(split, request, targets, both, checking_risk / (10 * log.extremes.size))

    fair, candidates = split.fair_estimate(), []
    risks = np.full(log.extremes.shape, checking_risk / max(1, len(proposed)) / log.extremes.size)
    for done, chosen in enumerate(proposed):
        report("replaying each policy", done, len(proposed))
        with listening(None):
            replayed = split.replay.run(chosen, chooser, risks)
        choices = chosen.otherwise(Choices.logged(log.tally))
        values = logged_values(
            setting, everything, totals(fair.model, fair.strategy(choices)), replayed, unit
        )
        assert values.intervals is not None
        if np.all(
            spanned(targets.rows, np.transpose([*values.intervals.values()]) / unit)[0] >= targets.levels
        ):
            measures = (np.array([each[name] for name in names]) for each in (values, values.intervals))
            candidates.append(Measured(policy_for(log, choices), *measures))
    estimated = model_frontier(everything.model.changed(objectives=log.objectives), request, EFFORT)
    if not candidates or not len(estimated.points):
        return empty_frontier(learn_from_log(log, goal, **terms), names, axes)

    weights, limits = np.empty((0, len(names))), np.empty(0)
    if log.offered is not None:
        ceiling = Ceiling(setting, everything, both, replayed.limit, risk * CEILING_RISK)
        weights, limits = _outer_bound(ceiling, estimated, len(targets.levels))
    return measured_frontier(
        candidates,
        estimated,
        weights / unit,
        limits,
        request,
        steps=log.rows,
        assumptions=values.assumptions,
        warnings=values.warnings,
        criterion=Criterion(setting.discount),
        confidence=setting.confidence,
    )


def _proposed(
    split: Split, request: Request, targets: LinearGoal, both: LinearGoal, risk: float
) -> tuple[list[Choices], Estimate]:
    """The vertices of the estimated frontier, under targets tightened by their expected bounds."""
    proposer = split.proposer(both, risk)
    regions, levels = list(proposer.regions()), [targets.levels]
    region = regions[0]
    if len(targets.levels):
        judge = split.proposer(targets, risk)
        safest = [judge.safest(each) for each in judge.regions()]
        slacks = [(plan.totals[1:] - targets.levels - known.width) / targets.sizes for plan, known in safest]
        region, (_, expected) = regions[best := int(np.min(slacks, axis=1).argmax())], safest[best]
        levels = [targets.levels + expected.width + caution * expected.noise for caution in CAUTIONS]
    model, proposed = region.planner.model, []
    width = len(both.levels) - len(targets.levels)
    names, held = model.objectives[1 : 1 + width], model.objectives[1 + width :]
    for numbers in levels:
        goal = Goal(
            targets=tuple(Target(name, "at_least", float(numbers[at])) for at, name in enumerate(held))
        )
        for policy in model_frontier(
            model, replace(request, objectives=names, minimize=(), goal=goal), EFFORT
        ).policies:
            strategy = strategy_of(model, policy)
            proposed.append(proposer.choices(replace(strategy, pair=region.pair[strategy.pair])))
    return proposed, proposer.estimate


def _outer_bound(ceiling: Ceiling, estimated: Frontier, n_targets: int) -> tuple[Floats, Floats]:
    """Weights on totals, and their limits. They hold for all policies, and so for those that meet targets."""
    signs, bounds = estimated.signs, []
    for weights in spread_weights(estimated):
        rounded, _, limit = ceiling.excess(np.concatenate([[0], weights * signs, np.zeros(n_targets)]))
        if np.isfinite(limit):
            bounds.append(np.append(signs * rounded[1 : 1 + len(signs)], limit))
    table = np.reshape(bounds, (-1, len(signs) + 1))
    return table[:, :-1], table[:, -1]
