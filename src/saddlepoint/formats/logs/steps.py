"""Turns batches of a log's rows into numbered steps, and checks that they make episodes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.logs.columns import Columns
from saddlepoint.formats.logs.order import EPISODE, TIME, beginnings, without_points
from saddlepoint.formats.tables.naming import distinct, encode
from saddlepoint.formats.tables.reading import ROW
from saddlepoint.problems.arrays import Floats, Indices, Mask, frozen, pair_keys
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.limits import within_limit
from saddlepoint.runtime.compiling import kernel
from saddlepoint.sources.counts import ENDED, UNRECORDED

ANY_STATE = "any state"  # stands for all of them, where they are not listed


@dataclass(frozen=True, eq=False)
class Steps:
    """A batch of N rows."""

    state: Indices
    action: Indices
    successor: Indices
    first: Mask  # the row starts an episode
    begins: np.ndarray  # the first of each run of rows that must stay together when the log is shuffled
    unit: np.ndarray  # int64, the name of each run
    row: np.ndarray  # in the file
    rewards: list[Floats]  # by objective
    time: Floats | None
    propensity: Floats | None


class Numbering:
    """Numbers names by first use, across batches."""

    def __init__(self, what: str, place: str) -> None:
        self.numbers: dict[Any, int] = {}
        self._what, self._place, self._small = what, place, np.full(1 << 18, -1, dtype=np.int32)

    def of(self, *groups: Sequence[pl.Series]) -> list[Indices]:
        """Each group holds the columns that make up one name. An empty cell gives `UNRECORDED`."""
        cells = [column for group in groups for column in group]
        if len(cells) == len(groups) and all(each.dtype.is_integer() for each in cells):
            with suppress(_NotSmall):
                return [self._of_small(column) for column in cells]
        parts = [encode(*columns) for columns in zip(*groups, strict=True)]
        names, codes = parts[0] if len(parts) == 1 else _combined(parts)
        table = np.array([*self._numbers_of(names), UNRECORDED], dtype=np.int32)
        return [table.take(code, mode="wrap") for code in codes]

    def _numbers_of(self, names: Iterable[Any]) -> list[int]:
        numbers = self.numbers
        found = [UNRECORDED if name is None else numbers.setdefault(name, len(numbers)) for name in names]
        within_limit(f"{self._what}s in a log", len(numbers), self._place)
        return found

    def _of_small(self, column: pl.Series) -> Indices:
        """Small whole numbers are looked up directly, which is several times faster than hashing them."""
        codes, at = np.empty(len(column), np.int32), 0
        for chunk in column.cast(pl.Int64, strict=False).get_chunks():
            if chunk.has_nulls():
                raise _NotSmall
            names, part = frozen(chunk.to_numpy()), codes[at : (at := at + len(chunk))]
            if not _look_up(names, self._small, part):
                if names.min() < 0 or names.max() >= len(self._small):
                    raise _NotSmall
                new = np.unique(names[part < 0])
                self._small[new] = self._numbers_of(new.tolist())
                _look_up(names, self._small, part)
        return codes


class _NotSmall(Exception):
    pass


@kernel
def _look_up(names: np.ndarray, table: Indices, codes: Indices) -> bool:
    """Returns whether the table has every name. It holds -1 for those that it lacks."""
    least: Any = 0
    for row in range(len(names)):
        code = table[np.uint64(names[row])] if np.uint64(names[row]) < np.uint64(len(table)) else np.int32(-1)
        codes[row], least = code, least | code
    return least >= 0


def _combined(parts: Sequence[tuple[list[Any], list[np.ndarray]]]) -> tuple[list[Any], list[np.ndarray]]:
    """Tuples of the parts' names, with None for one that lacks a part."""
    codes = [np.concatenate(columns) for _, columns in parts]
    joint = codes[0]
    for code in codes[1:]:
        _, (joint,) = distinct(pl.Series(pair_keys(joint, code + 1)))
    example = np.empty(joint.max() + 1, dtype=np.int64)
    example[joint] = np.arange(len(joint))
    pieces = [
        [names[at] if at >= 0 else None for at in code[example].tolist()]
        for (names, _), code in zip(parts, codes, strict=True)
    ]
    tuples = [None if None in name else name for name in zip(*pieces, strict=True)]
    return tuples, np.split(joint, np.cumsum([len(column) for column in parts[0][1]])[:-1])


