"""A simulator as the source of a frontier."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from saddlepoint.planning.evaluation import occupancy, strategy_of, totals
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.frontier_request import Request
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.frontier import Frontier
from saddlepoint.sources.known.frontier import model_frontier
from saddlepoint.sources.simulator.estimate import Proposal, SimulatorModel
from saddlepoint.sources.simulator.evidence import Evidence
from saddlepoint.sources.simulator.exploration import explore
from saddlepoint.sources.simulator.limits import binds, counting_steps
from saddlepoint.sources.simulator.model_based import FEWEST_EPISODES, ModelBased
from saddlepoint.targets.frontiers.sampled import EFFORT
from saddlepoint.targets.source import Evaluation, FrontierSource

_PILOTS = 3
_REHEARSALS = 4


class SimulatorFrontier(ModelBased, FrontierSource[Proposal]):
    def trace(self, request: Request) -> Frontier | None:
        sampler, axes = self.sampler, request.axes(self.objectives)[1]
        scaled, share = (
            axes / np.where(sampler.ranges.largest > 0, sampler.ranges.largest, 1),
            sampler.left // 4,
        )
        for weights in (None, *scaled, scaled.mean(axis=0)):
            if request.budget.remains():
                explore(sampler, share if weights is None else share // (len(axes) + 1), weights)
        # Exploration spreads its steps thinly, and one rarely tried action would rule out a whole route. So
        # run the policies that look best on all that was tried, until the actions they take can be trusted.
        for _ in range(_REHEARSALS):
            self._estimate = estimate = SimulatorModel(sampler)
            tried = estimate.trusted | (estimate.tries > 0)
            if np.array_equal(tried, estimate.trusted) or not request.budget.remains():
                break
            if not (policies := self._affordable(self._traced(tried, request))):
                break
            sampler.explore([each.table for each in policies], sampler.left // 12, sampler.length)
        self._estimate = SimulatorModel(sampler)
        return self._traced(self._estimate.trusted, request)

    def _traced(self, usable: Mask, request: Request, room: Floats | float = 0.0) -> Frontier | None:
        rules, estimate = self.sampler.rules, self._estimate
        model, timed = estimate.named(rules.own, usable), counting_steps(rules, len(estimate.pairs.successor))
        # Totals are compared, since a rate per step would depend on the criterion that stands in.
        request, unit = (
            request.in_totals(self.criterion, self.objectives),
            self.criterion.unit(request.goal.per_step),
        )
        if binds(rules):
            with suppress(InputError):  # Episodes need not end, or a loop pays.
                front = model_frontier(model, request, EFFORT, room)
                lengths = (occupancy(model, each).sum() for each in (front.policies if front else ()))
                if front and not len(front.rays) and max(lengths) < rules.as_discount.remaining(0) / 4:
                    return front.scaled(unit)
            model = model.changed(criterion=timed or rules.as_discount)
        front = model_frontier(model, request, EFFORT, room)
        return front and front.scaled(unit)

    def objection(self, rows: Floats) -> str | None:
        withdrawn = self._contradiction if self.sampler.rules.spliced else None
        return withdrawn or self.sampler.ranges.advice(rows)

    def _affordable(self, front: Frontier | None, most: float = np.inf) -> list[Proposal]:
        """As many of the policies, evenly picked, as the steps that are left can measure."""
        if front is None:
            return []
        episodes, model = self.sampler.left // (FEWEST_EPISODES * self.sampler.typical), front.found.model
        count = int(min(len(front.policies), most, max(len(front.objectives), episodes)))
        picked = np.linspace(0, len(front.policies) - 1, count).round().astype(int)
        strategies = (strategy_of(model, front.policies[each]) for each in picked)
        return [Proposal(self._estimate, model, each, totals(model, each)) for each in strategies]

    def vertices(self, request: Request, traced: Frontier, risk: float) -> list[Proposal]:
        policies, goal, steps = self._affordable(traced), self.linear(request.goal), self.sampler.left // 6
        if not request.goal.targets:
            return policies
        pilots = (
            (each.totals, self.sampler.check(each.table, steps // _PILOTS))
            for each in self._affordable(traced, _PILOTS)
        )
        rooms = [
            self.foreseen(*each, 5 * steps / len(policies), goal, risk / len(policies)).room(2)
            for each in pilots
        ]
        return self._affordable(self._traced(self._estimate.trusted, request, np.max(rooms, axis=0).clip(0)))

    def evaluate_all(
        self, policies: Sequence[Proposal], goal: LinearGoal, risk: float
    ) -> Iterator[Evaluation]:
        steps = self.sampler.left // max(1, len(policies))
        checks: Iterable[tuple[Proposal, Evidence]] = (
            (each, self.sampler.check(each.table, steps)) for each in policies
        )
        if self.sampler.ranges.trusting:  # An extreme that a later point meets widens the ranges of all.
            checks = list(checks)
        return (self.checked(*each, goal, risk) for each in checks)
