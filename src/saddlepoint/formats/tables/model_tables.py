"""Reads a model or a Markov game from a table with a row for each outcome of each action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.final_rewards import with_given
from saddlepoint.formats.tables.cells import flags_in
from saddlepoint.formats.tables.model_columns import ModelColumns
from saddlepoint.formats.tables.naming import as_array
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.formats.tables.state_columns import as_named, model_states
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, quoted, unknown
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.input.starts_and_ends import terminal_mask
from saddlepoint.problems.input.time_varying import from_timed_outcomes
from saddlepoint.problems.labels import Labels, as_meant, in_numeric_order
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP

START, END = "start", "end"
# In place of an action. Both rows give their state's final rewards, and one says that episodes end there.
TERMINAL, FINAL = "(terminal)", "(final)"


def read_model_table(table: Table, prior: Any = None, first_player: bool = False, **options: Any) -> Any:
    """A model, or a game if the table has `action_1` and `action_2`."""
    clock, columns = timed_columns(table := model_states(table), first_player)
    if clock and columns.uncertain:
        raise InputError(f"{table.name} is uncertain, so it cannot change with {quoted(clock)}.")
    if prior is not None and not columns.has_counts:
        raise InputError(f'{table.name} has no column "count" in place of "probability", so leave out prior.')
    is_game, rows = len(columns.actions) == 2, _Rows(table, columns)
    steps, starting = rows.steps, rows.starting
    numbered = [steps[rows.state], steps[rows.successor], starting[rows.successor], rows.ending[rows.state]]
    names, (state, successor, started, last) = _used(rows.states, [START] * bool(len(starting)), numbered)
    states = Labels(as_named(names), "state")
    terminal = terminal_mask(options.get("terminal"), states).copy()
    terminal[last[rows.ends]] = True
    idle = ~terminal
    idle[state] = False
    arrivals = [(steps, successor), (starting, started), (rows.ending, last)]
    terminal |= idle if columns.is_craam else _dead_ends(table, states, idle, arrivals)
    _check_end_flags(table, columns.end_flags, steps[ROW], terminal[successor] | terminal[state])
    start = options.get("start")
    if len(starting) and (start is None or (isinstance(start, str) and start == START)):
        start = np.bincount(started, starting[rows.probability].to_numpy(), len(states))
    elif start is None and START in names:
        start = START
    actions = [_used(own, [TERMINAL, FINAL], [steps[column]]) for column, own in rows.actions.items()]
    # In a column of one type, TERMINAL turns numbered actions into text.
    retyped = table.grid is None and len(last) > 0
    action_names = tuple(Labels(as_meant(own) if retyped else own, "action") for own, _ in actions)
    options.update(start=start, terminal=terminal, state_names=states)
    options["final_rewards"] = with_given(rows.final_rewards(states, last), options.get("final_rewards"))
    if columns.has_rates:
        options["rates"] = True
    if is_game:
        for name in ("average", "final_rewards", "duration", "rates", "flow"):
            if (value := options.pop(name, None)) is not None and value is not False:
                raise InputError(
                    f"{table.name} is a Markov game, which takes a discount or a horizon but no {name}."
                )
    if columns.uncertain:
        from saddlepoint.formats.tables.uncertain_tables import uncertain_model

        numbers, options["action_names"] = (state, actions[0][1][0], successor), action_names[0]
        return uncertain_model(table, columns, steps, numbers, rows.scenarios, prior, options)
    rewards = {name: as_array(steps[name]) for name in columns.objectives}
    kind: Any = MarkovGame if is_game else MDP
    building = kind.from_outcomes
    if clock:
        if is_game:
            raise InputError(f"{table.name} is a Markov game, which cannot change with {quoted(clock)}.")
        building = partial(from_timed_outcomes, MDP, _steps(table, clock, steps[ROW]))
    return building(
        state,
        *(action for _, (action,) in actions),
        successor,
        as_array(steps[rows.probability]),
        tuple(rewards.values()) if is_game and not first_player else rewards,
        place=lambda entries: table.place(steps[ROW].to_numpy()[entries]),
        action_names=action_names if is_game else action_names[0],
        **options,
    )


def timed_columns(table: Table, first_player: bool = False) -> tuple[str | None, ModelColumns]:
    """The column that says when a row applies, if any, and the others."""
    clock = _clock(table)
    untimed = replace(table, columns=tuple(each for each in table.columns if each != clock))
    return clock, ModelColumns.of(untimed, first_player)


def _clock(table: Table) -> str | None:
    """A column `step` to the left of `probability` says when a row applies. Further right it is a reward."""
    step, probability = table.find("step"), table.find("probability")
    return (
        step
        if step and probability and table.columns.index(step) < table.columns.index(probability)
        else None
    )


def _steps(table: Table, clock: str, rows: pl.Series) -> np.ndarray:
    frame = rows.to_frame().join(
        table.read(numbers=[clock], optional=[clock]), on=ROW, how="left", maintain_order="left"
    )
    table.require(frame, [clock])
    step = frame[clock].to_numpy()
    if (wrong := (step < 0) | (step % 1 != 0) | (step >= len(step))).any() or step.min() > 0:
        raise InputError(
            f"{table.place(rows[int(wrong.argmax())])}: steps must be whole numbers that count from 0."
        )
    return step.astype(np.int64)


class _Rows:
    """The table with numbers for names, in three parts: `steps`, and the rows `starting` and `ending`."""

    def __init__(self, table: Table, columns: ModelColumns) -> None:
        self.table = table
        self.state, self.successor, self.probability = columns.state, columns.successor, columns.probability
        actions, self.objectives = columns.actions, columns.objectives
        named = [self.state, *actions, self.successor, *filter(None, [columns.scenario])]
        numbers = [self.probability, *self.objectives, *filter(None, [columns.high])]
        frame = table.read(numbers=numbers, raw=named, optional=numbers)
        frame, self.states = table.numbered(frame, self.state, self.successor)
        self.actions: dict[str, list[Any]] = {}
        for column in actions:
            frame, self.actions[column] = table.numbered(frame, column)
        frame, self.scenarios = table.numbered(frame, columns.scenario) if columns.scenario else (frame, [])
        table.require(frame, [self.state])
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
        table.require(self.steps, [*named, *numbers])
        if self.steps.is_empty():
            raise InputError(f"{table.name} has no rows of actions below its header.")
        if len(self.starting):
            if columns.uncertain:
                self._share_start(columns)
            self._check_start()
            self._restart()

    def final_rewards(self, states: Labels, last: np.ndarray) -> dict[str, dict[Any, float]]:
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
        place, shares = self.table.place(starting[ROW]), starting[self.probability].to_numpy()
        if (self.steps[self.state] == start).any() or (self.ending[self.state] == start).any():
            raise InputError(f'{place}: the action is empty, though other rows of "{START}" have one.')
        if (starting[self.successor] == start).any():
            raise InputError(f'{place}: the start distribution leads to "{START}" itself.')
        if any((starting[name] != 0).any() for name in self.objectives):
            raise InputError(f"{place}: the start distribution takes no time, so it cannot pay a reward.")
        if shares.min() < 0:
            raise InputError(f"{place}: a start probability is negative ({shares.min()}).")
        if abs(shares.sum() - 1) > SUM_TOLERANCE:
            raise InputError(f"{place}: the start probabilities {wrong_sum(shares)}")

    def _restart(self) -> None:
        """An outcome that leads to the start distribution leads straight on to its states."""
        starting = self.starting
        onward, back = _split(self.steps, _is(self.steps[self.successor], self.states, START))
        if len(back):
            within_limit("transitions", len(onward) + len(back) * len(starting), self.table.name)
            row, share = np.divmod(np.arange(len(back) * len(starting)), len(starting))
            chance = back[self.probability][row] * starting[self.probability][share]
            spread = back[row].with_columns(starting[self.successor][share], chance)
            self.steps = pl.concat([onward, spread]).sort(ROW, maintain_order=True)


def _check_end_flags(table: Table, headers: Sequence[str], rows: pl.Series, ended: Mask) -> None:
    """A column such as Gymnasium's `terminated` ends nothing, so it may flag only `rows` that `ended`."""
    for header in headers:
        flags = table.read(raw=[header])
        flagged = flags[ROW].filter(flags_in(flags[header]))
        if len(stray := rows.filter(rows.is_in(flagged.implode()) & ~pl.Series(ended))):
            raise InputError(
                f"{table.place(stray[0])}: {quoted(header)} is true, but the next state is not terminal. If "
                f"episodes end there, name it in `terminal`, or give it a row with the action {TERMINAL}. "
                "If the column is a reward, rename it."
            )


