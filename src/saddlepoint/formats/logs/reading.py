"""Reads a log of past decisions, in one pass and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Unpack

import numpy as np
import polars as pl

from saddlepoint.formats.logs.columns import HEADERS, ColumnNames, Columns, listed
from saddlepoint.formats.logs.features import read_features
from saddlepoint.formats.logs.order import OutOfOrder, as_filed, sorted_by_episode
from saddlepoint.formats.logs.propensities import check_frequencies
from saddlepoint.formats.logs.sample import Reservoir
from saddlepoint.formats.logs.steps import StepReader, Steps
from saddlepoint.formats.logs.sums import Sums
from saddlepoint.formats.opening import reading
from saddlepoint.formats.tables.reading import open_table
from saddlepoint.formats.tables.rows import POLARS_FAULTS
from saddlepoint.problems.arrays import Indices
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.labels import Labels, as_label, as_meant, look_alikes
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.progress import report
from saddlepoint.sources.counts import Counts
from saddlepoint.sources.log.chronology import order_of_time
from saddlepoint.sources.log.features import are_many, without_blanks
from saddlepoint.sources.log.summary import LogSummary

_NO_END_FLAG = (
    "The log has episodes, but does not say whether each one ended or was only cut off. Add a column "
    '"terminated" that is true in the row where an episode ended, and false throughout if none did, or name '
    "yours with `terminated`."
)


class Log(LogSummary):
    """Recorded episodes, from a Polars or pandas frame or from a file. See `read_log` for the arguments."""

    def __init__(
        self,
        frame: Any,
        actions: Any = None,
        *,
        start: Any = None,
        one_step: bool = False,
        **names: Unpack[ColumnNames],
    ) -> None:
        for stray in names.keys() - ColumnNames.__annotations__.keys():
            raise unknown("keyword", stray, ["actions", "start", "one_step", *ColumnNames.__annotations__])
        if not isinstance(one_step, bool | np.bool_):
            raise InputError(f"one_step must be True or False, not {quoted(one_step)}.")
        table = open_table(frame, [*HEADERS, *(name for each in names.values() for name in listed(each))])
        with reading(table.name, *POLARS_FAULTS):
            columns = Columns.of(table, names, bool(one_step))
            try:
                fields = _read(columns, as_filed, actions)
            except OutOfOrder:
                fields = _read(columns, sorted_by_episode, actions)
        super().__init__(**fields, start=start)
        if start is not None:
            self.given_start(start)
        if columns.propensity:
            check_frequencies(self, table.name)


def read_log(
    path: Any, actions: Any = None, *, start: Any = None, one_step: bool = False, **names: Unpack[ColumnNames]
) -> Log:
    """A log from a .csv, .tsv, .xlsx or .parquet file, or from a frame. A file may be larger than memory.

    The columns are `episode, state, action, next_state, terminated`, then one for each objective; only
    `state`, `action` and an objective are needed. The keywords of `ColumnNames` map other headers.

    `actions` says what was available: a list, or a dict or function that gives each state's list. Without
    it a log never yields "infeasible". `start` replaces the states in which the logged episodes began.
    With `one_step` each row is an episode. `propensity` names the chance that each logged action had.
    """
    return Log(path, actions, start=start, one_step=one_step, **names)


def _read(
    columns: Columns, order: Callable[[Columns], Iterable[pl.DataFrame]], available: Any, ahead: bool = True
) -> dict[str, Any]:
    """It counts the rows `ahead` where that is cheap: in a frame or a Parquet file."""
    size = columns.table.rows.select(pl.len()).collect().item() if ahead and not columns.table.grid else 0
    episodes, sums = StepReader(columns), Sums(columns)
    reservoir = Reservoir(len(columns.objectives), len(columns.state) * (not columns.listed), size)
    if not columns.listed and (callable(available) or isinstance(available, Mapping)):
        raise InputError("These states are too many to list, so `actions` must be one list for them all.")
    name, rows, starts = columns.table.name, 0, np.zeros(0)
    for steps in _one_ahead(episodes.steps(order(columns))):
        reservoir.add(steps, sums.add(steps))
        begun = np.bincount(steps.state[steps.first], minlength=len(starts))
        starts, rows = np.pad(starts, (0, len(begun) - len(starts))) + begun, rows + len(steps.state)
        report(f"reading {name}: {rows:,} rows")
    if not rows:
        raise InputError(f"{name} has no rows below its header.")
    if reservoir.too_choosy:
        return _read(columns, order, available, ahead=False)
    states, state_numbers = _in_order(_states_meant(columns, list(episodes.states.numbers)), "state")
    logged, action_numbers = _in_order(as_meant(list(episodes.actions.numbers)), "action")
    actions, offered = _offers(available, states, logged, name)
    counts, renumbered = sums.counts(
        state_numbers, actions.positions_of(logged).astype(np.int32)[action_numbers]
    )
    if offered is not None:
        _check_offered(counts, offered, states, actions, name)
    sample = reservoir.sample(renumbered)
    features = None
    if not columns.listed:
        features = read_features(columns.table, columns.state, columns.action, sample.position)
    if (in_time := order_of_time(counts, sample, features)) is not None:
        sample = sample.rows(in_time)
        features = features and features.rows(in_time)
    has_episodes = columns.one_step or columns.episode or (starts.sum() > 1 and not episodes.scattered)
    return {
        "states": states,
        "actions": actions,
        "objectives": tuple(columns.objectives),
        "state_columns": tuple(columns.state),
        "rows": rows,
        "counts": counts,
        "sample": sample,
        "one_step": columns.one_step,
        "propensity_column": columns.propensity,
        "unlisted": features,
        "chronological": in_time is not None,
        "extremes": sums.extremes,
        "starts": np.bincount(state_numbers[: len(starts)], starts * bool(has_episodes), len(states)),
        "offered": offered,
        "warnings": (*_warnings(episodes), *_look_alikes(states), *_look_alikes(logged)),
        "objection": _NO_END_FLAG
        if columns.episode and episodes.unflagged and not columns.terminated
        else None,
    }


def _one_ahead(batches: Iterator[Steps]) -> Iterator[Steps]:
    """Reads the next batch on another thread, while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (steps := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield steps


def _states_meant(columns: Columns, names: list[Any]) -> list[Any]:
    several = len(columns.state) > 1 and columns.listed
    parts = [list(part) for part in zip(*names, strict=True)] if several else [names]
    if columns.table.grid and columns.listed and (columns.one_step or columns.propensity):
        for header, part in zip(columns.state, parts, strict=True):  # These may be compared with thresholds.
            cells = pl.Series(header, part, pl.String)
            given = without_blanks(cells) if are_many(cells) else cells
            respelled = columns.table.respelled(given).fill_null(cells)
            if respelled.n_unique() == len(set(part)):
                part[:] = respelled
    return list(zip(*map(as_meant, parts), strict=True)) if several else as_meant(parts[0])


def _in_order(names: list[Any], what: str) -> tuple[Labels, Indices]:
    """Sorted labels, so that the order of the rows changes nothing, and the position of each name."""
    try:
        order = sorted(range(len(names)), key=names.__getitem__)
    except TypeError:
        order = sorted(range(len(names)), key=lambda at: str(names[at]))
    return Labels(map(names.__getitem__, order), what), np.argsort(order).astype(np.int32)


def _offers(available: Any, states: Labels, logged: Labels, place: str) -> tuple[Labels, Any]:
    """All actions, and the numbers of those that each state offers, or None where that is not known."""
    if available is None:
        return logged, None
    numbers: dict[Any, int] = {}

    def numbered(names: Any) -> tuple[int, ...]:
        if isinstance(names, str | Mapping) or not isinstance(names, Iterable):
            raise InputError(
                "actions must list the actions that were available, or be a dict or function that gives "
                f"each state's list, not {quoted(names)}."
            )
        within_limit("actions in a log", len(names) if isinstance(names, range) else 0)
        names = as_meant(list(names)) if isinstance(logged[0], int) else names
        known = [as_label(name) if (at := logged.find(name)) is None else logged[at] for name in names]
        return tuple(dict.fromkeys(numbers.setdefault(name, len(numbers)) for name in known))

    if isinstance(available, Mapping):
        by_state = {states.find(state): numbered(names) for state, names in available.items()}
        offered = tuple(map(by_state.get, range(len(states))))
    elif callable(available):
        offered = tuple(numbered(available(state)) for state in states)
    else:
        offered = (numbered(available),) * len(states)
    numbered(logged)
    within_limit("actions in a log", len(numbers), place)
    return Labels(numbers, "action"), offered


def _check_offered(counts: Counts, offered: Any, states: Labels, actions: Labels, place: str) -> None:
    for state, action in zip(
        counts.state[counts.heads].tolist(), counts.action[counts.heads].tolist(), strict=True
    ):
        if offered[state] is not None and action not in offered[state]:
            raise InputError(
                f"{place}: action {quoted(actions[action])} is taken in state {quoted(states[state])}, but "
                "is not among the `actions` that are said to be available. Add it, or mend the log."
            )


def _look_alikes(labels: Labels) -> Iterator[str]:
    """Names stay as typed, but one that differs from another only as a slip would is worth a word."""
    for pair in islice(look_alikes(labels), 1):
        yield f"{quoted(labels[pair[0]])} and {quoted(labels[pair[1]])} count as different {labels.what}s."


def _warnings(episodes: StepReader) -> tuple[str, ...]:
    warnings, columns = [], episodes.columns
    if episodes.breaks and not episodes.scattered:
        warnings.append(
            f"In {episodes.breaks:,} rows, first in {columns.table.place(episodes.first_break)}, the next "
            "state is not the state of the episode's next row. Rows may be missing or out of order."
        )
    return tuple(warnings)
