"""Says why a log leaves targets undecided, and where more rows would help most."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.goal import Goal, LinearGoal
from saddlepoint.problems.wording import number
from saddlepoint.sources.log.episodes import Episodes
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import LogSummary
from saddlepoint.targets.source import Evaluation, Source
from saddlepoint.targets.verdict import values_of

_MOST_NAMED = 4
_MOST_GROWTH = 1e5
# The share of the optimum's lead that is the chosen policy's regret, and the power by which that fades.
_REGRET, _FADING = 0.8, 0.75
_TELLING = 0.25  # the share of a target's slack from which the unseen rest of episodes is named as a cause


def doubts(source: Source[Any], goal: Goal, evaluation: Evaluation) -> str:
    """Names the targets that the bounds do not clear."""
    linear, unit = source.linear(goal), source.criterion.unit(goal.per_step)
    intervals, spans = values_of(source, evaluation, goal.per_step).intervals or {}, []
    for at in np.flatnonzero(evaluation.shown(linear) < 0):
        target = goal.targets[at]
        ends = list(target.interval(intervals))
        if evaluation.lower is not None and target.parts(source.objectives)[1] is None:
            ends[target.sign < 0] = target.sign * unit * evaluation.lower[at]
        spans.append(f"{target} (it may be from {number(ends[0], 4)} to {number(ends[1], 4)})")
    return f"The log cannot show that the best policy found has {' or '.join(spans)}."


def estimates_only(goal: LinearGoal, evaluation: Evaluation, lacking: str) -> str:
    return f"The estimates {'meet' if goal.margin(evaluation.totals) >= 0 else 'miss'} the targets. {lacking}"


class Growth(NamedTuple):
    """Factors on a log's size that would settle its targets. They may be infinite."""

    likely: float = math.inf
    least: float = math.inf  # if the estimates are about a standard error too poor
    most: float = math.inf  # if they are as much too good


def needed_growth(
    slack: Floats, error: Floats, flattery: Floats | float, width: Callable[[float], Floats]
) -> Growth:
    """Until the `width` of each bound, at a given growth, fits in its slack.

    `slack` (m,) is a policy's on rows that did not choose it, with a standard `error`. The optimum on all
    rows seems to have `flattery` more, and most of that is a regret which more rows would mend.
    """
    regret, width = _REGRET * flattery, cache(width)
    if np.any(slack + regret <= -2 * error):
        return Growth()
    some = ndtr((slack + regret) / np.where(error > 0, error, 1))

    def least(quantile: float) -> float:
        # More rows matter only if there is some slack, so its quantiles are given that there is.
        best = slack + regret + error * ndtri(1 - some * (1 - quantile))
        return _least(lambda growth: bool(np.all(width(growth) <= best - regret * growth**-_FADING)))

    return Growth(least(0.5), least(0.84), least(0.16))


def _least(settles: Callable[[float], bool]) -> float:
    """The least growth that `settles` the targets, to within a fifth."""
    low, high = 1.0, _MOST_GROWTH
    if not settles(high):
        return math.inf
    while high > 1.2 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if settles(middle) else (middle, high)
    return high


def more_rows(log: LogSummary, growth: Growth) -> str:
    """What a log that is so many times the sample's size would do."""
    if growth.likely == math.inf:
        return " By the estimates, more rows like these would not settle it."
    # A log that has just failed was somewhat short, however near its forecast is.
    needed, least, most = (max(each, 1.8) * len(log.sample) for each in growth)
    if len(log.sample) < log.rows:
        return f" Bounds use at most {len(log.sample):,} rows, and would need about {_rounded(needed)}."
    episodes = needed / log.rows * log.starts.sum() - log.starts.sum()
    whole = f", in {_rounded(episodes)} episodes," * bool(1 < log.starts.sum() < log.rows)
    upper = "any number" if most == math.inf else _rounded(most - log.rows)
    return (
        f" If the estimates are right, about {_rounded(needed - log.rows)} more rows like these{whole} "
        "would settle it."
    ) + f" Within their error, it could be from {_rounded(least - log.rows)} to {upper}." * (most > 4 * least)


def _rounded(count: float) -> str:
    return f"{max(1, float(f'{count:.2g}')):,.0f}"


def more_digits(errors: Floats, chance: Floats, least: float = 0.002) -> str:
    """A sentence, if some propensity may have been rounded by at `least` this share of itself."""
    most = float(np.max(errors / chance))
    return (
        f" Rounding leaves the propensities unsure by up to {most:.1%}: export more digits, or if they were "
        'not rounded, add assume=["exact-propensities"].'
    ) * (most >= least)


def with_propensities(setting: Setting, episodic: bool) -> str:
    """What the user could state to narrow bounds that rest on weights."""
    log, column = setting.log, quoted(setting.log.propensity_column)
    varying = len(log.actions) > 2 and not log.unconfounded and not setting.least_propensity
    return (
        f" If every action always had some least chance, state it: ranges={{{column}: (LEAST, 1)}}." * varying
    ) + (
        ' If the state holds all that matters, assume=["markov"] makes far more of long episodes, and can '
        'show "infeasible".' * (log.listed and (episodic or log.offered is not None))
    )