def _is(numbers: pl.Series, names: list[Any], name: str) -> pl.Series | None:
    """Where `numbers` stand for `name`; None if it is not among `names` at all."""
    return numbers.eq_missing(names.index(name)) if name in names else None


def _split(frame: pl.DataFrame, marked: pl.Series | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are not marked, and those that are."""
    return (frame, frame.clear()) if marked is None else (frame.filter(~marked), frame.filter(marked))


def _used(names: list[Any], keywords: list[str], columns: Sequence[pl.Series]) -> tuple[list[Any], list[Any]]:
    """The names in their final order, less unused `keywords`, and `columns` numbered to match."""
    numbers = [column.to_numpy() for column in columns]
    for keyword in keywords:
        if keyword in names:
            at = names.index(keyword)
            if not any((each == at).any() for each in numbers):
                names, numbers = names[:at] + names[at + 1 :], [each - (each > at) for each in numbers]
    return in_numeric_order(names, numbers)


def _dead_ends(
    table: Table, states: Labels, idle: Mask, arrivals: Sequence[tuple[pl.DataFrame, Any]]
) -> Mask:
    """The `idle` states, which have no rows, if that is only `END`. Any other may be a typing slip."""
    slips = [state for state in np.flatnonzero(idle)[:2] if states[state] != END]
    if not slips:
        return idle
    rows = np.concatenate([frame[ROW].to_numpy()[reached == slips[0]] for frame, reached in arrivals])
    listed = [*(states[state] for state in np.flatnonzero(~idle)[:4_999]), END]
    missing = str(unknown("row for state", states[slips[0]], listed))
    raise InputError(f"{table.place(rows[:1])}: t{missing[1:]} If episodes end there, name it in `terminal`.")
