"""Proposes a few policies, from the boldest to the safest, out of the rows that are kept for choosing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.results.result import Status
from saddlepoint.runtime.budget import Budget
from saddlepoint.sources.log.estimate import Choices, Estimate
from saddlepoint.sources.log.forecast import Forecast, forecast
from saddlepoint.sources.log.replay import Replay
from saddlepoint.sources.log.summary import Tally
from saddlepoint.targets.play import play
from saddlepoint.targets.realisation.realise import realise

# An action is a choice only with this many rows. A state with no such action keeps the logged behaviour.
LEAST_ROWS = 5
# Ways to keep to the log: an action's least rows as a share of those of its state's commonest action, and
# whether states with too few rows are shunned.
_COVERAGES = ((0.0, False), (0.05, True), (0.25, True), (0.6, True))
# The targets are tightened by the expected width of their bounds, and this many standard errors.
CAUTIONS = (1.5, 5.0)
# The shares of the logged behaviour in a blend.
_HEDGES = (0.2, 0.4, 0.6, 0.75, 0.9, 1.0)
# The shares of a bold policy in a mixture with the surest.
_VENTURES = (0.7, 0.45, 0.25, 0.1)
_TOL = 1e-4


def most_candidates(goal: LinearGoal) -> int:
    return 1 + len(CAUTIONS) * (goal.has_objective and len(goal.levels) > 0)


@dataclass(frozen=True, eq=False)
class Plan:
    strategy: Strategy
    totals: Floats  # (1 + m,) of the objective and the targets' rows, marked down where rows are few
    met: bool


class Region:
    """The part of the estimated model that a policy may use, with a reward for each row of the goal."""

    def __init__(self, estimate: Estimate, goal: LinearGoal, kept: Mask, rewards: Floats) -> None:
        pairs = replace(estimate.pairs, rewards=rewards, outcome_rewards=None).keep(kept)
        names = tuple(map(str, range(len(rewards))))
        self.planner = oracle_for(estimate.model.changed(pairs=pairs, objectives=names))
        self._goal, self.pair = goal, np.flatnonzero(kept).astype(np.int32)
        self._known: list[Response] = []

    def plan(self, tightening: Floats | float, optimise: bool) -> Plan:
        rows, asked = np.eye(1 + len(self._goal.levels)), self._goal
        goal = replace(asked, direction=rows[0] * optimise, rows=rows[1:], levels=asked.levels + tightening)
        outcome = play(goal, self.planner, _TOL, Budget(), self._known)
        self._known = outcome.responses
        played = goal if outcome.optimised else goal.without_objective()
        strategy, earned = realise(self.planner, played, outcome, _TOL)
        return Plan(replace(strategy, pair=self.pair[strategy.pair]), earned, outcome.status == Status.MET)


class Proposer:
    """Sees only `tally`, and of the replay, how many rows and starts it has."""

    def __init__(self, tally: Tally, start: Floats, goal: LinearGoal, replay: Replay, risk: float) -> None:
        self._goal, self._replay, self._risk = goal, replay, risk
        self._rows, setting = np.vstack([goal.direction, goal.rows]), replay.setting
        trusted = tally.heads[np.bincount(tally.pair, tally.count) >= LEAST_ROWS]
        self.thin: Mask = np.bincount(tally.state[trusted], minlength=len(start)) == 0
        self.estimate = Estimate(tally, setting.discount, start, pooled=self.thin)
        self._in_thin = np.append(self.thin, False)[self.estimate.pairs.state]
        self._supply = self.estimate.count * ~self._in_thin * len(replay.sample) / tally.count.sum()

    def choices(self, strategy: Strategy) -> Choices:
        """A strategy's entries, except in the thin states."""
        choices = Choices(strategy.node, self.estimate.pairs.action[strategy.pair], strategy.probability)
        return choices.where(~np.append(self.thin, True)[strategy.node])

    def candidates(self) -> Iterator[Strategy]:
        """At most `most_candidates`. The later ones are worked out only if they are asked for."""
        goal, regions = self._goal, self.regions()
        if not len(goal.levels):
            yield next(regions).plan(0, optimise=True).strategy
            return
        safest = [(region, *self.safest(region)) for region in regions]
        region, nearest, _ = max(safest, key=lambda each: self._margin(each[1], None))
        if self._margin(nearest, None) < 0:
            yield nearest.strategy
            return
        _, surest, expected = max(safest, key=lambda each: self._margin(*each[1:]))
        if self._margin(surest, expected) < 0:
            hedged = [(surest, expected), *self._hedged(nearest)]
            surest, expected = max(hedged, key=lambda each: self._margin(*each))
        spare = 0
        for caution in CAUTIONS if goal.has_objective else ():
            plans = [self._boldest(each, own, caution, (surest, expected)) for each, _, own in safest]
            spare += not any(plans)
            if any(plans):
                yield max(filter(None, plans), key=lambda plan: plan.totals[0]).strategy
        # Forecasts err on the wide side, so a policy that falls a little short of its own is still checked.
        hopeless = self._margin(surest, replace(expected, width=expected.width / 2)) < 0
        if spare or not hopeless:
            yield surest.strategy
        if hopeless or (spare and self._margin(surest, expected) < 0):
            # No bound is expected to hold, so the last word is the policy that does best by the estimate.
            slack = nearest.totals[1:] - goal.levels
            yield (region.plan(slack / 3, optimise=True) if goal.has_objective else nearest).strategy

    def _hedged(self, plan: Plan) -> Iterator[tuple[Plan, Forecast]]:
        """Blends with the logged behaviour, which spread a policy over more rows than it would use alone."""
        estimate, own, pairs = self.estimate, plan.strategy, self.estimate.pairs
        trusted = estimate.count * (estimate.count >= LEAST_ROWS)
        logged = Strategy.from_flows(pairs.state, np.arange(len(trusted)), trusted, pairs.first_pair[:-1])
        node, pair = np.append(own.node, logged.node), np.append(own.pair, logged.pair)
        for share in _HEDGES:
            flow = np.append((1 - share) * own.probability, share * logged.probability)
            blend = Strategy.from_flows(node, pair, flow, pairs.first_pair[:-1])
            blended = Plan(blend, self._rows @ totals(estimate.model, blend), met=False)
            if self._margin(blended, None) < 0:
                return
            yield blended, self._forecast(blended)

    def _margin(self, plan: Plan, expected: Forecast | None) -> float:
        slack = plan.totals[1:] - self._goal.levels - (0 if expected is None else expected.width)
        return float(np.min(slack / self._goal.sizes))

    def _forecast(self, plan: Plan) -> Forecast:
        return forecast(self.estimate, plan.strategy, self._goal.rows, self._replay, self._supply, self._risk)

    def safest(self, region: Region) -> tuple[Plan, Forecast]:
        """The policy whose bounds are expected to clear the targets by most."""
        plain = region.plan(0, optimise=False)
        expected = self._forecast(plain)
        if plain.met and len(expected.width) > 1:
            balanced = region.plan(expected.width + expected.noise, optimise=False)
            if balanced.met and self._margin(balanced, own := self._forecast(balanced)) > self._margin(
                plain, expected
            ):
                return balanced, own
        return plain, expected

    def _boldest(
        self, region: Region, expected: Forecast, caution: float, surest: tuple[Plan, Forecast]
    ) -> Plan | None:
        """The best policy whose bounds are expected to hold. Widths depend on the policy, so it retries."""
        for _ in range(3):
            plan = region.plan(expected.width + caution * expected.noise, optimise=True)
            if not plan.met:
                break
            if self._clears(plan, expected := self._forecast(plan), caution):
                return plan
        safe, expected = surest
        if not self._clears(safe, expected, caution):
            return None
        # The best policies lean on too few rows, so go only part of the way from the surest towards one.
        bold = region.plan(expected.width + caution * expected.noise, optimise=True)
        mixtures = (
            self._mixture(safe, bold, share) for share in _VENTURES if bold.totals[0] > safe.totals[0]
        )
        return next((each for each in mixtures if self._clears(each, self._forecast(each), caution)), None)

    def _clears(self, plan: Plan, expected: Forecast, caution: float) -> bool:
        return bool(
            np.all(plan.totals[1:] - self._goal.levels >= expected.width + caution * expected.noise / 2)
        )

    def _mixture(self, safe: Plan, bold: Plan, share: float) -> Plan:
        """The policy whose occupancy, and so whose totals, lie `share` of the way from `safe` to `bold`."""
        estimate, shares = self.estimate, np.array([1 - share, share])
        flow = shares @ [estimate.visits(plan.strategy, estimate.model.discount) for plan in (safe, bold)]
        elsewhere = safe.strategy.pair[safe.strategy.first_entry[:-1]]
        strategy = Strategy.from_flows(estimate.pairs.state, np.arange(len(flow)), flow, elsewhere)
        return Plan(strategy, shares @ [safe.totals, bold.totals], met=True)

    def regions(self) -> Iterator[Region]:
        estimate, pairs, thin = self.estimate, self.estimate.pairs, self._in_thin
        count, logged = estimate.count, estimate.logged()
        commonest = np.maximum.reduceat(count, pairs.first_pair[:-1])[pairs.state]
        # One standard error comes off each reward, less that of the state's commonest action, so that luck
        # in a few rows does not pass for merit.
        doubt = np.maximum(count, 1) ** -0.5 - ~thin * np.maximum(commonest, 1) ** -0.5
        worst = self._replay.setting.extremes(self._rows, self._replay.limit(estimate, logged))[0]
        rewards, dread = self._rows @ pairs.rewards, np.zeros((len(self._rows), len(count)))
        for at, row in enumerate(self._rows):
            values = estimate.values(logged, row)
            variance = estimate.backups(row, values)[1]
            rewards[at] -= doubt * np.sqrt(np.maximum(variance, np.average(variance, weights=count)))
            # A replay that comes to a thin state counts the rest of the episode as the worst.
            dread[at] = thin * (at > 0) * np.minimum(worst[at] - values[pairs.state], 0)
            rewards[at, thin & (count == 0)] = np.min((row @ pairs.rewards)[count > 0])
        reached, last = bool(estimate.visits(logged, 1)[thin].any()), None
        for share, wary in _COVERAGES:
            kept = (count == commonest) | (count >= np.maximum(LEAST_ROWS, share * commonest))
            if last != (last := (np.count_nonzero(kept), wary and reached)):
                yield Region(estimate, self._goal, kept, rewards + wary * dread)
