"""Checks a verdict on a fleet, or on targets at each step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.endings import resting_states
from saddlepoint.checks.fleet import amounts, check_capacity, choices_of, fresh_runs, most_earned, on_summed
from saddlepoint.checks.model_claims import ModelClaims
from saddlepoint.checks.requirements import Requirement, require, steps_counted
from saddlepoint.policies.fleet import FleetPolicy
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats, offsets
from saddlepoint.problems.combinations import interval
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.results.result import Certificate, Result, Status

# A fresh simulation contradicts an interval if it is this many standard errors outside.
_ERRORS = 6
# Runs in which an outcome is expected so many times miss it once in a million.
_MISSED = 14


class FleetCheck:
    def __init__(self, fleet: Fleet, result: Result) -> None:
        self.fleet, self.result, criterion = fleet, result, fleet.criterion
        self.unit = 1 / steps_counted(criterion, result.goal.per_step)
        if not np.isfinite(steps := fleet.horizon or criterion.steps_until(1e-6)):
            steps = result.closest.steps if isinstance(result.closest, WorkListPolicy) else 0
            require(steps > 0, "the result does not say which steps its intervals are for")
        steps = int(steps)
        self.columns = columns = StepColumns.of(
            result.goal.quantities, fleet.objectives, criterion, self.unit, steps
        )
        pairs = fleet.stacked.pairs
        least = np.append(
            pairs.rewards.min(axis=1), np.repeat((columns.rows @ pairs.rewards).min(axis=1), steps)
        )
        # Of this model, only the names and the signs of rewards are read.
        self.outline = fleet.stacked.changed(
            objectives=columns.names, pairs=replace(pairs, rewards=least[:, None])
        )

    def earned(self) -> tuple[Floats, Floats]:
        """(columns,) the policy's values, and those of the absolute rewards."""
        paid = self.unit * amounts(
            self.fleet, choices_of(self.fleet, self.result.closest), self.columns.steps
        )
        return self.columns.totals(paid[0]), self.columns.totals(paid[1], absolute=True)

    def bounds(self, weights: Floats, limit: float, named: list[int]) -> bool:
        """Whether the certificate shows that no policy's total of `weights` passes `limit`."""
        fleet, certificate = self.fleet, self.result.certificate
        if not fleet.horizon:
            bound = DualBound(fleet.summed(), weights, limit, named, True)
            return bound.proved_by(certificate, fleet.stacked.states) or self._bounds_backlog(bound)
        if certificate is None or np.shape(certificate.values) != fleet.mass.shape:
            raise InputError("the certificate is missing, or not for these units")
        best = most_earned(fleet, self.columns.weights(weights), 10 * ROUNDING)
        stated = np.asarray(certificate.values)
        room, leeway = limit - fleet.mass @ best, 1e-9 * fleet.mass @ np.abs(best)
        return bool(room >= 0 and fleet.mass @ np.abs(stated - best) <= room + leeway + 1e-12 * abs(limit))

    def _bounds_backlog(self, alone: DualBound) -> bool:
        """At discount 1: the work list's prices for the first steps, and then the certificate's values."""
        fleet, policy, certificate = self.fleet, self.result.closest, self.result.certificate
        if not isinstance(policy, WorkListPolicy) or not isinstance(certificate, Certificate):
            return False
        model, prices, weights = fleet.stacked, policy.prices, alone.weights
        if model.criterion.kind != "total" or not np.all(prices >= 0):
            return False
        values, pairs = np.where(model.terminal, 0, certificate.values) / len(fleet), model.pairs
        if model.endless:
            values = np.where(
                resting_states(pairs, np.all(pairs.rewards[alone.named] == 0, axis=0)), values.clip(0), values
            )
        if certificate.ranks is not None:  # No policy that counts comes there.
            values[np.asarray(certificate.ranks) > 0] = -1e100
        opening = 0.0 if model.final is None else float(weights @ model.final @ (fleet.mass * model.terminal))
        # With next to no room, the values must hold in every state that can be reached.
        room = 1e-9 * (fleet.mass @ np.abs(values) + abs(opening))
        if not replace(alone, limit=fleet.mass @ values + opening + room).proved_by(
            certificate, model.states
        ):
            return False
        rewards = weights @ pairs.rewards - 10 * ROUNDING * np.abs(weights) @ np.abs(pairs.rewards)
        for own in prices[-2::-1]:
            scores = rewards - own @ policy.capacity.use + pairs.transitions @ values
            values = np.maximum.reduceat(scores, pairs.first_pair[:-1])
        return bool(
            fleet.mass @ values + opening + np.sum(prices[:-1] @ policy.capacity.limits) <= alone.limit
        )

    def _extreme(self, policy: WorkListPolicy, side: int) -> Floats:
        """(columns,) what no run's total passes, upwards or downwards."""
        model, units, columns = self.fleet.stacked, self.fleet.units, self.columns

        def summed(paid: Floats, first: np.ndarray) -> Floats:
            return np.maximum.reduceat(side * paid, first[:-1], axis=1) @ units.counts

        rewards = model.pairs.rewards[:, policy.ever_possible]
        first_pair = offsets(policy.ever_possible)[model.pairs.first_pair[units.first_state]]
        totals = columns.fading[:-1].sum() * summed(rewards, first_pair)
        if model.final is not None:
            totals += summed(model.final, units.first_state).clip(0)
        by_step = np.repeat(summed(columns.rows @ rewards, first_pair), columns.steps)
        return side * self.unit * np.append(totals, by_step)

    def check_work_list(self, policy: object) -> Floats:
        """(2, columns) the stated intervals, if the capacity is safe and a fresh run agrees."""
        result, names = self.result, self.columns.names
        if not isinstance(policy, WorkListPolicy):
            raise InputError("only a work list has sampled values on a fleet")
        check_capacity(self.fleet, policy)
        require(0 < (result.confidence or 0) < 1, "the confidence is not one that solve takes")
        if self.fleet.criterion.kind in ("average", "total"):
            require(
                result.assumed and result.assumptions,
                "the result does not say what it assumes of later steps",
            )
        if result.intervals is None or not result.intervals.keys() & result.values.keys() >= set(names):
            raise InputError("the intervals are not those of the fleet's objectives")
        intervals = np.array([result.intervals[name] for name in names]).T
        runs = self.unit * fresh_runs(self.fleet, policy, self.columns)
        # What the goal leaves out may be paid for ever. No run shows that total.
        model = self.fleet.stacked.counting(result.goal.quantities)
        endless = model.endless & ~np.isfinite(self.stated) & runs.any(axis=0)
        endless[list(model.counted or ())] = False
        low, high = np.where(endless, runs.mean(axis=0), intervals)
        # Rare outcomes may be missing from so short a run. The intervals' own width allows for those.
        doubt = _ERRORS * (runs.std(axis=0) + (high - low)) / np.sqrt(len(runs)) + (high - low)
        doubt += (
            _ERRORS
            * np.array([(result.errors or {}).get(name, 0) for name in names])
            * np.sqrt(1e4 / len(runs))
        )
        # The result may not earn more doubt than the model itself leaves, by stating wide intervals.
        means = runs.mean(axis=0)
        unseen = _MISSED / len(runs) * np.abs([self._extreme(policy, side) - means for side in (1, -1)])
        below, above = np.minimum(doubt, _ERRORS * runs.std(axis=0) / np.sqrt(len(runs)) + unseen)
        rounding = 1e-5 * np.abs(runs).max(axis=0)
        ends = low - below - rounding, high + above + rounding
        for name, mean, least, most in compress(zip(names, means, *ends, strict=True), ~endless):
            stated = result.intervals[name]
            if not least <= mean <= most or not stated[0] <= result.values[name] <= stated[1]:
                raise InputError(
                    f"the work list earns about {mean:.6g} of {name}, not {result.values[name]:.6g}"
                )
        return intervals

    @property
    def stated(self) -> Floats:
        return np.array([self.result.values[name] for name in self.columns.names])


