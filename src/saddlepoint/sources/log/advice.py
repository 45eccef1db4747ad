"""Says why a log leaves targets undecided, and where more rows would help most."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats
from saddlepoint.problems.errors import quoted
from saddlepoint.problems.goal import Target
from saddlepoint.problems.wording import number
from saddlepoint.results.result import Values
from saddlepoint.sources.log.estimate import LogModel
from saddlepoint.sources.log.setting import Setting
from saddlepoint.sources.log.summary import LogSummary

_MOST_NAMED = 4


def reason(
    setting: Setting, doubtful: list[Target], values: Values, estimate: LogModel, strategy: Strategy
) -> str:
    log = setting.log
    visits = estimate.visits(strategy, setting.discount)
    spans = [
        f"{target} (it may be from {number(low, 4)} to {number(high, 4)})"
        for target in doubtful
        for low, high in [target.interval(values.intervals or {})]
    ]
    opening = f"The log cannot show that the best policy found has {' or '.join(spans)}.{few_starts(setting)}"
    if all(target.sign * (target.measure(values) - target.number) >= 0 for target in doubtful):
        return f"{opening} More rows would help most for: {scarcest(log, estimate, visits)}."
    return (
        f"{opening} Other actions might do better, and more rows would help most for: "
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
        f"pay. Add episode_limit={limit} (--episode-limit {limit}), or as many steps as should count, or "
        "state total_ranges."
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
