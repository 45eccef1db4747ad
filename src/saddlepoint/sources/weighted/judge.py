"""Puts a policy's bounds, its estimates and the test of a log's times together."""

from functools import cached_property

import numpy as np

from saddlepoint.policies.policy import Policy
from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.runtime.threads import over_ranges
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.contradictions import drift
from saddlepoint.sources.log.episodes import Episodes, mean_and_error
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.weighted.outcomes import OutcomeModel
from saddlepoint.sources.weighted.scores import Acting, Scorer, estimates
from saddlepoint.targets.source import Evaluation

Stages = list[tuple[OutcomeModel, slice]]

_NO_PROPENSITIES = (
    "The values are estimates only: where states seldom repeat, a verdict needs the chance that each logged "
    "action had. Name its column with propensity= (--propensity-column)."
)
_WARIER = 5  # times less risk, at which bounds must still cross for the log to be blamed
_KEPT_SCORES = 8_000_000  # rows, over all the scorers that are kept for the next policy


class Judge:
    def __init__(self, setting: Setting, comparison: Comparison) -> None:
        self.setting, self.comparison, log = setting, comparison, setting.log
        if setting.known_start or not log.starts.any():
            raise InputError(
                "Propensities weigh whole episodes, from where the logged ones began. Leave out `start`, and "
                "name the column of episodes, or if each row is one, add one_step=True (--one-step)."
            )
        self.episodes = Episodes(setting)
        if len(self.episodes) < 2:
            raise InputError(
                "Propensities weigh whole episodes, and this log has only one. Name the column of episodes, "
                "or if the state holds all that matters, give `start`."
            )
        self.objection = log.objection or (None if log.propensity_column else _NO_PROPENSITIES)
        self._scorers: dict[bytes, Scorer] = {}

    def scorer(self, row: Floats) -> Scorer:
        if (scorer := self._scorers.get(key := (row + 0.0).tobytes())) is None:
            if len(self._scorers) * len(self.episodes.rows) > _KEPT_SCORES:
                self._scorers.clear()
            self._scorers[key] = scorer = Scorer(self.episodes, *self.comparison.parted(row))
        return scorer

    def bounds(self, acting: Acting, stages: Stages, rows: Floats, risks: Floats) -> Floats:
        """Lower bounds on `rows @ totals`, each of which fails with at most its risk."""

        def bound(row: Floats, risk: float) -> float:
            own = row * (np.arange(len(row)) < self.comparison.size)
            # Under a changing rule, the policy's episodes count in order of time and the logged ones do not.
            parts = (
                [own, row - own]
                if self.setting.log.chronological and own.any() and (row - own).any()
                else [row]
            )
            return sum(self.scorer(part).bound(acting, stages, np.log(risk / len(parts))) for part in parts)

        def some(first: int, last: int) -> list[float]:
            return list(map(bound, rows[first:last], risks[first:last]))

        return np.concatenate(over_ranges(some, len(rows), len(rows) * len(self.episodes.rows)))

    def evaluation(
        self, policy: Policy, acting: Acting, stages: Stages, rows: Floats, risks: Floats, watched: Mask
    ) -> Evaluation:
        """`risks` are for each objective's low end, then its high end, then the `rows` that combine several.

        The other `rows` take their bounds from the intervals.
        """
        episodes, comparison, log = self.episodes, self.comparison, self.setting.log
        each = np.vstack([estimates(episodes, acting, model, part) for model, part in stages])
        (mean, errors), (logged, logged_errors) = mean_and_error(each), episodes.behaviour
        self.objection = self.objection or self._drift(each, stages[0][1].start, watched)
        intervals = lower = None
        if not self.objection:
            axes, joint = np.eye(len(comparison.objectives)), np.count_nonzero(rows, axis=1) > 1
            asked = np.vstack([axes, -axes, rows[joint]])
            bounds = self.bounds(acting, stages, asked, risks)
            # The ends have scores of their own, so luck can make them cross. Wider ones hold too.
            if np.any(bounds[: len(axes)] + bounds[len(axes) : 2 * len(axes)] > 0):
                bounds = np.minimum(bounds, self.bounds(acting, stages, asked, risks / _WARIER))
            intervals = bounds[: 2 * len(axes)].reshape(2, -1) * [[1], [-1]] + 0.0
            lower = spanned(rows, intervals)[0]
            lower[joint] = np.maximum(lower[joint], bounds[2 * len(axes) :])
            for column in np.flatnonzero(intervals[0] > intervals[1] + 1e-12 * np.abs(intervals[1]))[:1]:
                self.objection = (
                    f"The bounds on {quoted(comparison.objectives[column])} have crossed, so the "
                    "propensities "
                    "are not the chances that the logged actions had. Check how they were recorded."
                )
                intervals = lower = None
        # One rare large weight can carry an estimate past all that the total can be.
        ends = episodes.extremes.totals if intervals is None else intervals[:, : comparison.size]
        spoiled = () if stages[-1][0].ample else log.features.spoiled
        return Evaluation(
            policy=policy,
            totals=comparison.joined(mean.clip(*ends), logged),
            intervals=intervals,
            lower=lower,
            errors=comparison.joined(errors, logged_errors),
            objection=self.objection,
            assumptions=self._assumptions,
            warnings=(*log.warnings, *spoiled, *filter(None, [self.objection])),
            behaviour=comparison.joined(logged, logged),
        )

    def _drift(self, each: Floats, first: int, watched: Mask) -> str | None:
        sample, names = self.setting.log.sample, self.setting.log.objectives
        if sample.time is None:
            return None
        time = sample.time[self.episodes.rows[self.episodes.firsts[first:]]]
        found = (
            drift(time, each[:, at], quoted(names[at])) for at in np.flatnonzero(watched[: len(names)])[:100]
        )
        return next(filter(None, found), None)

    @property
    def assumed(self) -> tuple[str, ...]:
        """As the verdict's first line says it."""
        return self.setting.assumed(self.episodes.limit if self.episodes.extremes.leaning.any() else None)

    @cached_property
    def _assumptions(self) -> tuple[str, ...]:
        setting, column = self.setting, self.setting.log.propensity_column
        least = f", and every action had at least {setting.least_propensity:g}" * bool(
            setting.least_propensity
        )
        rounded = ", to within its rounding" if self.episodes.most_rounding else ", with no rounding"
        return (
            f"the column {quoted(column)} holds the chance that each logged action had{rounded}{least}."
            if column
            else "the state holds all that the logged choices rested on.",
            "episodes share no shocks, and those to come are like those logged.",
            setting.log.on_learning,
            setting.ranges.describe(),
            *(f"{each}." for each in self.assumed if each.startswith("episodes")),
        )