def fleet_claims(source: MDP | Fleet, result: Result) -> ModelClaims:
    fleet = (source if isinstance(source, Fleet) else Fleet([source])).for_goal(result.goal)
    require(result.state_values is None and result.q_values is None, "sums over units have no state values")
    sampled = result.confidence is not None
    require(
        not sampled or not isinstance(result.closest, FleetPolicy), "this policy's values are not sampled"
    )
    if isinstance(result.closest, FleetPolicy) and (not fleet.horizon or fleet.optimises_ratio(result.goal)):
        return ModelClaims(fleet.summed(), replace(result, closest=on_summed(fleet, result.closest)))
    return _FleetClaims(fleet, result)


class _FleetClaims(ModelClaims):
    """The same claims, with values and the bound worked out step by step, or a work list simulated."""

    def __init__(self, fleet: Fleet, result: Result) -> None:
        self.fleet = FleetCheck(fleet, result)
        super().__init__(self.fleet.outline, result)

    @cached_property
    def _earned(self) -> tuple[Floats, Floats]:
        return self.fleet.earned()

    def _bounds(self, weights: Floats, limit: float | Floats) -> bool:
        return self.fleet.bounds(weights, float(limit), self.named)

    def _check_tables(self, objective: int) -> None:
        """There are none."""

    def check(self) -> None:
        result = self.result
        if self.exact:
            return super().check()
        low, high = intervals = self.fleet.check_work_list(result.closest)
        self._check_ratios(self.model)
        for each in self.targets:
            if each.below is not None:
                self._check_ratio_interval(each, intervals)
        if result.status == Status.MET or result.relaxed is not None:
            self._check_shown(self.targets if result.status == Status.MET else self._relaxed(), intervals)
        if result.status == Status.INFEASIBLE:
            return self._check_conflict(self._refuting())
        if self.objective is None or result.gap is None:
            return require(
                not result.prices and result.gap is None, "without a bound there are no prices or gap"
            )
        earned = (low if self.side > 0 else -high)[self.objective]
        size = abs(result.values[self.model.objectives[self.objective]])
        proved = result.gap >= 0 and self._proves(earned + (result.gap + 1e-9) * size, with_objective=True)
        require(proved, "the certificate does not prove the gap")
        return self._check_slopes(self._weights, self.fleet.stated, 1e-9)

    def _check_ratio_interval(self, ratio: Requirement, intervals: Floats) -> None:
        result, name = self.result, ratio.target.name
        require(name in result.values, f"the stated {name} is not that of its parts")
        shown = np.array(interval(name, dict(zip(self.names, map(tuple, intervals.T), strict=True))))
        if not np.isfinite(shown).all():  # Then only the target itself can bound it.
            shown[int(ratio.side < 0)] = ratio.target.number
        low, high = (result.intervals or {}).get(name, shown) + 1e-9 * np.array([-1, 1]) * np.abs(shown)
        require(low <= shown[0] and shown[1] <= high, f"the interval of {name} is not that of its parts")

    def _check_shown(self, targets: Sequence[Requirement], intervals: Floats) -> None:
        """They hold at every corner of the checked `intervals`."""
        for each in targets:
            row = np.zeros(len(self.names))
            level = each.priced(1.0, row)
            worst = np.where(row > 0, *intervals)[row != 0] * row[row != 0]
            rounding = (1e-12 if self.result.status == Status.MET else 2e-9) * np.abs(worst).sum()
            shown = worst.sum() >= level - rounding and each.per(self.fleet.stated) > 0
            require(shown, f"the intervals do not show {each.target}")