def where(setting: Setting, promising: bool, estimate: LogModel, strategy: Strategy) -> str:
    """Which rows to gather: of the policy's own actions if its estimates are `promising`, else of others."""
    log, visits = setting.log, estimate.visits(strategy, setting.discount)
    if promising:
        return f" More rows would help most for: {scarcest(log, estimate, visits)}."
    return (
        f" Other actions might do better, and more rows would help most for: "
        f"{_alternatives(log, estimate, visits)}."
        + ' Unless `actions` says what was available, a log never yields "infeasible".'
        * (log.offered is None)
    )


def few_starts(setting: Setting) -> str:
    """A sentence, if it is the number of episodes and not of rows that keeps the bounds wide."""
    log, used = setting.log, np.flatnonzero(setting.log.starts)
    if setting.known_start or log.starts.sum() >= min(5_000, log.rows * (1 - setting.discount) / 4):
        return ""
    line = f"start={log.states[used[0]]!r}" if len(used) == 1 else "`start`"
    return (
        f" Its {log.starts.sum():,.0f} episodes say little of where episodes begin: if you know, add {line}."
    )


def single_steps(setting: Setting) -> str:
    """A sentence, if no limit is known although every logged episode was of one step."""
    single = setting.open_ended and setting.log.starts.sum() == setting.log.rows
    return " If each row is always a whole episode, read the log with one_step=True (--one-step)." * bool(
        single
    )


def outlasting(limit: int) -> str:
    return (
        f"Episodes may go on for more than {limit:,} step{'s' * (limit > 1)}, and at discount 1 "
        "nothing bounds what they then "
        f"pay. Add {_limit_line(limit)}, or as many steps as should count, or state total_ranges."
    )


def _limit_line(limit: int) -> str:
    return f"episode_limit={limit} (--episode-limit {limit})"


def cut_off(episodes: Episodes, goal: LinearGoal, evaluation: Evaluation, parts: Sequence[Floats]) -> str:
    """A sentence, if what cut-off episodes might still have paid takes much of some target's slack.

    Each of `parts` (m, J) holds the targets' weights on totals that are bounded from whole episodes.
    """
    lasts, slack = episodes.lasts, goal.rows @ evaluation.totals - goal.levels
    lengths = episodes.step[lasts[episodes.unrecorded > 0]] + 1

    def unseen(row: Floats) -> float:
        if not math.isfinite(worst := episodes.worst(row)):
            return 0.0
        return float(row @ episodes.behaviour[0] - worst - episodes.clearance(row, lasts).mean())

    short = np.flatnonzero((evaluation.shown(goal) < 0) & (slack > 0))
    if not len(lengths) or all(
        sum(unseen(each[at]) for each in parts) <= _TELLING * slack[at] for at in short
    ):
        return ""
    limit = int(np.quantile(lengths, 0.05, method="lower"))
    return (
        f" {len(lengths):,} of {len(lasts):,} episodes were cut off, and the bounds must allow for "
        f"anything in the steps that were not logged. If only the first {limit:,} should count, use "
        f"{_limit_line(limit)}."
    )


def scarcest(log: LogSummary, estimate: LogModel, visits: Floats) -> str:
    """The pairs that the policy takes most often for each row that the log has of them."""
    pairs = estimate.pairs
    need = visits * ~pairs.terminal[pairs.state] / (estimate.tries + 1)
    named = []
    for pair in np.argsort(-need)[: min(_MOST_NAMED, np.count_nonzero(need > 1e-12))]:
        state, rows = pairs.state[pair], round(estimate.tries[pair])
        action = f"action {quoted(log.actions[pairs.action[pair]])}" if log.visits[state] else "any action"
        named.append(f"state {quoted(log.states[state])}, {action} ({rows:,} row{'s' * (rows != 1)})")
    return "; ".join(named)


def _alternatives(log: LogSummary, estimate: LogModel, visits: Floats) -> str:
    """The actions with fewest rows, in the states where the policy spends its time."""
    pairs = estimate.pairs
    stay = np.bincount(pairs.state, visits)[:-1]

    def options() -> Iterator[tuple[float, str]]:
        for state in np.argsort(-stay)[: min(200, np.count_nonzero(stay > 1e-12))].tolist():
            own = slice(*pairs.first_pair[state : state + 2])
            rows = dict(zip(pairs.action[own].tolist(), estimate.tries[own].tolist(), strict=True))
            offered = (log.offered and log.offered[state]) or range(len(log.actions))
            for action in islice(offered, 1000):
                count = round(rows.get(action, 0))
                tried = f"{count:,} row{'s' * (count != 1)}" if count else "never tried"
                place = f"state {quoted(log.states[state])}, action {quoted(log.actions[action])} ({tried})"
                yield -stay[state] / (count + 0.1), place

    return "; ".join(place for _, place in sorted(options())[:_MOST_NAMED])
