"""The rows of a model's table, with numbers for their names, and sorted by what they say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.cells import flags_in
from saddlepoint.formats.tables.model_columns import ModelColumns
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.problems.arrays import Mask, offsets
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.labels import Labels, look_alikes
from saddlepoint.problems.limits import within_limit

START, END = "start", "end"
# In place of an action. Both rows give their state's final rewards, and one says that episodes end there.
TERMINAL, FINAL = "(terminal)", "(final)"


class ModelRows:
    """In three parts: `steps`, and the rows `starting` and `ending`. A fleet's have a `unit` and `count`."""

    def __init__(self, table: Table, columns: ModelColumns, unit: str = "", count: str | None = None) -> None:
        self.table, self._columns, self._unit = table, columns, unit
        self.state, self.successor, self.probability = columns.state, columns.successor, columns.probability
        actions, self.objectives = columns.actions, columns.objectives
        named = [self.state, *actions, self.successor, *filter(None, [columns.scenario, unit])]
        numbers = [self.probability, *self.objectives, *filter(None, [columns.high])]
        optional = [*numbers, *filter(None, [count])]
        frame = table.read(numbers=optional, raw=named, optional=optional)
        frame, self.states = table.numbered(frame, self.state, self.successor)
        self.actions: dict[str, list[Any]] = {}
        for column in actions:
            frame, self.actions[column] = table.numbered(frame, column)
        frame, self.scenarios = table.numbered(frame, columns.scenario) if columns.scenario else (frame, [])
        self.units: list[Any]
        frame, self.units = table.numbered(frame, unit) if unit else (frame, [None])
        table.require(frame, [self.state, *filter(None, [unit])])
        self.whole = frame
        if columns.has_rates or columns.has_counts:
            self._refuse_slips(self.states, [self.state, self.successor])
            for column, names in self.actions.items():
                self._refuse_slips(names, [column])
        parts = []
        for keyword in (TERMINAL, FINAL):
            frame, marked = _split(frame, _is(frame[actions[0]], self.actions[actions[0]], keyword))
            parts.append(marked)
        self.ending = pl.concat(parts)
        self.ends = np.arange(len(self.ending)) < len(parts[0])  # the rows of `ending` that say TERMINAL
        idle = pl.all_horizontal(pl.col(column).is_null() for column in actions)
        starts = _is(frame[self.state], self.states, START)
        self.steps, self.starting = _split(
            frame, None if starts is None else frame.select(idle & starts).to_series()
        )
        self.steps, self._flowing = _split(
            self.steps, self._flow_rows() if columns.has_rates and not unit else None
        )
        table.require(self.steps, [*named, *numbers])
        if self.steps.is_empty():
            raise InputError(f"{table.name} has no rows of actions below its header.")
        if len(self.starting):
            if columns.uncertain:
                self._share_start(columns)
            self._check_start()
            self._restart()

    def unit_of(self, frame: pl.DataFrame) -> np.ndarray:
        return frame[self._unit].to_numpy() if self._unit else np.zeros(len(frame), np.int32)

    def times(self, clock: str) -> np.ndarray:
        """The step at which each of `steps` applies."""
        table, rows = self.table, self.steps[ROW]
        given = table.read(numbers=[clock], optional=[clock])
        frame = rows.to_frame().join(given, on=ROW, how="left", maintain_order="left")
        table.require(frame, [clock])
        step = frame[clock].to_numpy()
        table.require_steps(rows, step, also_wrong=step.min() > 0)
        return step.astype(np.int64)

    def dead_ends(self, states: Labels, idle: Mask, numbers: range, reached: Sequence[np.ndarray]) -> Mask:
        """The `idle` states, which have no rows, if that is only `END`. Any other may be a typing slip.

        `reached` has the `numbers` of the states that `steps`, `starting` and `ending` lead to.
        """
        slips = [state for state in idle.nonzero()[0][:2] if states[state] != END]
        if not slips or self._columns.is_craam:
            return idle
        parts = zip((self.steps, self.starting, self.ending), reached, strict=True)
        rows = np.concatenate([frame[ROW].to_numpy()[each == numbers[slips[0]]] for frame, each in parts])
        listed = [*(states[state] for state in np.flatnonzero(~idle)[:4_999]), END]
        missing = str(unknown("row for state", states[slips[0]], listed))
        raise InputError(
            f"{self.table.place(rows[:1])}: t{missing[1:]} If episodes end there, name it in `terminal`."
        )

    def check_end_flags(self, terminal: Mask, state: np.ndarray, successor: np.ndarray) -> None:
        """A column such as Gymnasium's `terminated` ends nothing, so it may flag only steps that do end."""
        table, rows = self.table, self.steps[ROW]
        for header in self._columns.end_flags:
            flags, ended = table.read(raw=[header]), pl.Series(terminal[successor] | terminal[state])
            flagged = flags[ROW].filter(flags_in(flags[header]))
            if len(stray := rows.filter(rows.is_in(flagged.implode()) & ~ended)):
                raise InputError(
                    f"{table.place(stray[0])}: {quoted(header)} is true, but the next state is not terminal. "
                    f"If episodes end there, name it in `terminal`, or give it a row with the action "
                    f"{TERMINAL}. If the column is a reward, rename it."
                )

    def final_rewards(self, states: Sequence[Any], last: np.ndarray) -> dict[str, dict[Any, float]]:
        """By objective and state, from the rows `ending`, whose states are `last`."""
        ending, final = self.ending, {}
        if ending.is_empty():
            return {}
        if len(leaving := ending.filter(pl.col(self.successor) != pl.col(self.state))):
            raise InputError(
                f"{self.table.place(leaving[ROW][0])}: nothing follows here. Clear the next state."
            )
        for name in self.objectives:
            paid = ending[name].fill_null(0).to_numpy()
            paying = np.flatnonzero(paid)
            if (counts := np.bincount(last[paying], minlength=1)).max() > 1:
                place = self.table.place(ending[ROW].to_numpy()[last == counts.argmax()])
                raise InputError(f"{place}: the state's final reward {quoted(name)} is given twice.")
            if len(paying):
                final[name] = {states[last[row]]: paid[row] for row in paying.tolist()}
        return final

    def refuse_stray_states(self, start: Any) -> None:
        """An action with one outcome sums to 1 under a mistyped state too, and is then never on offer."""
        start = START if start is None else start
        if self.table.grid is None or not isinstance(start, str) or start not in self.states:
            return
        unreached = np.ones(len(self.states), np.bool_)
        unreached[self.whole[self.successor].drop_nulls().to_numpy()] = False
        unreached[[self.states.index(each) for each in (start, START) if each in self.states]] = False
        for pair in look_alikes(self.states) if unreached.any() else ():
            other, slip = sorted(pair, key=unreached.__getitem__)
            if unreached[slip] and not unreached[other]:
                rows = self.whole[ROW].filter(self.whole[self.state] == slip)
                raise self._slip(rows, self.states[slip], "is never reached", self.states[other])

    def _slip(self, rows: pl.Series, name: str, sign: str, other: str) -> InputError:
        return InputError(
            f"{self.table.place(rows)}: {quoted(name)} {sign}, and looks like {quoted(other)}. "
            "Spell them alike, or if they differ, rename one."
        )

    def _flow_rows(self) -> pl.Series:
        """Those that pay something, but have no event."""
        eventless = pl.col(self.successor).is_null() & pl.col(self.probability).is_null()
        paying = pl.any_horizontal(pl.col(name).is_not_null() for name in self.objectives)
        return self.steps.select(eventless & paying).to_series()

    def flows(self) -> dict[tuple[str, str], dict[str, float]]:
        """The rewards per unit of time, by the text of the state and the action."""
        flowing, keys = self._flowing, [self.state, *self.actions]
        if flowing.is_empty():
            return {}
        self.table.require(flowing, keys)
        if len(twice := flowing.filter(flowing[keys].is_duplicated())):
            rows = twice.join(twice.head(1), on=keys, how="semi")[ROW]
            raise InputError(f"{self.table.place(rows)}: the flow of one state and action is given twice.")
        if len(stray := flowing.join(self.steps, on=keys, how="anti")):
            raise InputError(
                f"{self.table.place(stray[ROW].min())}: this state and action have a flow, but no event. "
                "If they last for ever, add a row with the rate 0."
            )
        actions, paid = self.actions[keys[1]], flowing[self.objectives].fill_null(0).to_dicts()
        pairs = (
            (str(self.states[state]), str(actions[action])) for state, action in flowing[keys[:2]].rows()
        )
        return dict(zip(pairs, paid, strict=True))

    def _refuse_slips(self, names: list[Any], columns: list[str]) -> None:
        """Rates and counts have no sum to check, so a mistyped name would move its row unnoticed."""
        uses = None
        for pair in look_alikes(names):
            if uses is None:
                uses = np.bincount(
                    np.concatenate([self.whole[each].drop_nulls().to_numpy() for each in columns])
                )
            slip, other = sorted(pair, key=uses.__getitem__)
            if uses[slip] == 1:
                row = self.whole.filter(pl.any_horizontal(self.whole[each] == slip for each in columns))[ROW]
                raise self._slip(row, names[slip], "stands only here", names[other])

    def _share_start(self, columns: ModelColumns) -> None:
        """The start of an uncertain model is certain. Each scenario may repeat it."""
        starting, place = self.starting, self.table.place(self.starting[ROW])
        parts = starting.partition_by(columns.scenario) if columns.scenario else [starting]
        listed = {
            tuple(sorted(map(str, each.select(self.successor, self.probability).rows()))) for each in parts
        }
        if len(listed) > 1 or (columns.high and (starting[columns.high] != starting[self.probability]).any()):
            raise InputError(
                f"{place}: the start cannot be uncertain. Give it one probability for each state."
            )
        if not (columns.scenario or not (self.steps[self.successor] == self.states.index(START)).any()):
            raise InputError(
                f"{place}: a bound or a count cannot lead back to the start. Name the next state."
            )
        self.starting = parts[0]

    def _check_start(self) -> None:
        starting, start = self.starting, self.states.index(START)
        self.table.require(starting, [self.successor, self.probability])
        unit, shares = self.unit_of(starting), starting[self.probability].to_numpy()
        acting = [self.unit_of(each.filter(each[self.state] == start)) for each in (self.steps, self.ending)]
        paid = (starting[name].fill_null(0).to_numpy() for name in self.objectives)
        faults = {
            f'the action is empty, though other rows of "{START}" have one.': np.isin(
                unit, np.concatenate(acting)
            ),
            f'the start distribution leads to "{START}" itself.': starting[self.successor].to_numpy()
            == start,
            "the start distribution takes no time, so it cannot pay a reward.": np.any(list(paid), axis=0),
            f"a start probability is negative ({shares[np.argmax(shares < 0)]}).": shares < 0,
            "": (np.abs(np.bincount(unit, shares) - 1) > SUM_TOLERANCE)[unit],
        }
        for cause, wrong in faults.items():
            if wrong.any():
                own = unit == unit[wrong.argmax()]
                cause = cause or f"the start probabilities {wrong_sum(shares[own])}"
                raise InputError(f"{self.table.place(starting[ROW].filter(own))}: {cause}")

    def _restart(self) -> None:
        """An outcome that leads to the start distribution leads straight on to its states."""
        leading = self.steps[self.successor] == self.states.index(START)
        if not leading.any():
            return
        starting = self.starting[np.argsort(self.unit_of(self.starting), kind="stable")]
        sizes = np.bincount(self.unit_of(starting), minlength=len(self.units))
        onward, back = _split(self.steps, leading & pl.Series(sizes[self.unit_of(self.steps)] > 0))
        lengths = sizes[unit := self.unit_of(back)]
        within_limit("transitions", len(onward) + int(lengths.sum()), self.table.name)
        row = np.arange(len(back)).repeat(lengths)
        share = np.arange(len(row)) + (offsets(sizes)[unit] - offsets(lengths)[:-1])[row]
        chance = back[self.probability][row] * starting[self.probability][share]
        spread = back[row].with_columns(starting[self.successor][share], chance)
        self.steps = pl.concat([onward, spread]).sort(ROW, maintain_order=True)


def _is(numbers: pl.Series, names: list[Any], name: str) -> pl.Series | None:
    """Where `numbers` stand for `name`; None if it is not among `names` at all."""
    return numbers.eq_missing(names.index(name)) if name in names else None


def _split(frame: pl.DataFrame, marked: pl.Series | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are not marked, and those that are."""
    return (frame, frame.clear()) if marked is None else (frame.filter(~marked), frame.filter(marked))
