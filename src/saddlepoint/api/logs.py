"""Which method a log is learned from or evaluated by."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from saddlepoint.api.opening import refuse
from saddlepoint.problems.errors import InputError
from saddlepoint.problems.goal import Goal
from saddlepoint.results.result import Result, Status, Values
from saddlepoint.sources.log.comparison import Comparison
from saddlepoint.sources.log.evaluation import evaluate_by_replay
from saddlepoint.sources.log.relative import RelativeLog
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.source import LogSource
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.sources.weighted.evaluation import evaluate_by_weights
from saddlepoint.sources.weighted.source import WeightedLog
from saddlepoint.sources.weighted.straying import out_of_reach
from saddlepoint.targets.certify import certify
from saddlepoint.targets.source import Source

_FOR_BOUNDS = ("start", "ranges", "total_ranges", "assume", "episode_limit")
# Over this many steps weights show little, and a log shows much of whether its state holds all that matters.
_LONG_EPISODE = 6


def learn_from_log(
    log: LogSummary, goal: Goal, method: str, regressor: Any, terms: Any, form: Any = None
) -> Result:
    if method in ("q-learning", "minimax-q"):
        raise InputError(f"{method} needs a simulator. For a log, leave the method out.")
    if form is not None:
        return certify(goal, _formed(Setting.of(log, terms), goal, form))
    bounds = {name: terms[name] for name in _FOR_BOUNDS}
    if method == "fitted" or (method == "auto" and _needs_a_fit(log, bounds)):
        from saddlepoint.sources.fitted.offline import FittedLog

        if not log.listed:
            raise InputError("A log of single steps or with propensities needs no fit. Leave the method out.")
        refuse("a log of measured states", **bounds)
        discount = 1 if log.one_step else terms["discount"]
        return certify(goal, FittedLog(log, discount, terms["seed"], regressor))
    setting = Setting.of(log, terms)
    goal = goal.complete(log.objectives)
    if not setting.weighted:
        return certify(goal, _replayed(setting, goal))
    if goal.targets and log.listed and log.rows >= _LONG_EPISODE * log.starts.sum() and log.unconfounded:
        return _weighed_or_replayed(setting, goal)
    return certify(goal, WeightedLog(setting, goal))


def _weighed_or_replayed(setting: Setting, goal: Goal) -> Result:
    """Weights assume less, so they go first unless that looks hopeless. Each has its share of the risk."""
    replayed, comparison = _replayed(setting, goal), Comparison(setting.ranges, goal.quantities)
    # Weights pair an episode with what was logged, and show little else of long ones.
    given_up = replayed.risk.draw(0.8 if isinstance(replayed, RelativeLog) else 0.2)
    by_replay = cache(lambda: certify(goal, replayed))
    hopeless = out_of_reach(setting, comparison, comparison.linear(goal, setting.criterion))
    if hopeless and by_replay().status == Status.MET:
        return by_replay()
    source = WeightedLog(setting, goal)
    source.risk.draw(1 - given_up / (1 - setting.confidence))
    if (result := certify(goal, source)).status == Status.MET:
        return result
    return result if by_replay().intervals is None else by_replay()


def _needs_a_fit(log: LogSummary, bounds: dict[str, Any]) -> bool:
    """Whole numbers may also name states, which is what terms that only a table can use say of them."""
    if not log.listed or log.one_step or (log.propensity_column and log.starts.any()) or not log.measured:
        return False
    return not log.whole_numbers or all(each is None for each in bounds.values())


def _formed(setting: Setting, goal: Goal, form: Any) -> Source[Any]:
    from saddlepoint.forms.logged import FormedLog

    if setting.log.measured:
        raise InputError(
            "A policy of a given form is learned on a table of states. Leave the form out, or round any "
            "measured states to whole numbers. To judge one rule on them as they are, use evaluate."
        )
    if Comparison(setting.ranges, goal.quantities).columns:
        raise InputError("With a form, state the targets as numbers. result.behaviour has what was logged.")
    return FormedLog(setting, goal, form)


def _replayed(setting: Setting, goal: Goal) -> Source[Any]:
    comparison = Comparison(setting.ranges, goal.quantities)
    return RelativeLog(setting, goal, comparison) if comparison.columns else LogSource(setting, goal)


def evaluate_on_log(
    log: LogSummary, policy: Any, quantities: Sequence[str], per_step: bool, terms: Any
) -> Values:
    setting = Setting.of(log, terms)
    return (evaluate_by_weights if setting.weighted else evaluate_by_replay)(
        setting, policy, quantities, per_step
    )