class StepReader:
    """Follows the episodes through batches in which each one's rows are together and in order."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.table = columns, columns.table
        self.states, self.actions = (Numbering(what, self.table.name) for what in ("state", "action"))
        self.breaks, self.first_break = 0, 0  # rows whose next state is not the next row's state
        self.scattered: bool | None = None  # the rows are separate steps, which do not follow one another
        self.unflagged = False  # some episode stops with neither flag
        self._begins, self._units = True, 0

    def steps(self, frames: Iterable[pl.DataFrame]) -> Iterator[Steps]:
        frames = iter(frames)
        frame = next(frames, None)
        while frame is not None:
            ahead = next(frames, None)
            yield self._steps(frame, None if ahead is None else ahead.head(1))
            frame = ahead

    def _steps(self, frame: pl.DataFrame, ahead: pl.DataFrame | None) -> Steps:
        columns, episode = self.columns, frame[EPISODE].to_numpy()
        state, action, given, following = self._numbered(frame, ahead)
        ended, cut = (
            frame[name].to_numpy() if name and frame[name].any() else np.zeros(len(frame), dtype=np.bool_)
            for name in (columns.terminated, columns.truncated)
        )
        if columns.one_step:
            for at in np.flatnonzero(~ended | cut)[: bool(columns.terminated or cut.any())]:
                raise InputError(
                    f"{self.table.place(frame[ROW][int(at)])}: the episode does not end with this row. Leave "
                    "out one_step, which makes each row a whole episode."
                )
            ended = np.ones(len(frame), np.bool_)
        begins, last = beginnings(episode), np.zeros(len(frame), np.bool_)
        last[begins - 1] = True
        last[-1] = ahead is None or ahead[EPISODE][0] != episode[-1]
        if columns.episode and (early := ended & ~last).any():
            at = int(np.argmax(early))
            raise InputError(
                f"{self.table.place(frame[ROW][at])}: episode {quoted(frame[columns.episode][at])} is "
                "terminated here, but has later rows. Give each episode its own name, or if the rows are "
                "out of order, name the time column."
            )
        self.unflagged = self.unflagged or bool((last & ~(ended | cut)).any())
        last |= ended | cut
        successor = following if given is None else given
        if given is None:
            successor[last] = UNRECORDED
        else:
            self._compare(frame, given, following, last)
        successor[ended] = ENDED
        first, self._begins = np.append(self._begins, last[:-1]), bool(last[-1])
        if not columns.episode:
            episode = self._units + np.cumsum(first | bool(self.scattered))
            self._units, begins = int(episode[-1]), beginnings(episode)
        rewards = [frozen(frame[name].to_numpy()) for name in columns.objectives]
        time = frame[TIME].cast(pl.Float64).to_numpy() if columns.time else None
        rows, chances = frame[ROW].to_numpy(), self._propensities(frame)
        unit = without_points(episode[begins])
        return Steps(state, action, successor, first, begins, unit, rows, rewards, time, chances)

    def _propensities(self, frame: pl.DataFrame) -> Floats | None:
        if (name := self.columns.propensity) is None:
            return None
        chances = frame[name].to_numpy()
        if (most := chances.max()) > 1 + 1e-6 or chances.min() <= 0:
            at = np.argmax((chances <= 0) | (chances > 1 + 1e-6))
            raise InputError(
                f"{self.table.place(frame[ROW][int(at)])}: the propensity under {quoted(name)} is "
                f"{chances[at]:g}. It is the chance that the logged action had, so above 0 and at most 1."
                + " Divide percentages by 100." * bool(1 < chances[at] <= 100)
                + " If it was rounded to 0, export it with more digits." * bool(chances[at] == 0)
            )
        return np.minimum(chances, 1) if most > 1 else chances

    def _numbered(
        self, frame: pl.DataFrame, ahead: pl.DataFrame | None
    ) -> tuple[Indices, Indices, Indices | None, Indices]:
        """Each row's state, action and next state, and the state of the row after it."""
        columns = self.columns
        (action,) = self.actions.of([frame[columns.action]])
        if not columns.listed:
            self.states.numbers[ANY_STATE] = 0
            return np.zeros_like(action), action, None, np.zeros_like(action)
        groups = [(frame, columns.state), (frame.tail(1) if ahead is None else ahead, columns.state)]
        groups += [(frame, columns.next_state)] * bool(columns.next_state)
        cells = [[rows[name] for name in names] for rows, names in groups]
        if columns.next_state:
            cells[2] = [_like(state, cell) for state, cell in zip(cells[0], cells[2], strict=True)]
        state, after, *given = self.states.of(*cells)
        return state, action, given[0] if given else None, np.append(state[1:], after)

    def _compare(self, frame: pl.DataFrame, given: Indices, following: Indices, last: Mask) -> None:
        differs = np.flatnonzero((given != following) & ~last)
        for at in differs[given[differs] == UNRECORDED][:1]:
            self.table.require(frame.slice(int(at), 1), self.columns.next_state)
        if len(differs) and not self.breaks:
            self.first_break = frame[ROW][int(differs[0])]
        self.breaks += len(differs)
        if self.scattered is None:
            self.scattered = not self.columns.episode and len(differs) > len(frame) / 1000


def _like(state: pl.Series, following: pl.Series) -> pl.Series:
    """A column that is empty throughout has no type of its own."""
    return following.cast(state.dtype) if following.dtype == pl.Null else following
