"""Reads a model or a Markov game from a table with a row for each outcome of each action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from saddlepoint.formats.final_rewards import with_given
from saddlepoint.formats.tables.model_columns import ModelColumns, probability_column
from saddlepoint.formats.tables.model_rows import FINAL, START, TERMINAL, ModelRows
from saddlepoint.formats.tables.naming import as_array
from saddlepoint.formats.tables.reading import ROW, Table
from saddlepoint.formats.tables.state_columns import as_named, model_states
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.input.starts_and_ends import terminal_mask
from saddlepoint.problems.input.time_varying import from_timed_outcomes
from saddlepoint.problems.labels import Labels, as_meant, in_numeric_order
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.problems.mdp import MDP


def read_model_table(table: Table, prior: Any = None, first_player: bool = False, **options: Any) -> Any:
    """A model, or a game if the table has `action_1` and `action_2`."""
    clock, columns = timed_columns(table := model_states(table), first_player)
    if clock and columns.uncertain:
        raise InputError(f"{table.name} is uncertain, so it cannot change with {quoted(clock)}.")
    if clock and columns.has_rates:
        raise InputError(f"{table.name} has rates, so it cannot change with {quoted(clock)}.")
    if prior is not None and not columns.has_counts:
        raise InputError(f'{table.name} has no column "count" in place of "probability", so leave out prior.')
    is_game, rows = len(columns.actions) == 2, ModelRows(table, columns)
    rows.refuse_stray_states(options.get("start"))
    steps, starting = rows.steps, rows.starting
    numbered = [steps[rows.state], steps[rows.successor], starting[rows.successor], rows.ending[rows.state]]
    names, (state, successor, started, last) = _used(rows.states, [START] * bool(len(starting)), numbered)
    states = Labels(as_named(names), "state")
    terminal = terminal_mask(options.get("terminal"), states).copy()
    terminal[last[rows.ends]] = True
    idle = ~terminal
    idle[state] = False
    terminal |= rows.dead_ends(states, idle, range(len(states)), (successor, started, last))
    rows.check_end_flags(terminal, state, successor)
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
    if flows := rows.flows():
        if options.get("flow") is not None:
            raise InputError(f"{table.name} has rows of flows, so leave out flow.")
        options["flow"] = lambda state, action: flows.get((str(state), str(action)), {})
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
        building = partial(from_timed_outcomes, MDP, rows.times(clock))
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
    step, probability = table.find("step"), probability_column(table)
    return (
        step
        if step and probability and table.columns.index(step) < table.columns.index(probability)
        else None
    )


def _used(names: list[Any], keywords: list[str], columns: Sequence[pl.Series]) -> tuple[list[Any], list[Any]]:
    """The names in their final order, less unused `keywords`, and `columns` numbered to match."""
    numbers = [column.to_numpy() for column in columns]
    for keyword in keywords:
        if keyword in names:
            at = names.index(keyword)
            if not any((each == at).any() for each in numbers):
                names, numbers = names[:at] + names[at + 1 :], [each - (each > at) for each in numbers]
    return in_numeric_order(names, numbers)
