"""Stands in for a model's values and bound when `verify` checks a fleet, or targets at each step."""

from dataclasses import replace

import numpy as np

from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.fleet import amounts, check_capacity, choices_of, fresh_runs, most_earned
from saddlepoint.checks.requirements import steps_counted
from saddlepoint.policies.work_list import WorkListPolicy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.fleet import Fleet
from saddlepoint.problems.step_targets import StepColumns
from saddlepoint.results.result import Result

# A fresh simulation contradicts an interval if it is this many standard errors outside.
_ERRORS = 6
# Runs in which an outcome is expected so many times miss it once in a million.
_MISSED = 14


class FleetCheck:
    def __init__(self, fleet: Fleet, result: Result) -> None:
        self.fleet, self.result, criterion = fleet, result, fleet.criterion
        self.unit = 1 / steps_counted(criterion, result.goal.per_step)
        steps = fleet.horizon or int(criterion.steps_until(1e-6))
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
            return DualBound(fleet.summed(), weights, limit, named, True).proved_by(
                certificate, fleet.stacked.states
            )
        if certificate is None or np.shape(certificate.values) != fleet.mass.shape:
            raise InputError("the certificate is missing, or not for these units")
        best = most_earned(fleet, self.columns.weights(weights), 10 * ROUNDING)
        stated = np.asarray(certificate.values)
        room, leeway = limit - fleet.mass @ best, 1e-9 * fleet.mass @ np.abs(best)
        return bool(room >= 0 and fleet.mass @ np.abs(stated - best) <= room + leeway + 1e-12 * abs(limit))

    def _extreme(self, side: int) -> Floats:
        """(columns,) what no run's total passes, upwards or downwards."""
        model, units, columns = self.fleet.stacked, self.fleet.units, self.columns

        def summed(paid: Floats, first: np.ndarray) -> Floats:
            return np.maximum.reduceat(side * paid, first[:-1], axis=1) @ units.counts

        rewards, first_pair = model.pairs.rewards, model.pairs.first_pair[units.first_state]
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
        if result.intervals is None or not result.intervals.keys() >= set(names):
            raise InputError("the intervals are not those of the fleet's objectives")
        low, high = intervals = np.array([result.intervals[name] for name in names]).T
        runs = self.unit * fresh_runs(self.fleet, policy, self.columns)
        # Rare outcomes may be missing from so short a run. The intervals' own width allows for those.
        doubt = _ERRORS * (runs.std(axis=0) + (high - low)) / np.sqrt(len(runs)) + (high - low)
        doubt += (
            _ERRORS
            * np.array([(result.errors or {}).get(name, 0) for name in names])
            * np.sqrt(1e4 / len(runs))
        )
        # The result may not earn more doubt than the model itself leaves, by stating wide intervals.
        means = runs.mean(axis=0)
        unseen = _MISSED / len(runs) * np.abs([self._extreme(1) - means, self._extreme(-1) - means])
        below, above = np.minimum(doubt, _ERRORS * runs.std(axis=0) / np.sqrt(len(runs)) + unseen)
        rounding = 1e-5 * np.abs(runs).max(axis=0)
        ends = low - below - rounding, high + above + rounding
        for name, mean, least, most in zip(names, means, *ends, strict=True):
            stated = result.intervals[name]
            if not least <= mean <= most or not stated[0] <= result.values[name] <= stated[1]:
                raise InputError(
                    f"the work list earns about {mean:.6g} of {name}, not {result.values[name]:.6g}"
                )
        return intervals
