"""Reads a model or a Markov game from a table with a row for each outcome of each action."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.tables.cells import in_player_order
from saddlepoint.formats.tables.naming import as_meant, in_numeric_order
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.problems.arrays import Mask
from saddlepoint.problems.errors import InputError, unknown
from saddlepoint.problems.input.rows import SUM_TOLERANCE, wrong_sum
from saddlepoint.problems.input.starts_and_ends import terminal_mask
from saddlepoint.problems.labels import Labels
from saddlepoint.problems.limits import within_limit
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP

HEADERS = ("state", "action", "action_1", "action_2", "next_state", "probability")
START, END = "start", "end"
TERMINAL = "(terminal)"  # In place of an action, it says that episodes end in the row's state.


def read_model_table(table: Table, **options: Any) -> MDP | MarkovGame:
    """A model, or a game if the table has `action_1` and `action_2`."""
    is_game = table.find("action") is None and any(map(table.find, ("action_1", "action_2")))
    if is_game and (options.pop("horizon", None) is not None) | options.pop("average", False):
        raise InputError(f"{table.name} is a Markov game, which takes a discount but no horizon or average.")
    rows = _Rows(table, ("action_1", "action_2") if is_game else ("action",))
    steps, starting = rows.steps, rows.starting
    numbered = [steps[rows.state], steps[rows.successor], starting[rows.successor], rows.ending[rows.state]]
    names, (state, successor, started, ended) = _used(rows.states, START if len(starting) else None, numbered)
    states = Labels(names, "state")
    terminal = terminal_mask(options.get("terminal"), states).copy()
    terminal[ended] = True
    idle = ~terminal
    idle[state] = False
    terminal |= _dead_ends(table, states, idle, [(steps, successor), (starting, started)])
    start = options.get("start")
    if len(starting) and (start is None or (isinstance(start, str) and start == START)):
        start = np.bincount(started, starting[rows.probability].to_numpy(), len(states))
    elif start is None and START in names:
        start = START
    actions = [_used(own, TERMINAL, [steps[column]]) for column, own in rows.actions.items()]
    # In a column of one type, TERMINAL turns numbered actions into text.
    retyped = table.grid is None and len(ended) > 0
    action_names = tuple(Labels(as_meant(own) if retyped else own, "action") for own, _ in actions)
    options.update(start=start, terminal=terminal, state_names=states)
    objectives = in_player_order(rows.objectives) if is_game else rows.objectives
    kind: Any = MarkovGame if is_game else MDP
    return kind.from_outcomes(
        state,
        *(action for _, (action,) in actions),
        successor,
        steps[rows.probability].to_numpy(),
        {name: steps[name].to_numpy() for name in objectives},
        place=lambda entries: table.place(steps[ROW].to_numpy()[entries]),
        action_names=action_names if is_game else action_names[0],
        **options,
    )


class _Rows:
    """The table with numbers for names, in three parts: `steps`, and the rows `starting` and `ending`."""

    def __init__(self, table: Table, action_headers: Sequence[str]) -> None:
        self.table = table
        self.state, self.successor = table.column("state"), table.column("next_state")
        actions = [table.column(header) for header in action_headers]
        self.probability = table.column("probability")
        named = [self.state, *actions, self.successor]
        self.objectives = _objectives(table, [*named, self.probability])
        numbers = [self.probability, *self.objectives]
        frame = table.read(numbers=numbers, raw=named, optional=numbers)
        frame, self.states = table.numbered(frame, self.state, self.successor)
        self.actions: dict[str, list[Any]] = {}
        for column in actions:
            frame, self.actions[column] = table.numbered(frame, column)
        table.require(frame, [self.state])
        frame, self.ending = _split(frame, _is(frame[actions[0]], self.actions[actions[0]], TERMINAL))
        idle = pl.all_horizontal(pl.col(column).is_null() for column in actions)
        starts = _is(frame[self.state], self.states, START)
        self.steps, self.starting = _split(
            frame, None if starts is None else frame.select(idle & starts).to_series()
        )
        table.require(self.steps, [*named, *numbers])
        if self.steps.is_empty():
            raise InputError(f"{table.name} has no rows of actions below its header.")
        if len(self.starting):
            self._check_start()
            self._restart()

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


def _objectives(table: Table, others: Sequence[str]) -> list[str]:
    """Every other column, but for those that hold remarks."""
    columns = [name for name in table.columns if name not in others]
    within_limit("objectives", len(columns), table.name)
    remarks = table.remarks(columns)
    if not (objectives := [name for name in columns if name not in remarks]):
        raise InputError(f"{table.name} has no objective. Add a column of rewards, such as profit.")
    return objectives


def _is(numbers: pl.Series, names: list[Any], name: str) -> pl.Series | None:
    """Where `numbers` stand for `name`; None if it is not among `names` at all."""
    return numbers.eq_missing(names.index(name)) if name in names else None


def _split(frame: pl.DataFrame, marked: pl.Series | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are not marked, and those that are."""
    return (frame, frame.clear()) if marked is None else (frame.filter(~marked), frame.filter(marked))


def _used(names: list[Any], keyword: str | None, columns: Sequence[pl.Series]) -> tuple[list[Any], list[Any]]:
    """The names in their final order, less an unused `keyword`, and `columns` numbered to match."""
    numbers = [column.to_numpy() for column in columns]
    if keyword is not None and keyword in names:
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
