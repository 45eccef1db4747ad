"""Puts a replay, the estimates and the tests of a log's assumptions together, and remembers what failed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from saddlepoint.planning.evaluation import totals
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Mask, spanned
from saddlepoint.problems.errors import quoted
from saddlepoint.sources.log import advice
from saddlepoint.sources.log.choices import SupportedActions, policy_for
from saddlepoint.sources.log.contradictions import NEXT_STATE, contradictions
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.extremes import SIDES
from saddlepoint.sources.log.replay import Replayed
from saddlepoint.sources.log.setting import Setting
from saddlepoint.targets.source import Evaluation

_MOST_TESTED = 100  # objectives


class Examiner:
    def __init__(self, setting: Setting, everything: LogModel) -> None:
        self._setting, self._log, self._everything = setting, setting.log, everything
        self.objection = setting.log.objection  # once there is one, it stands for every policy
        self._failed: dict[int, str] | None = None  # by objective
        self._limit: int | None = None  # the least number of steps that an interval has leant on
        self._latest_bounds: tuple[Floats, int] | None = None  # with the most steps in an episode
        self._blind = False

    @property
    def assumed(self) -> tuple[str, ...]:
        """As the verdict's first line says it."""
        return ("the state holds all that matters", *self._setting.assumed(self._limit))

    def evaluation(
        self,
        choices: SupportedActions,
        estimate: LogModel,
        watched: Mask,
        replay: Callable[[bool], Replayed],
        bound: Callable[[Callable[[Floats], Floats]], tuple[Floats, Floats | None]],
    ) -> Evaluation:
        """`watched` (J,) marks the objectives that matter. `replay` is told if the policy leaves the log.

        `bound` spends the risk: on intervals, and any sharper bounds on the targets' rows.
        """
        setting, strategy, self.latest = self._setting, estimate.strategy(choices), choices
        failed, intervals, lower, errors = self._test(watched), None, None, None
        if not self.objection:
            rowless = (estimate.tries == 0) & ~estimate.pairs.terminal[estimate.pairs.state]
            self._blind = bool(
                rowless.any() and estimate.visits(strategy, setting.discount)[rowless].sum() > 1e-12
            )
            replayed = replay(self._blind)
            opened = replayed.leaning & (
                replayed.leaning.any() and _outlasts(estimate, strategy, replayed.limit)
            )
            found, lower = bound(lambda risks: np.where(opened, -np.inf * SIDES, replayed.intervals(risks)))
            self._latest_bounds = found, replayed.limit
            failed |= self._inconsistencies(found, replayed.strayed)
            self._object(watched)
        if not self.objection:
            # An objective that the goal does not name loses only its own interval.
            intervals = np.where(np.isin(np.arange(len(watched)), list(failed)), [[-np.inf], [np.inf]], found)
            errors = estimate.errors(strategy, np.inf if setting.known_start else self._log.starts.sum())
            if (replayed.leaning & ~opened).any():
                self._limit = min(self._limit or replayed.limit, replayed.limit)
        limited = (
            [f"no episode goes on past step {self._limit:,}; episode_limit does without that."]
            if self._limit
            else []
        )
        return Evaluation(
            policy=policy_for(self._log, choices),
            totals=totals(estimate.model, strategy),
            intervals=intervals,
            lower=lower,
            errors=errors,
            objection=self.objection,
            assumptions=(*setting.assumptions, *limited),
            warnings=(*self._log.warnings, *([self.objection] if self.objection else failed.values())),
            behaviour=self._behaviour,
        )

    def lacking(self, rows: Floats) -> str | None:
        """The line to add, if the latest lower bounds on `rows @ totals` are infinite for want of it."""
        setting, latest = self._setting, self._latest_bounds
        if latest is None or np.isfinite(spanned(rows, latest[0])[0]).all():
            return None
        ranges = setting.vouched if self._blind else setting.ranges
        opening = "The policy may take an action that was never tried. " * self._blind
        line = ranges.advice(rows) or advice.outlasting(latest[1])
        return opening + line + advice.single_steps(setting)

    def _test(self, watched: Mask) -> dict[int, str]:
        if self._failed is None:
            ranges = self._setting.ranges
            bounded = (np.isfinite(ranges.ends) | np.isfinite(ranges.totals)).any(axis=0)
            columns = [*np.flatnonzero(watched).tolist(), *np.flatnonzero(bounded & ~watched).tolist()]
            self._failed = {} if self.objection else contradictions(self._log, columns[:_MOST_TESTED])
        self._object(watched)
        return self._failed

    def _object(self, watched: Mask) -> None:
        fatal = (
            text for column, text in (self._failed or {}).items() if column == NEXT_STATE or watched[column]
        )
        self.objection = self.objection or next(fatal, None)

    def _inconsistencies(self, intervals: Floats, strayed: Mask) -> dict[int, str]:
        names, (low, high) = self._log.objectives, intervals
        crossed = {
            column: f"The bounds on {quoted(names[column])} have crossed: earlier and later rows of the log "
            "disagree. Use only the rows since the system last changed, or if the log was sorted by its "
            "outcomes, restore its order."
            for column in np.flatnonzero(low > high).tolist()
        }
        return crossed | {
            column: f"The log's rows can follow each other so that the total of {quoted(names[column])} "
            "is outside its stated range. Widen that range, or add to the state whatever prevents this."
            for column in np.flatnonzero(strayed).tolist()
        }

    @cached_property
    def _behaviour(self) -> Floats:
        setting, estimate = self._setting, self._everything
        if setting.horizon and estimate.stages == 1:
            estimate = LogModel(
                self._log.counts, setting, setting.start, also=SupportedActions.logged(self._log.counts)
            )
        return totals(estimate.model, estimate.logged())


def _outlasts(estimate: LogModel, strategy: Strategy, limit: int) -> bool:
    """Whether the rows that give the values hold a loop that makes the mean episode longer than `limit`."""
    return bool(
        estimate.visits(strategy, 1)[~estimate.pairs.terminal[estimate.pairs.state]].sum() > limit + 1e-6
    )
